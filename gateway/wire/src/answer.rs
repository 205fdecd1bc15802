//! The keys of a server's message that the gateway acts on, and the keys that could pass for them.
//!
//! Clients written in Go or .NET bind `Tools` to `tools`, and pydantic binds `resource_templates`
//! to `resourceTemplates`. A value under such a key would reach the client unfiltered.

use crate::RELATED_TASK;
use crate::case::{eq_ignore_case, resembles};
use crate::json::Value;
use crate::watched::{ParamsKey, ResultKey};

/// The top-level members of a JSON-RPC message.
pub(crate) const ENVELOPE: &[&str] = &["id", "method", "params", "result", "error"];

/// Whether a client might bind `key` to the field `name`, although it is spelled differently.
#[inline]
pub(crate) fn is_lookalike(key: &str, name: &str) -> bool {
    // Honest servers send `meta` and `task_id` as data of their own, and a task id that was not
    // sealed is of no use to a caller. So for these names only letter case counts.
    let only_case_counts = || matches!(name, "_meta" | "taskId");
    key != name && resembles(key, name) && (!only_case_counts() || eq_ignore_case(key, name))
}

/// The first of `names` that one of the object's keys could be taken for.
#[inline]
pub fn lookalike_in(object: Value<'_>, names: &[&'static str]) -> Option<&'static str> {
    let initials = names.iter().fold(0, |all, name| all | initial_bit(name));
    for (key, _) in object.pairs() {
        // Most keys start with another letter than any name, and need not be decoded. A list has
        // hundreds of them, and this saves 3.6% of the instructions for a list of 200.
        let initial = initial_bit(key.raw().get(1..).unwrap_or_default());
        if initial & initials == 0 {
            continue;
        }
        let key = key.text().unwrap_or_default();
        if let Some(name) = names.iter().find(|name| is_lookalike(&key, name)) {
            return Some(name);
        }
    }
    None
}

/// One bit for the ASCII letter that starts `text`, in either case and after one `_`. Any other
/// start could stand for any letter, and gives all bits.
#[inline(always)]
fn initial_bit(text: &str) -> u32 {
    match text.strip_prefix('_').unwrap_or(text).bytes().next() {
        Some(letter) if letter.is_ascii_alphabetic() => 1 << (letter.to_ascii_lowercase() - b'a'),
        _ => u32::MAX,
    }
}

/// The first field that some key of `message` could be taken for. A list's entries are left to
/// [`lookalike_in`], so that one bad entry does not cost the whole list.
pub fn lookalike(message: Value<'_>) -> Option<&'static str> {
    lookalike_in(message, ENVELOPE)
        .or_else(|| lookalike_in(message.get("error")?, &["code"]))
        .or_else(|| lookalike_in_result(message.get("result")?))
        .or_else(|| lookalike_in_params(message.get("params")?))
}

fn lookalike_in_result(result: Value<'_>) -> Option<&'static str> {
    lookalike_in(result, ResultKey::NAMES)
        .or_else(|| lookalike_in(result.get("task")?, &["taskId"]))
        .or_else(|| lookalike_in(result.at(&["_meta", RELATED_TASK])?, &["taskId"]))
        .or_else(|| lookalike_in_input_requests(result))
}

fn lookalike_in_params(params: Value<'_>) -> Option<&'static str> {
    lookalike_in(params, ParamsKey::NAMES)
        .or_else(|| lookalike_in(params.get("notifications")?, &["taskIds"]))
        .or_else(|| lookalike_in_input_requests(params))
}

fn lookalike_in_input_requests(parent: Value<'_>) -> Option<&'static str> {
    let mut requests = parent.get("inputRequests")?.members();
    requests.find_map(|(_, request)| lookalike_in(request, &["method"]))
}
