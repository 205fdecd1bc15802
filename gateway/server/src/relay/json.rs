//! An answer that is one message. It is held only while it is small, or while it needs an edit.

use std::future::poll_fn;
use std::pin::pin;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Response, StatusCode, response};
use mcp_pep_wire::skim::{Ending, Skimmer};
use smallvec::SmallVec;

use super::Viewer;
use super::edit::{Edit, store_claims};
use super::long_json::LongAnswer;
use crate::body::Body;
use crate::deadline::finish_by;
use crate::limits::Seat;
use crate::refusal::Refusal;
use crate::request::{Exchange, Outcome};
use crate::upstream::Answer;

/// An answer that is longer than this, and so far needs no edit, is passed on as it comes.
const HELD_AT_MOST: usize = 32 << 10;
const ERROR_PAGE_WITHHELD: &str = "The server answered with an error page that the gateway cannot check.\n";

pub(super) type Chunks = SmallVec<[Bytes; 1]>;

enum Start {
    Whole(Bytes, Option<Ending>),
    Long(Chunks, Box<Skimmer>),
}

pub(super) async fn relay(
    mut exchange: Box<Exchange>,
    mut viewer: Viewer,
    mut head: response::Parts,
    mut answer: Answer,
) -> Response<Body> {
    // An edit may change the length, even near the end of a long answer.
    head.headers.remove(CONTENT_LENGTH);
    let start =
        finish_by(exchange.deadline, pin!(read_start(&mut exchange, &mut viewer, &mut head, &mut answer)))
            .await;
    match start.unwrap_or(Err(Refusal::UpstreamTimeout { sent: true })) {
        Ok(Start::Whole(bytes, ending)) => {
            exchange.conclude(ending.map_or(Outcome::Status(head.status), Outcome::Answered));
            if bytes.len() <= HELD_AT_MOST {
                return Response::from_parts(head, Body::whole(bytes));
            }
            // The call keeps its share of memory until the last byte is written.
            Response::from_parts(
                head,
                Body::whole(Bytes::from_owner(Counted { bytes, _seat: exchange.take_over_seat() })),
            )
        }
        Ok(Start::Long(held, skimmer)) => {
            let long = LongAnswer::new(exchange, viewer, answer, head.status, held, skimmer);
            Response::from_parts(head, Body::flowing(long))
        }
        Err(refusal) => Box::pin(exchange.refuse(refusal)).await,
    }
}

struct Counted {
    bytes: Bytes,
    _seat: Option<Seat>,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub(super) fn joined(mut chunks: Chunks) -> Bytes {
    if chunks.len() > 1 { chunks.concat().into() } else { chunks.pop().unwrap_or_default() }
}

async fn read_start(
    exchange: &mut Exchange,
    viewer: &mut Viewer,
    head: &mut response::Parts,
    answer: &mut Answer,
) -> Result<Start, Refusal> {
    let (mut held, mut length) = (Chunks::new(), 0);
    let mut skimmer = (!viewer.inspects).then(Skimmer::default);
    // A ticket for a further round may have to go at the very front of the result.
    let may_stream =
        !(exchange.asked.stateless && viewer.aftercare.as_ref().is_some_and(|care| care.round.is_some()));
    while let Some(chunk) = poll_fn(|cx| answer.poll_chunk(cx)).await {
        let chunk = chunk.map_err(|cause| exchange.route.upstream.unusable(true, &cause))?;
        skimmer.iter_mut().for_each(|skimmer| skimmer.feed(&chunk));
        length += chunk.len();
        held.push(chunk);
        let needs_no_edit =
            |skimmer: &mut Skimmer| !(skimmer.summary().has_list || skimmer.summary().has_details);
        if let Some(skimmer) =
            skimmer.take_if(|skimmer| length > HELD_AT_MOST && may_stream && needs_no_edit(skimmer))
        {
            return Ok(Start::Long(held, skimmer.into()));
        }
        exchange.hold_answer(length)?;
    }
    let bytes = joined(held);
    let (edit, ending) = viewer.edit(exchange, &bytes, skimmer.as_ref());
    let cause = match edit {
        Edit::Unchanged => return Ok(Start::Whole(bytes, ending)),
        Edit::Changed(edited) => return Ok(Start::Whole(edited.into(), ending)),
        Edit::Claimed(edited, claims) => {
            Box::pin(store_claims(exchange, claims)).await;
            return Ok(Start::Whole(edited.into(), ending));
        }
        Edit::Refused(refusal) => {
            // Under the server's status a client might drop the refusal, or its whole session.
            head.status = StatusCode::OK;
            return Ok(Start::Whole(refusal.into(), ending));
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
            head.headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
            Ok(Start::Whole(Bytes::from_static(ERROR_PAGE_WITHHELD.as_bytes()), None))
        }
    }
}
