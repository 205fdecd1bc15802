//! An answer that is a stream of events. Each is passed on as soon as it is whole.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use mcp_pep_wire::sse::Event;
use tokio::time::{Instant, Sleep, sleep_until};

use super::authorization::CloseReason;
use super::edit::{Edit, store_claims};
use super::framing::Framing;
use super::{Answers, ResponseFilter, event_id};
use crate::body::ChunkStream;
use crate::refusal::Refusal;
use crate::request::{Exchange, Outcome};
use crate::upstream::ResponseBody;
use mcp_pep_wire::json::ObjectWriter;

/// After a half-close, only a write can tell whether the client is still there.
const KEEP_ALIVE_AFTER_HALF_CLOSE: Duration = Duration::from_secs(1);

type Waiting<T> = Option<Pin<Box<dyn Future<Output = T> + Send>>>;

pub(super) struct Events {
    exchange: Box<Exchange>,
    filter: ResponseFilter,
    /// `None` once the stream is over.
    answer: Option<ResponseBody>,
    splitter: Framing,
    unread: Bytes,
    is_answered: bool,
    /// A legacy client that has seen an event's id comes back for the rest.
    is_resumable: bool,
    /// Why the last event that could not be checked was dropped.
    unreadable: Option<String>,
    /// For the next keep-alive or the deadline. Most streams end before they need one.
    timer: Option<Pin<Box<Sleep>>>,
    last_sent: Instant,
    /// An event that waits for the store.
    delayed: Waiting<Bytes>,
    blocked: Waiting<()>,
}

impl Events {
    pub(super) fn new(
        exchange: Box<Exchange>,
        filter: ResponseFilter,
        answer: ResponseBody,
        splitter: Framing,
    ) -> Self {
        exchange.gateway.metrics.open_streams.inc();
        Self {
            last_sent: exchange.sent_at.unwrap_or(exchange.deadline),
            exchange,
            filter,
            answer: Some(answer),
            splitter,
            unread: Bytes::new(),
            is_answered: false,
            is_resumable: false,
            unreadable: None,
            timer: None,
            delayed: None,
            blocked: None,
        }
    }

    fn pass(&mut self, event: Event) -> Result<Option<Bytes>, Refusal> {
        let data = event.data();
        self.exchange.account_response(data.len())?;
        let (edit, response_kind) = if !data.trim_ascii().is_empty() {
            self.filter.edit(&self.exchange, &data, None)
        } else if self.filter.inspects && event.has_stray_line() {
            (
                Edit::Unreadable("a line is neither a field of an event nor a comment".into()),
                None,
            )
        } else {
            (Edit::Unchanged, None)
        };
        if let Some(pin_verifier) = &self.exchange.route.pin_verifier
            && response_kind.is_none()
        {
            pin_verifier.on_notification(&data);
        }
        // An answer on a session's GET stream belongs to another request.
        let expects_answer =
            self.exchange.asked.id.is_some() || self.filter.answers.request().is_some();
        if let Some(response_kind) = response_kind.filter(|_| expects_answer) {
            self.is_answered = true;
            self.exchange.conclude(Outcome::Answered(response_kind));
        }
        let (edited, claims) = match edit {
            Edit::Unchanged => (None, None),
            Edit::Changed(data) | Edit::Refused(data) => (Some(event.with_data(&data)), None),
            Edit::Claimed(data, claims) => (Some(event.with_data(&data)), Some(claims)),
            Edit::Withheld => return Ok(None),
            Edit::Unreadable(cause) => {
                self.unreadable = Some(cause);
                return Ok(None);
            }
        };
        let bytes = self.seal_id(edited.unwrap_or(event)).into_bytes();
        let Some(claims) = claims else {
            return Ok(Some(bytes));
        };
        let stored = store_claims(&self.exchange, claims);
        self.delayed = Some(Box::pin(async move {
            stored.await;
            bytes
        }));
        Ok(None)
    }

