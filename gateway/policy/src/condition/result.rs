//! Looking up a `result.` path in one copy of a result.

use mcp_pep_wire::json;

use super::lookup::walk;
use super::{Lookup, Path, Value};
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

impl Path {
    /// Like [`Self::visit`], for a path whose root is `result`.
    pub(super) fn visit_result<'a>(
        &self,
        copy: Option<ResultCopy<'a>>,
        visit: &mut dyn FnMut(Lookup<'a>),
    ) {
        match copy {
            Some(ResultCopy::Json { value, wrapped }) => {
                let start = wrapped.filter(|_| !names_wrapper(&self.steps, value));
                walk(start.or(Some(value)), &self.steps, visit);
            }
            Some(ResultCopy::Text(text)) if self.steps.is_empty() => {
                visit(Lookup::Value(Value::text(text)));
            }
            _ => visit(Lookup::Unreadable("in a result that is JSON")),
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
