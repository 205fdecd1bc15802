//! A response that is a stream of events. Each is passed on as soon as it is whole.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use mcp_pep_common::net::ChunkStream;
use mcp_pep_wire::skim::{ResponseKind, Skimmer};
use mcp_pep_wire::sse::{Event, KEEP_ALIVE};
use tokio::time::{Instant, Sleep, sleep_until};

use super::authorization::CloseReason;
use super::edit::Edit;
use super::judge::{Judged, Verdict};
use super::{Relay, ResponseFilter, ResponsePlan};
use crate::ids::{Answers, event_id};
use crate::recorder::CallEnd;
use crate::refusal::Refusal;
use crate::transport::{EventReader, Read};

/// After a half-close, only a write can tell whether the client is still there.
const KEEP_ALIVE_AFTER_HALF_CLOSE: Duration = Duration::from_secs(1);

type Waiting<T> = Option<Pin<Box<dyn Future<Output = T> + Send>>>;
/// The next bytes for the client, `None` at the stream's own end, or why the gateway ends it.
type Next = Result<Option<Bytes>, CloseReason>;
/// The way in which a message gets its edits, which depends on whether it has been judged.
type Apply = fn(&ResponseFilter, &[u8], Option<&Skimmer>) -> (Edit, Option<ResponseKind>);

/// Where a stream's events come from.
pub(super) enum Source {
    Upstream(EventReader),
    /// The server sends nothing, and the stream stays open for the gateway's own notifications.
    Gateway {
        first_event: Option<Bytes>,
    },
    Ended,
}

pub(super) struct Events {
    relay: Box<Relay>,
    source: Source,
    is_answered: bool,
    /// A legacy client that has seen an event's id comes back for the rest.
    is_resumable: bool,
    /// Why the last event that could not be checked was dropped.
    unreadable: Option<String>,
    /// The timer for the next keep-alive or the deadline. Most streams end before they need one.
    timer: Option<Pin<Box<Sleep>>>,
    last_sent: Instant,
    /// An event that is being judged.
    judging: Waiting<(Event, Judged)>,
    /// An event that waits for the store.
    delayed: Waiting<Bytes>,
    /// This is ready once the caller is blocked. It is set when the stream first pauses.
    blocked: Waiting<()>,
}

