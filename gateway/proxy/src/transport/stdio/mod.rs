//! A server that speaks over stdio, made to look like one that speaks HTTP.
//!
//! A legacy session has a process of its own, and each caller has one for its stateless calls, so
//! that nothing crosses between callers.

mod confine;
mod multiplexer;
mod process;
mod reaper;

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use mcp_pep_auth::caller::Owner;
use mcp_pep_common::id::unique_id;
use mcp_pep_common::net::JSON;
use mcp_pep_wire::json::{Depth, Document};
use mcp_pep_wire::skim::{ResponseKind, summarise};
use mcp_pep_wire::{Message, Method, mirror};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::ResponseBody;
use crate::clearance::Outbound;
use crate::settings::{ProtectedFiles, ProtectedInodes, StdioUpstream};
use process::Process;

pub use confine::{CONFINE_COMMAND, exec_confined};
pub(crate) use multiplexer::StdioBody;
pub use reaper::running_processes;
pub use reaper::{REAPER_COMMAND, reap};

/// A call that is not answered in this time becomes a stream, so that keep-alives can flow.
const FIRST_MESSAGE_TIMEOUT: Duration = Duration::from_secs(1);
/// The same for a process that is still starting.
const STARTUP_MESSAGE_TIMEOUT: Duration = Duration::from_secs(10);
const INITIAL_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// A caller, and its session unless the process is for stateless calls.
type ProcessKey = (Owner, Option<HeaderValue>);

pub(super) struct Stdio {
    server: String,
    pub(super) config: StdioUpstream,
    table: Mutex<ProcessTable>,
    /// Counts the processes that exist. One that has left the table keeps its seat until it is gone.
    permits: Arc<Semaphore>,
}

/// What the whole configuration, and not the server's own settings, says of its processes.
#[derive(Clone, Default)]
pub(crate) struct ProcessBounds {
    pub(crate) files: Arc<ProtectedFiles>,
    pub(crate) inodes: Arc<ProtectedInodes>,
    /// `processes.max`, or fewer where open files are short.
    pub(crate) max: usize,
}

#[derive(Default)]
struct ProcessTable {
    bounds: ProcessBounds,
    processes: HashMap<ProcessKey, Arc<Process>>,
    /// For each caller whose process crashed: when, and how long it must wait for another. It is
    /// per caller, so that one who crashes the server cannot keep the others out.
    crashes: HashMap<Owner, (Instant, Duration)>,
}

impl ProcessTable {
    fn remove_exited(&mut self) {
        for ((owner, _), process) in self
            .processes
            .extract_if(|_, process| process.ended_at().is_some())
        {
            let earlier = self
                .crashes
                .get(&owner)
                .map(|(_, backoff)| (*backoff * 2).min(MAX_BACKOFF));
            self.crashes.extend(
                process
                    .ended_at()
                    .map(|time| (owner, (time, earlier.unwrap_or(INITIAL_BACKOFF)))),
            );
        }
    }

    /// Stops the longest idle of the processes that `may_evict` accepts, and says whether there was one.
    fn evict_idle(&mut self, may_evict: impl Fn(&ProcessKey) -> bool) -> bool {
        let idle = self
            .processes
            .iter()
            .filter(|(key, _)| may_evict(key))
            .filter_map(|(key, process)| Some((process.idle_since()?, key)));
        let oldest = idle
            .min_by_key(|(since, _)| *since)
            .map(|(_, key)| key.clone());
        oldest.is_some_and(|key| self.processes.remove(&key).is_some())
    }
}

/// A new session, which ends at once unless its client gets to learn its id.
struct PendingSession<'a>(&'a Mutex<ProcessTable>, Option<&'a ProcessKey>);

impl Drop for PendingSession<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.1 {
            let mut table = self.0.lock();
            table.remove_exited();
            table.processes.remove(key);
        }
    }
}

fn http_response(
    status: StatusCode,
    content_type: Option<HeaderValue>,
    body: StdioBody,
) -> Response<ResponseBody> {
    let mut response = Response::new(ResponseBody::Stdio(body));
    *response.status_mut() = status;
    response
        .headers_mut()
        .extend(content_type.map(|value| (CONTENT_TYPE, value)));
    response
}

