//! An answer that is one message. It is held only while it is small, or while it needs an edit.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{Response, StatusCode, response};
use mcp_pep_wire::skim::{Ending, Skimmer};
use smallvec::SmallVec;
use tokio::time::{Sleep, sleep_until};

use super::Viewer;
use super::edit::{Edit, store_claims};
use crate::body::{Body, Flow};
use crate::deadline::finish_by;
use crate::limits::Seat;
use crate::refusal::Refusal;
use crate::request::{Exchange, Outcome};
use crate::upstream::Answer;

/// An answer that is longer than this, and so far needs no edit, is passed on as it comes.
const HELD_AT_MOST: usize = 32 << 10;

type Chunks = [Bytes; 1];

enum Start {
    Whole(Bytes, Option<Ending>),
    Long(SmallVec<Chunks>, Box<Skimmer>),
}

pub(super) async fn relay(
    mut exchange: Box<Exchange>,
    mut viewer: Viewer,
    mut head: response::Parts,
    mut answer: Answer,
) -> Response<Body> {
    let start =
        finish_by(exchange.deadline, pin!(read_start(&mut exchange, &mut viewer, head.status, &mut answer)))
            .await;
    match start.unwrap_or(Err(Refusal::UpstreamTimeout { sent: true })) {
        Ok(Start::Whole(bytes, ending)) => {
            exchange.conclude(ending.map_or(Outcome::Status(head.status), Outcome::Answered));
            head.headers.remove(CONTENT_LENGTH);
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
            let (timer, status) = (Box::pin(sleep_until(exchange.deadline)), head.status);
            Response::from_parts(
                head,
                Body::flowing(Long { exchange, answer, held: held.into_iter(), skimmer, status, timer }),
            )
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

async fn read_start(
    exchange: &mut Exchange,
    viewer: &mut Viewer,
    status: StatusCode,
    answer: &mut Answer,
) -> Result<Start, Refusal> {
    let (mut held, mut length) = (SmallVec::<Chunks>::new(), 0);
    // An error page from the server or a proxy need not be JSON.
    let mut skimmer = (!viewer.inspects || !status.is_success()).then(Skimmer::default);
    while let Some(chunk) = poll_fn(|cx| answer.poll_chunk(cx)).await {
        let chunk = chunk.map_err(|cause| exchange.route.upstream.unusable(true, &cause))?;
        skimmer.iter_mut().for_each(|skimmer| skimmer.feed(&chunk));
        length += chunk.len();
        held.push(chunk);
        let needs_no_edit =
            |skimmer: &mut Skimmer| !(skimmer.summary().has_list || skimmer.summary().has_details);
        if let Some(skimmer) = skimmer.take_if(|skimmer| length > HELD_AT_MOST && needs_no_edit(skimmer)) {
            exchange.hold(0)?;
            return Ok(Start::Long(held, skimmer.into()));
        }
        exchange.hold_answer(length)?;
    }
    let bytes = if held.len() > 1 { held.concat().into() } else { held.pop().unwrap_or_default() };
    drop(held);
    match viewer.edit(exchange, &bytes, skimmer.map(|skimmer| skimmer.summary())) {
        (Edit::Changed(edited), ending) => Ok(Start::Whole(edited.into(), ending)),
        (Edit::Claimed(edited, claims), ending) => {
            Box::pin(store_claims(exchange, claims)).await;
            Ok(Start::Whole(edited.into(), ending))
        }
        (Edit::Unchanged, ending) => Ok(Start::Whole(bytes, ending)),
        _ if bytes.is_empty() => Ok(Start::Whole(bytes, None)),
        _ => Err(exchange
            .route
            .upstream
            .unusable(true, "its answer is not strict JSON, and so cannot be filtered")),
    }
}

struct Long {
    exchange: Box<Exchange>,
    answer: Answer,
    held: smallvec::IntoIter<Chunks>,
    skimmer: Box<Skimmer>,
    status: StatusCode,
    timer: Pin<Box<Sleep>>,
}

impl Long {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Refusal>> {
        if let Some(chunk) = self.held.next() {
            return Poll::Ready(Ok(Some(chunk)));
        }
        let Poll::Ready(chunk) = self.answer.poll_chunk(cx) else {
            return self.timer.as_mut().poll(cx).map(|()| Err(Refusal::UpstreamTimeout { sent: true }));
        };
        let upstream = &self.exchange.route.upstream;
        let chunk = chunk.transpose().map_err(|cause| upstream.unusable(true, &cause))?;
        self.skimmer.feed(chunk.as_deref().unwrap_or_default());
        if self.skimmer.summary().has_list {
            return Poll::Ready(Err(upstream.unusable(true, "a list came in the answer to another request")));
        }
        Poll::Ready(Ok(chunk))
    }
}

impl Flow for Long {
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Bytes>>> {
        let next = ready!(self.poll_next(cx));
        match &next {
            Err(refusal) => self.exchange.conclude(Outcome::Failed(refusal)),
            // With a known length, nobody asks for more after the last chunk.
            Ok(_) if self.answer.is_complete() && self.held.len() == 0 => {
                self.exchange.conclude(
                    self.skimmer.summary().ending.map_or(Outcome::Status(self.status), Outcome::Answered),
                );
            }
            Ok(_) => {}
        }
        Poll::Ready(next.map_err(|refusal| io::Error::other(refusal.shape().reason)).transpose())
    }
}