impl Events {
    pub(super) fn new(relay: Box<Relay>, source: Source) -> Self {
        relay.filter.context.services().metrics.open_streams.inc();
        Self {
            last_sent: relay.sent_at,
            relay,
            source,
            is_answered: false,
            is_resumable: false,
            unreadable: None,
            timer: None,
            judging: None,
            delayed: None,
            blocked: None,
        }
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Next> {
        self.check_access(cx)?;
        if let Source::Gateway { first_event } = &mut self.source
            && first_event.is_some()
        {
            return Poll::Ready(Ok(first_event.take()));
        }
        if !self.is_answered
            && let Some((watch, lists)) = self.relay.list_watch()
            && let Some(notifications) = watch.take_notifications(lists)
        {
            return Poll::Ready(Ok(Some(notifications)));
        }
        while let Source::Upstream(reader) = &mut self.source {
            if let Some(delayed) = &mut self.delayed {
                let event = ready!(delayed.as_mut().poll(cx));
                self.delayed = None;
                return Poll::Ready(Ok(Some(event)));
            }
            if let Some(judging) = &mut self.judging {
                let (event, judged) = ready!(judging.as_mut().poll(cx));
                self.judging = None;
                if let Some(bytes) = self.filter_judged_event(event, judged)? {
                    self.note_progress()?;
                    return Poll::Ready(Ok(Some(bytes)));
                }
                continue;
            }
            // Whatever a server replays after the answer belongs to other requests.
            if self.is_answered && matches!(self.relay.filter.answers, Answers::Resumed(_)) {
                break;
            }
            let read = reader.poll_read(cx);
            if !matches!(read, Poll::Ready(Ok(Read::Event(_)))) {
                self.relay.account_memory(reader.buffered())?;
            }
            match read {
                Poll::Pending => return self.poll_while_paused(cx),
                Poll::Ready(Ok(Read::Chunk(_))) => {}
                Poll::Ready(Ok(Read::Event(event))) => {
                    if let Some(bytes) = self.take_event(event)? {
                        self.note_progress()?;
                        return Poll::Ready(Ok(Some(bytes)));
                    }
                }
                Poll::Ready(Ok(Read::End)) => match &self.unreadable {
                    Some(cause) if !self.is_answered => {
                        return Poll::Ready(Err(self.relay.unusable(cause).into()));
                    }
                    _ => break,
                },
                Poll::Ready(Err(_)) if self.is_resumable || self.is_answered => break,
                Poll::Ready(Err(cause)) => {
                    return Poll::Ready(Err(self.relay.unusable(&cause).into()));
                }
            }
        }
        if matches!(self.source, Source::Gateway { .. }) {
            return self.poll_while_paused(cx);
        }
        self.relay.recorder.finish(CallEnd::Closed("by_upstream"));
        Poll::Ready(Ok(None))
    }

    /// Fails once the caller is blocked, or has lost the right to an open-ended stream.
    fn check_access(&mut self, cx: &mut Context<'_>) -> Result<(), CloseReason> {
        self.relay.check_authorization(cx)?;
        let is_blocked = match &mut self.blocked {
            Some(blocked) => blocked.as_mut().poll(cx).is_ready(),
            None => self.relay.is_caller_blocked() != Ok(false),
        };
        if is_blocked {
            Err(Refusal::Blocked.into())
        } else {
            Ok(())
        }
    }

    /// Starts judging an event, or filters one that needs no judging.
    fn take_event(&mut self, mut event: Event) -> Result<Option<Bytes>, Refusal> {
        let filter = &self.relay.filter;
        if !filter.is_judged() {
            return self.filter_event(event, ResponseFilter::apply);
        }
        let data = Bytes::from(event.data().into_owned());
        if filter.judges_answer() && !(data.is_empty() && event.has_stray_line()) {
            event = event.without_other_text(!filter.answers.is_unchanged());
        }
        let length = data.len();
        let Some(judging) = filter.judge(data, None) else {
            return self.filter_event(event, ResponseFilter::apply);
        };
        self.relay.account_memory(length)?;
        self.judging = Some(Box::pin(async move { (event, judging.await) }));
        Ok(None)
    }

    fn filter_judged_event(
        &mut self,
        event: Event,
        judged: Judged,
    ) -> Result<Option<Bytes>, Refusal> {
        self.relay.recorder.note_result(judged.report);
        match judged.verdict {
            Verdict::Unchanged => self.filter_event(event, ResponseFilter::apply_to_judged),
            Verdict::Changed(message) => {
                self.filter_event(event.with_data(&message), ResponseFilter::apply_to_judged)
            }
            Verdict::Refused(refusal, message) => {
                if self.expects_answer() {
                    self.relay.recorder.finish(CallEnd::Failed(&refusal));
                }
                self.filter_event(event.with_data(&message), ResponseFilter::apply)
            }
            Verdict::Dropped => Ok(None),
            Verdict::Failed(refusal) => Err(refusal),
            Verdict::Unreadable(cause) => self.drop_unreadable(&event.data(), cause),
        }
    }

    /// An answer on a session's GET stream belongs to another request.
    fn expects_answer(&self) -> bool {
        let filter = &self.relay.filter;
        filter.request.id.is_some() || filter.answers.request().is_some()
    }

    /// Fails if the event is the answer, since the server may keep the stream open although it has
    /// nothing more to say.
    fn drop_unreadable(&mut self, data: &[u8], cause: String) -> Result<Option<Bytes>, Refusal> {
        if self.expects_answer() && self.relay.filter.is_own_answer(data) {
            return Err(self.relay.unusable(&cause));
        }
        self.unreadable = Some(cause);
        Ok(None)
    }

    /// Returns what goes to the client now, if anything.
    fn filter_event(&mut self, event: Event, apply: Apply) -> Result<Option<Bytes>, Refusal> {
        let data = event.data();
        self.relay.account_memory(data.len())?;
        let filter = &self.relay.filter;
        let (edit, kind) = if !data.trim_ascii().is_empty() {
            apply(filter, &data, None)
        } else if filter.plan != ResponsePlan::Passthrough && event.has_stray_line() {
            (
                Edit::Unreadable("a line is neither a field of an event nor a comment".into()),
                None,
            )
        } else {
            (Edit::Unchanged, None)
        };
        match (kind, &filter.context.backend().pins) {
            (Some(kind), _) if self.expects_answer() => {
                self.is_answered = true;
                self.relay.recorder.finish(CallEnd::Answered(kind));
            }
            (None, Some(pins)) => pins.on_notification(&data),
            _ => {}
        }

        let edit = self.extend_acknowledgement(&data, edit);
        drop(data);

        match edit {
            Edit::Unchanged => Ok(Some(self.seal_id(event))),
            Edit::Changed(data) | Edit::Refused(data) => {
                Ok(Some(self.seal_id(event.with_data(&data))))
            }
            Edit::Claimed(data, claims) => {
                let bytes = self.seal_id(event.with_data(&data));
                let stored = self.relay.filter.store_claims(claims);
                self.delayed = Some(Box::pin(async move {
                    stored.await;
                    bytes
                }));
                Ok(None)
            }
            Edit::Withheld => Ok(None),
            Edit::Unreadable(cause) => self.drop_unreadable(&event.data(), cause),
        }
    }

    /// Adds the lists that the gateway tells of to the server's acknowledgement of a subscription.
    fn extend_acknowledgement(&mut self, data: &[u8], edit: Edit) -> Edit {
        let Some((watch, _)) = self.relay.list_watch() else {
            return edit;
        };
        let acknowledgement = match &edit {
            Edit::Unchanged => watch.extend_acknowledgement(data),
            Edit::Changed(edited) => watch.extend_acknowledgement(edited),
            _ => None,
        };
        let Some(acknowledgement) = acknowledgement else {
            return edit;
        };
        if acknowledgement.server_accepted_nothing {
            self.source = Source::Gateway { first_event: None };
        }
        Edit::Changed(acknowledgement.message)
    }

    /// Where request ids pass unchanged, no stream can be resumed, and an event's id leads nowhere.
    fn seal_id(&mut self, event: Event) -> Bytes {
        let filter = &self.relay.filter;
        if !filter.answers.is_unchanged()
            && let Some(id) = event.id()
        {
            self.is_resumable = true;
            let sealer = &filter.context.keys().sealer;
            let sealed =
                event_id::seal(sealer, filter.caller.owner(), filter.answers.request(), id);
            return event.with_id(&sealed.unwrap_or_default()).into_bytes();
        }
        event.into_bytes()
    }

    /// A stream that never pauses must meet its deadline too.
    fn note_progress(&mut self) -> Result<(), Refusal> {
        if self.is_answered {
            return Ok(());
        }
        self.last_sent = Instant::now();
        self.check_deadline(self.last_sent)
    }

    fn deadline(&self) -> Option<Instant> {
        (!self.relay.is_open_ended()).then_some(self.relay.deadline)
    }

    fn check_deadline(&self, now: Instant) -> Result<(), Refusal> {
        match self.deadline() {
            Some(deadline) if now >= deadline => Err(Refusal::UpstreamTimeout { sent: true }),
            _ => Ok(()),
        }
    }

    /// While the upstream is silent, this waits for a block, the deadline or the next keep-alive.
    fn poll_while_paused(&mut self, cx: &mut Context<'_>) -> Poll<Next> {
        if self.blocked.is_none() && !self.is_answered {
            let state = self.relay.filter.context.services().state.clone();
            let identity = self.relay.filter.caller.identity.clone();
            self.blocked = Some(Box::pin(async move {
                state.blocks.until_blocked(&identity.caller).await
            }));
            // A reload may be noticed here too, and its notifications must not wait.
            return self.poll_next(cx);
        }
        loop {
            let context = &self.relay.filter.context;
            let mut interval = context.limits().keep_alive;
            if context.peer.is_half_closed() {
                interval = interval.min(KEEP_ALIVE_AFTER_HALF_CLOSE);
            }
            let keep_alive = self.last_sent + interval;
            let due = self
                .deadline()
                .map_or(keep_alive, |deadline| deadline.min(keep_alive));
            self.timer.take_if(|timer| timer.deadline() > due);
            let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(due)));
            ready!(timer.as_mut().poll(cx));
            self.timer = None;

            let now = Instant::now();
            self.check_deadline(now)?;
            if now >= keep_alive {
                self.last_sent = now;
                return Poll::Ready(Ok(Some(Bytes::from_static(KEEP_ALIVE))));
            }
        }
    }

    /// The last event of a stream that the gateway ends, so that no request is left waiting.
    fn final_event(&mut self, reason: &CloseReason) -> Option<Bytes> {
        self.relay.recorder.finish(reason.call_end());
        let message = reason.last_message(&self.relay.filter.request);
        let message = message.filter(|_| !self.is_answered)?;
        Some(Event::message(message.as_bytes()).into_bytes())
    }
}

impl ChunkStream for Events {
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Bytes>>> {
        if matches!(self.source, Source::Ended) {
            return Poll::Ready(None);
        }
        let last = match ready!(self.poll_next(cx)) {
            Ok(Some(bytes)) => return Poll::Ready(Some(Ok(bytes))),
            Ok(None) => None,
            Err(reason) => self.final_event(&reason),
        };
        self.source = Source::Ended;
        Poll::Ready(last.map(Ok))
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.relay
            .filter
            .context
            .services()
            .metrics
            .open_streams
            .dec();
    }
}
