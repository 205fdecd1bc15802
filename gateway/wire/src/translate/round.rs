//! A stateless server's `input_required`, and the request that goes on from it.

use crate::json::{Depth, Document, Kind, ObjectWriter, Value, quoted};

/// What a server asks before it answers.
#[derive(Debug, PartialEq, Eq)]
pub struct InputRound {
    requests: Vec<InputRequest>,
    /// The JSON of the server's `requestState`.
    state: Option<String>,
}

/// One entry of `inputRequests`. Its `method` and `params` are JSON.
#[derive(Debug, PartialEq, Eq)]
struct InputRequest {
    key: String,
    method: String,
    params: String,
}

/// What a request gains in a later round.
#[derive(Debug)]
pub struct NextRound {
    responses: Option<String>,
    state: Option<String>,
}

impl InputRound {
    /// Returns `None` unless `answer`, which is indexed down to its result's members, asks for input.
    pub fn of(answer: Value<'_>) -> Option<Self> {
        let result = answer.get("result")?;
        if result.get("resultType")?.text()? != "input_required" {
            return None;
        }
        let asked = result.get("inputRequests").map_or("{}", Value::raw);
        let asked = Document::parse_response(asked.as_bytes(), Depth::indexed(2)).ok()?;
        let mut requests = Vec::new();
        for (key, request) in asked.root().members() {
            requests.push(InputRequest {
                key: key.into_owned(),
                method: request.get("method")?.raw().to_owned(),
                params: request.get("params").map_or("{}", Value::raw).to_owned(),
            });
        }
        let state = result
            .get("requestState")
            .filter(|state| state.kind() != Kind::Null);
        Some(Self {
            requests,
            state: state.map(|state| state.raw().to_owned()),
        })
    }

    /// About how many bytes of memory this takes.
    pub fn size(&self) -> usize {
        let requests = self.requests.iter().map(|request| request.params.len());
        requests.sum::<usize>() + self.state.as_ref().map_or(0, String::len)
    }

    pub fn request_count(&self) -> usize {
        self.requests.len()
    }

    /// One of the questions, as a request to a client that has a session.
    pub fn request(&self, index: usize, id: &str) -> Option<String> {
        let request = self.requests.get(index)?;
        let mut message = ObjectWriter::default();
        message
            .text("jsonrpc", "2.0")
            .text("id", id)
            .json("method", &request.method)
            .json("params", &with_elicitation_id(&request.params, id));
        Some(message.finish())
    }

    /// `results` has the JSON of the client's result for each request, in their order.
    pub fn answered(self, results: &[String]) -> NextRound {
        let mut responses = Vec::new();
        for (request, result) in self.requests.iter().zip(results) {
            responses.push(format!("{}:{result}", quoted(&request.key)));
        }
        NextRound {
            responses: (!responses.is_empty()).then(|| format!("{{{}}}", responses.join(","))),
            state: self.state,
        }
    }
}

impl NextRound {
    pub(super) fn add_to(&self, params: &mut ObjectWriter) {
        if let Some(responses) = &self.responses {
            params.json("inputResponses", responses);
        }
        if let Some(state) = &self.state {
            params.json("requestState", state);
        }
    }
}

/// In 2025-11-25, an elicitation by URL must have an id of its own.
fn with_elicitation_id(params: &str, id: &str) -> String {
    let lacks_id =
        Document::parse_response(params.as_bytes(), Depth::indexed(1)).is_ok_and(|params| {
            let root = params.root();
            let mode = root.get("mode").and_then(Value::text);
            mode.as_deref() == Some("url") && root.get("elicitationId").is_none()
        });
    match params.strip_prefix('{') {
        Some(members) if lacks_id => format!(r#"{{"elicitationId":{},{members}"#, quoted(id)),
        _ => params.to_owned(),
    }
}
