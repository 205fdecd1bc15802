//! `${NAME}` and `${NAME:-fallback}` in the configuration's values. `$${` is a literal `${`.

use mcp_pep_policy::yaml::{Node, Problem};

pub(super) fn has_variable(text: &str) -> bool {
    text.replace("$${", "").contains("${")
}

/// Returns a copy of the mapping `node` with its variables expanded, for a command that reads only
/// the keys in `needed`. An unset variable is an error under those keys. Under any other key, the
/// value stays as it is written.
pub(super) fn expand_needed<'s>(node: &Node<'s>, needed: &[&str]) -> Result<Node<'s>, Problem> {
    for (key, value) in node.entries()? {
        if needed.contains(&key.text()?) {
            value.clone().rewrite_values(&expand)?;
        }
    }
    let mut expanded = node.clone();
    expanded.rewrite_values(&|text| Ok(expand(text).unwrap_or(None)))?;
    Ok(expanded)
}

/// Returns `None` for a text that needs no change. The error is a message for the value's place.
pub(super) fn expand(text: &str) -> Result<Option<String>, String> {
    if !text.contains("${") {
        return Ok(None);
    }
    let mut out = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        out.push_str(before);
        if before.ends_with('$') {
            out.push('{');
            rest = after;
            continue;
        }
        let (reference, remainder) = after.split_once('}').ok_or("this `${` is never closed")?;
        rest = remainder;
        let (name, fallback) = match reference.split_once(":-") {
            Some((name, fallback)) => (name, Some(fallback)),
            None => (reference, None),
        };
        let value = std::env::var(name).ok().filter(|value| !value.is_empty());
        let unset = || format!("the environment variable `{name}` is not set, or is empty");
        out.push_str(value.as_deref().or(fallback).ok_or_else(unset)?);
    }
    out.push_str(rest);
    Ok(Some(out))
}
