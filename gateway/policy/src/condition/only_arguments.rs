//! An allow's `only_args`.

use std::borrow::Cow;
use std::fmt;

use mcp_pep_wire::json::Kind;

use super::{Arguments, Truth};

/// The names of all the arguments that a call may have.
#[derive(Debug)]
pub(crate) struct OnlyArguments(pub(crate) Vec<String>);

impl OnlyArguments {
    pub(crate) fn evaluate(&self, arguments: &Arguments<'_>) -> Truth<'static> {
        match arguments {
            Arguments::Unbound | Arguments::Corrected => Truth::EITHER,
            Arguments::Forgotten | Arguments::Variables(None) => Truth::FALSE,
            Arguments::Json(Some(json)) | Arguments::Declared(Some(json), _)
                if !matches!(json.kind(), Kind::Object | Kind::Null) =>
            {
                Truth::FALSE
            }
            _ => Truth::from(self.first_other(arguments).is_none()),
        }
    }

    /// The first argument that is not listed. One that is null counts, since null can tell a server
    /// to clear a field.
    pub(crate) fn first_other<'a>(&self, arguments: &Arguments<'a>) -> Option<Cow<'a, str>> {
        let is_other = |name: &Cow<'_, str>| !self.0.iter().any(|listed| listed == name);
        match arguments {
            Arguments::Json(Some(json)) | Arguments::Declared(Some(json), _) => {
                json.members().map(|(name, _)| name).find(is_other)
            }
            Arguments::Variables(Some(variables)) => {
                let mut names = variables.iter().map(|(name, _)| Cow::Borrowed(*name));
                names.find(is_other)
            }
            _ => None,
        }
    }

    /// What a caller is told if the rule has no message. It repeats no name that the caller made up.
    pub(crate) fn message(&self) -> String {
        if self.0.is_empty() {
            return "This call may have no arguments.".to_owned();
        }
        format!(
            "This call may have only these arguments: `{}`.",
            self.0.join("`, `")
        )
    }
}

impl fmt::Display for OnlyArguments {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "only_args [{}]", self.0.join(", "))
    }
}
