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
const MAX_QUEUED_MESSAGES: usize = 64;
/// How many bytes of one process's messages may wait so. A larger message waits alone.
const MAX_QUEUED_BYTES: usize = 1 << 20;

enum Delivery {
    Message(Bytes),
    Last(Bytes),
    End,
}

/// A message that keeps its room in the queue until the last of its bytes is dropped.
struct QueuedMessage {
    bytes: Bytes,
    _permit: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for QueuedMessage {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

struct PendingCall {
    /// The client's own id and progress token, as spelled.
    id: String,
    progress: Option<String>,
    /// The progress token that the process knows.
    upstream_token: Option<String>,
    is_subscription: bool,
    sender: mpsc::Sender<Delivery>,
}

pub(super) struct Multiplexer {
    stateless: bool,
    state: Mutex<State>,
    queue_capacity: Arc<Semaphore>,
}

struct State {
    last_id: u64,
    calls: BTreeMap<u64, PendingCall>,
    /// A session's latest calls whose client hung up. It may yet cancel them.
    abandoned: VecDeque<(u64, String)>,
    /// A session's GET stream.
    stream: Option<mpsc::Sender<Delivery>>,
    undelivered: VecDeque<Bytes>,
    last_used: Instant,
    closed_at: Option<Instant>,
    has_sent_message: bool,
}

impl Multiplexer {
    pub(super) fn new(stateless: bool) -> Self {
        let (calls, abandoned, undelivered) = Default::default();
        let state = State {
            last_id: 0,
            calls,
            abandoned,
            stream: None,
            undelivered,
            last_used: Instant::now(),
            closed_at: None,
            has_sent_message: false,
        };
        Self {
            stateless,
            state: Mutex::new(state),
            queue_capacity: Arc::new(Semaphore::new(MAX_QUEUED_BYTES)),
        }
    }

    pub(super) fn mark_used(&self) {
        self.state.lock().last_used = Instant::now();
    }

    pub(super) fn last_used(&self) -> Instant {
        self.state.lock().last_used
    }

    pub(super) fn closed_at(&self) -> Option<Instant> {
        self.state.lock().closed_at
    }

    pub(super) fn has_sent_message(&self) -> bool {
        self.state.lock().has_sent_message
    }

    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        (state.calls, state.stream, state.closed_at) =
            (BTreeMap::new(), None, Some(Instant::now()));
    }

    pub(super) fn end_streams(&self) {
        let mut state = self.state.lock();
        state.stream = None;
        state.calls.retain(|_, call| !call.is_subscription);
    }

    fn open_channel(
        state: &mut State,
        process: &Arc<Process>,
        call: Option<u64>,
    ) -> (mpsc::Sender<Delivery>, StdioBody) {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED_MESSAGES);
        state
            .undelivered
            .drain(..)
            .for_each(|message| _ = sender.try_send(Delivery::Message(message)));
        (
            sender,
            StdioBody {
                next: None,
                receiver: Some(receiver),
                framed: true,
                source: Some((process.clone(), call)),
            },
        )
    }

    pub(super) fn listen(process: &Arc<Process>) -> StdioBody {
        let mut state = process.multiplexer.state.lock();
        let (sender, body) = Self::open_channel(&mut state, process, None);
        state.stream = state.closed_at.is_none().then_some(sender);
        body
    }

    /// The edits that `message` needs on its way in, and for a request, where its answer will come.
    pub(super) fn register(
        process: &Arc<Process>,
        message: &Message<'_>,
    ) -> Result<(Splices, Option<StdioBody>), String> {
        let (mut state, mut splices) = (process.multiplexer.state.lock(), Splices::default());
        if state.closed_at.is_some() {
            return Err("its process has exited".into());
        }
        let Some(id) = message.id else {
            if let Some(cancelled) = message
                .params
                .and_then(|params| params.get("requestId"))
                .filter(|_| message.method == Method::Cancelled)
            {
                let call = state
                    .calls
                    .extract_if(.., |_, call| call.id == cancelled.raw())
                    .next();
                let abandoned = || {
                    state
                        .abandoned
                        .iter()
                        .find(|(_, id)| id == cancelled.raw())
                        .map(|(upstream_id, _)| *upstream_id)
                };
                let upstream_id = call
                    .as_ref()
                    .map(|(upstream_id, _)| *upstream_id)
                    .or_else(abandoned);
                // No request of ours has the id 0.
                splices.replace(cancelled, upstream_id.unwrap_or(0).to_string());
                call.map(|(_, call)| call.sender.try_send(Delivery::End));
            }
            return Ok((splices, None));
        };
        state.last_id += 1;
        let (upstream_id, progress) = (
            state.last_id,
            message.meta.and_then(|meta| meta.get("progressToken")),
        );
        splices.replace(id, upstream_id.to_string());
        let upstream_token = progress.map(|token| {
            // In a session a token may outlive its call, as a task's does, so it stays unless it is taken.
            let is_taken = state
                .calls
                .values()
                .any(|call| call.upstream_token.as_deref() == Some(token.raw()));
            let upstream_token = match (process.multiplexer.stateless, is_taken) {
                (true, _) => upstream_id.to_string(),
                (false, true) => format!("\"mcp-pep-{upstream_id}\""),
                (false, false) => token.raw().to_owned(),
            };
            splices.replace(token, upstream_token.clone());
            upstream_token
        });
        let (sender, body) = Self::open_channel(&mut state, process, Some(upstream_id));
        let (id, progress) = (
            id.raw().to_owned(),
            progress.map(|token| token.raw().to_owned()),
        );
        state.calls.insert(
            upstream_id,
            PendingCall {
                id,
                progress,
                upstream_token,
                is_subscription: message.method == Method::Listen,
                sender,
            },
        );
        Ok((splices, Some(body)))
    }

