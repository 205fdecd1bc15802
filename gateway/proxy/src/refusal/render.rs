//! A refusal as HTTP and JSON-RPC.

use http::header::{ALLOW, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, Response, StatusCode};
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
        let wire_format = self.wire_format();
        let status = match (self, request.method) {
            _ if request.id.is_none() || !wire_format.in_band => wire_format.status,
            // A legacy client would take a 404 for the end of its session.
            (Self::UnknownMethod, _) if request.stateless => StatusCode::NOT_FOUND,
            // Clients show the message of a failed handshake only if it comes with a 200.
            (Self::ConnectRequired(_), _) => StatusCode::OK,
            // Any answer here but a 401, 403 or 5xx makes a client try an older protocol.
            (Self::Blocked, Some(method)) if method.is_handshake() => wire_format.status,
            (_, Some(method)) if method.is_handshake() => {
                wire_format.status.max(StatusCode::BAD_GATEWAY)
            }
            _ => StatusCode::OK,
        };
        let mut response = json_response(status, self.to_message(request));
        let header = match self {
            Self::Unauthenticated(rejection) => Some((
                WWW_AUTHENTICATE,
                metadata.challenge(rejection.cause, request.used_dpop),
            )),
            Self::Policy(Denial::InsufficientScope { scopes, .. }) => Some((
                WWW_AUTHENTICATE,
                metadata.step_up(scopes, &request.held_scopes, request.used_dpop),
            )),
            Self::RateLimited { retry_after, .. } => Some((
                RETRY_AFTER,
                retry_after.as_secs_f64().ceil().max(1.0).to_string(),
            )),
            Self::GatewayUnavailable(_) | Self::AuthorizerUnavailable { .. } => {
                Some((RETRY_AFTER, "1".to_owned()))
            }
            Self::NotMcp(answer) => answer
                .retry_after_seconds
                .map(|seconds| (RETRY_AFTER, seconds.to_string())),
            Self::HttpMethod => Some((ALLOW, "POST, GET, DELETE".to_owned())),
            _ => None,
        };
        if let Some((name, value)) = header
            && let Ok(value) = HeaderValue::try_from(value)
        {
            response.headers_mut().insert(name, value);
        }
        response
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
        data.text("reason", wire_format.reason).text(
            "action",
            if may_have_run {
                "verify"
            } else {
                wire_format.action
            },
        );
        data.text("call_id", &request.call_id)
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
