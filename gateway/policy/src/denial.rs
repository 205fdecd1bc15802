//! Why a policy refuses a call.

use std::borrow::Cow;

use crate::BadUri;
use crate::condition::UnknownCause;
use crate::rule::Rule;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Denial {
    /// With no rule, nothing grants the call.
    Denied {
        rule: Option<String>,
        message: Option<String>,
    },
    /// A rule that takes away needs something that the token does not say.
    MissingClaim {
        rule: String,
        claim: String,
    },
    InsufficientScope {
        rule: String,
        scopes: Vec<String>,
    },
    InvalidArgument {
        rule: Option<String>,
        argument: String,
        expected: String,
    },
    /// The target is not as it was pinned, or was never pinned.
    DefinitionChanged,
}

impl From<UriError> for Denial {
    fn from(expected: UriError) -> Self {
        Self::InvalidArgument {
            rule: None,
            argument: "uri".into(),
            expected: expected.to_string(),
        }
    }
}

impl Denial {
    pub const NOT_GRANTED: Self = Self::Denied {
        rule: None,
        message: None,
    };

    pub fn reason(&self) -> &'static str {
        match self {
            Self::Denied { .. } | Self::MissingClaim { .. } => "policy_denied",
            Self::InsufficientScope { .. } => "insufficient_scope",
            Self::InvalidArgument { .. } => "invalid_arguments",
            Self::DefinitionChanged => "definition_changed",
        }
    }

    /// One sentence that a model can act on. It holds no value from the call.
    pub fn message(&self) -> Cow<'_, str> {
        match self {
        Self::Denied { message: Some(message), .. } => message.into(),
        Self::Denied { rule: Some(rule), .. } => {
            format!("The policy rule `{rule}` forbids this call; do not retry it.").into()
        }
        Self::DefinitionChanged => "The server's definition of this is new or has changed, and an operator has not approved it; do not retry.".into(),
        Self::Denied { .. } => "No policy rule allows this call for you; do not retry it.".into(),
        Self::MissingClaim { rule, claim } => {
            format!("The policy's `{rule}` needs `{claim}`, which your token does not give.").into()
        }
        Self::InsufficientScope { scopes, .. } => {
            format!("This call needs a token with the scope {}.", scopes.join(" and ")).into()
        }
        Self::InvalidArgument { argument, expected, .. } => {
            format!("The argument `{argument}` must be {expected}.").into()
        }
    }
    }

    pub fn rule(&self) -> Option<&str> {
        match self {
            Self::Denied { rule, .. } | Self::InvalidArgument { rule, .. } => rule.as_deref(),
            Self::MissingClaim { rule, .. } | Self::InsufficientScope { rule, .. } => Some(rule),
            Self::DefinitionChanged => None,
        }
    }

    pub(crate) fn by(rule: &Rule) -> Self {
        Self::Denied {
            rule: Some(rule.name.clone()),
            message: rule.message.clone(),
        }
    }

    pub(crate) fn for_scopes_of(rule: &Rule) -> Self {
        let scopes = rule
            .scopes
            .iter()
            .map(|scope| scope.as_str().to_owned())
            .collect();
        Self::InsufficientScope {
            rule: rule.name.clone(),
            scopes,
        }
    }

    pub(crate) fn for_unknown(rule: &Rule, cause: UnknownCause<'_>) -> Self {
        let (name, path) = (rule.name.clone(), cause.path.as_str());
        match path.strip_prefix("args") {
            Some(argument) => Self::InvalidArgument {
                rule: Some(name),
                argument: argument.trim_start_matches('.').to_owned(),
                expected: cause.expected.to_owned(),
            },
            None => Self::MissingClaim {
                rule: name,
                claim: path.to_owned(),
            },
        }
    }
}
