//! Reading a decision point's response.

use http::StatusCode;
use mcp_pep_common::text::truncated_to;
use mcp_pep_policy::Answer;
use mcp_pep_wire::json::{Depth, Document, Kind, Value};

/// The most bytes of a reason that the trail gets.
const MAX_REASON_BYTES: usize = 1024;

/// How one question went.
#[derive(Clone, Debug)]
pub(crate) struct Reply {
    pub(crate) answer: Answer,
    /// The decision point's own reason, or why there is no usable answer.
    pub(crate) reason: Option<String>,
}

impl Reply {
    pub(super) fn unavailable(cause: String) -> Self {
        Self {
            answer: Answer::Unavailable,
            reason: Some(bounded(&cause)),
        }
    }

    /// The error says why the response is no decision. It repeats nothing of the body, since an
    /// error page may echo the request.
    pub(super) fn read(status: StatusCode, body: &[u8]) -> Result<Self, String> {
        if status != StatusCode::OK {
            return Err(format!("it answered with HTTP {status}"));
        }
        let document = Document::parse(body, Depth::whole(Depth::MAX))
            .map_err(|error| format!("its answer is not strict JSON ({})", error.fault))?;
        let root = document.root();
        let answer = match root.get("decision").map(Value::raw) {
            Some("true") => Answer::Allow,
            Some("false") => Answer::Deny,
            _ => return Err("its answer has no `decision` that is true or false".to_owned()),
        };
        let context = root.get("context").filter(|context| !is_empty(*context));
        let obligations = context.and_then(|context| context.get("obligations"));
        if answer == Answer::Allow && obligations.is_some_and(|value| !is_empty(value)) {
            return Err(
                "it permits only under `obligations`, which the gateway cannot meet".to_owned(),
            );
        }
        Ok(Self {
            answer,
            reason: context.map(reason_in),
        })
    }
}

fn is_empty(value: Value<'_>) -> bool {
    match value.kind() {
        Kind::Null => true,
        Kind::Array => value.elements().next().is_none(),
        Kind::Object => value.members().next().is_none(),
        _ => false,
    }
}

/// AuthZEN leaves the form of a reason open, so any but a plain `reason` is kept as JSON.
fn reason_in(context: Value<'_>) -> String {
    match context.get("reason").and_then(Value::text) {
        Some(reason) => bounded(&reason),
        None => bounded(context.raw()),
    }
}

fn bounded(text: &str) -> String {
    truncated_to(text, MAX_REASON_BYTES).into_owned()
}
