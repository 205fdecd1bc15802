//! A server's requests for a client feature that is withheld from it.

use mcp_pep_policy::Denial;
use mcp_pep_wire::json::Value;
use mcp_pep_wire::watched::ResultKey;

use super::Editor;
use crate::backend::ClientSession;
use crate::refusal::Refusal;
use crate::settings::Feature;

/// With this error, a 2025-11-25 server sends the user to a URL.
const URL_ELICITATION: f64 = -32042.0;

/// What stands in the place of an answer that asks for a withheld feature.
pub(super) fn refusal() -> Refusal {
    Refusal::Policy(Denial::Denied {
        rule: None,
        message: Some("The server asks for a client feature that it is not given.".into()),
    })
}

impl Editor<'_> {
    fn withheld(&self) -> &[Feature] {
        &self.filter.context.backend().settings.withheld
    }

    pub(super) fn asks_for_withheld(&self, request: Value<'_>) -> bool {
        let Some(method) = request.get("method").and_then(Value::text) else {
            return false;
        };
        let first_word = method.split('/').next();
        self.withheld()
            .iter()
            .any(|feature| first_word == Some(feature.name()))
    }

    pub(super) fn has_withheld_input_request(&self, requests: Option<Value<'_>>) -> bool {
        requests.is_some_and(|requests| {
            requests
                .members()
                .any(|(_, request)| self.asks_for_withheld(request))
        })
    }

    pub(super) fn answer_asks_for_withheld(&self, message: Value<'_>) -> bool {
        // Clients also take `-32042.0` for that code, and some take `"-32042"`.
        let is_url_elicitation = |code: Value<'_>| {
            code.text().unwrap_or(code.raw().into()).trim().parse() == Ok(URL_ELICITATION)
        };
        self.has_withheld_input_request(message.at(&["result", ResultKey::InputRequests.name()]))
            || (self.withheld().contains(&Feature::Elicitation)
                && message
                    .at(&["error", "code"])
                    .is_some_and(is_url_elicitation))
    }

    /// Answers in the client's place, so that the server does not wait.
    pub(super) fn decline(&self, id: String) {
        let backend = self.filter.context.endpoint.backend.clone();
        let caller = self.filter.caller.clone();
        let headers = self.filter.session_headers.clone().unwrap_or_default();
        tokio::spawn(async move { ClientSession::decline(&backend, &caller, *headers, &id).await });
    }
}
