//! The errors that tools and prompts return to their callers.

use rmcp::{
    ErrorData,
    model::{CallToolResult, ContentBlock, IntoContents},
};

const MAX_TEXT_CHARS: usize = 200;

pub(crate) type ToolResult = Result<CallToolResult, Problem>;

/// A mistake that the caller can fix. Messages never repeat unchecked input.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("Malformed patient_id: expected `p-` and three digits, such as p-001.")]
    MalformedPatientId,
    #[error("Unknown patient {0}.")]
    UnknownPatient(String),
    #[error("Malformed {0}: expected a date such as 2030-03-01.")]
    MalformedDate(&'static str),
    #[error("Malformed when: expected an RFC 3339 time such as 2030-03-01T09:30:00Z.")]
    MalformedTime,
    #[error("Reversed range: from_date is after to_date.")]
    ReversedRange,
    #[error("Unknown LOINC code: this lab offers {offered}.")]
    UnknownLoincCode { offered: String },
    #[error("Invalid value: a lab result cannot be negative.")]
    NegativeLabValue,
    #[error("Unknown task_id: use one that start_cohort_report returned.")]
    UnknownTask,
    #[error("Invalid amount: expected a number above zero.")]
    InvalidAmount,
    #[error("Invalid {0}: expected 1 to {MAX_TEXT_CHARS} characters.")]
    InvalidText(&'static str),
}

/// Checks a free-text argument, so that what is stored stays small.
pub(crate) fn short_text<'a>(argument: &'static str, text: &'a str) -> Result<&'a str, Problem> {
    let text = text.trim();
    match text.chars().count() {
        1..=MAX_TEXT_CHARS => Ok(text),
        _ => Err(Problem::InvalidText(argument)),
    }
}

/// From a tool, a problem is a result with `isError`, which clients show to the model.
impl IntoContents for Problem {
    fn into_contents(self) -> Vec<ContentBlock> {
        vec![ContentBlock::text(self.to_string())]
    }
}

impl From<Problem> for ErrorData {
    fn from(problem: Problem) -> Self {
        Self::invalid_params(problem.to_string(), None)
    }
}
