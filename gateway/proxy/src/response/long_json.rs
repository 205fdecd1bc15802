//! A long JSON answer, passed on as it comes. If a member that needs an edit turns up, everything
//! from that member on is held to the end and edited. An error cuts the client's connection.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::StatusCode;
use mcp_pep_common::net::ChunkStream;
use mcp_pep_wire::skim::{Detail, Skimmer};
use tokio::time::{Instant, Sleep, sleep_until};

use super::Relay;
use super::authorization::CloseReason;
use super::chunks::{Chunks, joined};
use super::edit::Edit;
use crate::ids::MAX_ID_SPAN;
use crate::recorder::CallEnd;
use crate::refusal::Refusal;
use crate::transport::ResponseBody;

const OTHER_REQUEST: &str = "its answer belongs to another request";

pub(super) struct LongJson {
    relay: Box<Relay>,
    body: ResponseBody,
    status: StatusCode,
    skimmer: Box<Skimmer>,
    /// What was read but cannot go on yet.
    buffered: Chunks,
    buffered_length: usize,
    /// How many bytes of the answer came before `buffered`.
    buffered_offset: usize,
    /// What can go on, once `pending_claims` is done.
    output: VecDeque<Bytes>,
    /// The write to the store of what the answer gives its caller.
    pending_claims: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    /// Whether the last chunk has been read from the upstream.
    is_at_end: bool,
    deadline: Pin<Box<Sleep>>,
}

