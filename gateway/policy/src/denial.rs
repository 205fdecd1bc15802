//! Why a policy refuses a call.

use std::borrow::Cow;

use crate::condition::UnknownCause;
use crate::rule::Rule;
use crate::{ExternalCheck, RefusalReason, UriError};

const LEFT_OUT: &str = "left out, since the tool's schema does not declare it";
const VALIDATE_RULES_ADVICE: &str =
    "With `validate: rules` on the server, the gateway would forward this call.";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Denial {
    /// A deny rule matches the call or, with no `rule`, nothing allows it.
    Denied {
        rule: Option<String>,
        message: Option<String>,
    },
    /// A restricting rule needs a claim that the token lacks.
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
        /// True if the pinned schema refuses a part of the arguments that no rule reads.
        fails_only_schema: bool,
    },
    /// An allow fails only because of an argument, and says what would pass.
    ArgumentsNotAllowed {
        rule: String,
        message: String,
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
            fails_only_schema: false,
        }
    }
}

impl Denial {
    pub const NOT_GRANTED: Self = Self::Denied {
        rule: None,
        message: None,
    };

    pub fn reason(&self) -> &'static str {
        let reason = match self {
            Self::Denied { .. } | Self::MissingClaim { .. } => RefusalReason::PolicyDenied,
            Self::InsufficientScope { .. } => RefusalReason::InsufficientScope,
            Self::InvalidArgument { .. } | Self::ArgumentsNotAllowed { .. } => {
                RefusalReason::InvalidArguments
            }
            Self::DefinitionChanged => RefusalReason::DefinitionChanged,
        };
        reason.name()
    }

    /// One sentence that a model can act on. It contains no value from the call.
    pub fn message(&self) -> Cow<'_, str> {
        const NOT_GRANTED: &str = "No policy rule allows this call for you; do not retry it.";
        const DEFINITION_CHANGED: &str = "The server's definition of this is new or has changed, \
            and an operator has not approved it; do not retry.";
        match self {
            Self::Denied {
                message: Some(message),
                ..
            }
            | Self::ArgumentsNotAllowed { message, .. } => message.into(),
            Self::Denied {
                rule: Some(rule), ..
            } => format!("The policy rule `{rule}` forbids this call; do not retry it.").into(),
            Self::Denied { .. } => NOT_GRANTED.into(),
            Self::DefinitionChanged => DEFINITION_CHANGED.into(),
            Self::MissingClaim { rule, claim } => format!(
                "The policy's `{rule}` needs `{claim}`, but your token has no usable value for it."
            )
            .into(),
            Self::InsufficientScope { scopes, .. } => {
                let scopes = scopes.join(" and ");
                format!("This call needs a token with the scope {scopes}.").into()
            }
            Self::InvalidArgument {
                argument, expected, ..
            } => format!("The argument `{argument}` must be {expected}.").into(),
        }
    }

    /// The caller's message, and then any advice that only an operator can act on.
    pub(crate) fn message_for_operator(&self) -> Cow<'_, str> {
        self.with_advice(self.message())
    }

    /// The message for the audit trail. It does not repeat a key that the caller made up, which
    /// may be data.
    pub fn message_for_record(&self) -> Cow<'_, str> {
        match self {
            Self::InvalidArgument { expected, .. } if expected == LEFT_OUT => {
                self.with_advice(format!("A key of the arguments must be {expected}.").into())
            }
            _ => self.message_for_operator(),
        }
    }

    fn with_advice<'a>(&self, message: Cow<'a, str>) -> Cow<'a, str> {
        match self {
            Self::InvalidArgument {
                fails_only_schema: true,
                ..
            } => format!("{message} {VALIDATE_RULES_ADVICE}").into(),
            _ => message,
        }
    }

    pub(crate) fn for_undeclared_key(path: String) -> Self {
        Self::InvalidArgument {
            rule: None,
            argument: path,
            expected: LEFT_OUT.to_owned(),
            fails_only_schema: false,
        }
    }

    /// Marks the denial, so that an operator is told of `validate: rules`. The caller is not.
    pub(crate) fn with_validate_rules_hint(mut self) -> Self {
        if let Self::InvalidArgument {
            fails_only_schema, ..
        } = &mut self
        {
            *fails_only_schema = true;
        }
        self
    }

    pub fn rule(&self) -> Option<&str> {
        match self {
            Self::Denied { rule, .. } | Self::InvalidArgument { rule, .. } => rule.as_deref(),
            Self::MissingClaim { rule, .. }
            | Self::InsufficientScope { rule, .. }
            | Self::ArgumentsNotAllowed { rule, .. } => Some(rule),
            Self::DefinitionChanged => None,
        }
    }

    pub(crate) fn by(rule: &Rule) -> Self {
        Self::Denied {
            rule: Some(rule.name.clone()),
            message: rule.message.clone(),
        }
    }

    /// The denial of a call that an authorizer does not permit.
    pub fn by_authorizer(check: &ExternalCheck) -> Self {
        Self::Denied {
            rule: Some(check.rule.clone()),
            message: check.message.clone(),
        }
    }

    pub(crate) fn for_scopes_of(rule: &Rule) -> Self {
        Self::InsufficientScope {
            rule: rule.name.clone(),
            scopes: rule.scope_names(),
        }
    }

    pub(crate) fn for_unknown(rule: &Rule, cause: UnknownCause<'_>) -> Self {
        let name = rule.name.clone();
        let path = cause.path.as_str();
        match path.strip_prefix("args") {
            Some(argument) => Self::InvalidArgument {
                rule: Some(name),
                argument: argument.trim_start_matches('.').to_owned(),
                expected: cause.expected.to_owned(),
                fails_only_schema: false,
            },
            None => Self::MissingClaim {
                rule: name,
                claim: path.to_owned(),
            },
        }
    }
}
