//! Judging what comes back from a call: editing it, withholding it, and noting what it taught.

mod applied;
mod copies;
mod judge;
mod learn;
mod path_edits;
mod rebuild;
mod report;
mod schema;
mod summary;

pub use copies::final_result;
pub use judge::Origin;
pub use report::{Act, Judgement, KnownValues, Withheld};
pub use summary::CallSummary;
