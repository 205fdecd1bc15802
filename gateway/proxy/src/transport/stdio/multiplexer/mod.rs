//! The open calls of one process, and the queues of their responses.
//!
//! A caller's clients may use the same ids at once, so requests get ids of the gateway's own, and
//! the responses get the clients' ids back.

mod routing;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use mcp_pep_wire::json::{self, Depth, Document, Splices, Value};
use mcp_pep_wire::translate::SUBSCRIPTION_ID;
use mcp_pep_wire::{Message, Method};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::input::Responder;
use super::scope::ProcessScope;
use crate::error::ProcessFault;

/// How many messages may wait for a slow client, or for a session to open a stream.
const MAX_QUEUED_MESSAGES: usize = 64;
/// How many bytes of one process's messages may wait. A larger message waits alone.
const MAX_QUEUED_BYTES: usize = 1 << 20;
/// A shared process waits for no client, so a call loses the notifications past this many.
const MAX_QUEUED_WHEN_SHARED: usize = 32;
/// It also loses one that is longer than this, since no share of memory counts what waits there.
const MAX_NOTIFICATION_WHEN_SHARED: usize = 16 << 10;
const MAX_ABANDONED_CALLS: usize = 64;
/// Upstream ids count from 1, so a cancellation that names this one cancels nothing.
const UNUSED_ID: u64 = 0;
/// The progress tokens that the gateway makes for a session begin with this.
const OWN_TOKEN_PREFIX: &str = "mcp-pep-";

type Sender = mpsc::Sender<Delivery>;

/// What the body of a response is given.
pub(super) enum Delivery {
    Message(Bytes),
    /// The JSON-RPC response, after which the body ends.
    Last(Bytes),
}

/// Why a call's channel closed with no response from the process. This is kept beside the channel,
/// which may be full.
pub(super) enum Ending {
    /// The client has cancelled the call, so the body ends with no response.
    Cancelled,
    /// The gateway has ended a subscription, and this is its response.
    Completed(Bytes),
    Failed(ProcessFault),
}

/// A request that the multiplexer now expects a response to.
pub(super) struct Registration {
    pub(super) upstream_id: u64,
    pub(super) receiver: mpsc::Receiver<Delivery>,
}

pub(super) struct Multiplexer {
    stateless: bool,
    pub(super) scope: ProcessScope,
    responder: Responder,
    state: Mutex<State>,
    /// This has one permit for each byte that may still be queued.
    queue_capacity: Arc<Semaphore>,
}

struct State {
    last_id: u64,
    /// The unanswered calls, by upstream id.
    calls: BTreeMap<u64, PendingCall>,
    /// How calls end if they get no response. An entry goes when its call's body is dropped.
    endings: BTreeMap<u64, Ending>,
    /// A session's latest calls whose client hung up, newest first. The client may yet cancel them.
    abandoned: VecDeque<AbandonedCall>,
    /// A session's GET stream.
    stream: Option<Sender>,
    /// A session's messages that came while no response was open. The next response gets them.
    undelivered: VecDeque<Bytes>,
    last_used: Instant,
    closed_at: Option<Instant>,
    /// Whether the gateway stopped the process, which did not end by itself.
    was_stopped: bool,
    has_sent_message: bool,
}

struct PendingCall {
    /// The client's own id, as it was spelled.
    client_id: String,
    progress: Option<ProgressToken>,
    method: Method,
    sender: Sender,
}

/// The JSON of a call's progress token on each side of the gateway.
struct ProgressToken {
    client: String,
    upstream: String,
}

struct AbandonedCall {
    upstream_id: u64,
    client_id: String,
}

