//! Judging what comes back from a call: editing it, withholding it, and finding the labels and
//! known values that it gives.

mod applied;
mod copies;
mod judge;
mod learn;
mod notations;
mod path_edits;
mod rebuild;
mod report;
mod schema;
mod summary;
mod write;

pub use copies::final_result;
pub use judge::Origin;
pub use report::{Act, Judgement, KnownValues, Withheld};
pub use summary::CallSummary;
