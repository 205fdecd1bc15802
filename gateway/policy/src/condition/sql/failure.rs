//! Why a query does not pass.

#[derive(Debug)]
pub(crate) enum Failure {
    /// The query does what the rule does not allow, so the test is false.
    Violation(String),
    /// The test is unknown. The caller is told `expected`, which holds nothing from the call.
    Unknown {
        expected: &'static str,
        detail: Option<String>,
    },
}

impl Failure {
    pub(super) fn violation(reason: impl Into<String>) -> Self {
        Self::Violation(reason.into())
    }

    pub(super) fn ambiguous(expected: &'static str) -> Self {
        Self::Unknown {
            expected,
            detail: None,
        }
    }

    /// A failure for syntax that is not on the lists of what is understood.
    pub(super) fn unsupported(what: &str) -> Self {
        Self::Unknown {
            expected: "SQL in plain, common syntax that the gateway can check",
            detail: Some(format!("the gateway cannot check {what}")),
        }
    }

    /// What `explain` tells an operator. It may quote the query.
    pub(crate) fn into_detail(self) -> Option<String> {
        match self {
            Self::Violation(reason) => Some(reason),
            Self::Unknown { detail, .. } => detail,
        }
    }
}
