//! Reading globs and URI templates.

use super::{Uri, UriError};

/// Bounds the work of comparing templates, since the one in a completion comes from the caller.
const MAX_PARTS: usize = 128;
/// Stands for a wildcard while a pattern is put in canonical form: it is valid in any part of a URI.
const PLACEHOLDER: &str = "x0wildcard0x";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Literal(String),
    /// `?` in a name.
    One,
    /// `*`
    Any,
    /// `{name}`, or `{+name}` which `spans` slashes. Never empty.
    Variable {
        name: String,
        spans: bool,
    },
}

fn push_letter(parts: &mut Vec<Part>, letter: char) {
    match (parts.last_mut(), letter) {
        (Some(Part::Any), '*') => {}
        (_, '*') => parts.push(Part::Any),
        (Some(Part::Literal(text)), _) => text.push(letter),
        _ => parts.push(Part::Literal(letter.into())),
    }
}

pub(super) fn glob(text: &str) -> Result<Vec<Part>, String> {
    if text.is_empty() || text.trim() != text || text.contains(['[', ']', '{', '}', ',', '|', '^'])
    {
        return Err(
            "a name may hold the wildcards `*` and `?` and no others; list several names as [a, b]"
                .into(),
        );
    }
    let mut parts = Vec::new();
    for letter in text.chars() {
        if letter == '?' {
            parts.push(Part::One)
        } else {
            push_letter(&mut parts, letter)
        }
    }
    Ok(parts)
}

fn template(mut text: &str, any_expression: bool) -> Result<Vec<Part>, String> {
    let mut parts = Vec::new();
    while let Some((literal, rest)) = text.split_once('{') {
        literal
            .chars()
            .for_each(|letter| push_letter(&mut parts, letter));
        if parts.len() > MAX_PARTS {
            break;
        }
        let expression;
        (expression, text) = rest.split_once('}').ok_or("a `{` is never closed")?;
        let name = expression
            .strip_prefix('+')
            .or(expression.strip_suffix('*'))
            .unwrap_or(expression);
        let is_name = !name.is_empty()
            && name
                .chars()
                .all(|letter| letter.is_alphanumeric() || "_-".contains(letter));
        let is_repeat = parts
            .iter()
            .any(|part| matches!(part, Part::Variable { name: other, .. } if other == name));
        if is_name && !is_repeat {
            parts.push(Part::Variable {
                name: name.to_owned(),
                spans: name != expression,
            });
        } else if any_expression {
            push_letter(&mut parts, '*');
        } else {
            return Err(format!(
                "`{{{expression}}}` is not supported: use `{{name}}`, `{{+name}}` or `*`, each name once"
            ));
        }
    }
    text.chars()
        .for_each(|letter| push_letter(&mut parts, letter));
    match parts.len() {
        0 => Err("a resource needs a URI".into()),
        1..=MAX_PARTS => Ok(parts),
        _ => Err("this template has too many variables and wildcards".into()),
    }
}

pub(super) fn resource(text: &str) -> Result<Vec<Part>, String> {
    let parts = template(text, false)?;
    if parts.len() > 1 && splits_international_label(&sample(&parts)) {
        return Err("in a host, a wildcard cannot share a label with letters outside ASCII".into());
    }
    canonical(&parts).map_err(|wanted| format!("no resource can match this: it must be {wanted}"))
}

pub(super) fn server_template(text: &str) -> Option<Vec<Part>> {
    let parts = template(text, true).ok()?;
    match canonical(&parts) {
        Ok(canonical) => Some(canonical),
        // A variable may stand where no stand-in can, as in `http://host:{port}/`.
        Err(UriError::Syntax) => Some(parts),
        Err(_) => None,
    }
}

fn sample(parts: &[Part]) -> String {
    parts
        .iter()
        .map(|part| {
            if let Part::Literal(text) = part {
                text.as_str()
            } else {
                PLACEHOLDER
            }
        })
        .collect()
}

/// Punycode spells a label as a whole, so a part of one has no canonical form.
fn splits_international_label(sample: &str) -> bool {
    let count = |text: &str| {
        text.split(['.', '/'])
            .filter(|label| label.contains("xn--") && label.contains(PLACEHOLDER))
            .count()
    };
    Uri::parse(sample).is_ok_and(|uri| count(uri.as_str()) > count(&sample.to_ascii_lowercase()))
}

/// Spells a pattern's literals as [`Uri`] would, so that both sides of a match are in one form.
fn canonical(parts: &[Part]) -> Result<Vec<Part>, UriError> {
    let uri = Uri::parse(&sample(parts))?;
    // `https://*` must not gain the slash that `https://host` and `https://{host}` do.
    let ends_open = matches!(
        parts.last(),
        Some(Part::Any | Part::Variable { spans: true, .. })
    );
    let text = uri
        .as_str()
        .strip_suffix('/')
        .filter(|_| ends_open)
        .unwrap_or(uri.as_str());
    let mut wildcards = parts
        .iter()
        .filter(|part| !matches!(part, Part::Literal(_)))
        .cloned();
    if text.matches(PLACEHOLDER).count() != wildcards.clone().count() {
        return Err(BadUri::Syntax);
    }
    let mut parts = Vec::new();
    for literal in text.split(PLACEHOLDER) {
        parts.extend((!literal.is_empty()).then(|| Part::Literal(literal.to_owned())));
        parts.extend(wildcards.next());
    }
    Ok(parts)
}
