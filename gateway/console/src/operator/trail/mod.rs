//! What a person can learn from the audit trail.

mod acts;
mod decisions;
mod matching;
mod names;
mod overview;
mod reading;
mod rows;
mod search;

pub(crate) use acts::ActRow;
pub(crate) use names::NameMatch;
pub(crate) use overview::{Overview, ServerRow};
pub(crate) use reading::{Coverage, TrailSource};
pub(crate) use rows::{DecisionRow, Ending};
pub(crate) use search::Search;
