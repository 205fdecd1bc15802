//! Writing an edited result, with only those of its other members that cannot hold its data.

use mcp_pep_wire::json::{Kind, ObjectWriter, Value, quoted};
use mcp_pep_wire::translate::META_PREFIX;

use super::copies::{BLOCK_LISTS, Copies, STRUCTURED};

/// The members of a result that hold none of its data.
const RESULT_KEYS: [&str; 4] = ["isError", "resultType", "ttlMs", "cacheScope"];
/// The members of a block that hold none of its data.
const BLOCK_KEYS: [&str; 5] = ["type", "role", "uri", "mimeType", "annotations"];

/// A block with another text, and with no member that could hold other data.
pub(super) fn with_text(block: Value<'_>, text: &str) -> String {
    let mut out = ObjectWriter::default();
    for (key, member) in block.members() {
        match &*key {
            "text" => out.text("text", text),
            "resource" | "content" => out.json(&key, &with_text(member, text)),
            key if BLOCK_KEYS.contains(&key) => out.json(key, member.raw()),
            _ => &mut out,
        };
    }
    out.finish()
}

/// A block of text, in the form that the result's own blocks have.
pub(super) fn new_block(copies: &Copies<'_>, text: &str) -> (&'static str, String) {
    let text = quoted(text);
    let plain = format!(r#"{{"type":"text","text":{text}}}"#);
    let first = copies.blocks.first();
    match first.map(|block| (block.list, block.element.get("uri"))) {
        Some((list @ "contents", Some(uri))) => {
            (list, format!(r#"{{"uri":{},"text":{text}}}"#, uri.raw()))
        }
        Some((list @ "messages", _)) => (list, format!(r#"{{"role":"user","content":{plain}}}"#)),
        _ => ("content", plain),
    }
}

pub(super) fn write_result(
    original: Value<'_>,
    structured: Option<String>,
    blocks: &[(&str, String)],
) -> String {
    let mut out = ObjectWriter::default();
    for list in BLOCK_LISTS {
        let own = blocks.iter().filter(|(key, _)| *key == list);
        let own: Vec<_> = own.map(|(_, block)| block.as_str()).collect();
        if !own.is_empty() || original.get(list).is_some() {
            out.json(list, &format!("[{}]", own.join(",")));
        }
    }
    if let Some(structured) = structured {
        out.json(STRUCTURED, &structured);
    }
    for key in RESULT_KEYS {
        if let Some(value) = original.get(key) {
            out.json(key, value.raw());
        }
    }
    if let Some(meta) = original.get("_meta") {
        let members: Vec<_> = meta
            .members()
            .filter(|(key, value)| key.starts_with(META_PREFIX) || has_only_flags(*value))
            .map(|(key, value)| format!("{}:{}", quoted(&key), value.raw()))
            .collect();
        out.json("_meta", &format!("{{{}}}", members.join(",")));
    }
    out.finish()
}

/// SDKs pass their own settings in `_meta`, such as whether a result is wrapped.
fn has_only_flags(value: Value<'_>) -> bool {
    match value.kind() {
        Kind::Object => value.members().all(|(_, member)| has_only_flags(member)),
        kind => kind == Kind::Bool,
    }
}
