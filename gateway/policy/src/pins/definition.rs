//! One pinned definition, and the check of a call's arguments against its schema.

use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, Validator};
use mcp_pep_wire::json::{Depth, Document, Value, quoted, write_canonical};
use mcp_pep_wire::mirror::MirroredArgument;

use super::{Section, instance};
use crate::Denial;
use crate::schema::Schema;

/// The members that a server leaves out for clients of older protocol versions.
const VERSION_DEPENDENT_MEMBERS: [&str; 5] =
    ["title", "icons", "execution", "outputSchema", "_meta"];
/// The limit on one match of a schema's pattern. Only lookaround and backreferences backtrack.
const MAX_BACKTRACKS: usize = 100_000;

/// One tool, prompt or template, as it was approved.
#[derive(Debug)]
pub struct Definition {
    name: String,
    document: Document<'static>,
    /// A tool's `inputSchema`, or one made from a prompt's arguments.
    schema: Document<'static>,
    validator: OnceLock<Result<Validator, String>>,
    mirrored: Vec<MirroredArgument>,
}

fn parse(text: &str) -> Result<Document<'static>, String> {
    Document::parse(text.as_bytes(), Depth::whole(250))
        .map(Document::into_owned)
        .map_err(|error| error.to_string())
}

fn canonical(value: Value<'_>) -> String {
    let mut text = String::new();
    write_canonical(&mut text, value);
    text
}

/// A schema in which each of a prompt's arguments is a string.
fn schema_of_arguments(definition: Value<'_>) -> String {
    let mut properties = Vec::new();
    let mut required = Vec::new();
    if let Some(arguments) = definition.get("arguments") {
        for argument in arguments.elements() {
            let Some(name) = argument.get("name").and_then(Value::text) else {
                continue;
            };
            let name = quoted(&name);
            properties.push(format!(r#"{name}:{{"type":"string"}}"#));
            if argument.get("required").map(Value::raw) == Some("true") {
                required.push(name);
            }
        }
    }
    let properties = properties.join(",");
    let required = required.join(",");
    format!(r#"{{"properties":{{{properties}}},"required":[{required}]}}"#)
}

impl Definition {
    pub(super) fn new(section: Section, entry: &str) -> Result<Self, String> {
        let document = parse(entry)?;
        let root = document.root();
        let name = root
            .get(section.name_key())
            .and_then(Value::text)
            .ok_or_else(|| format!("a {} has no name", section.noun()))?;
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
        Err(format!(
            "the server lists the {} `{}` in two different ways; `protocol_versions` can keep it to one era",
            section.noun(),
            mcp_pep_wire::visible(&self.name)
        ))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn json(&self) -> Value<'_> {
        self.document.root()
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
            if pinned.get(&key).map(canonical) != Some(canonical(value)) {
                return false;
            }
        }
        let may_be_absent = |key: &str| VERSION_DEPENDENT_MEMBERS.contains(&key);
        pinned
            .members()
            .all(|(key, _)| entry.get(&key).is_some() || may_be_absent(&key))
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

    /// The schema's validator, built on first use. It fetches nothing, and a pattern's work is
    /// bounded.
    pub(crate) fn validator(&self) -> Result<&Validator, &str> {
        let build = || {
            let options = jsonschema::options()
                .offline()
                .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS))
                .should_validate_formats(false);
            options
                .build(&instance::rounded(self.schema.root()))
                .map_err(|error| error.to_string())
        };
        self.validator
            .get_or_init(build)
            .as_ref()
            .map_err(String::as_str)
    }

    /// Whether the schema accepts these arguments, given as JSON.
    pub fn takes(&self, arguments: &str) -> bool {
        parse(arguments).is_ok_and(|arguments| self.validate(Some(arguments.root())).is_ok())
    }

    /// Checks arguments against the schema. The refusal says where they are wrong, and never a
    /// value.
    pub(crate) fn validate(&self, arguments: Option<Value<'_>>) -> Result<(), Denial> {
        let unusable = |_| Denial::Denied {
            rule: None,
            message: Some(
                "This tool's pinned schema cannot be checked, so it cannot be called.".into(),
            ),
        };
        let validator = self.validator().map_err(unusable)?;
        let (rounded, exact) = match arguments {
            Some(arguments) => instance::readings(arguments, self.schema.root()),
            None => (serde_json::json!({}), None),
        };
        self.validate_reading(validator, &rounded)?;
        if let Some(exact) = exact {
            self.validate_reading(validator, &exact)?;
        }
        Ok(())
    }

    fn validate_reading(
        &self,
        validator: &Validator,
        instance: &serde_json::Value,
    ) -> Result<(), Denial> {
        if validator.is_valid(instance) {
            return Ok(());
        }
        let Err(error) = validator.validate(instance) else {
            return Ok(());
        };
        let place = error.instance_path().to_string();
        // Only a declared top-level key is named, since any other may be the caller's own data.
        let top = place
            .split('/')
            .nth(1)
            .filter(|name| self.schema.root().at(&["properties", name]).is_some());
        let (argument, expected) = match (top, error.kind()) {
            (None, ValidationErrorKind::Required { property }) => {
                (property.as_str().unwrap_or_default(), "present".to_owned())
            }
            (
                top,
                ValidationErrorKind::AdditionalProperties { .. }
                | ValidationErrorKind::UnevaluatedProperties { .. }
                | ValidationErrorKind::PropertyNames { .. },
            ) => (
                top.unwrap_or("arguments"),
                "free of keys that the tool's schema does not declare".to_owned(),
            ),
            (top, _) => (
                top.unwrap_or("arguments"),
                format!("as the tool's schema says ({})", error.masked()),
            ),
        };
        Err(Denial::InvalidArgument {
            rule: None,
            argument: argument.to_owned(),
            expected,
        })
    }
}