/// A message that counts against the queue until the last of its bytes is dropped.
struct QueuedMessage {
    bytes: Bytes,
    _permit: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for QueuedMessage {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Multiplexer {
    pub(super) fn new(stateless: bool, scope: ProcessScope, responder: Responder) -> Self {
        let state = State {
            last_id: UNUSED_ID,
            calls: BTreeMap::new(),
            endings: BTreeMap::new(),
            abandoned: VecDeque::new(),
            stream: None,
            undelivered: VecDeque::new(),
            last_used: Instant::now(),
            closed_at: None,
            was_stopped: false,
            has_sent_message: false,
        };
        Self {
            stateless,
            scope,
            responder,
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

    /// Whether the process has sent no message, and has an open `server/discover`.
    pub(super) fn awaits_first_discovery(&self) -> bool {
        let state = self.state.lock();
        !state.has_sent_message
            && state
                .calls
                .values()
                .any(|call| call.method == Method::Discover)
    }

    /// Returns what a call is told if the process is gone.
    pub(super) fn exit_fault(&self) -> ProcessFault {
        self.state.lock().exit_fault()
    }

    /// Ends every response, since the process is gone.
    pub(super) fn close(&self, was_stopped: bool) {
        let mut state = self.state.lock();
        state.was_stopped = was_stopped;
        state.calls.clear();
        state.stream = None;
        state.closed_at = Some(Instant::now());
    }

    /// Ends the GET stream and the subscriptions, which would otherwise keep the process alive.
    pub(super) fn end_streams(&self) {
        let mut state = self.state.lock();
        state.stream = None;
        let State { calls, endings, .. } = &mut *state;
        for (upstream_id, call) in calls.extract_if(.., |_, call| call.method == Method::Listen) {
            let id = call.client_id;
            let result = format!(
                r#"{{"jsonrpc":"2.0","id":{id},"result":{{"resultType":"complete","_meta":{{"{SUBSCRIPTION_ID}":{id}}}}}}}"#
            );
            endings.insert(upstream_id, Ending::Completed(result.into()));
        }
    }

    /// Notes why an open call fails if it gets no response. Returns false if it is not open, or has
    /// a fault already.
    pub(super) fn note_fault(&self, upstream_id: u64, fault: ProcessFault) -> bool {
        let mut state = self.state.lock();
        state.calls.contains_key(&upstream_id)
            && state
                .endings
                .insert(upstream_id, Ending::Failed(fault))
                .is_none()
    }

    /// Closes a call's channel, if it is still open.
    pub(super) fn drop_call(&self, upstream_id: u64) {
        self.state.lock().calls.remove(&upstream_id);
    }

    /// Returns why a call's channel has closed with no response.
    pub(super) fn take_ending(&self, upstream_id: u64) -> Ending {
        let mut state = self.state.lock();
        let ending = state.endings.remove(&upstream_id);
        ending.unwrap_or(Ending::Failed(state.exit_fault()))
    }

    /// Opens the session's GET stream, in place of any earlier one.
    pub(super) fn listen(&self) -> mpsc::Receiver<Delivery> {
        let mut state = self.state.lock();
        let (sender, receiver) = state.open_channel();
        state.stream = state.closed_at.is_none().then_some(sender);
        receiver
    }

    /// Returns the edits that a client's message needs on its way to the process. A request is also
    /// registered for its response.
    pub(super) fn register(
        &self,
        message: &Message<'_>,
    ) -> Result<(Splices, Option<Registration>), ProcessFault> {
        let mut state = self.state.lock();
        if state.closed_at.is_some() {
            return Err(state.exit_fault());
        }
        let mut splices = Splices::default();
        let Some(id) = message.id else {
            if message.method == Method::Cancelled
                && let Some(cancelled) = message.params.and_then(|params| params.get("requestId"))
            {
                let upstream_id = state.cancel(cancelled.raw()).unwrap_or(UNUSED_ID);
                splices.replace(cancelled, upstream_id.to_string());
            }
            return Ok((splices, None));
        };

        state.last_id += 1;
        let upstream_id = state.last_id;
        splices.replace(id, upstream_id.to_string());
        let mut progress = None;
        if let Some(token) = message.meta.and_then(|meta| meta.get("progressToken")) {
            let upstream = self.upstream_token(&state, message, token.raw(), upstream_id);
            splices.replace(token, upstream.clone());
            progress = Some(ProgressToken {
                client: token.raw().to_owned(),
                upstream,
            });
        }
        let (sender, receiver) = state.open_channel();
        let call = PendingCall {
            client_id: id.raw().to_owned(),
            progress,
            method: message.method,
            sender,
        };
        state.calls.insert(upstream_id, call);
        let registration = Registration {
            upstream_id,
            receiver,
        };
        Ok((splices, Some(registration)))
    }

    /// A task's progress token outlives its call, so a session keeps its tokens where it can. In a
    /// process of several clients, the late progress of one's call must not pass for another's.
    fn upstream_token(
        &self,
        state: &State,
        request: &Message<'_>,
        client_token: &str,
        upstream_id: u64,
    ) -> String {
        if self.stateless || self.scope == ProcessScope::Shared {
            return upstream_id.to_string();
        }
        let starts_task = request
            .params
            .is_some_and(|params| params.get("task").is_some());
        let should_be_kept = self.scope == ProcessScope::Session || starts_task;
        if should_be_kept && state.call_with_token(client_token).is_none() {
            client_token.to_owned()
        } else {
            format!("\"{OWN_TOKEN_PREFIX}{upstream_id}\"")
        }
    }

    /// Forgets a call whose client has hung up. In the stateless protocol that is how a client
    /// cancels, so there an unanswered call yields the cancellation that the process must be sent.
    pub(super) fn abandon(&self, upstream_id: u64) -> Option<String> {
        let mut state = self.state.lock();
        state.endings.remove(&upstream_id);
        let call = state.calls.remove(&upstream_id)?;
        if self.stateless {
            return Some(format!(
                r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{{"requestId":{upstream_id}}}}}"#
            ));
        }
        state.abandoned.truncate(MAX_ABANDONED_CALLS - 1);
        state.abandoned.push_front(AbandonedCall {
            upstream_id,
            client_id: call.client_id,
        });
        None
    }

    /// Passes on one line from the process. Returns whether it was a JSON-RPC message.
    pub(super) async fn deliver(&self, bytes: Bytes) -> Result<bool, json::Error> {
        let routed = {
            let document = parse(&bytes)?;
            if document.root().get("jsonrpc").is_none() {
                return Ok(false);
            }
            self.route(document.root(), &bytes)
        };
        if let Some((sender, delivery)) = routed {
            self.enqueue(&sender, delivery).await;
        }
        Ok(true)
    }

    /// Passes on a response that was not parsed. `id` is the span of its id's value.
    pub(super) async fn deliver_unparsed(&self, line: &[u8], upstream_id: u64, id: Range<usize>) {
        let Some(call) = self.state.lock().calls.remove(&upstream_id) else {
            return;
        };
        let before = line.get(..id.start).unwrap_or_default();
        let after = line.get(id.end..).unwrap_or_default();
        let response = [before, call.client_id.as_bytes(), after].concat();
        self.enqueue(&call.sender, Delivery::Last(response.into()))
            .await;
    }

    /// Waits while the queue is full, unless the process is shared.
    async fn enqueue(&self, sender: &Sender, mut delivery: Delivery) {
        if self.scope == ProcessScope::Shared {
            let queued = sender.max_capacity() - sender.capacity();
            let has_room = match &delivery {
                Delivery::Last(_) => true,
                Delivery::Message(message) => {
                    queued < MAX_QUEUED_WHEN_SHARED && message.len() <= MAX_NOTIFICATION_WHEN_SHARED
                }
            };
            if has_room {
                sender.try_send(delivery).ok();
            }
            // The calls' readers get their turn between two lines of a burst.
            return tokio::task::yield_now().await;
        }
        let (Delivery::Message(message) | Delivery::Last(message)) = &mut delivery;
        let size = message.len().min(MAX_QUEUED_BYTES) as u32;
        let permit = self.queue_capacity.clone().acquire_many_owned(size).await;
        *message = Bytes::from_owner(QueuedMessage {
            bytes: std::mem::take(message),
            _permit: permit.ok(),
        });
        sender.send(delivery).await.ok();
    }

    /// Returns where a message goes, and the message with the client's ids in it.
    fn route(&self, message: Value<'_>, bytes: &Bytes) -> Option<(Sender, Delivery)> {
        let mut state = self.state.lock();
        state.has_sent_message = true;
        let mut splices = Splices::default();
        let is_response = message.get("method").is_none();
        let sender = if is_response {
            state.route_response(message, &mut splices)
        } else if self.stateless {
            state.route_stateless(message, self.scope, &mut splices)
        } else if self.scope == ProcessScope::Shared {
            self.responder.answer(message);
            state.route_in_shared_session(message, &mut splices)
        } else {
            state.route_in_session(message, bytes, self.scope, &mut splices)
        };
        let sender = sender?;
        let delivery = if is_response {
            Delivery::Last(splices.apply(bytes).into())
        } else if splices.is_empty() {
            Delivery::Message(bytes.clone())
        } else {
            Delivery::Message(splices.apply(bytes).into())
        };
        Some((sender, delivery))
    }
}

impl State {
    fn exit_fault(&self) -> ProcessFault {
        if self.was_stopped {
            ProcessFault::Closed
        } else if self.has_sent_message {
            ProcessFault::Exited
        } else {
            ProcessFault::ExitedAtStart
        }
    }

    /// Opens the channel to a new response, which starts with the undelivered messages.
    fn open_channel(&mut self) -> (Sender, mpsc::Receiver<Delivery>) {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED_MESSAGES);
        for message in self.undelivered.drain(..) {
            sender.try_send(Delivery::Message(message)).ok();
        }
        (sender, receiver)
    }

    /// Ends the response to the call that a client has cancelled, and returns its upstream id.
    fn cancel(&mut self, client_id: &str) -> Option<u64> {
        let pending = self
            .calls
            .extract_if(.., |_, call| call.client_id == client_id)
            .next();
        if let Some((upstream_id, _)) = pending {
            self.endings.insert(upstream_id, Ending::Cancelled);
            return Some(upstream_id);
        }
        let abandoned = self
            .abandoned
            .iter()
            .find(|call| call.client_id == client_id)?;
        Some(abandoned.upstream_id)
    }

    fn call_with_token(&self, upstream_token: &str) -> Option<&PendingCall> {
        self.calls.values().find(|call| {
            call.progress
                .as_ref()
                .is_some_and(|token| token.upstream == upstream_token)
        })
    }
}

/// Indexes a line down to the members of `params._meta`. A request or a response can be routed by its
/// envelope alone, so it may repeat a key below that, as it could from an HTTP server.
fn parse(line: &[u8]) -> Result<Document<'_>, json::Error> {
    Document::parse_response(line, Depth::indexed(3)).or_else(|error| {
        let envelope = Document::parse_response(line, Depth::indexed(1))?;
        if envelope.root().get("id").is_none() {
            return Err(error);
        }
        Ok(envelope)
    })
}

/// A process may send an id back as a string, or as a float such as `7.0`.
pub(super) fn upstream_id_in(json: &str) -> Option<u64> {
    let digits = json.trim_matches('"');
    digits.strip_suffix(".0").unwrap_or(digits).parse().ok()
}