    /// Where request ids pass unchanged, no stream can be resumed, and an event's id leads nowhere.
    fn seal_id(&mut self, event: Event) -> Event {
        let answers = &self.filter.answers;
        let Some(id) = (!answers.is_unchanged()).then(|| event.id()).flatten() else {
            return event;
        };
        self.is_resumable = true;
        let (sealer, owner) = (
            &self.exchange.route.common.keys.sealer,
            &self.filter.identity.owner,
        );
        event.with_id(&event_id::seal(sealer, owner, answers.request(), id).unwrap_or_default())
    }

    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, CloseReason>> {
        if let Poll::Ready(close_reason) = self.filter.poll_close_reason(&mut self.exchange, cx) {
            return Poll::Ready(Err(close_reason));
        }
        let is_blocked = match &mut self.blocked {
            Some(blocked) => blocked.as_mut().poll(cx).is_ready(),
            // A stream that never pauses never starts to wait for a block.
            None => self
                .exchange
                .gateway
                .blocks
                .check(&self.filter.identity.caller)
                .is_err(),
        };
        if is_blocked {
            return Poll::Ready(Err(Refusal::Blocked.into()));
        }
        while let Some(answer) = &mut self.answer {
            if let Some(delayed) = &mut self.delayed {
                let event = std::task::ready!(delayed.as_mut().poll(cx));
                self.delayed = None;
                return Poll::Ready(Ok(Some(event)));
            }
            // Whatever a server replays after the answer belongs to other requests.
            if self.is_answered && matches!(self.filter.answers, Answers::Resumed(_)) {
                break;
            }
            let event = match self.splitter.next(&mut self.unread) {
                Some(event) => event,
                None => {
                    let polled = answer.poll_chunk(cx);
                    self.exchange.account_response(self.splitter.buffered())?;
                    match polled {
                        Poll::Pending if self.blocked.is_some() || self.is_answered => {
                            return self.poll_timer(cx);
                        }
                        Poll::Pending => {
                            let (gateway, identity) =
                                (self.exchange.gateway.clone(), self.filter.identity.clone());
                            self.blocked = Some(Box::pin(async move {
                                gateway.blocks.until_blocked(&identity.caller).await
                            }));
                            return self.poll_event(cx);
                        }
                        Poll::Ready(Some(Ok(chunk))) => {
                            self.unread = chunk;
                            continue;
                        }
                        Poll::Ready(Some(Err(_))) if self.is_resumable || self.is_answered => break,
                        Poll::Ready(Some(Err(cause))) => {
                            return Poll::Ready(Err(self.unusable(&cause)));
                        }
                        Poll::Ready(None) => match self.splitter.finish() {
                            Some(rest) => rest,
                            None => match self.unreadable.as_ref().filter(|_| !self.is_answered) {
                                Some(cause) => return Poll::Ready(Err(self.unusable(cause))),
                                None => break,
                            },
                        },
                    }
                }
            };
            if let Some(bytes) = self.pass(event)? {
                return Poll::Ready(self.note_progress().map(|()| Some(bytes)));
            }
        }
        self.exchange.conclude(Outcome::Closed("by_upstream"));
        Poll::Ready(Ok(None))
    }

    fn unusable(&self, cause: &str) -> CloseReason {
        self.exchange.route.upstream.unusable(true, cause).into()
    }

    /// A stream that never pauses must meet its deadline too.
    fn note_progress(&mut self) -> Result<(), CloseReason> {
        if self.is_answered {
            return Ok(());
        }
        self.last_sent = Instant::now();
        if self.is_late(self.last_sent) {
            Err(Refusal::UpstreamTimeout { sent: true }.into())
        } else {
            Ok(())
        }
    }

    fn is_late(&self, now: Instant) -> bool {
        !self.filter.is_open_ended() && now >= self.exchange.deadline
    }

    fn poll_timer(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, CloseReason>> {
        loop {
            let mut interval = self.exchange.limits().keep_alive;
            if self.exchange.peer.is_half_closed() {
                interval = interval.min(KEEP_ALIVE_AFTER_HALF_CLOSE);
            }
            let keep_alive = self.last_sent + interval;
            let due = if self.filter.is_open_ended() {
                keep_alive
            } else {
                keep_alive.min(self.exchange.deadline)
            };
            self.timer.take_if(|timer| timer.deadline() > due);
            std::task::ready!(
                self.timer
                    .get_or_insert_with(|| Box::pin(sleep_until(due)))
                    .as_mut()
                    .poll(cx)
            );
            self.timer = None;
            let now = Instant::now();
            if self.is_late(now) {
                return Poll::Ready(Err(Refusal::UpstreamTimeout { sent: true }.into()));
            }
            if now >= keep_alive {
                self.last_sent = now;
                return Poll::Ready(Ok(Some(Bytes::from_static(b": keep-alive\n\n"))));
            }
        }
    }

    /// The last event of a stream that the gateway ends, so that no request is left waiting.
    fn final_event(&mut self, close_reason: &CloseReason) -> Option<Bytes> {
        self.exchange.conclude(match close_reason {
            CloseReason::Over(why) => Outcome::Closed(why),
            CloseReason::Refused(refusal) => Outcome::Failed(refusal),
        });
        let asked = &self.exchange.asked;
        let id = asked.id.as_deref().filter(|_| !self.is_answered)?;
        let message = match close_reason {
            CloseReason::Refused(refusal) => refusal.to_message(asked),
            CloseReason::Over(_) => {
                let (mut result, mut meta) = (ObjectWriter::default(), ObjectWriter::default());
                meta.json("io.modelcontextprotocol/subscriptionId", id);
                result.object("_meta", meta);
                asked.result(result)
            }
        };
        Some(Event::message(message.as_bytes()).into_bytes())
    }
}

impl ChunkStream for Events {
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Bytes>>> {
        if self.answer.is_none() {
            return Poll::Ready(None);
        }
        self.poll_event(cx).map(|event| match event {
            Ok(Some(bytes)) => Some(Ok(bytes)),
            ended => {
                self.answer = None;
                self.final_event(&ended.err()?).map(Ok)
            }
        })
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.exchange.gateway.metrics.open_streams.dec();
    }
}
