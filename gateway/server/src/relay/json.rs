//! An answer that is one message. It is held only while it is small, or while it needs an edit.

use std::future::poll_fn;
use std::pin::pin;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Response, StatusCode, response};
use mcp_pep_wire::skim::{ResponseKind, Skimmer};
use smallvec::SmallVec;

use super::ResponseFilter;
use super::edit::{Edit, store_claims};
use super::long_json::LongAnswer;
use crate::body::Body;
use crate::deadline::finish_by;
use crate::limits::Permit;
use crate::refusal::Refusal;
use crate::request::{Exchange, Outcome};
use crate::upstream::ResponseBody;

/// An answer that is longer than this, and so far needs no edit, is passed on as it comes.
const MAX_BUFFERED_BYTES: usize = 32 << 10;
const ERROR_PAGE_WITHHELD: &str =
    "The server answered with an error page that the gateway cannot check.\n";

pub(super) type Chunks = SmallVec<[Bytes; 1]>;

enum Start {
    Whole(Bytes, Option<ResponseKind>),
    Long(Chunks, Box<Skimmer>),
}

pub(super) async fn relay(
    mut exchange: Box<Exchange>,
    mut filter: ResponseFilter,
    mut head: response::Parts,
    mut answer: ResponseBody,
) -> Response<Body> {
    // An edit may change the length, even near the end of a long answer.
    head.headers.remove(CONTENT_LENGTH);
    let start = finish_by(
        exchange.deadline,
        pin!(read_start(
            &mut exchange,
            &mut filter,
            &mut head,
            &mut answer
        )),
    )
    .await;
    match start.unwrap_or(Err(Refusal::UpstreamTimeout { sent: true })) {
        Ok(Start::Whole(bytes, response_kind)) => {
            exchange
                .conclude(response_kind.map_or(Outcome::Status(head.status), Outcome::Answered));
            if bytes.len() <= MAX_BUFFERED_BYTES {
                return Response::from_parts(head, Body::whole(bytes));
            }
            // The call keeps its share of memory until the last byte is written.
            Response::from_parts(
                head,
                Body::whole(Bytes::from_owner(Counted {
                    bytes,
                    _permit: exchange.take_permit(),
                })),
            )
        }
        Ok(Start::Long(buffered, skimmer)) => {
            let long = LongAnswer::new(exchange, filter, answer, head.status, buffered, skimmer);
            Response::from_parts(head, Body::streaming(long))
        }
        Err(refusal) => Box::pin(exchange.refuse(refusal)).await,
    }
}

struct Counted {
    bytes: Bytes,
    _permit: Option<Permit>,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub(super) fn joined(mut chunks: Chunks) -> Bytes {
    if chunks.len() > 1 {
        chunks.concat().into()
    } else {
        chunks.pop().unwrap_or_default()
    }
}

async fn read_start(
    exchange: &mut Exchange,
    filter: &mut ResponseFilter,
    head: &mut response::Parts,
    answer: &mut ResponseBody,
) -> Result<Start, Refusal> {
    let (mut buffered, mut length) = (Chunks::new(), 0);
    let mut skimmer = (!filter.inspects).then(Skimmer::default);
    // A ticket for a further round may have to go at the very front of the result.
    let may_stream = !(exchange.asked.stateless
        && filter
            .response_obligations
            .as_ref()
            .is_some_and(|obligations| obligations.round.is_some()));
    while let Some(chunk) = poll_fn(|cx| answer.poll_chunk(cx)).await {
        let chunk = chunk.map_err(|cause| exchange.route.upstream.unusable(true, &cause))?;
        skimmer.iter_mut().for_each(|skimmer| skimmer.feed(&chunk));
        length += chunk.len();
        buffered.push(chunk);
        let needs_no_edit =
            |skimmer: &mut Skimmer| !(skimmer.summary().has_list || skimmer.summary().has_details);
        if let Some(skimmer) = skimmer
            .take_if(|skimmer| length > MAX_BUFFERED_BYTES && may_stream && needs_no_edit(skimmer))
        {
            return Ok(Start::Long(buffered, skimmer.into()));
        }
        exchange.account_response(length)?;
    }
    let bytes = joined(buffered);
    let (edit, response_kind) = filter.edit(exchange, &bytes, skimmer.as_ref());
    let cause = match edit {
        Edit::Unchanged => return Ok(Start::Whole(bytes, response_kind)),
        Edit::Changed(edited) => return Ok(Start::Whole(edited.into(), response_kind)),
        Edit::Claimed(edited, claims) => {
            Box::pin(store_claims(exchange, claims)).await;
            return Ok(Start::Whole(edited.into(), response_kind));
        }
        Edit::Refused(refusal) => {
            // Under the server's status a client might drop the refusal, or its whole session.
            head.status = StatusCode::OK;
            return Ok(Start::Whole(refusal.into(), response_kind));
        }
        Edit::Withheld => "its answer belongs to another request, or is none".into(),
        Edit::Unreadable(cause) => cause,
    };
    // A client needs an error's status. Without a brace, no encoding makes a message of the text.
    match head.status.is_success() {
        _ if bytes.is_empty() => Ok(Start::Whole(bytes, None)),
        true => Err(exchange.route.upstream.unusable(true, &cause)),
        false if !bytes.contains(&b'{') => Ok(Start::Whole(bytes, None)),
        false => {
            head.headers.insert(
                CONTENT_TYPE,
                HeaderValue::from_static("text/plain; charset=utf-8"),
            );
            Ok(Start::Whole(
                Bytes::from_static(ERROR_PAGE_WITHHELD.as_bytes()),
                None,
            ))
        }
    }
}
