//! A server that speaks over stdio, made to look like one that speaks HTTP.
//!
//! A legacy session has a process of its own, and each caller has one for its stateless calls, so
//! that nothing crosses between callers. [`ProcessScope`] has the exceptions.

mod body;
mod bounds;
mod confine;
mod discovery;
mod input;
mod launch;
mod multiplexer;
mod output;
mod pool;
mod process;
mod reaper;
mod response;
mod scope;
mod supervisor;
mod transcript;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{HeaderValue, Response, StatusCode};
use mcp_pep_auth::caller::Owner;
use mcp_pep_common::id::unique_id;
use mcp_pep_wire::json::{Depth, Document, Value};
use mcp_pep_wire::skim::{ResponseKind, summarise};
use mcp_pep_wire::{Message, Method, mirror};
use parking_lot::Mutex;

use super::ResponseBody;
use crate::clearance::Outbound;
use crate::error::ProcessFault;
use crate::settings::StdioUpstream;
use pool::{ProcessKey, ProcessPool};
use process::Process;
use response::{empty_response, error_response, stream_response};
use scope::ProcessScope;

pub(crate) use body::StdioBody;
pub(crate) use bounds::ProcessBounds;
pub use confine::{CONFINE_COMMAND, exec_confined};
pub use launch::check_command;
pub use reaper::{REAPER_COMMAND, reap, running_processes};
pub(super) use response::json_response;
pub(crate) use response::status_for;
pub use transcript::Transcript;

/// A call that is not answered in this time becomes a stream, so that keep-alives can flow.
const FIRST_MESSAGE_TIMEOUT: Duration = Duration::from_secs(1);
/// This replaces [`FIRST_MESSAGE_TIMEOUT`] for a process that is still starting.
const STARTUP_MESSAGE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Stdio {
    pub(super) config: StdioUpstream,
    pool: ProcessPool,
    /// Once any process has given `server/discover` a result, a failure on it is an outage like any other.
    answers_discovery: AtomicBool,
    /// How many of the gateway's own checks are using processes.
    pub(super) own_checks: Mutex<usize>,
}

/// Where a request goes.
enum Destination {
    Process(Arc<Process>),
    /// The request reaches no process, and gets this response.
    Answered(Box<Response<ResponseBody>>),
}

/// A new session, which ends at once unless its client gets to learn its id.
struct PendingSession<'a> {
    pool: &'a ProcessPool,
    /// This is `None` if the request opens no session, and once the session is confirmed.
    key: Option<&'a ProcessKey>,
}

impl PendingSession<'_> {
    /// Keeps the session, and returns its id.
    fn confirm(&mut self) -> Option<HeaderValue> {
        self.key.take()?.session.clone()
    }
}

impl Drop for PendingSession<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            self.pool.abandon(key);
        }
    }
}

impl Stdio {
    pub(super) fn new(server: &str, config: &StdioUpstream) -> Self {
        if config.is_confined
            && let Err(cause) = confine::check_support()
        {
            tracing::error!(server, "this server is not started: {cause}");
        }
        Self {
            config: config.clone(),
            pool: ProcessPool::new(server, config),
            own_checks: Mutex::default(),
            answers_discovery: AtomicBool::new(false),
        }
    }

    /// Sets `sent` once the process may have seen the call.
    pub(super) async fn send(
        &self,
        call: Outbound,
        sent: &mut bool,
    ) -> Result<Response<ResponseBody>, ProcessFault> {
        let document = parse_body(&call)?;
        let message = read_message(document.as_ref())?;
        let is_initialize = message
            .as_ref()
            .is_some_and(|message| message.method == Method::Initialize);
        let scope = ProcessScope::of(&call.head, &self.config);
        let key = process_key(&call, scope, is_initialize);
        let mut pending_session = PendingSession {
            pool: &self.pool,
            key: is_initialize.then_some(&key),
        };
        let stateless = call.head.stateless;
        if let Some(message) = &message
            && message.method == Method::Discover
            && let Some(id) = message.id
            && stateless
            && !self.answers_discovery.load(Ordering::Relaxed)
        {
            return Box::pin(self.discover(&key, &call, message, id, sent)).await;
        }
        let process = match self
            .destination(&key, scope, message.as_ref(), stateless)
            .await?
        {
            Destination::Process(process) => process,
            Destination::Answered(response) => return Ok(*response),
        };
        let Some(message) = message else {
            if call.head.method == http::Method::GET {
                return Ok(stream_response(StdioBody::listen(process)));
            }
            self.pool.remove(&key);
            process.stop();
            return Ok(empty_response(StatusCode::OK));
        };
        let Some(mut body) = StdioBody::send(&process, &call.body, &message, sent).await? else {
            return Ok(empty_response(StatusCode::ACCEPTED));
        };
        let timeout = first_message_timeout(message.method, &process);
        // The body's index is freed before the wait for the process.
        drop(message);
        drop(document);

        let kind = peek_response_kind(&mut body, timeout).await?;
        let mut response = match kind {
            Some(kind) => json_response(status_for(kind, stateless), body.unframed()),
            None => stream_response(body),
        };
        if !matches!(kind, Some(ResponseKind::Error(_)))
            && let Some(session) = pending_session.confirm()
        {
            response.headers_mut().insert(&mirror::SESSION_ID, session);
        }
        Ok(response)
    }

