//! What the gateway itself answers to a request that goes to no single member.

use http::{HeaderValue, Response, StatusCode};
use mcp_pep_common::net::{Body, json_response};
use mcp_pep_wire::mirror;
use mcp_pep_wire::skim::{ResponseKind, summarise};

use super::stream::Stream;
use crate::in_flight::Permit;
use crate::recorder::{CallEnd, CallRecorder};

pub(super) enum OwnAnswer {
    Message(String),
    /// The answer to `initialize`, and the new session's id.
    NewSession(String, HeaderValue),
    Status(StatusCode),
    Stream(Box<Stream>),
}

impl OwnAnswer {
    pub(super) fn into_response(
        self,
        mut recorder: Box<CallRecorder>,
        permit: Permit,
    ) -> Response<Body> {
        match self {
            Self::Message(message) => {
                let kind = summarise(message.as_bytes()).response_kind;
                recorder.finish(CallEnd::of_response(kind, StatusCode::OK));
                json_response(StatusCode::OK, permit.held_until_written(message.into()))
            }
            Self::NewSession(message, id) => {
                recorder.note_new_session(&id);
                recorder.finish(CallEnd::Answered(ResponseKind::Result));
                let mut response = json_response(StatusCode::OK, message);
                response.headers_mut().insert(&mirror::SESSION_ID, id);
                response
            }
            Self::Status(status) => {
                recorder.finish(CallEnd::Status(status));
                json_response(status, "")
            }
            Self::Stream(stream) => stream.into_response(recorder, permit),
        }
    }
}
