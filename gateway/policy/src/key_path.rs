//! The syntax of a path into JSON, such as `.items[*].amount`.

use crate::ClaimPath;
use crate::yaml::{Node, Problem};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
    Each,
}

pub(crate) fn parse_steps(mut text: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !text.is_empty() {
        let step;
        (step, text) = if let Some(rest) = text.strip_prefix("[\"").or(text.strip_prefix(".[\"")) {
            rest.split_once("\"]")
                .map(|(key, rest)| (Step::Key(key.to_owned()), rest))?
        } else if let Some(rest) = text.strip_prefix("['") {
            rest.split_once("']")
                .map(|(key, rest)| (Step::Key(key.to_owned()), rest))?
        } else if let Some(rest) = text.strip_prefix('[') {
            let (index, rest) = rest.split_once(']')?;
            (
                if index == "*" {
                    Step::Each
                } else {
                    Step::Index(index.parse().ok()?)
                },
                rest,
            )
        } else {
            let rest = text.strip_prefix('.')?;
            let (key, rest) = rest.split_at_checked(rest.find(['.', '[']).unwrap_or(rest.len()))?;
            let is_key = !key.is_empty()
                && !key.contains("://")
                && !key.contains(|letter: char| letter.is_whitespace() || "*]\"".contains(letter));
            (is_key.then(|| Step::Key(key.to_owned()))?, rest)
        };
        steps.push(step);
    }
    Some(steps)
}

/// Reads the place of a claim, such as `realm_access.roles` or `["https://example.com/roles"]`.
pub fn claim_path(node: &Node<'_>) -> Result<ClaimPath, Problem> {
    let text = node.text()?;
    // Claims named by a URL hold dots that are not steps.
    if text.contains("://") && !text.contains('[') {
        return Ok(vec![text.to_owned()]);
    }
    let key = |step| {
        if let Step::Key(key) = step {
            Some(key)
        } else {
            None
        }
    };
    parse_steps(&if text.starts_with('[') {
        text.to_owned()
    } else {
        format!(".{text}")
    })
    .and_then(|steps| steps.into_iter().map(key).collect())
    .ok_or_else(|| {
        node.problem("expected the place of a claim")
            .hint("write `a.b`, or `a[\"odd.key\"]`")
    })
}
