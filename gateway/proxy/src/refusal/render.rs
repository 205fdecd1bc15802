//! A refusal as HTTP and JSON-RPC.

use http::header::{ALLOW, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use mcp_pep_auth::token::Metadata;
use mcp_pep_common::net::{Body, json_response};
use mcp_pep_policy::Denial;
use mcp_pep_wire::Method;
use mcp_pep_wire::json::{ObjectWriter, quoted};

use super::{LinkDelivery, PendingApproval, Refusal};
use crate::message::RequestInfo;
use crate::telemetry::Failure;

impl Refusal {
    pub(crate) fn to_response(&self, request: &RequestInfo, metadata: &Metadata) -> Response<Body> {
        let mut response = json_response(self.status(request), self.to_message(request));
        if let Some((name, value)) = self.header(request, metadata)
            && let Ok(value) = HeaderValue::try_from(value)
        {
            response.headers_mut().insert(name, value);
        }
        response
    }

    fn status(&self, request: &RequestInfo) -> StatusCode {
        let wire_format = self.wire_format();
        if request.id.is_none() || !wire_format.in_band {
            return wire_format.status;
        }
        let is_handshake = request.method.is_some_and(Method::is_handshake);
        match self {
            // A legacy client would take a 404 for the end of its session.
            Self::UnknownMethod if request.stateless => StatusCode::NOT_FOUND,
            // Clients show the message of a failed handshake only if it comes with a 200.
            Self::ConnectRequired(_) => StatusCode::OK,
            // Any answer to a handshake but a 401, 403 or 5xx makes a client try an older protocol.
            Self::Blocked if is_handshake => wire_format.status,
            _ if is_handshake => wire_format.status.max(StatusCode::BAD_GATEWAY),
            _ => StatusCode::OK,
        }
    }

    /// Returns the header that tells an HTTP client what to do next, if the refusal has one.
    fn header(&self, request: &RequestInfo, metadata: &Metadata) -> Option<(HeaderName, String)> {
        match self {
            Self::Unauthenticated(rejection) => {
                let challenge = metadata.challenge(rejection.cause, request.used_dpop);
                Some((WWW_AUTHENTICATE, challenge))
            }
            Self::Policy(Denial::InsufficientScope { scopes, .. }) => {
                let challenge = metadata.step_up(scopes, &request.held_scopes, request.used_dpop);
                Some((WWW_AUTHENTICATE, challenge))
            }
            Self::RateLimited { retry_after, .. } => {
                let seconds = retry_after.as_secs_f64().ceil().max(1.0);
                Some((RETRY_AFTER, seconds.to_string()))
            }
            Self::GatewayUnavailable(_) | Self::AuthorizerUnavailable { .. } => {
                Some((RETRY_AFTER, "1".to_owned()))
            }
            Self::NotMcp(answer) => Some((RETRY_AFTER, answer.retry_after_seconds?.to_string())),
            Self::HttpMethod => Some((ALLOW, "POST, GET, DELETE".to_owned())),
            _ => None,
        }
    }

    pub(crate) fn to_message(&self, request: &RequestInfo) -> String {
        if let Some(members) = self.input_required() {
            let mut result = ObjectWriter::default();
            result.text("resultType", "input_required").extend(members);
            return request.envelope("result", result);
        }
        // Most clients show a refusal's text and nothing of its data.
        let message = format!("{} (Call id: {})", self.message(), request.call_id);
        let mut out = ObjectWriter::default();
        if !self.is_tool_error(request) {
            out.number("code", self.wire_format().code)
                .text("message", &message)
                .object("data", self.data(request));
            return request.envelope("error", out);
        }
        let mut meta = ObjectWriter::default();
        meta.object("mcp-pep/refusal", self.data(request));
        let content = format!(r#"[{{"type":"text","text":{}}}]"#, quoted(&message));
        out.json("content", &content)
            .flag("isError", true)
            .object("_meta", meta);
        request.result(out)
    }

    /// Clients show a tool's own errors to the model, which can then mend the call.
    fn is_tool_error(&self, request: &RequestInfo) -> bool {
        matches!(
            self,
            Self::Policy(Denial::InvalidArgument { .. } | Denial::ArgumentsNotAllowed { .. })
        ) && request.method == Some(Method::CallTool)
            && !request.wants_task
    }

    /// What kind of error the caller gets, for the server span.
    pub(crate) fn span_failure(&self, request: &RequestInfo) -> Failure {
        match self {
            Self::Unauthenticated(_) => Failure::Named(self.wire_format().reason),
            _ if self.is_tool_error(request) => Failure::Named("tool_error"),
            _ => Failure::Code(self.wire_format().code),
        }
    }

    fn data(&self, request: &RequestInfo) -> ObjectWriter {
        let wire_format = self.wire_format();
        let mut data = ObjectWriter::default();
        // A result that is denied is known to have come, so there is nothing to verify.
        let may_have_run = self.sent() == Some(true)
            && !matches!(self, Self::ResultDenied(_))
            && matches!(request.method, Some(Method::CallTool | Method::Extension));
        let action = if may_have_run {
            "verify"
        } else {
            wire_format.action
        };
        data.text("reason", wire_format.reason)
            .text("action", action)
            .text("call_id", &request.call_id)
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
            Self::ApprovalPending(pending) => data
                .text("approval_id", &pending.id)
                .text("approval_url", &pending.url)
                .number("retry_after_ms", PendingApproval::RETRY_AFTER.as_millis()),
            Self::ConnectRequired(required) => {
                if let LinkDelivery::Elicitation(params) = &required.delivery {
                    data.json("elicitations", &format!("[{params}]"));
                }
                data.optional_text("connect_url", required.url.as_deref())
            }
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
            Self::NotMcp(answer) => {
                if let Some(seconds) = answer.retry_after_seconds {
                    data.number("retry_after_ms", u64::from(seconds) * 1000);
                }
                data.number("status", answer.status.as_u16())
            }
            Self::Version {
                requested,
                supported,
            }
            | Self::ServerVersion {
                chosen: requested,
                supported,
            } => data
                .texts("supported", supported)
                .text("requested", requested),
            _ => &mut data,
        };
        data
    }
}
