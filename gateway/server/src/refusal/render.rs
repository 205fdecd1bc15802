//! A refusal as HTTP and JSON-RPC.

use compact_str::CompactString;
use http::header::{ALLOW, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, Response, StatusCode};
use mcp_pep_policy::Denial;
use mcp_pep_wire::Method;
use mcp_pep_wire::json::quoted;

use super::Refusal;
use crate::body::{Body, json_response};
use crate::identity::Metadata;
use crate::telemetry::Failure;
use mcp_pep_wire::json::ObjectWriter;

/// What is known of the request that is being answered.
#[derive(Clone, Debug, Default)]
pub(crate) struct RequestInfo {
    pub(crate) call_id: CompactString,
    /// As it was spelled.
    pub(crate) id: Option<CompactString>,
    pub(crate) method: Option<Method>,
    pub(crate) stateless: bool,
    pub(crate) used_dpop: bool,
    /// A legacy call that expects a task in return, and so cannot take a tool's result.
    pub(crate) wants_task: bool,
}

impl RequestInfo {
    /// A result that the gateway gives in the server's place.
    pub(crate) fn result(&self, mut result: ObjectWriter) -> String {
        if self.stateless {
            result.text("resultType", "complete");
        }
        self.envelope("result", result)
    }

    fn envelope(&self, key: &str, content: ObjectWriter) -> String {
        let mut message = ObjectWriter::default();
        message
            .text("jsonrpc", "2.0")
            .json("id", self.id.as_deref().unwrap_or("null"))
            .object(key, content);
        message.finish()
    }
}

impl Refusal {
    pub(crate) fn to_response(&self, asked: &RequestInfo, metadata: &Metadata) -> Response<Body> {
        let wire_format = self.wire_format();
        let status = match (self, asked.method) {
            _ if asked.id.is_none() || !wire_format.in_band => wire_format.status,
            // A legacy client would take a 404 for the end of its session.
            (Self::UnknownMethod, _) if asked.stateless => StatusCode::NOT_FOUND,
            // Any answer here but a 401, 403 or 5xx makes a client try an older protocol.
            (Self::Blocked, Some(method)) if method.is_handshake() => wire_format.status,
            (_, Some(method)) if method.is_handshake() => {
                wire_format.status.max(StatusCode::BAD_GATEWAY)
            }
            _ => StatusCode::OK,
        };
        let mut response = json_response(status, self.to_message(asked));
        let header = match self {
            Self::Unauthenticated(rejection) => Some((
                WWW_AUTHENTICATE,
                metadata.challenge(rejection.cause, asked.used_dpop),
            )),
            Self::Policy(Denial::InsufficientScope { scopes, .. }) => {
                Some((WWW_AUTHENTICATE, metadata.step_up(scopes, asked.used_dpop)))
            }
            Self::RateLimited { retry_after, .. } => Some((
                RETRY_AFTER,
                retry_after.as_secs_f64().ceil().max(1.0).to_string(),
            )),
            Self::GatewayUnavailable(_) => Some((RETRY_AFTER, "1".to_owned())),
            Self::HttpMethod => Some((ALLOW, "POST, GET, DELETE".to_owned())),
            _ => None,
        };
        response.headers_mut().extend(
            header.and_then(|(name, value)| Some((name, HeaderValue::try_from(value).ok()?))),
        );
        response
    }

    pub(crate) fn to_message(&self, asked: &RequestInfo) -> String {
        let (message, mut out) = (self.message(), ObjectWriter::default());
        match self {
            _ if self.is_tool_error(asked) => {
                let mut meta = ObjectWriter::default();
                meta.object("mcp-pep/refusal", self.data(asked));
                out.json(
                    "content",
                    &format!(r#"[{{"type":"text","text":{}}}]"#, quoted(&message)),
                );
                out.json("isError", "true").object("_meta", meta);
                asked.result(out)
            }
            _ => {
                out.number("code", self.wire_format().code)
                    .text("message", &message)
                    .object("data", self.data(asked));
                asked.envelope("error", out)
            }
        }
    }

    /// Clients show a tool's own errors to the model, which can then mend the call.
    fn is_tool_error(&self, asked: &RequestInfo) -> bool {
        matches!(self, Self::Policy(Denial::InvalidArgument { .. }))
            && asked.method == Some(Method::CallTool)
            && !asked.wants_task
    }

    /// What kind of error the caller gets, for the server span.
    pub(crate) fn as_told(&self, asked: &RequestInfo) -> Failure {
        match self {
            Self::Unauthenticated(_) => Failure::Named(self.wire_format().reason),
            _ if self.is_tool_error(asked) => Failure::Named("tool_error"),
            _ => Failure::Code(self.wire_format().code),
        }
    }

    fn data(&self, asked: &RequestInfo) -> ObjectWriter {
        let (wire_format, mut data) = (self.wire_format(), ObjectWriter::default());
        let may_have_run = self.sent() == Some(true)
            && matches!(asked.method, Some(Method::CallTool | Method::Extension));
        data.text("reason", wire_format.reason).text(
            "action",
            if may_have_run {
                "verify"
            } else {
                wire_format.action
            },
        );
        data.text("call_id", &asked.call_id)
            .optional_text("rule", self.rule());
        if let Some(sent) = self.sent() {
            data.flag("sent", sent);
        }
        match self {
            Self::Policy(Denial::InvalidArgument { argument, .. }) => {
                data.text("argument", argument)
            }
            Self::Policy(Denial::InsufficientScope { scopes, .. }) => {
                data.text("scope", &scopes.join(" "))
            }
            Self::RateLimited { retry_after, .. } => {
                data.number("retry_after_ms", retry_after.as_millis() + 1)
            }
            Self::ApprovalPending { id, url, .. } => data
                .text("approval_id", id)
                .text("approval_url", url)
                .number("retry_after_ms", 5000),
            Self::ApprovalRejected { id, .. } => data.text("approval_id", id),
            Self::BudgetExhausted {
                remaining,
                retry_after: None,
                ..
            } => data.json("remaining", remaining),
            Self::BudgetExhausted {
                remaining,
                retry_after: Some(wait),
                ..
            } => data
                .json("remaining", remaining)
                .number("retry_after_ms", wait.as_millis() + 1),
            Self::Version {
                requested,
                supported,
            } => data
                .texts("supported", supported)
                .text("requested", requested),
            _ => &mut data,
        };
        data
    }
}
