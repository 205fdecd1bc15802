//! Reading a request's body within its limits.

use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, EXPECT};
use http::request::Parts;
use http_body_util::BodyExt;

use crate::in_flight::Permit;
use crate::refusal::Refusal;
use crate::runtime::RequestContext;
use crate::settings::Limits;

/// A refused request's body is read and thrown away for this long.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(2);

/// Any HTTP body of bytes.
pub trait RequestBody: http_body::Body<Data = Bytes, Error: Send> + Unpin + Send + 'static {}

impl<B: http_body::Body<Data = Bytes, Error: Send> + Unpin + Send + 'static> RequestBody for B {}

pub(crate) struct Inbound<B> {
    pub(crate) head: Parts,
    body: B,
    reading: Reading,
}

enum Reading {
    NotBegun,
    Begun,
    Done,
}

impl<B> From<http::Request<B>> for Inbound<B> {
    fn from(request: http::Request<B>) -> Self {
        let (head, body) = request.into_parts();
        Self {
            head,
            body,
            reading: Reading::NotBegun,
        }
    }
}

impl<B: RequestBody> Inbound<B> {
    /// Returns `None` for a GET or a DELETE, which carry no message.
    pub(super) async fn read_body(
        &mut self,
        context: &RequestContext,
        permit: &mut Permit,
    ) -> Result<Option<Bytes>, Refusal> {
        if self.head.method != http::Method::POST {
            if !self.body.is_end_stream() {
                return Err(Refusal::BadHeader("Only a POST has a body."));
            }
            return Ok(None);
        }
        if !is_plain_json(&self.head.headers) {
            return Err(Refusal::MediaType);
        }
        let limits = context.limits();
        let declared = usize::try_from(self.body.size_hint().lower()).unwrap_or(usize::MAX);
        if declared > limits.request_size {
            return Err(Refusal::TooLarge {
                limit: limits.request_size,
            });
        }
        permit.account_memory(declared, limits)?;

        self.reading = Reading::Begun;
        let reading = read_chunks(&mut self.body, declared, permit, limits);
        let read = tokio::time::timeout_at(context.started + limits.body_timeout, reading).await;
        let body = read.map_err(|_| Refusal::SlowBody)??;
        self.reading = Reading::Done;
        Ok(Some(body))
    }

    /// Reads and drops the rest of a refused request's body. Closing a socket with unread bytes
    /// resets it, and the client would never see why it was refused.
    pub(super) fn discard_rest(self) {
        let is_on_its_way = match self.reading {
            Reading::NotBegun => !self.head.headers.contains_key(EXPECT),
            Reading::Begun => true,
            Reading::Done => false,
        };
        let mut body = self.body;
        if is_on_its_way && !body.is_end_stream() {
            tokio::spawn(tokio::time::timeout(DISCARD_TIMEOUT, async move {
                while let Some(Ok(_)) = body.frame().await {}
            }));
        }
    }
}

async fn read_chunks(
    body: &mut impl RequestBody,
    declared: usize,
    permit: &mut Permit,
    limits: &Limits,
) -> Result<Bytes, Refusal> {
    let limit = limits.request_size;
    let mut whole = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| Refusal::BadHeader("The request's body was cut short."))?;
        let Ok(chunk) = frame.into_data() else {
            continue;
        };
        // A body that comes in one read is not copied. Joining costs a 256 KiB request about 10%.
        if whole.is_empty() && chunk.len() == declared && body.is_end_stream() {
            return Ok(chunk);
        }
        let length = whole.len() + chunk.len();
        if length > limit {
            return Err(Refusal::TooLarge { limit });
        }
        if length > whole.capacity() {
            let capacity = if length <= declared {
                declared
            } else {
                length.saturating_mul(2).min(limit)
            };
            permit.account_memory(capacity, limits)?;
            whole.reserve_exact(capacity - whole.len());
        }
        whole.extend_from_slice(&chunk);
    }
    Ok(whole.into())
}

/// Whether the body is declared as JSON in UTF-8, with no content coding. With any other charset
/// or coding, the server would decode what the gateway did not.
fn is_plain_json(headers: &HeaderMap) -> bool {
    let mut types = headers.get_all(CONTENT_TYPE).into_iter();
    let (Some(content_type), None) = (types.next(), types.next()) else {
        return false;
    };
    let is_json =
        content_type == "application/json" || content_type.to_str().is_ok_and(is_utf8_json);
    is_json
        && headers
            .get_all(CONTENT_ENCODING)
            .iter()
            .all(|coding| coding == "identity")
}

fn is_utf8_json(content_type: &str) -> bool {
    const CHARSETS: [&str; 3] = ["charset=utf-8", "charset=\"utf-8\"", "charset=utf8"];
    let mut parts = content_type
        .split(';')
        .map(str::trim)
        .filter(|part| !part.is_empty());
    parts
        .next()
        .is_some_and(|kind| kind.eq_ignore_ascii_case("application/json"))
        && parts.all(|part| {
            CHARSETS
                .iter()
                .any(|charset| part.eq_ignore_ascii_case(charset))
        })
}