    /// Sends `server/discover` to a server that may not know it, and answers in its place if it exits
    /// or stays silent.
    async fn discover(
        &self,
        key: &ProcessKey,
        call: &Outbound,
        message: &Message<'_>,
        id: Value<'_>,
        sent: &mut bool,
    ) -> Result<Response<ResponseBody>, ProcessFault> {
        let discovered = self.try_discovery(key, call, message, sent).await;
        // An aggregate goes on with `initialize`, for which this process is of no use.
        if call.head.is_from_aggregate && !self.answers_discovery.load(Ordering::Relaxed) {
            self.pool.remove(key);
        }
        match discovered {
            Ok(Some(response)) => Ok(response),
            Err(fault) if !discovery::is_exit(fault) => Err(fault),
            Ok(None) | Err(_) => {
                let error = discovery::method_not_found(id);
                let body = StdioBody::complete(Some(error.into()));
                Ok(json_response(StatusCode::NOT_FOUND, body))
            }
        }
    }

    /// Returns `None` if the server stays silent.
    async fn try_discovery(
        &self,
        key: &ProcessKey,
        call: &Outbound,
        message: &Message<'_>,
        sent: &mut bool,
    ) -> Result<Option<Response<ResponseBody>>, ProcessFault> {
        let scope = ProcessScope::of(&call.head, &self.config);
        let process = self.pool.acquire(key, scope).await?;
        let Some(mut body) = StdioBody::send(&process, &call.body, message, sent).await? else {
            return Ok(None);
        };
        let timeout = discovery::timeout(process.age(), call.deadline);
        let Ok(kind) = tokio::time::timeout(timeout, body.skip_to_response()).await else {
            return Ok(None);
        };
        let kind = kind?;
        // Some older servers send an error, and then exit.
        if kind == ResponseKind::Result {
            self.answers_discovery.store(true, Ordering::Relaxed);
        }
        Ok(Some(json_response(status_for(kind, true), body.unframed())))
    }

    /// A GET or a DELETE has no `message`.
    async fn destination(
        &self,
        key: &ProcessKey,
        scope: ProcessScope,
        message: Option<&Message<'_>>,
        stateless: bool,
    ) -> Result<Destination, ProcessFault> {
        let has_session = key.session.is_some();
        let response = match message {
            Some(message) if has_session && message.method == Method::Initialize => {
                return self
                    .pool
                    .acquire(key, scope)
                    .await
                    .map(Destination::Process);
            }
            _ if has_session => match self.pool.find_running(key) {
                Some(process) => return Ok(Destination::Process(process)),
                None => error_response(
                    StatusCode::NOT_FOUND,
                    "Session not found; initialize a new one.",
                ),
            },
            _ if !stateless => error_response(
                StatusCode::BAD_REQUEST,
                "Mcp-Session-Id is missing; send initialize first.",
            ),
            None => error_response(StatusCode::METHOD_NOT_ALLOWED, "Use POST."),
            // Without a session, an id in a notification could be that of another of this
            // caller's clients, so the notification is dropped.
            Some(message) if message.id.is_none() => empty_response(StatusCode::ACCEPTED),
            Some(_) => {
                return self
                    .pool
                    .acquire(key, scope)
                    .await
                    .map(Destination::Process);
            }
        };
        Ok(Destination::Answered(Box::new(response)))
    }

    /// A process that could reach a newly protected file is stopped once its calls are over.
    pub(super) fn set_bounds(&self, bounds: ProcessBounds) {
        self.pool.set_bounds(bounds);
    }

    pub(super) fn transcribe_next_process(&self) -> Transcript {
        let (writer, transcript) = Transcript::open();
        self.pool.transcribe_next_process(writer);
        transcript
    }

    pub(super) fn process_count(&self) -> usize {
        self.pool.existing()
    }

    pub(super) fn has_answering_process(&self) -> bool {
        self.pool.has_answering_process()
    }

    /// Stops the processes that have been idle for too long.
    pub(super) fn sweep(&self) {
        self.pool.sweep();
    }

    /// Stops the processes of some owners, as soon as their calls under way are over.
    pub(super) fn stop_processes(&self, is_stopped: impl Fn(&Owner) -> bool) {
        self.pool.stop_processes(is_stopped);
    }
}

fn parse_body(call: &Outbound) -> Result<Option<Document<'_>>, ProcessFault> {
    if call.head.method != http::Method::POST {
        return Ok(None);
    }
    Document::parse(&call.body, Depth::indexed(5))
        .map(Some)
        .map_err(|_| ProcessFault::BadRequest)
}

fn read_message<'a>(
    document: Option<&'a Document<'a>>,
) -> Result<Option<Message<'a>>, ProcessFault> {
    let Some(document) = document else {
        return Ok(None);
    };
    Message::read(document.root())
        .map(Some)
        .map_err(|_| ProcessFault::BadRequest)
}

fn process_key(call: &Outbound, scope: ProcessScope, is_initialize: bool) -> ProcessKey {
    let session = if is_initialize {
        HeaderValue::from_str(&unique_id()).ok()
    } else if call.head.stateless {
        None
    } else {
        call.head.headers.get(&mirror::SESSION_ID).cloned()
    };
    let owner = match scope {
        ProcessScope::Shared => Owner::ALL_CALLERS,
        ProcessScope::Session | ProcessScope::Caller => call.head.owner,
    };
    ProcessKey { owner, session }
}

fn first_message_timeout(method: Method, process: &Process) -> Duration {
    if method.is_handshake() {
        // A failed handshake must be an HTTP error, so it is waited for however long it takes.
        Duration::MAX
    } else if process.is_starting() {
        STARTUP_MESSAGE_TIMEOUT
    } else {
        FIRST_MESSAGE_TIMEOUT
    }
}

/// Returns `None` unless the first message comes in time and is the JSON-RPC response.
async fn peek_response_kind(
    body: &mut StdioBody,
    timeout: Duration,
) -> Result<Option<ResponseKind>, ProcessFault> {
    let Ok(first) = tokio::time::timeout(timeout, body.peek()).await else {
        return Ok(None);
    };
    Ok(first?.and_then(|message| summarise(message).response_kind))
}
