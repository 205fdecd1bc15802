//! What a person can learn from the audit trail.

mod actions;
mod decisions;
mod matching;
mod names;
mod overview;
mod reading;
mod rows;
mod search;

pub(crate) use actions::ActionRow;
pub(crate) use names::NameMatch;
pub(crate) use overview::{Overview, ServerRow};
pub(crate) use reading::{Coverage, TrailSource};
pub(crate) use rows::{DecisionRow, RowEnding};
pub(crate) use search::Search;
