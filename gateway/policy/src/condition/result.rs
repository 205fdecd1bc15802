//! Looking up `result.` and `item.` paths in one copy of a result.

use mcp_pep_wire::case::eq_ignore_case;
use mcp_pep_wire::json::{self, Kind};

use super::SharedReads;
use crate::key_path::Step;

/// SDKs wrap a tool's list or string in an object with one of these as its only key.
const WRAPPER_KEYS: [&str; 2] = ["result", "content"];

/// One copy of a result: its `structuredContent`, or the text of one block.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ResultCopy<'a> {
    Json {
        value: json::Value<'a>,
        /// If `value` is a wrapper, what it wraps. JSON in a wrapped string is parsed.
        wrapped: Option<json::Value<'a>>,
    },
    Text(&'a str),
}

/// What `result.` and `item.` paths read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ResultScope<'a> {
    pub(crate) copy: ResultCopy<'a>,
    pub(super) item: Option<json::Value<'a>>,
    pub(super) shared: Option<&'a SharedReads<'a>>,
}

impl<'a> ResultScope<'a> {
    pub(crate) fn whole(copy: ResultCopy<'a>) -> Self {
        Self {
            copy,
            item: None,
            shared: None,
        }
    }

    /// The scope of one element of a list in `copy`. `shared` must have been made from that copy.
    pub(crate) fn of_item(
        copy: ResultCopy<'a>,
        item: json::Value<'a>,
        shared: &'a SharedReads<'a>,
    ) -> Self {
        Self {
            copy,
            item: Some(item),
            shared: Some(shared),
        }
    }
}

/// The one member of an object that only wraps a value.
pub(crate) fn wrapped_in(value: json::Value<'_>) -> Option<json::Value<'_>> {
    let mut members = value.members();
    let (key, wrapped) = members.next()?;
    (members.next().is_none() && WRAPPER_KEYS.contains(&&*key)).then_some(wrapped)
}

/// Whether a path starts at a wrapper itself, by naming its key, and not at what it wraps.
pub(crate) fn names_wrapper(steps: &[Step], wrapper: json::Value<'_>) -> bool {
    matches!(steps.first(), Some(Step::Key(key)) if wrapper.get(key).is_some())
}

/// Appends the value of each member named `key`, at any depth. JSON inside a string is left alone,
/// since whoever wrote that string could put any key in it.
pub(super) fn descendants<'a>(value: json::Value<'a>, key: &str, found: &mut Vec<json::Value<'a>>) {
    for element in value.elements() {
        descendants(element, key, found);
    }
    for (name, member) in value.members() {
        if member.kind() != Kind::Null && eq_ignore_case(&name, key) {
            found.push(member);
        }
        descendants(member, key, found);
    }
}
