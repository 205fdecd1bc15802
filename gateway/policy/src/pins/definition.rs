//! One pinned definition, and the check of a call's arguments against its schema.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use mcp_pep_wire::json::{Depth, Document, Value, quoted};
use mcp_pep_wire::mirror::MirroredArgument;

use super::{Section, order};
use crate::Denial;
use crate::schema::{Checked, Mismatch, Schema, SchemaValidator};

/// The members that a server leaves out for clients of older protocol versions.
const VERSION_DEPENDENT_MEMBERS: [&str; 5] =
    ["title", "icons", "execution", "outputSchema", "_meta"];

/// One tool, prompt or template, as it was approved.
#[derive(Debug)]
pub struct Definition {
    name: String,
    document: Document<'static>,
    /// A tool's `inputSchema`, or one made from a prompt's arguments.
    pub(super) schema: Document<'static>,
    validator: OnceLock<SchemaValidator>,
    mirrored: Vec<MirroredArgument>,
}

fn parse(text: &str) -> Result<Document<'static>, String> {
    Document::parse(text.as_bytes(), Depth::whole(250))
        .map(Document::into_owned)
        .map_err(|error| error.to_string())
}

/// A schema in which each of a prompt's arguments is a string.
fn schema_of_arguments(definition: Value<'_>) -> String {
    let mut properties = BTreeSet::new();
    let mut required = Vec::new();
    if let Some(arguments) = definition.get("arguments") {
        for argument in arguments.elements() {
            let Some(name) = argument.get("name").and_then(Value::text) else {
                continue;
            };
            let name = quoted(&name);
            properties.insert(format!(r#"{name}:{{"type":"string"}}"#));
            if argument.get("required").map(Value::raw) == Some("true") {
                required.push(name);
            }
        }
    }
    let properties = Vec::from_iter(properties).join(",");
    let required = required.join(",");
    format!(r#"{{"properties":{{{properties}}},"required":[{required}]}}"#)
}

impl Definition {
    /// The [`Self::distance`] of an entry that is not accepted.
    pub(super) const MAX_DISTANCE: usize = 2;

    pub(super) fn new(section: Section, entry: &str) -> Result<Self, String> {
        let document = parse(entry)?;
        let root = document.root();
        let name = root
            .get(section.name_key())
            .and_then(Value::text)
            .ok_or_else(|| format!("a {} has no name", section.noun()))?;
        // A name is a key in the lock file, and the gateway reads no key that has this character.
        if name.contains('\0') {
            return Err("its name has a NUL character".into());
        }
        let name = name.into_owned();
        let schema = match root.get("inputSchema") {
            Some(schema) if section == Section::Tools => parse(schema.raw())?,
            _ => parse(&schema_of_arguments(root))?,
        };
        let mirrored = MirroredArgument::all_in(schema.root());
        Ok(Self {
            name,
            document,
            schema,
            validator: OnceLock::new(),
            mirrored,
        })
    }

    /// The union of two listings of one definition. It is an error if they disagree on a member.
    pub(super) fn merged(&self, section: Section, other: &Self) -> Result<Self, String> {
        let extra = other
            .json()
            .members()
            .filter(|(key, _)| self.json().get(key).is_none());
        let members: Vec<_> = self
            .json()
            .members()
            .chain(extra)
            .map(|(key, value)| format!("{}:{}", quoted(&key), value.raw()))
            .collect();
        let merged = Self::new(section, &format!("{{{}}}", members.join(",")))?;
        if merged.accepts(self.json().raw()) && merged.accepts(other.json().raw()) {
            return Ok(merged);
        }
        Err("it is described in two different ways".into())
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn json(&self) -> Value<'_> {
        self.document.root()
    }

    /// The definition for a person to compare: lists whose order has no meaning are sorted.
    pub fn sorted(&self) -> Result<Document<'static>, String> {
        parse(&order::sorted(self.json()))
    }

    pub(crate) fn schema(&self) -> Schema<'_> {
        Schema::new(self.schema.root())
    }

    /// The arguments that `Mcp-Param-*` headers repeat.
    pub fn mirrored(&self) -> &[MirroredArgument] {
        &self.mirrored
    }

    /// Whether a list's entry says nothing that was not approved.
    pub fn accepts(&self, entry: &str) -> bool {
        let Ok(entry) = parse(entry) else {
            return false;
        };
        let entry = entry.root();
        let pinned = self.json();
        for (key, value) in entry.members() {
            let approved = pinned
                .get(&key)
                .map(|member| order::comparable(&key, member));
            if approved != Some(order::comparable(&key, value)) {
                return false;
            }
        }
        let may_be_absent = |key: &str| VERSION_DEPENDENT_MEMBERS.contains(&key);
        pinned
            .members()
            .all(|(key, _)| entry.get(&key).is_some() || may_be_absent(&key))
    }

    /// 0 for an entry that is the same, and 1 for one that is accepted but leaves members out.
    pub(super) fn distance(&self, entry: &str) -> usize {
        match parse(entry) {
            Ok(document) if self.accepts(entry) => {
                usize::from(document.root().members().count() < self.json().members().count())
            }
            _ => Self::MAX_DISTANCE,
        }
    }

    /// An annotation, or what the specification says to assume without it.
    pub fn hint(&self, name: &str) -> bool {
        match self.json().at(&["annotations", name]).map(Value::raw) {
            Some("true") => true,
            Some("false") => false,
            _ => {
                name == "openWorldHint" || (name == "destructiveHint" && !self.hint("readOnlyHint"))
            }
        }
    }

    /// The schema's validator, built on first use.
    fn validator(&self) -> &SchemaValidator {
        self.validator
            .get_or_init(|| SchemaValidator::new(self.schema()))
    }

    /// A sentence for each part of the schema that cannot be checked, and is skipped.
    pub fn skipped_parts(&self) -> &[String] {
        &self.validator().skipped
    }

    /// Whether the schema accepts these arguments, given as JSON.
    pub fn takes(&self, arguments: &str) -> bool {
        parse(arguments)
            .is_ok_and(|arguments| self.validate(Some(arguments.root()), Checked::All).is_ok())
    }

    /// Checks arguments against the schema. The refusal says where they are wrong, and never a
    /// value.
    pub(crate) fn validate(
        &self,
        arguments: Option<Value<'_>>,
        checked: Checked<'_>,
    ) -> Result<(), Denial> {
        let outcome = self.validator().validate(self.schema(), arguments, checked);
        outcome.map_err(|mismatch| match mismatch {
            Mismatch::UndeclaredKey(path) => Denial::for_undeclared_key(path),
            Mismatch::Argument { name, expected } => Denial::InvalidArgument {
                rule: None,
                argument: name,
                expected,
                fails_only_schema: false,
            },
        })
    }
}
