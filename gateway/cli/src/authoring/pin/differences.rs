//! The values in which two definitions differ, each with its path.

use std::collections::{BTreeMap, BTreeSet};

use mcp_pep_policy::pins::Definition;
use mcp_pep_wire::json::{Kind, Value, pretty, quoted};
use mcp_pep_wire::visible;

/// Below a path of this length, a value is shown whole. Otherwise each of its parts would repeat a
/// path that the server can make as long as it likes.
const MAX_PATH_BYTES: usize = 200;

/// What a value is for. A reviewer is shown them in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Aspect {
    /// Instructions, descriptions and titles.
    Text,
    Arguments,
    Other,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Difference {
    pub(super) aspect: Aspect,
    /// This is empty for a server's instructions.
    pub(super) path: String,
    pub(super) before: Option<String>,
    pub(super) after: Option<String>,
}

pub(super) fn of_instructions(before: Option<&str>, after: &str) -> Difference {
    let shown = |text: &str| text.split('\n').map(visible).collect::<Vec<_>>().join("\n");
    Difference {
        aspect: Aspect::Text,
        path: String::new(),
        before: before.map(shown),
        after: Some(shown(after)),
    }
}

/// The result is sorted by aspect, and then by path.
pub(super) fn of_definitions(before: Option<&Definition>, after: &Definition) -> Vec<Difference> {
    let before = before.map(values_by_path).unwrap_or_default();
    let after = values_by_path(after);
    let mut differences = Vec::new();
    for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        if before.get(key) != after.get(key) {
            let (aspect, path) = key;
            differences.push(Difference {
                aspect: *aspect,
                path: path.clone(),
                before: before.get(key).cloned(),
                after: after.get(key).cloned(),
            });
        }
    }
    differences
}

type Values = BTreeMap<(Aspect, String), String>;

fn values_by_path(definition: &Definition) -> Values {
    let sorted = definition.sorted();
    let root = sorted
        .as_ref()
        .map_or(definition.json(), |sorted| sorted.root());
    let mut values = Values::new();
    for (key, member) in root.members() {
        let aspect = match &*key {
            "inputSchema" | "arguments" => Aspect::Arguments,
            _ => aspect_of(&key, member, Aspect::Other),
        };
        add_values(&mut values, aspect, shown_key(&key), member);
    }
    values
}

fn add_values(values: &mut Values, aspect: Aspect, path: String, value: Value<'_>) {
    let is_container = |value: Value<'_>| matches!(value.kind(), Kind::Object | Kind::Array);
    let has_parts = value.members().next().is_some() || value.elements().any(is_container);
    if !has_parts {
        values.insert((aspect, path), shown_value(value));
    } else if path.len() > MAX_PATH_BYTES {
        // There may be a description anywhere in it.
        values.insert((Aspect::Text, path), pretty(value));
    } else {
        for (key, member) in value.members() {
            let path = format!("{path}.{}", shown_key(&key));
            add_values(values, aspect_of(&key, member, aspect), path, member);
        }
        for (index, element) in value.elements().enumerate() {
            add_values(values, aspect, format!("{path}[{index}]"), element);
        }
    }
}

fn aspect_of(key: &str, member: Value<'_>, of_parent: Aspect) -> Aspect {
    match key {
        "description" | "title" if member.kind() == Kind::String => Aspect::Text,
        _ => of_parent,
    }
}

/// Any key but a plain word is quoted, so that no two values have one path.
fn shown_key(key: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-$".contains(&byte);
    if !key.is_empty() && key.bytes().all(is_plain) {
        key.to_owned()
    } else {
        visible(&quoted(key)).into_owned()
    }
}

fn shown_value(value: Value<'_>) -> String {
    if value.kind() == Kind::Array {
        let elements: Vec<_> = value.elements().map(pretty).collect();
        return format!("[{}]", elements.join(", "));
    }
    // A long description goes on after each of its line ends, so that a change to one line stands out.
    pretty(value).replace("\\n", "\\n\n")
}
