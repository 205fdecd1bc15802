//! Finding a call's result in a message, and the copies of its data in that result.

use mcp_pep_wire::json::{Document, Kind, Value};

use crate::condition::{ResultCopy, wrapped_in};
use crate::redact::embedded_json;

pub(super) const STRUCTURED: &str = "structuredContent";
/// The lists of blocks in the result of a tool, of a resource and of a prompt.
pub(super) const BLOCK_LISTS: [&str; 3] = ["content", "contents", "messages"];

/// Whether an object has any of the members in which a call's result has its data.
pub(super) fn has_data(result: Value<'_>) -> bool {
    let mut members = BLOCK_LISTS
        .into_iter()
        .chain([STRUCTURED])
        .filter_map(|key| result.get(key));
    members.any(|member| !matches!(member.raw(), "null" | "[]"))
}

/// Whether a result only says that the call goes on: as a task, or in a further round.
pub(super) fn is_interim(result: Value<'_>) -> bool {
    let result_type = result.get("resultType").and_then(Value::text);

    matches!(result_type.as_deref(), Some("task" | "input_required"))
        || result.at(&["task", "taskId"]).is_some()
        || (result.get("taskId").is_some() && result.get("status").is_some())
}

/// The final result of a call in a message: the answer's own, or that of a task which has ended.
pub fn final_result(message: Value<'_>) -> Option<Value<'_>> {
    let result = match message.get("result") {
        Some(result) if !is_interim(result) || has_data(result) => Some(result),
        Some(task) => task.get("result"),
        None => message.at(&["params", "result"]),
    };
    result.filter(|result| result.kind() != Kind::Null)
}

/// One entry of a result's list of blocks.
pub(super) struct Block<'m> {
    pub(super) list: &'static str,
    pub(super) element: Value<'m>,
    /// An image, a blob or a link has no text.
    pub(super) text: Option<String>,
    json: Option<Document<'static>>,
    wrapped: Option<Document<'static>>,
}

impl<'m> Block<'m> {
    fn new(list: &'static str, element: Value<'m>) -> Self {
        let text = text_of(element)
            .and_then(Value::text_lossy)
            .map(String::from);
        let json = text.as_deref().and_then(parse_owned);
        let wrapped = json.as_ref().and_then(|json| parse_wrapped(json.root()));
        Self {
            list,
            element,
            text,
            json,
            wrapped,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.as_deref() == Some("")
    }

    pub(super) fn copy(&self) -> Option<ResultCopy<'_>> {
        match &self.json {
            Some(json) => Some(json_copy(json.root(), self.wrapped.as_ref())),
            None => self.text.as_deref().map(ResultCopy::Text),
        }
    }
}

/// The copies of the data in one result. Servers send the same data in several, and clients differ
/// in which they show.
pub(super) struct Copies<'m> {
    pub(super) result: Value<'m>,
    structured: Option<Value<'m>>,
    wrapped: Option<Document<'static>>,
    pub(super) blocks: Vec<Block<'m>>,
    /// Every block asks this, and a result may have many members to look through.
    is_error: bool,
}

impl<'m> Copies<'m> {
    /// `kind` is that of the call's target.
    pub(super) fn new(kind: crate::Kind, result: Value<'m>) -> Self {
        match kind {
            crate::Kind::Method => Self::of_extension(result),
            _ => Self::of_result(result),
        }
    }

    fn of_result(result: Value<'m>) -> Self {
        let structured = result
            .get(STRUCTURED)
            .filter(|value| value.kind() != Kind::Null);
        let mut blocks = Vec::new();
        for list in BLOCK_LISTS {
            let Some(value) = result.get(list) else {
                continue;
            };
            if matches!(value.kind(), Kind::Array | Kind::Null) {
                blocks.extend(value.elements().map(|element| Block::new(list, element)));
            } else {
                blocks.push(Block::new(list, value));
            }
        }
        Self {
            result,
            structured,
            wrapped: structured.and_then(parse_wrapped),
            blocks,
            is_error: has_error_flag(result),
        }
    }

    /// The result of an extension's method is its own one copy.
    fn of_extension(result: Value<'m>) -> Self {
        Self {
            result,
            structured: Some(result),
            wrapped: parse_wrapped(result),
            blocks: Vec::new(),
            is_error: has_error_flag(result),
        }
    }

    pub(super) fn is_of_extension(&self) -> bool {
        self.structured
            .is_some_and(|structured| structured.span() == self.result.span())
    }

    pub(super) fn is_error(&self) -> bool {
        self.is_error
    }

    pub(super) fn structured(&self) -> Option<ResultCopy<'_>> {
        Some(json_copy(self.structured?, self.wrapped.as_ref()))
    }

    /// The primary copies, which conditions read: `structuredContent`, or else every block. A block that
    /// has no text is `None`.
    pub(super) fn primary(&self) -> Vec<Option<ResultCopy<'_>>> {
        match self.structured() {
            Some(structured) => vec![Some(structured)],
            None => self.blocks.iter().map(Block::copy).collect(),
        }
    }
}

fn has_error_flag(result: Value<'_>) -> bool {
    result
        .get("isError")
        .is_some_and(|flag| flag.raw() == "true")
}

/// The text of a block, of the resource that it embeds, or of a prompt's message.
fn text_of(block: Value<'_>) -> Option<Value<'_>> {
    match block.get("text") {
        Some(text) => Some(text),
        None => text_of(block.get("resource").or_else(|| block.get("content"))?),
    }
}

fn parse_owned(text: &str) -> Option<Document<'static>> {
    embedded_json(text, 0).map(|(document, _)| document.into_owned())
}

/// The JSON in the string that `value` wraps.
fn parse_wrapped(value: Value<'_>) -> Option<Document<'static>> {
    parse_owned(&wrapped_in(value)?.text_lossy()?)
}

fn json_copy<'a>(value: Value<'a>, parsed: Option<&'a Document<'static>>) -> ResultCopy<'a> {
    ResultCopy::Json {
        value,
        wrapped: parsed.map(Document::root).or_else(|| wrapped_in(value)),
    }
}