    pub(super) async fn deliver(&self, bytes: Bytes) -> Result<(), json::Error> {
        let routed = self.route(
            Document::parse_response(&bytes, Depth::indexed(3))?.root(),
            &bytes,
        );
        let Some((sender, mut delivery)) = routed else {
            return Ok(());
        };
        if let Delivery::Message(message) | Delivery::Last(message) = &mut delivery {
            let permit = self
                .queue_capacity
                .clone()
                .acquire_many_owned(message.len().min(MAX_QUEUED_BYTES) as u32)
                .await
                .ok();
            *message = Bytes::from_owner(QueuedMessage {
                bytes: std::mem::take(message),
                _permit: permit,
            });
        }
        sender.send(delivery).await.ok();
        Ok(())
    }

    fn route(
        &self,
        message: Value<'_>,
        bytes: &Bytes,
    ) -> Option<(mpsc::Sender<Delivery>, Delivery)> {
        message.get("jsonrpc")?;
        let (mut state, mut splices) = (self.state.lock(), Splices::default());
        state.has_sent_message = true;
        let parse_upstream_id =
            |value: Value<'_>| value.raw().trim_matches('"').parse::<u64>().ok();
        let subscription = ["params", "result"]
            .into_iter()
            .find_map(|key| message.at(&[key, "_meta", SUBSCRIPTION_ID]));
        if message.get("method").is_none() {
            let id = message.get("id")?;
            let call = state.calls.remove(&parse_upstream_id(id)?)?;
            [Some(id), subscription]
                .into_iter()
                .flatten()
                .for_each(|value| splices.replace(value, call.id.clone()));
            return Some((call.sender, Delivery::Last(splices.apply(bytes).into())));
        }
        let progress = message.at(&["params", "progressToken"]);
        let request = subscription.or(message.at(&["params", "requestId"]));
        let sender = match (self.stateless, request, progress) {
            (true, Some(value), _) => {
                let call = state.calls.get(&parse_upstream_id(value)?)?;
                [subscription, message.at(&["params", "requestId"])]
                    .into_iter()
                    .flatten()
                    .for_each(|value| splices.replace(value, call.id.clone()));
                call.sender.clone()
            }
            (true, None, Some(token)) => {
                let call = state.calls.get(&parse_upstream_id(token)?)?;
                splices.replace(token, call.progress.clone()?);
                call.sender.clone()
            }
            // Such as a log line, which names no call. With several open, it could be any one's.
            (true, None, None) => {
                let mut open = state.calls.values().filter(|call| !call.is_subscription);
                open.next()
                    .filter(|_| open.next().is_none())?
                    .sender
                    .clone()
            }
            (false, ..) => {
                let progress_call = progress.and_then(|token| {
                    state
                        .calls
                        .values()
                        .find(|call| call.upstream_token.as_deref() == Some(token.raw()))
                });
                if let (Some(token), Some(original)) = (
                    progress,
                    progress_call.and_then(|call| call.progress.clone()),
                ) {
                    splices.replace(token, original);
                }
                let stream = state.stream.as_ref().filter(|stream| !stream.is_closed());
                match progress_call.map(|call| &call.sender).or(stream).or(state
                    .calls
                    .values()
                    .next_back()
                    .map(|call| &call.sender))
                {
                    Some(sender) => sender.clone(),
                    None => {
                        state.undelivered.truncate(MAX_QUEUED_MESSAGES - 1);
                        if state.undelivered.iter().map(Bytes::len).sum::<usize>()
                            < MAX_QUEUED_BYTES
                        {
                            state.undelivered.push_back(bytes.clone());
                        }
                        return None;
                    }
                }
            }
        };
        Some((
            sender,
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
    receiver: Option<mpsc::Receiver<Delivery>>,
    /// Whether each message is sent as an event.
    framed: bool,
    /// The process, which this keeps alive, and the call's id there.
    source: Option<(Arc<Process>, Option<u64>)>,
}

impl StdioBody {
    pub(super) fn complete(message: Option<Bytes>) -> Self {
        Self {
            next: message,
            receiver: None,
            framed: false,
            source: None,
        }
    }

    pub(super) fn unframed(mut self) -> Self {
        self.framed = false;
        self
    }

    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), String>> {
        let Some(receiver) = self.receiver.as_mut().filter(|_| self.next.is_none()) else {
            return Poll::Ready(Ok(()));
        };
        match ready!(receiver.poll_recv(cx)) {
            Some(Delivery::Message(message)) => self.next = Some(message),
            Some(Delivery::Last(message)) => (self.next, self.receiver) = (Some(message), None),
            None if matches!(self.source, Some((_, Some(_)))) => {
                return Poll::Ready(Err("its process ended before it answered".into()));
            }
            Some(Delivery::End) | None => self.receiver = None,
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
        let Some((process, call)) = self.source.take() else {
            return;
        };
        process.multiplexer.mark_used();
        let mut state = process.multiplexer.state.lock();
        let Some((id, unanswered)) = call.and_then(|id| state.calls.remove_entry(&id)) else {
            return;
        };
        if process.multiplexer.stateless {
            process.send_own_message(format!(
                r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{{"requestId":{id}}}}}"#
            ));
        } else {
            state.abandoned.truncate(MAX_QUEUED_MESSAGES - 1);
            state.abandoned.push_front((id, unanswered.id));
        }
    }
}
