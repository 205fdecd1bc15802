//! Judging what comes back from a call: editing it, withholding it, and finding the labels and
//! known values that it gives.

mod applied;
mod copies;
mod cursors;
mod history;
mod judge;
mod judgement;
mod notations;
mod path_edits;
mod rebuild;
mod schema;
mod summary;
mod write;

pub use copies::final_result;
pub use judge::Origin;
pub use judgement::{Act, Judgement, KnownValues, Withheld};
pub use summary::CallSummary;
