//! A server's answer, as a client of the other revision must get it.

use crate::Method;
use crate::json::{Depth, Document, Kind, Splices, Value};

/// The code of "resource not found" in the revisions with sessions.
const NO_SUCH_RESOURCE: &str = "-32002";
const INVALID_PARAMS: &str = "-32602";
/// A stateless server must not send this code, which asks for an elicitation by URL.
const URL_ELICITATION_REQUIRED: &str = "-32042";
const INTERNAL_ERROR: &str = "-32603";
const STATELESS_MEMBERS: [&str; 3] = ["resultType", "ttlMs", "cacheScope"];

/// `answer` must be indexed down to the members of its result or error.
pub fn answer_for_stateless_client(answer: Value<'_>, method: Method, splices: &mut Splices) {
    if let Some(code) = answer.at(&["error", "code"]) {
        match code.raw() {
            NO_SUCH_RESOURCE => splices.replace(code, INVALID_PARAMS.into()),
            URL_ELICITATION_REQUIRED => splices.replace(code, INTERNAL_ERROR.into()),
            _ => {}
        }
    }
    let Some(result) = answer
        .get("result")
        .filter(|result| result.kind() == Kind::Object)
    else {
        return;
    };
    let mut added = Vec::new();
    let mut add = |key: &str, json: &str| match result.get(key) {
        Some(value) => splices.replace(value, json.into()),
        None => added.push(format!(r#""{key}":{json}"#)),
    };
    add("resultType", r#""complete""#);
    if method == Method::ReadResource || method.is_list() {
        add("ttlMs", "0");
        add("cacheScope", r#""private""#);
    }
    if !added.is_empty() {
        splices.insert(result, added.join(","));
    }
}

/// `answer` must be indexed down to the members of its result or error.
pub fn answer_for_session_client(answer: Value<'_>, method: Method, splices: &mut Splices) {
    if let Some(code) = answer.at(&["error", "code"])
        && code.raw() == INVALID_PARAMS
        && method == Method::ReadResource
    {
        splices.replace(code, NO_SUCH_RESOURCE.into());
    }
    let Some(result) = answer.get("result") else {
        return;
    };
    splices.retain_and_edit_members(result, |splices, key, value| {
        if key == "structuredContent" && value.kind() != Kind::Object {
            // The SDKs of 2025 wrap such a value in the same way.
            splices.replace(value, format!(r#"{{"result":{}}}"#, value.raw()));
        }
        !STATELESS_MEMBERS.contains(&key)
    });
}

/// Edits one entry of a list of tools for a client of the other revision. Tasks do not cross, and a
/// client with a session rejects the whole list over a schema that is not of an object.
pub fn translate_tool(tool: Value<'_>, is_for_session: bool, splices: &mut Splices) {
    splices.retain_and_edit_members(tool, |_, key, value| match key {
        "execution" => false,
        "outputSchema" => !is_for_session || is_schema_of_object(value.raw()),
        _ => true,
    });
}

/// Whether the JSON of a schema has `"type": "object"`.
pub fn is_schema_of_object(schema: &str) -> bool {
    Document::parse_response(schema.as_bytes(), Depth::indexed(1)).is_ok_and(|schema| {
        let kind = schema.root().get("type").and_then(Value::text);
        kind.as_deref() == Some("object")
    })
}
