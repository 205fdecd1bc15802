//! What a client is sent so that it asks its user.

use mcp_pep_state::approval::Request;
use mcp_pep_wire::json::{Depth, Document, ObjectWriter, quoted};
use mcp_pep_wire::{Message, visible};

/// The key of the gateway's question in `inputRequests`, and of its answer in `inputResponses`.
pub(in crate::pipeline) const INPUT_KEY: &str = "mcp-pep-approval";
/// The form's one field. A client may accept a form with no field without showing it.
pub(super) const FIELD: &str = "approve";
/// The `requestState` of a call that waits for its user to connect is this and the round's number.
/// It proves nothing, and so needs no seal.
const CONNECT_STATE: &str = "mcp-pep-connect-";
const METHOD: &str = "elicitation/create";
/// A client may cut a long message, and nobody may approve arguments unseen.
const MAX_ARGUMENTS_IN_FORM: usize = 4096;

/// The params of an `elicitation/create`.
pub(in crate::pipeline) struct Question {
    message: String,
    /// A question with no URL is a form.
    url: Option<String>,
}

impl Question {
    pub(in crate::pipeline) fn fits_a_form(arguments: &str) -> bool {
        arguments.len() <= MAX_ARGUMENTS_IN_FORM
    }

    /// `arguments` is a JSON object, and `note` is the rule's `message`.
    pub(in crate::pipeline) fn form(
        request: &Request,
        arguments: &str,
        note: Option<&str>,
    ) -> Self {
        let mut paragraphs = Vec::from_iter(note.map(str::to_owned));
        paragraphs.push("Do you approve this call? It will run once.".to_owned());
        paragraphs.push(describe_call(request, &argument_lines(arguments)));
        if request.is_repeat {
            paragraphs.push("The very same call was approved and sent a short while ago.".into());
        }
        if !request.labels.is_empty() {
            let names: Vec<_> = request.labels.iter().map(|label| &*label.name).collect();
            paragraphs.push(format!(
                "What your agents have read is labelled: {}.",
                names.join(", ")
            ));
        }
        Self {
            message: paragraphs.join("\n\n"),
            url: None,
        }
    }

    pub(in crate::pipeline) fn link(request: &Request, url: String, note: Option<&str>) -> Self {
        let mut paragraphs = Vec::from_iter(note.map(str::to_owned));
        paragraphs
            .push("Open the link to review this call. It goes on once you approve it.".into());
        paragraphs.push(describe_call(request, &[]));
        Self {
            message: paragraphs.join("\n\n"),
            url: Some(url),
        }
    }

    pub(in crate::pipeline) fn connect(server: &str, url: String) -> Self {
        Self {
            message: format!("Open the link to connect your own account at {server}."),
            url: Some(url),
        }
    }

    /// A form names no `mode`, which 2025-06-18 does not have and later revisions take as a form.
    fn params(&self) -> ObjectWriter {
        let mut params = ObjectWriter::default();
        params.text("message", &self.message);
        match &self.url {
            Some(url) => params.text("mode", "url").text("url", url),
            None => params.json("requestedSchema", &format!(
                r#"{{"type":"object","properties":{{"{FIELD}":{{"type":"boolean","title":"Approve this call"}}}},"required":["{FIELD}"]}}"#
            )),
        };
        params
    }

    /// The question's params in the revisions before 2026-07-28.
    pub(in crate::pipeline) fn as_params(&self, elicitation_id: &str) -> ObjectWriter {
        let mut params = self.params();
        if self.url.is_some() {
            params.text("elicitationId", elicitation_id);
        }
        params
    }

    /// The question as a request of those revisions.
    pub(in crate::pipeline) fn as_request(&self, id: &str, elicitation_id: &str) -> String {
        envelope(Some(id), METHOD, self.as_params(elicitation_id))
    }
}

pub(in crate::pipeline) fn connect_state(round: u8) -> String {
    format!("{CONNECT_STATE}{round}")
}

/// Returns the round, if the message repeats a call whose user was asked to connect.
pub(in crate::pipeline) fn connect_round(message: &Message<'_>) -> Option<u8> {
    let state = message.request_state?.text()?;
    state.strip_prefix(CONNECT_STATE)?.parse().ok()
}

/// Each line is indented, so that a client which renders Markdown shows it as it is.
fn describe_call(request: &Request, arguments: &[String]) -> String {
    let heading = format!("{} on {}", quoted(&request.target), request.server);
    let lines = std::iter::once(&heading).chain(arguments);
    let indented: Vec<_> = lines.map(|line| format!("    {}", visible(line))).collect();
    indented.join("\n")
}

/// One line of JSON for each argument, so that no value can pass for another argument.
fn argument_lines(arguments: &str) -> Vec<String> {
    let Ok(document) = Document::parse(arguments.as_bytes(), Depth::whole(Depth::MAX)) else {
        return vec![arguments.to_owned()];
    };
    let members = document.root().members();
    members
        .map(|(name, value)| format!("{}: {}", quoted(&name), value.raw()))
        .collect()
}

/// The members of an `input_required` result. With no question, the client calls again at once.
pub(in crate::pipeline) fn input_required(question: Option<&Question>, ticket: &str) -> String {
    let mut result = ObjectWriter::default();
    if let Some(question) = question {
        let mut request = ObjectWriter::default();
        request
            .text("method", METHOD)
            .object("params", question.params());
        let mut requests = ObjectWriter::default();
        requests.object(INPUT_KEY, request);
        result.object("inputRequests", requests);
    }
    result.text("requestState", ticket);
    result.members().to_owned()
}

/// Tells the client that its user is done with the page.
pub(in crate::pipeline) fn completed(elicitation_id: &str) -> String {
    let mut params = ObjectWriter::default();
    params.text("elicitationId", elicitation_id);
    envelope(None, "notifications/elicitation/complete", params)
}

/// Tells the client to close a form.
pub(in crate::pipeline) fn cancelled(id: &str) -> String {
    let mut params = ObjectWriter::default();
    params.text("requestId", id);
    envelope(None, "notifications/cancelled", params)
}

fn envelope(id: Option<&str>, method: &str, params: ObjectWriter) -> String {
    let mut message = ObjectWriter::default();
    message
        .text("jsonrpc", "2.0")
        .optional_text("id", id)
        .text("method", method)
        .object("params", params);
    message.finish()
}
