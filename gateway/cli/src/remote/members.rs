//! The members of an answer of the console's API, as text.

use serde_json::Value;

/// Returns a member as one line of text, or an empty text if it is absent.
pub(super) fn text(item: &Value, key: &str) -> String {
    fn flat(value: &Value) -> String {
        match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            Value::Array(items) => items.iter().map(flat).collect::<Vec<_>>().join(", "),
            Value::Object(members) => members
                .iter()
                .map(|(key, value)| format!("{key}={}", flat(value)))
                .collect::<Vec<_>>()
                .join(" "),
            other => other.to_string(),
        }
    }
    item.get(key).map(flat).unwrap_or_default()
}
