//! One spelling for a definition, whatever the order of those of its lists that are sets. A server
//! that keeps them in a hash table lists them differently in each process.

use foldhash::HashSet;
use mcp_pep_wire::json::{Kind, Value, quoted, write_canonical};
use percent_encoding::percent_decode_str;

/// What a value is, which decides what its keys mean.
#[derive(Clone, Copy)]
enum Role {
    Definition,
    Schema,
    /// An object from names to schemas, or to sets of names.
    Named,
    /// Icons, annotations and `_meta`.
    Metadata,
    /// A schema's `default`.
    Default,
    /// Anything else. Its order is kept.
    Data,
}

/// A member of a definition, in a form that is equal for all that mean the same.
pub(super) fn comparable(key: &str, member: Value<'_>) -> String {
    let sorter = Sorter::new(member, write_canonical);
    let (role, is_set) = Sorter::role_of(Role::Definition, member, key);
    sorter.text(member, role, is_set)
}

/// A definition with its sets sorted, and its numbers spelled as they were.
pub(super) fn sorted(definition: Value<'_>) -> String {
    let sorter = Sorter::new(definition, |text, value| match value.kind() {
        Kind::Number => text.push_str(value.raw()),
        _ => write_canonical(text, value),
    });
    sorter.text(definition, Role::Definition, false)
}

struct Sorter {
    /// The keywords whose lists a `$ref` points into by position, as in `#/anyOf/0`.
    indexed: HashSet<String>,
    write_scalar: fn(&mut String, Value<'_>),
}

impl Sorter {
    fn new(value: Value<'_>, write_scalar: fn(&mut String, Value<'_>)) -> Self {
        let mut indexed = HashSet::default();
        add_indexed_keywords(value, &mut indexed);
        Self {
            indexed,
            write_scalar,
        }
    }

    fn text(&self, value: Value<'_>, role: Role, is_set: bool) -> String {
        let mut parts = Vec::new();
        match value.kind() {
            Kind::Object => {
                for (key, member) in value.members() {
                    let (role, is_set) = Self::role_of(role, value, &key);
                    let is_set = is_set && !self.indexed.contains(&*key);
                    parts.push(format!(
                        "{}:{}",
                        quoted(&key),
                        self.text(member, role, is_set)
                    ));
                }
                parts.sort_unstable();
                format!("{{{}}}", parts.join(","))
            }
            Kind::Array => {
                parts.extend(value.elements().map(|item| self.text(item, role, false)));
                if is_set {
                    parts.sort_unstable();
                }
                format!("[{}]", parts.join(","))
            }
            _ => {
                if matches!(role, Role::Default)
                    && let Some(names) = value.text().and_then(|text| sorted_names(&text))
                {
                    return quoted(&names);
                }
                let mut text = String::new();
                (self.write_scalar)(&mut text, value);
                text
            }
        }
    }

    /// The role of `object`'s member `key`, and whether a list there is a set.
    fn role_of(role: Role, object: Value<'_>, key: &str) -> (Role, bool) {
        match (role, key) {
            (Role::Definition, "inputSchema" | "outputSchema") => (Role::Schema, false),
            // A prompt's arguments are passed by name, and a skill's files are found by URI.
            (Role::Definition, "arguments" | "resources") => (Role::Data, true),
            (Role::Definition, "icons" | "annotations" | "_meta" | "tags") => {
                (Role::Metadata, true)
            }
            (Role::Metadata, _) => {
                let sets = ["audience", "sizes", "tags", "scopes", "visibility"];
                (Role::Metadata, sets.contains(&key))
            }
            (Role::Named, _) | (Role::Schema, "allOf" | "anyOf" | "oneOf") => (Role::Schema, true),
            (Role::Schema, "required" | "type" | "examples") => (Role::Data, true),
            (Role::Schema, "enum") => (Role::Data, !has_enum_labels(object)),
            (Role::Schema, "default") => {
                let is_set = object.get("uniqueItems").map(Value::raw) == Some("true");
                (Role::Default, is_set)
            }
            (
                Role::Schema,
                "properties" | "patternProperties" | "$defs" | "definitions" | "dependencies"
                | "dependentRequired" | "dependentSchemas",
            ) => (Role::Named, false),
            (
                Role::Schema,
                "items"
                | "prefixItems"
                | "additionalItems"
                | "unevaluatedItems"
                | "contains"
                | "additionalProperties"
                | "unevaluatedProperties"
                | "propertyNames"
                | "not"
                | "if"
                | "then"
                | "else"
                | "contentSchema",
            ) => (Role::Schema, false),
            _ => (Role::Data, false),
        }
    }
}

/// Sorts a text of three or more names with commas between them. Python servers make such a default
/// by joining a set, as in `summary,status,labels`.
fn sorted_names(text: &str) -> Option<String> {
    let is_name = |name: &&str| {
        name.starts_with(|letter: char| letter.is_ascii_alphabetic())
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
    };
    let mut names: Vec<_> = text.split(',').collect();
    names.sort_unstable();
    (names.len() >= 3 && names.iter().all(is_name)).then(|| names.join(","))
}

/// Lists such as `enumNames` and `x-enum-descriptions` describe an enum's values by position.
fn has_enum_labels(schema: Value<'_>) -> bool {
    schema.members().any(|(key, value)| {
        key != "enum" && value.kind() == Kind::Array && key.to_lowercase().contains("enum")
    })
}

fn add_indexed_keywords(value: Value<'_>, indexed: &mut HashSet<String>) {
    for (key, member) in value.members() {
        if key.starts_with('$')
            && let Some(reference) = member.text()
        {
            let pointer = percent_decode_str(&reference).decode_utf8_lossy();
            for (keyword, next) in pointer.split('/').zip(pointer.split('/').skip(1)) {
                if next.parse::<usize>().is_ok() {
                    indexed.insert(keyword.to_owned());
                }
            }
        }
        add_indexed_keywords(member, indexed);
    }
    for element in value.elements() {
        add_indexed_keywords(element, indexed);
    }
}
