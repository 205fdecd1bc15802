//! What is pinned under one name, and the check of a call's arguments against it.

use mcp_pep_wire::json::Value;
use mcp_pep_wire::mirror::MirroredArgument;

use super::{Definition, Validation};
use crate::Denial;
use crate::rule::Rule;
use crate::schema::{Checked, Schemas};

/// The approved definitions of one name: one, or two during an upgrade. The gateway cannot know
/// which version a call will reach, so whatever a rule relies on must hold in both.
#[derive(Clone, Copy, Debug)]
pub struct Pin<'a> {
    first: &'a Definition,
    second: Option<&'a Definition>,
}

impl<'a> Pin<'a> {
    pub(super) fn of(
        present: Option<&'a Definition>,
        next: Option<&'a Definition>,
    ) -> Option<Self> {
        Some(Self {
            first: present.or(next)?,
            second: present.and(next),
        })
    }

    pub fn name(self) -> &'a str {
        self.first.name()
    }

    pub fn definitions(self) -> impl Iterator<Item = &'a Definition> {
        std::iter::once(self.first).chain(self.second)
    }

    pub(crate) fn schemas(self) -> Schemas<'a> {
        Schemas {
            first: &self.first.schema,
            second: self.second.map(|definition| &definition.schema),
        }
    }

    /// The arguments that any version has `Mcp-Param-*` headers repeat, each once.
    pub fn mirrored(self) -> impl Iterator<Item = &'a MirroredArgument> {
        let first = self.first.mirrored();
        let second = self.second.map_or(&[][..], Definition::mirrored);
        let added = second
            .iter()
            .filter(move |argument| !first.contains(argument));
        first.iter().chain(added)
    }

    /// Whether a client knows to send this header, whichever version it was shown.
    pub fn always_mirrors(self, argument: &MirroredArgument) -> bool {
        self.definitions()
            .all(|definition| definition.mirrored().contains(argument))
    }

    /// Checks a call's arguments. A client wrote them for the version that it was shown, so as a
    /// whole they need fit only one. What `rules` read must fit every version.
    pub(crate) fn validate<'r>(
        self,
        validation: Validation,
        arguments: Option<Value<'_>>,
        rules: impl Iterator<Item = &'r Rule>,
    ) -> Result<(), Denial> {
        let mut whole = Ok(());
        if validation == Validation::Schema {
            whole = self.first.validate(arguments, Checked::All);
            match self.second {
                None if whole.is_ok() => return Ok(()),
                Some(second) if whole.is_err() => whole = second.validate(arguments, Checked::All),
                _ => {}
            }
        }
        match (whole, self.validate_what_rules_read(arguments, rules)) {
            (Ok(()), read) => read,
            (Err(denial), Ok(())) => Err(denial.with_validate_rules_hint()),
            (Err(denial), Err(_)) => Err(denial),
        }
    }

    fn validate_what_rules_read<'r>(
        self,
        arguments: Option<Value<'_>>,
        rules: impl Iterator<Item = &'r Rule>,
    ) -> Result<(), Denial> {
        let paths = rules.flat_map(|rule| &rule.reads);
        let read: Vec<_> = paths
            .filter(|path| path.argument().is_some())
            .map(|path| path.steps.as_slice())
            .collect();
        if read.is_empty() {
            return Ok(());
        }
        self.definitions()
            .try_for_each(|definition| definition.validate(arguments, Checked::Only(&read)))
    }
}
