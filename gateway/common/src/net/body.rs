//! The gateway's HTTP responses and their bodies.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body::{Frame, SizeHint};

use super::OpenRequest;

/// The `Content-Type` of JSON.
pub static JSON: HeaderValue = HeaderValue::from_static("application/json");

/// The source of a streamed body. An error closes the client's connection.
pub trait ChunkStream: Send {
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Bytes>>>;
}

/// A response body, either buffered or streamed.
#[derive(Default)]
pub struct Body {
    whole: Bytes,
    stream: Option<Box<dyn ChunkStream>>,
    /// The guard that stops the connection from being closed as idle while the body is sent.
    pub open_request: Option<OpenRequest>,
}

impl Body {
    /// A body whose bytes are all in memory.
    pub fn whole(bytes: impl Into<Bytes>) -> Self {
        Self {
            whole: bytes.into(),
            ..Self::default()
        }
    }

    /// A body that is sent as its chunks arrive.
    pub fn streaming(stream: impl ChunkStream + 'static) -> Self {
        Self {
            stream: Some(Box::new(stream)),
            ..Self::default()
        }
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if let Some(stream) = &mut self.stream {
            return stream.poll_chunk(cx).map_ok(Frame::data);
        }
        if self.whole.is_empty() {
            return Poll::Ready(None);
        }
        let bytes = std::mem::take(&mut self.whole);
        Poll::Ready(Some(Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.stream.is_none() && self.whole.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        if self.stream.is_some() {
            SizeHint::default()
        } else {
            SizeHint::with_exact(self.whole.len() as u64)
        }
    }
}

/// Builds a response with a buffered body.
pub fn response(
    status: StatusCode,
    content_type: HeaderValue,
    bytes: impl Into<Bytes>,
) -> Response<Body> {
    let mut response = Response::new(Body::whole(bytes));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

pub fn json_response(status: StatusCode, json: impl Into<Bytes>) -> Response<Body> {
    response(status, JSON.clone(), json)
}

pub fn text_response(status: StatusCode, text: impl Into<Bytes>) -> Response<Body> {
    let content_type = HeaderValue::from_static("text/plain; charset=utf-8");
    response(status, content_type, text)
}

/// Whether the `Content-Type` announces server-sent events. Clients look for `event-stream`
/// anywhere in the header, so the gateway must too.
pub fn is_event_stream(headers: &http::HeaderMap) -> bool {
    const SUBTYPE: &[u8] = b"event-stream";
    let Some(content_type) = headers.get(CONTENT_TYPE) else {
        return false;
    };
    // The search starts from the end, where the subtype usually is.
    let mut windows = content_type.as_bytes().windows(SUBTYPE.len()).rev();
    windows.any(|window| window.eq_ignore_ascii_case(SUBTYPE))
}
