//! The syntax of a path into JSON, such as `.items[*].amount`.

use crate::ClaimPath;
use crate::yaml::{Node, Problem};

/// One step of a path: `.key`, `[0]`, `[*]` or `..key`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
    Each,
    /// The key at any depth, in any letter case.
    Descendant(String),
}

/// The last key that a path names, if it names any.
pub(crate) fn last_key(steps: &[Step]) -> Option<&str> {
    steps.iter().rev().find_map(|step| match step {
        Step::Key(key) | Step::Descendant(key) => Some(key.as_str()),
        Step::Index(_) | Step::Each => None,
    })
}

pub(crate) fn parse_steps(mut text: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !text.is_empty() {
        let (step, rest) = first_step(text)?;
        steps.push(step);
        text = rest;
    }
    Some(steps)
}

/// The step that starts `text`, and the text after it.
fn first_step(text: &str) -> Option<(Step, &str)> {
    if let Some(step) = text.strip_prefix('.')
        && step.starts_with('.')
        && !step.starts_with("..")
    {
        return match first_step(step)? {
            (Step::Key(key), rest) => Some((Step::Descendant(key), rest)),
            _ => None,
        };
    }
    for (opener, closer) in [("[\"", "\"]"), (".[\"", "\"]"), ("['", "']")] {
        if let Some(quoted) = text.strip_prefix(opener) {
            let (key, rest) = quoted.split_once(closer)?;
            return Some((Step::Key(key.to_owned()), rest));
        }
    }
    if let Some(bracketed) = text.strip_prefix('[') {
        return match bracketed.split_once(']')? {
            ("*", rest) => Some((Step::Each, rest)),
            (index, rest) => Some((Step::Index(index.parse().ok()?), rest)),
        };
    }
    let text = text.strip_prefix('.')?;
    let key_end = text.find(['.', '[']).unwrap_or(text.len());
    let (key, rest) = text.split_at_checked(key_end)?;
    let is_key = !key.is_empty()
        && !key.contains("://")
        && !key.contains(|letter: char| letter.is_whitespace() || "*]\"".contains(letter));
    is_key.then(|| (Step::Key(key.to_owned()), rest))
}

/// Reads the place of a claim, such as `realm_access.roles` or `["https://example.com/roles"]`.
pub fn claim_path(node: &Node<'_>) -> Result<ClaimPath, Problem> {
    keys_path(node, "the place of a claim")
}

/// Reads a path that has only keys. `expected` is what an error calls it.
pub(crate) fn keys_path(node: &Node<'_>, expected: &str) -> Result<Vec<String>, Problem> {
    let text = node.text()?;
    // Claims named by a URL have dots that are not steps.
    if text.contains("://") && !text.contains('[') {
        return Ok(vec![text.to_owned()]);
    }
    let steps = if text.starts_with('[') {
        parse_steps(text)
    } else {
        parse_steps(&format!(".{text}"))
    };
    let problem = || {
        node.problem(format!("expected {expected}"))
            .hint("write `a.b`, or `a[\"odd.key\"]`")
    };
    let mut keys = Vec::new();
    for step in steps.ok_or_else(problem)? {
        let Step::Key(key) = step else {
            return Err(problem());
        };
        keys.push(key);
    }
    Ok(keys)
}
