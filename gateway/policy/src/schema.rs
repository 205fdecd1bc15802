//! What a tool's JSON Schema says about one argument path.

use std::borrow::Cow;

use mcp_pep_wire::json::{Kind, Value};

use crate::key_path::Step;

/// References can loop, and branches multiply.
const MAX_SUBSCHEMAS: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Schema<'a>(Value<'a>);

#[derive(Debug)]
pub(crate) struct Declared<'a> {
    /// Empty where the schema allows any.
    pub(crate) types: Vec<Cow<'a, str>>,
    pub(crate) required: bool,
}

/// The key that the schema lacks, and those that it has in its place.
#[derive(Debug)]
pub(crate) struct Undeclared<'a> {
    pub(crate) key: String,
    pub(crate) known: Vec<Cow<'a, str>>,
}

impl<'a> Schema<'a> {
    pub(crate) fn new(root: Value<'a>) -> Self {
        Self(root)
    }

    /// The schemas themselves, and all that they refer to or combine.
    fn subschemas(self, mut subschemas: Vec<Value<'a>>) -> Vec<Value<'a>> {
        let mut at = 0;
        while let Some(subschema) = subschemas
            .get(at)
            .copied()
            .filter(|_| subschemas.len() < MAX_SUBSCHEMAS)
        {
            let target = |pointer: Cow<'_, str>| {
                pointer
                    .strip_prefix('#')?
                    .split('/')
                    .skip(1)
                    .try_fold(self.0, |value, key| value.get(key))
            };
            subschemas.extend(subschema.get("$ref").and_then(Value::text).and_then(target));
            subschemas.extend(
                ["allOf", "anyOf", "oneOf"]
                    .into_iter()
                    .filter_map(|key| subschema.get(key))
                    .flat_map(Value::elements),
            );
            at += 1;
        }
        subschemas
    }

    pub(crate) fn declares(self, steps: &[Step]) -> bool {
        matches!(steps, [Step::Key(name)] if self.0.at(&["properties", name]).is_some())
            || self.find(steps).is_ok()
    }

    pub(crate) fn find(self, steps: &[Step]) -> Result<Declared<'a>, Undeclared<'a>> {
        let (mut subschemas, mut required) = (self.subschemas(vec![self.0]), true);
        for (depth, step) in steps.iter().enumerate() {
            let under = |key| {
                subschemas
                    .iter()
                    .filter_map(move |subschema| subschema.get(key))
                    .filter(|inner| inner.kind() == Kind::Object)
            };
            let (inner, kind, key): (Vec<_>, _, _) = match step {
                Step::Key(name) => {
                    let lists = subschemas
                        .iter()
                        .filter_map(|subschema| subschema.get("required"));
                    required &= lists
                        .flat_map(Value::elements)
                        .any(|key| key.text().as_deref() == Some(name));
                    (
                        under("properties")
                            .filter_map(|properties| properties.get(name))
                            .collect(),
                        "object",
                        name.as_str(),
                    )
                }
                Step::Index(_) | Step::Each => (under("items").collect(), "array", "[*]"),
            };
            if inner.is_empty() {
                let known: Vec<_> = under("properties")
                    .flat_map(Value::members)
                    .map(|(name, _)| name)
                    .collect();
                // A declared argument may be a free-form object or list, which declares all that is in it.
                let types = types(&subschemas);
                let is_free_form = depth > 0
                    && known.is_empty()
                    && (types.is_empty() || types.iter().any(|name| name == kind));
                return if is_free_form {
                    Ok(Declared {
                        types: Vec::new(),
                        required: false,
                    })
                } else {
                    Err(Undeclared {
                        key: key.to_owned(),
                        known,
                    })
                };
            }
            subschemas = self.subschemas(inner);
        }
        let types = types(&subschemas);
        Ok(Declared {
            required: required && !types.iter().any(|name| name == "null"),
            types,
        })
    }
}

fn types<'a>(subschemas: &[Value<'a>]) -> Vec<Cow<'a, str>> {
    let stated = subschemas
        .iter()
        .filter_map(|subschema| subschema.get("type"));
    stated
        .flat_map(|kind| kind.elements().chain([kind]))
        .filter_map(Value::text)
        .collect()
}
