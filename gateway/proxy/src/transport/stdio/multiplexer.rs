//! Which HTTP answer each line from a process belongs in.
//!
//! A caller's clients may use the same ids at once, so requests get ids of the gateway's own, and
//! the answers get theirs back.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use mcp_pep_wire::json::{self, Depth, Document, Splices, Value};
use mcp_pep_wire::sse::Event;
use mcp_pep_wire::{Message, Method};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::process::Process;

const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
/// How many messages may wait for a slow client, or for a session to open a stream.
const QUEUE: usize = 64;
/// How many bytes of one process's messages may wait so. A larger message waits alone.
const QUEUE_BYTES: usize = 1 << 20;

enum Delivery {
    Message(Bytes),
    Last(Bytes),
    End,
}

/// A message that keeps its room in the queue until the last of its bytes is dropped.
struct Queued {
    bytes: Bytes,
    _room: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Queued {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

struct Call {
    /// The client's own id and progress token, as spelled.
    id: String,
    progress: Option<String>,
    /// The progress token that the process knows.
    own_progress: Option<String>,
    is_subscription: bool,
    line: mpsc::Sender<Delivery>,
}

pub(super) struct Multiplexer {
    stateless: bool,
    lines: Mutex<Calls>,
    room: Arc<Semaphore>,
}

struct Calls {
    last_id: u64,
    calls: BTreeMap<u64, Call>,
    /// A session's latest calls whose client hung up. It may yet cancel them.
    abandoned: VecDeque<(u64, String)>,
    /// A session's GET stream.
    stream: Option<mpsc::Sender<Delivery>>,
    undelivered: VecDeque<Bytes>,
    last_used: Instant,
    closed_at: Option<Instant>,
    has_spoken: bool,
}

impl Multiplexer {
    pub(super) fn new(stateless: bool) -> Self {
        let (calls, abandoned, undelivered) = Default::default();
        let lines = Calls {
            last_id: 0,
            calls,
            abandoned,
            stream: None,
            undelivered,
            last_used: Instant::now(),
            closed_at: None,
            has_spoken: false,
        };
        Self {
            stateless,
            lines: Mutex::new(lines),
            room: Arc::new(Semaphore::new(QUEUE_BYTES)),
        }
    }

    pub(super) fn touch(&self) {
        self.lines.lock().last_used = Instant::now();
    }

    pub(super) fn last_used(&self) -> Instant {
        self.lines.lock().last_used
    }

    pub(super) fn closed_at(&self) -> Option<Instant> {
        self.lines.lock().closed_at
    }

    pub(super) fn has_spoken(&self) -> bool {
        self.lines.lock().has_spoken
    }

    pub(super) fn close(&self) {
        let mut lines = self.lines.lock();
        (lines.calls, lines.stream, lines.closed_at) =
            (BTreeMap::new(), None, Some(Instant::now()));
    }

    pub(super) fn end_streams(&self) {
        let mut lines = self.lines.lock();
        lines.stream = None;
        lines.calls.retain(|_, call| !call.is_subscription);
    }

    fn open_line(
        lines: &mut Calls,
        process: &Arc<Process>,
        call: Option<u64>,
    ) -> (mpsc::Sender<Delivery>, StdioBody) {
        let (line, deliveries) = mpsc::channel(QUEUE);
        lines
            .undelivered
            .drain(..)
            .for_each(|message| _ = line.try_send(Delivery::Message(message)));
        (
            line,
            StdioBody {
                next: None,
                deliveries: Some(deliveries),
                framed: true,
                owner: Some((process.clone(), call)),
            },
        )
    }

    pub(super) fn listen(process: &Arc<Process>) -> StdioBody {
        let mut lines = process.multiplexer.lines.lock();
        let (line, replies) = Self::open_line(&mut lines, process, None);
        lines.stream = lines.closed_at.is_none().then_some(line);
        replies
    }

    /// The edits that `message` needs on its way in, and for a request, where its answer will come.
    pub(super) fn connect(
        process: &Arc<Process>,
        message: &Message<'_>,
    ) -> Result<(Splices, Option<StdioBody>), String> {
        let (mut lines, mut splices) = (process.multiplexer.lines.lock(), Splices::default());
        if lines.closed_at.is_some() {
            return Err("its process has exited".into());
        }
        let Some(id) = message.id else {
            if let Some(cancelled) = message
                .params
                .and_then(|params| params.get("requestId"))
                .filter(|_| message.method == Method::Cancelled)
            {
                let call = lines
                    .calls
                    .extract_if(.., |_, call| call.id == cancelled.raw())
                    .next();
                let abandoned = || {
                    lines
                        .abandoned
                        .iter()
                        .find(|(_, id)| id == cancelled.raw())
                        .map(|(own, _)| *own)
                };
                let own = call.as_ref().map(|(own, _)| *own).or_else(abandoned);
                // No request of ours has the id 0.
                splices.replace(cancelled, own.unwrap_or(0).to_string());
                call.map(|(_, call)| call.line.try_send(Delivery::End));
            }
            return Ok((splices, None));
        };
        lines.last_id += 1;
        let (own, progress) = (
            lines.last_id,
            message.meta.and_then(|meta| meta.get("progressToken")),
        );
        splices.replace(id, own.to_string());
        let own_progress = progress.map(|token| {
            // In a session a token may outlive its call, as a task's does, so it stays unless it is taken.
            let is_taken = lines
                .calls
                .values()
                .any(|call| call.own_progress.as_deref() == Some(token.raw()));
            let own_token = match (process.multiplexer.stateless, is_taken) {
                (true, _) => own.to_string(),
                (false, true) => format!("\"mcp-pep-{own}\""),
                (false, false) => token.raw().to_owned(),
            };
            splices.replace(token, own_token.clone());
            own_token
        });
        let (line, replies) = Self::open_line(&mut lines, process, Some(own));
        let (id, progress) = (
            id.raw().to_owned(),
            progress.map(|token| token.raw().to_owned()),
        );
        lines.calls.insert(
            own,
            Call {
                id,
                progress,
                own_progress,
                is_subscription: message.method == Method::Listen,
                line,
            },
        );
        Ok((splices, Some(replies)))
    }

    pub(super) async fn deliver(&self, bytes: Bytes) -> Result<(), json::Error> {
        let routed = self.route(
            Document::parse_response(&bytes, Depth::indexed(3))?.root(),
            &bytes,
        );
        let Some((line, mut delivery)) = routed else {
            return Ok(());
        };
        if let Delivery::Message(message) | Delivery::Last(message) = &mut delivery {
            let room = self
                .room
                .clone()
                .acquire_many_owned(message.len().min(QUEUE_BYTES) as u32)
                .await
                .ok();
            *message = Bytes::from_owner(Queued {
                bytes: std::mem::take(message),
                _room: room,
            });
        }
        line.send(delivery).await.ok();
        Ok(())
    }

    fn route(
        &self,
        message: Value<'_>,
        bytes: &Bytes,
    ) -> Option<(mpsc::Sender<Delivery>, Delivery)> {
        message.get("jsonrpc")?;
        let (mut lines, mut splices) = (self.lines.lock(), Splices::default());
        lines.has_spoken = true;
        let own_id = |value: Value<'_>| value.raw().trim_matches('"').parse::<u64>().ok();
        let subscription = ["params", "result"]
            .into_iter()
            .find_map(|key| message.at(&[key, "_meta", SUBSCRIPTION_ID]));
        if message.get("method").is_none() {
            let id = message.get("id")?;
            let call = lines.calls.remove(&own_id(id)?)?;
            [Some(id), subscription]
                .into_iter()
                .flatten()
                .for_each(|value| splices.replace(value, call.id.clone()));
            return Some((call.line, Delivery::Last(splices.apply(bytes).into())));
        }
        let progress = message.at(&["params", "progressToken"]);
        let request = subscription.or(message.at(&["params", "requestId"]));
        let line = match (self.stateless, request, progress) {
            (true, Some(value), _) => {
                let call = lines.calls.get(&own_id(value)?)?;
                [subscription, message.at(&["params", "requestId"])]
                    .into_iter()
                    .flatten()
                    .for_each(|value| splices.replace(value, call.id.clone()));
                call.line.clone()
            }
            (true, None, Some(token)) => {
                let call = lines.calls.get(&own_id(token)?)?;
                splices.replace(token, call.progress.clone()?);
                call.line.clone()
            }
            // Such as a log line, which names no call. With several open, it could be any one's.
            (true, None, None) => {
                let mut open = lines.calls.values().filter(|call| !call.is_subscription);
                open.next().filter(|_| open.next().is_none())?.line.clone()
            }
            (false, ..) => {
                let about = progress.and_then(|token| {
                    lines
                        .calls
                        .values()
                        .find(|call| call.own_progress.as_deref() == Some(token.raw()))
                });
                if let (Some(token), Some(original)) =
                    (progress, about.and_then(|call| call.progress.clone()))
                {
                    splices.replace(token, original);
                }
                let stream = lines.stream.as_ref().filter(|stream| !stream.is_closed());
                match about.map(|call| &call.line).or(stream).or(lines
                    .calls
                    .values()
                    .next_back()
                    .map(|call| &call.line))
                {
                    Some(line) => line.clone(),
                    None => {
                        lines.undelivered.truncate(QUEUE - 1);
                        if lines.undelivered.iter().map(Bytes::len).sum::<usize>() < QUEUE_BYTES {
                            lines.undelivered.push_back(bytes.clone());
                        }
                        return None;
                    }
                }
            }
        };
        Some((
            line,
            Delivery::Message(if splices.is_empty() {
                bytes.clone()
            } else {
                splices.apply(bytes).into()
            }),
        ))
    }
}

/// The body of one answer.
pub(crate) struct StdioBody {
    next: Option<Bytes>,
    deliveries: Option<mpsc::Receiver<Delivery>>,
    /// Whether each message is sent as an event.
    framed: bool,
    /// The process, which this keeps alive, and the call's id there.
    owner: Option<(Arc<Process>, Option<u64>)>,
}

impl StdioBody {
    pub(super) fn only(message: Option<Bytes>) -> Self {
        Self {
            next: message,
            deliveries: None,
            framed: false,
            owner: None,
        }
    }

    pub(super) fn unframed(mut self) -> Self {
        self.framed = false;
        self
    }

    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), String>> {
        let Some(deliveries) = self.deliveries.as_mut().filter(|_| self.next.is_none()) else {
            return Poll::Ready(Ok(()));
        };
        match ready!(deliveries.poll_recv(cx)) {
            Some(Delivery::Message(message)) => self.next = Some(message),
            Some(Delivery::Last(message)) => (self.next, self.deliveries) = (Some(message), None),
            None if matches!(self.owner, Some((_, Some(_)))) => {
                return Poll::Ready(Err("its process ended before it answered".into()));
            }
            Some(Delivery::End) | None => self.deliveries = None,
        }
        Poll::Ready(Ok(()))
    }

    pub(super) async fn peek(&mut self) -> Result<Option<&Bytes>, String> {
        std::future::poll_fn(|cx| self.poll_fill(cx)).await?;
        Ok(self.next.as_ref())
    }

    pub(in crate::transport) fn poll_chunk(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, String>>> {
        ready!(self.poll_fill(cx))?;
        Poll::Ready(
            self.next
                .take()
                // Either way the message is copied out, and gives up its room in the queue.
                .map(|message| {
                    Ok(if self.framed {
                        Event::message(&message).into_bytes()
                    } else {
                        message.to_vec().into()
                    })
                }),
        )
    }
}

impl Drop for StdioBody {
    /// In the stateless protocol, hanging up is how a client cancels.
    fn drop(&mut self) {
        let Some((process, call)) = self.owner.take() else {
            return;
        };
        process.multiplexer.touch();
        let mut lines = process.multiplexer.lines.lock();
        let Some((id, unanswered)) = call.and_then(|id| lines.calls.remove_entry(&id)) else {
            return;
        };
        if process.multiplexer.stateless {
            process.tell(format!(
                r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{{"requestId":{id}}}}}"#
            ));
        } else {
            lines.abandoned.truncate(QUEUE - 1);
            lines.abandoned.push_front((id, unanswered.id));
        }
    }
}