fn stream_response(body: StdioBody) -> Response<ResponseBody> {
    http_response(
        StatusCode::OK,
        Some(HeaderValue::from_static("text/event-stream")),
        body,
    )
}

fn error_response(status: StatusCode, message: &str) -> Response<ResponseBody> {
    let error =
        format!(r#"{{"jsonrpc":"2.0","id":null,"error":{{"code":-32600,"message":"{message}"}}}}"#);
    http_response(
        status,
        Some(JSON.clone()),
        StdioBody::complete(Some(error.into())),
    )
}

impl Stdio {
    pub(super) fn new(server: &str, config: &StdioUpstream) -> Self {
        if config.is_confined
            && let Err(cause) = confine::check_support()
        {
            tracing::error!(server, "this server is not started: {cause}");
        }
        let permits = Arc::new(Semaphore::new(Semaphore::MAX_PERMITS));
        Self {
            server: server.to_owned(),
            config: config.clone(),
            table: Mutex::default(),
            permits,
        }
    }

    /// A process that could reach a newly protected file is stopped once its calls are over.
    pub(super) fn set_bounds(&self, bounds: ProcessBounds) {
        let mut table = self.table.lock();
        if table.bounds.inodes != bounds.inodes {
            for (_, process) in table
                .processes
                .extract_if(|_, process| process.could_reach(&bounds.inodes))
            {
                tracing::info!(
                    server = self.server,
                    "a process is replaced, since it could reach a file that is now protected"
                );
                process.end_streams();
            }
        }
        table.bounds = bounds;
    }

    pub(super) async fn send(
        &self,
        call: Outbound,
        sent: &mut bool,
    ) -> Result<Response<ResponseBody>, String> {
        let is_post = call.head.method == http::Method::POST;
        let document = is_post
            .then(|| Document::parse(&call.body, Depth::indexed(5)))
            .transpose()
            .map_err(|error| error.to_string())?;
        let message = document
            .as_ref()
            .map(|document| Message::read(document.root()))
            .transpose()
            .map_err(|fault| fault.to_string())?;
        let accepted = || {
            Ok(http_response(
                StatusCode::ACCEPTED,
                None,
                StdioBody::complete(None),
            ))
        };
        let is_initialize = message
            .as_ref()
            .is_some_and(|message| message.method == Method::Initialize);
        let session = if is_initialize {
            HeaderValue::from_str(&unique_id()).ok()
        } else {
            call.head.headers.get(&mirror::SESSION_ID).cloned()
        };
        let key = (
            call.head.owner,
            session.filter(|_| is_initialize || !call.head.stateless),
        );
        let mut pending_session = PendingSession(&self.table, is_initialize.then_some(&key));
        let process = match (&key.1, &message) {
            (Some(_), _) if is_initialize => self.process(&key).await?,
            (Some(_), _) => match self.find_running(&key) {
                Some(process) => process,
                None => {
                    return Ok(error_response(
                        StatusCode::NOT_FOUND,
                        "Session not found; initialize a new one.",
                    ));
                }
            },
            (None, None) if call.head.stateless => {
                return Ok(error_response(StatusCode::METHOD_NOT_ALLOWED, "Use POST."));
            }
            // Without a session, an id could be that of another of this caller's clients.
            (None, Some(message)) if call.head.stateless && message.id.is_none() => {
                return accepted();
            }
            (None, Some(_)) if call.head.stateless => self.process(&key).await?,
            (None, _) => {
                return Ok(error_response(
                    StatusCode::BAD_REQUEST,
                    "Mcp-Session-Id is missing; send initialize first.",
                ));
            }
        };
        let Some(message) = message else {
            if call.head.method == http::Method::GET {
                return Ok(stream_response(process.listen()));
            }
            self.table.lock().processes.remove(&key);
            process.stop();
            return Ok(http_response(
                StatusCode::OK,
                None,
                StdioBody::complete(None),
            ));
        };
        let Some(mut body) = process.send(&call.body, &message, sent).await? else {
            return accepted();
        };
        let first_message_timeout = match message.method.is_handshake() {
            // Its failure must be an HTTP error, so it is waited for however long it takes.
            true => Duration::MAX,
            false if process.is_starting() => STARTUP_MESSAGE_TIMEOUT,
            false => FIRST_MESSAGE_TIMEOUT,
        };
        drop(message);
        drop(document);
        let response_kind = match tokio::time::timeout(first_message_timeout, body.peek()).await {
            Ok(first) => first?.and_then(|first| summarise(first).response_kind),
            Err(_) => None,
        };
        let status = match response_kind {
            Some(ResponseKind::Error(-32601)) if call.head.stateless => StatusCode::NOT_FOUND,
            Some(ResponseKind::Error(-32022..=-32020)) if call.head.stateless => {
                StatusCode::BAD_REQUEST
            }
            _ => StatusCode::OK,
        };
        let mut response = if response_kind.is_some() {
            http_response(status, Some(JSON.clone()), body.unframed())
        } else {
            stream_response(body)
        };
        if !matches!(response_kind, Some(ResponseKind::Error(_))) {
            let session = pending_session
                .1
                .take()
                .and_then(|(_, session)| session.clone());
            response
                .headers_mut()
                .extend(session.map(|session| (mirror::SESSION_ID.clone(), session)));
        }
        Ok(response)
    }

    fn find_running(&self, key: &ProcessKey) -> Option<Arc<Process>> {
        self.table
            .lock()
            .processes
            .get(key)
            .filter(|process| process.ended_at().is_none())
            .map(Process::checkout)
    }

    async fn process(&self, key: &ProcessKey) -> Result<Arc<Process>, String> {
        loop {
            match self.find_or_start(key)? {
                Some(process) => return Ok(process),
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    }

    /// `None` while the process whose seat it will take is still exiting.
    fn find_or_start(&self, key: &ProcessKey) -> Result<Option<Arc<Process>>, String> {
        let mut table = self.table.lock();
        table.remove_exited();
        if let Some(process) = table.processes.get(key) {
            return Ok(Some(Process::checkout(process)));
        }
        // If the gateway's own look at the pins found no room, every caller's calls would be refused.
        let permit = if key.0 == Owner::GATEWAY {
            None
        } else {
            self.admit(&mut table, &key.0)?;
            if Semaphore::MAX_PERMITS - self.permits.available_permits() >= table.bounds.max {
                return Ok(None);
            }
            self.permits.clone().try_acquire_owned().ok()
        };
        let process = Process::start(
            &self.server,
            &self.config,
            &table.bounds,
            key.1.is_none(),
            permit,
        )?;
        table.processes.insert(key.clone(), process.clone());
        Ok(Some(process))
    }

    fn admit(&self, table: &mut ProcessTable, owner: &Owner) -> Result<(), &'static str> {
        if table
            .crashes
            .get(owner)
            .is_some_and(|(time, backoff)| time.elapsed() < *backoff)
        {
            return Err("its process has just exited, and is not started again yet");
        }
        let is_own = |other: &ProcessKey| other.0 == *owner;
        if table.processes.keys().filter(|other| is_own(other)).count() >= self.config.per_caller
            && !table.evict_idle(is_own)
        {
            return Err("this caller has processes.per_caller busy processes");
        }
        // Another caller's session holds state, so only its stateless process may be stopped for this one.
        if table
            .processes
            .keys()
            .filter(|other| other.0 != Owner::GATEWAY)
            .count()
            >= table.bounds.max
            && !table.evict_idle(|other| {
                is_own(other) || (other.1.is_none() && other.0 != Owner::GATEWAY)
            })
        {
            return Err("processes.max are running, or as many as the limit on open files allows");
        }
        Ok(())
    }

    /// A process stops once nothing refers to it.
    pub(super) fn sweep(&self) {
        let mut table = self.table.lock();
        table.remove_exited();
        table.processes.retain(|_, process| {
            process
                .idle_since()
                .is_none_or(|since| since.elapsed() < self.config.idle)
        });
        table
            .crashes
            .retain(|_, (time, _)| time.elapsed() < MAX_BACKOFF * 2);
    }

    /// Stops one caller's processes, or all, as soon as their calls under way are over.
    pub(super) fn stop_processes(&self, owner: Option<&Owner>) {
        for (_, process) in self
            .table
            .lock()
            .processes
            .extract_if(|key, _| owner.is_none_or(|owner| key.0 == *owner))
        {
            process.end_streams();
        }
    }
}
