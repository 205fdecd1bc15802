//! The requests that the gateway makes of a member for a client, and whose answers it reads itself.

use std::time::Duration;

use http::{HeaderValue, Response, StatusCode};
use mcp_pep_common::id::unique_id;
use mcp_pep_common::net::{Body, is_event_stream};
use mcp_pep_wire::json::{Document, ObjectWriter, Value, quoted};
use mcp_pep_wire::mirror;
use mcp_pep_wire::skim::summarise;

use super::client::MemberRequest;
use super::link::Link;
use super::reader::{self, BufferedBody, RequestEvents};
use crate::in_flight::Permit;
use crate::pipeline::take_refusal;
use crate::refusal::Refusal;
use crate::transport::TIMEOUT_HEADER;

/// This reaches the members of a list's entries, and of a handshake's capabilities.
const ANSWER_DEPTH: usize = 4;
/// The gateway's own errors have these codes.
const GATEWAY_CODES: std::ops::RangeInclusive<i64> = -31999..=-31000;
pub(super) const METHOD_NOT_FOUND: i64 = -32601;

/// An answer that has a result.
pub(super) struct Answer {
    pub(super) document: Document<'static>,
    pub(super) session_id: Option<HeaderValue>,
    _permit: Option<Permit>,
}

impl Answer {
    pub(super) fn result(&self) -> Value<'_> {
        let root = self.document.root();
        root.get("result").unwrap_or(root)
    }
}

pub(super) enum Failure {
    /// The gateway refused the request, or got nothing that it could use.
    Refused(Refusal),
    /// The server answered with this status, and perhaps with a JSON-RPC error.
    Rejected(StatusCode, Option<Document<'static>>),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl Failure {
    /// The server's JSON-RPC error.
    pub(super) fn error(&self) -> Option<Value<'_>> {
        match self {
            Self::Rejected(_, Some(answer)) => answer.root().get("error"),
            _ => None,
        }
    }

    pub(super) fn code(&self) -> Option<i64> {
        self.error()?.get("code")?.raw().parse().ok()
    }

    /// Whether the server itself has said no. Anything else may be an outage, and proves nothing.
    pub(super) fn is_rejection(&self) -> bool {
        let Self::Rejected(status, _) = self else {
            return false;
        };
        let is_about_caller_or_load = matches!(status.as_u16(), 401 | 403 | 408 | 429);
        let is_the_gateways = self
            .code()
            .is_some_and(|code| GATEWAY_CODES.contains(&code));
        !status.is_server_error() && !is_about_caller_or_load && !is_the_gateways
    }

    /// The refusal of a client's request that could not be made since `method` failed.
    pub(super) fn into_refusal(self, method: &str) -> Refusal {
        let cause = match (self.code(), self) {
            (_, Self::Refused(refusal)) => return refusal.before_sending(),
            (Some(-31504), _) => return Refusal::OUT_OF_TIME,
            (Some(code), _) if GATEWAY_CODES.contains(&code) => {
                format!("it gave no usable answer to {method}, and the gateway's log says why")
            }
            (Some(code), _) => format!("it answered {method} with the error {code}"),
            (None, Self::Rejected(status, _)) => format!("it answered {method} with HTTP {status}"),
        };
        Refusal::UpstreamFailed { sent: false, cause }
    }
}

impl Link {
    /// Makes a request in the present session, and repeats it only if the user's token was renewed.
    pub(super) async fn ask_once(
        &self,
        method: &str,
        params: &str,
        timeout: Duration,
    ) -> Result<Answer, Failure> {
        match self.send_request(method, params, timeout).await {
            Err(Failure::Refused(Refusal::TokenRenewed)) => {
                self.send_request(method, params, timeout).await
            }
            answer => answer,
        }
    }

    async fn send_request(
        &self,
        method: &str,
        params: &str,
        timeout: Duration,
    ) -> Result<Answer, Failure> {
        let mut request = self.build_request(method, params)?;
        let milliseconds = u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX);
        request
            .headers_mut()
            .insert(&TIMEOUT_HEADER, milliseconds.into());
        self.read_answer(self.send(request).await).await
    }

    /// A request of the gateway's own, in the member's revision.
    pub(super) fn build_request(
        &self,
        method: &str,
        params: &str,
    ) -> Result<MemberRequest, Refusal> {
        let id = quoted(&unique_id());
        let mut message = ObjectWriter::default();
        message
            .text("jsonrpc", "2.0")
            .json("id", &id)
            .text("method", method)
            .json("params", params);
        let mut request = self.translated_request(message.finish().as_bytes(), &id, None)?;
        request.headers_mut().remove(&TIMEOUT_HEADER);
        Ok(request)
    }

    pub(super) async fn read_answer(
        &self,
        mut response: Response<Body>,
    ) -> Result<Answer, Failure> {
        if let Some(refusal) = take_refusal(&mut response) {
            return Err(refusal.into());
        }
        let (mut head, body) = response.into_parts();
        let whole = if is_event_stream(&head.headers) {
            self.skip_to_answer(body).await?
        } else {
            reader::read_whole(self, body).await?
        };
        let document = reader::parse(&whole.bytes, ANSWER_DEPTH).map(Document::into_owned);
        match document {
            Some(document) if document.root().get("result").is_some() => Ok(Answer {
                document,
                session_id: head.headers.remove(&mirror::SESSION_ID),
                _permit: whole.permit,
            }),
            None if head.status.is_success() => {
                Err(reader::unusable("its answer is not strict JSON").into())
            }
            error => Err(Failure::Rejected(head.status, error)),
        }
    }

    async fn skip_to_answer(&self, body: Body) -> Result<BufferedBody, Refusal> {
        let mut events = RequestEvents::new(self, body);
        while let Some(event) = events.next().await {
            let data = event.data();
            if summarise(&data).response_kind.is_some() {
                return reader::read_whole(self, Body::whole(data.into_owned())).await;
            }
            if let Some(request) = reader::parse(&data, 1) {
                self.reply_in_clients_place(request.root()).await;
            }
        }
        Err(reader::unusable("its stream ended with no answer"))
    }
}
