//! The body of the gateway's answers.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body::{Frame, SizeHint};

use super::OpenRequest;

pub static JSON: HeaderValue = HeaderValue::from_static("application/json");

/// An answer that is still arriving. An error cuts the client's connection.
pub trait ChunkStream: Send {
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Bytes>>>;
}

#[derive(Default)]
pub struct Body {
    whole: Bytes,
    stream: Option<Box<dyn ChunkStream>>,
    /// Keeps the connection from being closed as idle.
    pub busy: Option<OpenRequest>,
}

impl Body {
    pub fn whole(bytes: impl Into<Bytes>) -> Self {
        Self {
            whole: bytes.into(),
            ..Self::default()
        }
    }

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
        match &mut self.stream {
            Some(stream) => stream.poll_chunk(cx).map_ok(Frame::data),
            None => Poll::Ready(
                (!self.whole.is_empty()).then(|| Ok(Frame::data(std::mem::take(&mut self.whole)))),
            ),
        }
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
    response(
        status,
        HeaderValue::from_static("text/plain; charset=utf-8"),
        text,
    )
}

/// Clients look for this text anywhere in the header, so the gateway must too.
pub fn is_event_stream(headers: &http::HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|kind| {
        kind.as_bytes()
            .windows(12)
            .rev()
            .any(|text| text.eq_ignore_ascii_case(b"event-stream"))
    })
}
