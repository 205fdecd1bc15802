//! `${NAME}` and `${NAME:-fallback}` in the configuration's values. `$${` is a literal `${`.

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
        let (name, fallback) = reference
            .split_once(":-")
            .map_or((reference, None), |(name, text)| (name, Some(text)));
        let value = std::env::var(name).ok().filter(|value| !value.is_empty());
        let unset = || format!("the environment variable `{name}` is not set, or is empty");
        out.push_str(value.as_deref().or(fallback).ok_or_else(unset)?);
    }
    out.push_str(rest);
    Ok(Some(out))
}
