//! Putting a made-up result into the answer that a server would send, and taking it out again.

use mcp_pep_wire::json::{self, Depth, Document, quoted};

use crate::{
    CallSummary, History, Judgement, Kind, MAX_RESULT_DEPTH, Origin, Policy, SimulatedCall,
    Withheld,
};

/// Judges the answer in which a server would send `result`, as its one block of text.
pub(crate) fn judge(
    policy: &Policy,
    summary: &CallSummary,
    call: &SimulatedCall,
    result: &str,
) -> Judgement {
    let text = if result.starts_with('"') {
        result.to_owned()
    } else {
        quoted(result)
    };
    let block = format!(r#"{{"type":"text","text":{text}}}"#);
    let answer = match call.kind() {
        Kind::Tool => format!(r#"{{"content":[{block}]}}"#),
        Kind::Prompt => format!(r#"{{"messages":[{{"role":"user","content":{block}}}]}}"#),
        Kind::Resource => format!(
            r#"{{"contents":[{{"uri":{},"text":{text}}}]}}"#,
            quoted(call.name())
        ),
        Kind::Method => result.to_owned(),
    };
    let message = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{answer}}}"#);
    match Document::parse_response(message.as_bytes(), Depth::whole(MAX_RESULT_DEPTH)) {
        Ok(message) => policy.judge(
            Origin::Call(summary),
            &call.context(History::not_read()),
            &message,
        ),
        Err(error) => {
            Judgement::withholding(Withheld::because(None, &format!("it has {}", error.fault)))
        }
    }
}

/// The result in an answer of the form that [`judge`] builds.
pub(crate) fn result_in(message: &str, kind: Kind) -> Option<String> {
    let message = Document::parse_response(message.as_bytes(), Depth::whole(Depth::MAX)).ok()?;
    let answer = message.root().get("result")?;
    let first = |list| answer.get(list)?.elements().next();
    let block = match kind {
        Kind::Tool => first("content"),
        Kind::Prompt => first("messages").and_then(|message| message.get("content")),
        Kind::Resource => first("contents"),
        Kind::Method => return Some(answer.raw().to_owned()),
    };
    let Some(text) = block.and_then(|block| block.get("text")) else {
        return Some("null".to_owned());
    };
    let content = text.text_lossy()?;
    let parsed = Document::parse_response(content.as_bytes(), Depth::whole(Depth::MAX));
    let is_json = parsed.is_ok_and(|parsed| parsed.root().kind() != json::Kind::String);
    Some(if is_json {
        content.to_string()
    } else {
        text.raw().to_owned()
    })
}