impl LongJson {
    pub(super) fn new(
        relay: Box<Relay>,
        body: ResponseBody,
        status: StatusCode,
        buffered: Chunks,
        skimmer: Box<Skimmer>,
    ) -> Self {
        Self {
            deadline: Box::pin(sleep_until(relay.deadline)),
            buffered_length: buffered.iter().map(Bytes::len).sum(),
            buffered_offset: 0,
            output: VecDeque::new(),
            pending_claims: None,
            is_at_end: false,
            relay,
            body,
            status,
            skimmer,
            buffered,
        }
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Refusal>> {
        self.check_access(cx)?;
        loop {
            self.check_buffered()?;
            if let Some(pending_claims) = &mut self.pending_claims {
                ready!(pending_claims.as_mut().poll(cx));
                self.pending_claims = None;
            }
            if self.is_at_end || !self.output.is_empty() {
                return Poll::Ready(Ok(self.output.pop_front()));
            }
            let Poll::Ready(chunk) = self.body.poll_chunk(cx) else {
                ready!(self.deadline.as_mut().poll(cx));
                return Poll::Ready(Err(Refusal::UpstreamTimeout { sent: true }));
            };
            match chunk {
                // An answer that never pauses must meet its deadline too.
                Some(Ok(_)) if Instant::now() >= self.relay.deadline => {
                    return Poll::Ready(Err(Refusal::UpstreamTimeout { sent: true }));
                }
                Some(Ok(chunk)) => {
                    self.skimmer.feed(&chunk);
                    self.buffered_length += chunk.len();
                    self.buffered.push(chunk);
                }
                Some(Err(cause)) => return Poll::Ready(Err(self.relay.unusable(&cause))),
                None => self.is_at_end = true,
            }
        }
    }

    /// Fails once the caller is blocked, or has lost the right to an extension's call.
    fn check_access(&mut self, cx: &mut Context<'_>) -> Result<(), Refusal> {
        let authorized = self.relay.check_authorization(cx);
        authorized.map_err(CloseReason::into_refusal)?;
        if self.relay.is_caller_blocked()? {
            return Err(Refusal::Blocked);
        }
        Ok(())
    }

    /// Moves from `buffered` to `output` whatever may go on now.
    fn check_buffered(&mut self) -> Result<(), Refusal> {
        if self.buffered.is_empty() {
            return Ok(());
        }
        let summary = self.skimmer.summary();
        let detail = self.skimmer.first_detail();
        // Only bytes that wait for the end of the answer count as memory in use.
        let retained = if detail.is_some() {
            self.buffered_length
        } else {
            0
        };
        self.relay.account_memory(retained)?;
        if summary.has_list || (summary.has_details && detail.is_none()) {
            return Err(self.relay.unusable(
                "a list, or a key that could pass for another, came late in a long answer",
            ));
        }
        let id_offset = self.id_offset_in_buffer();
        let id_may_be_cut =
            id_offset.is_some_and(|offset| offset + MAX_ID_SPAN > self.buffered_length);
        if !self.is_at_end && (detail.is_some() || id_may_be_cut) {
            return Ok(());
        }
        let buffered = std::mem::take(&mut self.buffered);
        if id_offset.is_none() && detail.is_none() {
            self.output.extend(buffered);
        } else {
            self.edit(joined(buffered), id_offset, detail)?;
        }
        self.buffered_offset += std::mem::take(&mut self.buffered_length);
        Ok(())
    }

    /// Returns where in `buffered` the id starts, if it is there and must be restored.
    fn id_offset_in_buffer(&self) -> Option<usize> {
        if self.relay.filter.answers.is_unchanged() {
            return None;
        }
        self.skimmer.id_offset()?.checked_sub(self.buffered_offset)
    }

    /// Edits the bytes before `detail` and those from it on, each by themselves.
    fn edit(
        &mut self,
        mut front: Bytes,
        id_offset: Option<usize>,
        detail: Option<Detail>,
    ) -> Result<(), Refusal> {
        let Some(detail) = detail else {
            return self.output_front(front, id_offset);
        };
        let tail_offset = detail.offset.saturating_sub(self.buffered_offset);
        let tail = front.split_off(tail_offset.min(front.len()));
        self.output_front(front, id_offset)?;
        self.output_tail(&tail, &detail)
    }

    /// Adds `front` to the output, with the client's id restored if the id is in it.
    fn output_front(&mut self, mut front: Bytes, id_offset: Option<usize>) -> Result<(), Refusal> {
        if let Some(offset) = id_offset
            && offset < front.len()
        {
            match self.relay.filter.restore_id(&front, offset) {
                Edit::Unchanged => {}
                Edit::Changed(edited) => front = edited.into(),
                _ => return Err(self.relay.unusable(OTHER_REQUEST)),
            }
        }
        self.output.push_back(front);
        Ok(())
    }

    /// Adds the edited end of the answer to the output. A stand-in for the answer's opening makes
    /// it a whole message for the filter, and is taken off again.
    fn output_tail(&mut self, tail: &[u8], detail: &Detail) -> Result<(), Refusal> {
        let opening = detail.opening();
        let message = [opening.as_bytes(), tail].concat();
        let edited = match self.relay.filter.inspect(&message).0 {
            Edit::Unchanged => message,
            Edit::Changed(edited) => edited,
            Edit::Claimed(edited, claims) => {
                self.pending_claims = Some(Box::pin(self.relay.filter.store_claims(claims)));
                edited
            }
            Edit::Unreadable(cause) => return Err(self.relay.unusable(&cause)),
            Edit::Refused(_) | Edit::Withheld => {
                return Err(self.relay.unusable(OTHER_REQUEST));
            }
        };
        if !edited.starts_with(opening.as_bytes()) {
            return Err(self
                .relay
                .unusable("the end of a long answer cannot be edited by itself"));
        }
        self.output
            .push_back(Bytes::from(edited).split_off(opening.len()));
        Ok(())
    }
}

impl ChunkStream for LongJson {
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Bytes>>> {
        let next = ready!(self.poll_next(cx));
        match &next {
            Err(refusal) => self.relay.recorder.finish(CallEnd::Failed(refusal)),
            Ok(None) => {
                let response_kind = self.skimmer.final_kind();
                self.relay
                    .recorder
                    .finish(CallEnd::of_response(response_kind, self.status));
            }
            Ok(Some(_)) => {}
        }
        let next = next.map_err(|refusal| io::Error::other(refusal.wire_format().reason));
        Poll::Ready(next.transpose())
    }
}
