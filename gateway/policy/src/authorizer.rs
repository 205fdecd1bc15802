//! What a policy leaves to outside decision points. The policy says what to ask; the proxy asks.

use std::sync::Arc;

use mcp_pep_wire::json::quoted;

use crate::Target;
use crate::condition::Arguments;
use crate::yaml::Problem;

/// A rule, or an entry under `results`, that names an authorizer.
#[derive(Debug, PartialEq, Eq)]
pub struct ExternalCheck {
    pub rule: String,
    pub authorizer: String,
    pub(crate) message: Option<String>,
}

/// What one authorizer must permit. A tool's or a prompt's name and arguments are those of the call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Question {
    pub check: Arc<ExternalCheck>,
    /// The resource's URI, as rules read it. One subscription may name several.
    pub uri: Option<String>,
    /// The variables that the rule's template binds in that URI, as a JSON object.
    pub variables: Option<String>,
}

/// A place at which a policy names an authorizer. The configuration must define it.
#[derive(Debug)]
pub struct AuthorizerUse {
    pub name: String,
    /// The error to report if it does not.
    pub problem: Problem,
}

/// How a question was answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Allow,
    Deny,
    /// No usable answer came in time.
    Unavailable,
}

impl Answer {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Deny => "deny",
            Self::Unavailable => "unavailable",
        }
    }
}

impl Question {
    /// Adds a rule's question to those about one target, unless it is among them.
    pub(crate) fn add_to(
        questions: &mut Vec<Self>,
        check: &Arc<ExternalCheck>,
        target: Target<'_>,
        arguments: &Arguments<'_>,
    ) {
        let question = Self {
            check: check.clone(),
            uri: matches!(target, Target::Resource(_)).then(|| target.name().to_owned()),
            variables: variables_json(arguments),
        };
        // A rule may match several spellings of a URI. The first is the closest to what is sent.
        let is_repeat =
            |earlier: &Self| Arc::ptr_eq(&earlier.check, check) || earlier.is_same_as(&question);
        if !questions.iter().any(is_repeat) {
            questions.push(question);
        }
    }

    /// Whether the authorizer would get the same request for both, whichever rules they come from.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.check.authorizer == other.check.authorizer
            && self.uri == other.uri
            && self.variables == other.variables
    }
}

fn variables_json(arguments: &Arguments<'_>) -> Option<String> {
    let Arguments::Variables(Some(variables)) = arguments else {
        return None;
    };
    let members: Vec<_> = variables
        .iter()
        .map(|(name, value)| format!("{}:{}", quoted(name), quoted(value)))
        .collect();
    Some(format!("{{{}}}", members.join(",")))
}
