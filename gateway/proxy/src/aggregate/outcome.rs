//! A member's answer, as the client gets it.

use http::StatusCode;
use mcp_pep_wire::Method;
use mcp_pep_wire::json::{Document, Splices, Value};
use mcp_pep_wire::skim::{ResponseKind, summarise};
use mcp_pep_wire::translate::{self, InputRound};

use super::client::Client;
use super::link::Link;
use super::reader;
use crate::refusal::Refusal;

/// This reaches the members of a result or an error.
const ANSWER_DEPTH: usize = 2;

/// What the member's response to one round comes to.
pub(super) enum Outcome {
    Answer(Vec<u8>),
    InputRequired(InputRound),
    /// The client is owed nothing more on this stream.
    Nothing,
}

/// Gives an answer the client's id, and the form of the client's revision.
pub(super) fn outcome_of(link: &Link, answer: &[u8]) -> Result<Outcome, Refusal> {
    let is_answer = |document: &Document<'_>| {
        let has = |key| document.root().get(key).is_some();
        has("jsonrpc") && (has("result") || has("error")) && !has("method")
    };
    let document = reader::parse(answer, ANSWER_DEPTH).filter(is_answer);
    let document = document.ok_or_else(|| reader::unusable("its answer is not strict JSON-RPC"))?;
    let root = document.root();
    let request = &link.client.request;
    let method = request.method.unwrap_or(Method::Extension);
    let mut splices = Splices::default();
    if link.is_translated() && request.stateless {
        translate::answer_for_stateless_client(root, method, &mut splices);
    } else if link.is_translated() {
        if let Some(round) = InputRound::of(root) {
            return Ok(Outcome::InputRequired(round));
        }
        let kind = root.at(&["result", "resultType"]).and_then(Value::text);
        if kind.is_some_and(|kind| kind != "complete") {
            return Err(reader::unusable(
                "its result has no form in the client's revision",
            ));
        }
        translate::answer_for_session_client(root, method, &mut splices);
    }
    let id = request.id.as_deref().unwrap_or("null");
    match root.get("id") {
        Some(own) => splices.replace(own, id.to_owned()),
        None => splices.insert(root, format!(r#""id":{id}"#)),
    }
    Ok(Outcome::Answer(splices.apply(document.text().as_bytes())))
}

/// A client with a session would take a 404 for its end, and finds an error only in a 200.
pub(super) fn status_of(client: &Client, answer: &[u8]) -> StatusCode {
    match summarise(answer).response_kind {
        Some(kind @ ResponseKind::Error(_)) => {
            crate::transport::status_for(kind, client.request.stateless)
        }
        _ => StatusCode::OK,
    }
}
