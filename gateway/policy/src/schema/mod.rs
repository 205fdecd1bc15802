//! What a tool's JSON Schema says about one argument path, and whether arguments fit it.

mod assertion;
mod closed;
mod dialect;
mod instance;
mod null;
mod reference;
mod translate;
mod validate;

use std::borrow::Cow;

use mcp_pep_wire::case::eq_ignore_case;
use mcp_pep_wire::json::{Document, Kind, Value};

pub(crate) use validate::{Checked, Mismatch, SchemaValidator};

use crate::key_path::Step;

const TYPES: [&str; 7] = [
    "null", "boolean", "integer", "number", "string", "array", "object",
];
/// The most subschemas that are followed for one step. References can loop, and branches multiply.
const MAX_SUBSCHEMAS: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Schema<'a>(Value<'a>);

/// The schemas of the one or two versions of a tool that are pinned.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Schemas<'a> {
    pub(crate) first: &'a Document<'static>,
    pub(crate) second: Option<&'a Document<'static>>,
}

impl Schemas<'_> {
    /// Whether every version declares the argument. One that does not would ignore it.
    pub(crate) fn all_declare(self, steps: &[Step]) -> bool {
        let declares = |schema: &Document<'_>| Schema::new(schema.root()).declares(steps);
        declares(self.first) && self.second.is_none_or(declares)
    }
}

/// What a schema says of a path that it declares.
#[derive(Debug)]
pub(crate) struct Declared<'a> {
    /// The JSON types that the value may have; empty if the schema allows any.
    pub(crate) types: Vec<Cow<'a, str>>,
    pub(crate) required: bool,
}

/// The key that the schema lacks, and those that it has in its place.
#[derive(Debug)]
pub(crate) struct Undeclared<'a> {
    pub(crate) key: String,
    pub(crate) known: Vec<Cow<'a, str>>,
}

impl Declared<'_> {
    /// Whether the value may have one of the `accepted` types. An empty list accepts any.
    pub(crate) fn may_be_one_of(&self, accepted: &[&str]) -> bool {
        let is_accepted =
            |name: &str| accepted.contains(&if name == "integer" { "number" } else { name });
        accepted.is_empty()
            || self.types.is_empty()
            || self.types.iter().any(|name| is_accepted(name))
    }
}

impl<'a> Schema<'a> {
    pub(crate) fn new(root: Value<'a>) -> Self {
        Self(root)
    }

    pub(crate) fn json(self) -> Value<'a> {
        self.0
    }

    /// The schemas themselves, and all that they refer to or combine.
    fn subschemas(self, mut subschemas: Vec<Value<'a>>) -> Vec<Value<'a>> {
        let mut at = 0;
        while subschemas.len() < MAX_SUBSCHEMAS
            && let Some(&subschema) = subschemas.get(at)
        {
            if let Some(target) = self.reference_in(subschema) {
                subschemas.push(target);
            }
            for keyword in ["allOf", "anyOf", "oneOf"] {
                if let Some(branches) = subschema.get(keyword) {
                    subschemas.extend(branches.elements());
                }
            }
            at += 1;
        }
        subschemas
    }

    /// What a subschema's `$ref` points at, if that is within this schema.
    fn reference_in(self, subschema: Value<'a>) -> Option<Value<'a>> {
        self.resolve(subschema, &subschema.get("$ref")?.text()?)
    }

    pub(crate) fn declares(self, steps: &[Step]) -> bool {
        matches!(steps, [Step::Key(name)] if self.0.at(&["properties", name]).is_some())
            || self.find(steps).is_ok()
    }

    pub(crate) fn find(self, steps: &[Step]) -> Result<Declared<'a>, Undeclared<'a>> {
        let mut subschemas = self.subschemas(vec![self.0]);
        let mut required = true;
        for (depth, step) in steps.iter().enumerate() {
            let inner: Vec<_> = match step {
                Step::Key(name) => {
                    required &= requires(&subschemas, name);
                    let properties = objects_under(&subschemas, "properties");
                    properties
                        .filter_map(|properties| properties.get(name))
                        .collect()
                }
                Step::Index(_) | Step::Each => objects_under(&subschemas, "items").collect(),
                Step::Descendant(name) => properties_named(self.0, name),
            };
            if inner.is_empty() {
                return free_form(&subschemas, step, depth);
            }
            subschemas = self.subschemas(inner);
        }
        let types = types(&subschemas);
        let is_nullable = subschemas.iter().copied().any(null::is_offered);
        Ok(Declared {
            required: required && !is_nullable,
            types,
        })
    }
}

/// The result for a step that no subschema describes. A declared argument may be a free-form object
/// or list, which declares all that is in it.
fn free_form<'a>(
    subschemas: &[Value<'a>],
    step: &Step,
    depth: usize,
) -> Result<Declared<'a>, Undeclared<'a>> {
    let (container, key) = match step {
        Step::Key(name) | Step::Descendant(name) => ("object", name.as_str()),
        Step::Index(_) | Step::Each => ("array", "[*]"),
    };
    let properties = objects_under(subschemas, "properties").flat_map(Value::members);
    let known: Vec<_> = properties.map(|(name, _)| name).collect();
    let types = types(subschemas);
    let may_be_container = types.is_empty() || types.iter().any(|name| name == container);
    if depth > 0 && known.is_empty() && may_be_container {
        return Ok(Declared {
            types: Vec::new(),
            required: false,
        });
    }
    Err(Undeclared {
        key: key.to_owned(),
        known,
    })
}

/// The schema of each property with this name, wherever in `schema` it is declared.
fn properties_named<'a>(schema: Value<'a>, name: &str) -> Vec<Value<'a>> {
    let mut found = Vec::new();
    let mut pending = vec![schema];
    while let Some(value) = pending.pop() {
        if let Some(properties) = value.get("properties") {
            let named = properties
                .members()
                .filter(|(key, _)| eq_ignore_case(key, name));
            found.extend(named.map(|(_, property)| property));
        }
        pending.extend(value.elements());
        pending.extend(value.members().map(|(_, member)| member));
    }
    found
}

fn objects_under<'a>(subschemas: &[Value<'a>], keyword: &str) -> impl Iterator<Item = Value<'a>> {
    let values = subschemas
        .iter()
        .filter_map(move |subschema| subschema.get(keyword));
    values.filter(|value| value.kind() == Kind::Object)
}

fn requires(subschemas: &[Value<'_>], name: &str) -> bool {
    let lists = subschemas
        .iter()
        .filter_map(|subschema| subschema.get("required"));
    lists
        .flat_map(Value::elements)
        .any(|key| key.text().as_deref() == Some(name))
}

/// The names under `type`, which is one name or a list of them. Unknown names are left out.
fn types<'a>(subschemas: &[Value<'a>]) -> Vec<Cow<'a, str>> {
    let stated = subschemas
        .iter()
        .filter_map(|subschema| subschema.get("type"));
    stated
        .flat_map(|kind| kind.elements().chain([kind]))
        .filter_map(Value::text)
        .filter(|name| TYPES.contains(&&**name))
        .collect()
}
