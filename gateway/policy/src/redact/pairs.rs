//! Objects such as `{"name": "DB_PASSWORD", "value": "..."}`, in which one member names another.

use std::borrow::Cow;

use mcp_pep_wire::json::Value;

/// The key of a pair's value, and the keys that its name may have. The capitalised ones are AWS's.
const PAIR_KEYS: [(&str, &[&str]); 4] = [
    ("value", &["name", "key"]),
    ("Value", &["Name", "Key"]),
    ("ParameterValue", &["ParameterKey", "ParameterName"]),
    ("OutputValue", &["OutputKey"]),
];

pub(crate) fn may_be_value_of_pair(key: &str) -> bool {
    PAIR_KEYS.iter().any(|(value_key, _)| *value_key == key)
}

/// The name that `object` gives to its member `key`, if that member is the value of a pair.
#[inline]
pub(crate) fn name_in_pair<'a>(object: Value<'a>, key: &str) -> Option<Cow<'a, str>> {
    let (_, name_keys) = PAIR_KEYS.iter().find(|(value_key, _)| *value_key == key)?;
    name_keys.iter().find_map(|name| object.get(name)?.text())
}
