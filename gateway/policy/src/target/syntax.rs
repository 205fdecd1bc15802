//! Reading globs and URI templates.

use super::{Uri, UriError};

/// The most parts in a template. This bounds the work of comparing two, since the one in a
/// completion comes from the caller.
const MAX_PARTS: usize = 128;
/// The text that replaces a wildcard while a pattern is made canonical. It is valid anywhere in a
/// URI.
const PLACEHOLDER: &str = "x0wildcard0x";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Literal(String),
    /// `?` in a name.
    One,
    /// `*`
    Any,
    /// `{name}`, or `{+name}`, which may contain slashes. Its value is never empty.
    Variable {
        name: String,
        crosses_slashes: bool,
    },
}

/// Whether a byte ends the value of a `{name}`.
pub(super) fn is_delimiter(byte: u8) -> bool {
    matches!(byte, b'/' | b'?' | b'#')
}

fn push_text(parts: &mut Vec<Part>, text: &str) {
    for letter in text.chars() {
        push_letter(parts, letter);
    }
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
        push_text(&mut parts, literal);
        if parts.len() > MAX_PARTS {
            break;
        }
        let (expression, rest) = rest.split_once('}').ok_or("a `{` is never closed")?;
        text = rest;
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
                crosses_slashes: name != expression,
            });
        } else if any_expression {
            push_letter(&mut parts, '*');
        } else {
            return Err(format!(
                "`{{{expression}}}` is not supported: use `{{name}}`, `{{+name}}` or `*`, each name once"
            ));
        }
    }
    push_text(&mut parts, text);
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
        // A variable may stand where no placeholder can, as in `http://host:{port}/`.
        Err(UriError::Syntax) => Some(parts),
        Err(_) => None,
    }
}

/// The pattern as a URI, with [`PLACEHOLDER`] for each wildcard.
fn sample(parts: &[Part]) -> String {
    let mut sample = String::new();
    for part in parts {
        match part {
            Part::Literal(text) => sample.push_str(text),
            _ => sample.push_str(PLACEHOLDER),
        }
    }
    sample
}

/// Whether a wildcard shares a host's label with letters outside ASCII. Punycode encodes a label as
/// a whole, so a part of one has no canonical form.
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
        Some(
            Part::Any
                | Part::Variable {
                    crosses_slashes: true,
                    ..
                }
        )
    );
    let text = match uri.as_str().strip_suffix('/') {
        Some(text) if ends_open => text,
        _ => uri.as_str(),
    };
    let mut wildcards = parts
        .iter()
        .filter(|part| !matches!(part, Part::Literal(_)))
        .cloned();
    if text.matches(PLACEHOLDER).count() != wildcards.clone().count() {
        return Err(UriError::Syntax);
    }
    let mut parts = Vec::new();
    for literal in text.split(PLACEHOLDER) {
        if !literal.is_empty() {
            parts.push(Part::Literal(literal.to_owned()));
        }
        if let Some(wildcard) = wildcards.next() {
            parts.push(wildcard);
        }
    }
    Ok(parts)
}
