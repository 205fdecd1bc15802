//! Finding out whether a server answers, by a handshake of the gateway's own.
//!
//! Only a check says that a server is down, since a caller may be able to make its own calls fail.
//! A failed call brings the next check forward, and a call that succeeds does nothing here.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use mcp_pep_common::health::{Reachability, ServerHealth};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::catalog::TIMED_OUT;
use super::{Backend, Catalog};
use crate::settings::{BackendSettings, StdioUpstream, UpstreamConfig};
use crate::transport::check_command;

/// This is longer than a connection may take, so that a failure to connect keeps its own cause.
const HTTP_TIMEOUT: Duration = Duration::from_secs(15);
/// A command such as `npx` may download its server first.
const STDIO_TIMEOUT: Duration = Duration::from_secs(60);
/// A server that is down is tried again after this long. The delay doubles up to the interval.
const INITIAL_RETRY_DELAY: Duration = Duration::from_secs(1);
/// Failed calls cause no more than one check in this time.
const MIN_TIME_BETWEEN_CHECKS: Duration = Duration::from_secs(5);

/// A gateway with many stdio servers must not start them all at once.
static STARTING_PROCESSES: Semaphore = Semaphore::const_new(4);

#[derive(Default)]
pub(crate) struct HealthMonitor {
    state: Mutex<State>,
}

#[derive(Clone, Default)]
struct State {
    reachability: Reachability,
    since: Option<SystemTime>,
    /// This is `None` at first and after a reload, which makes a check due.
    last_check: Option<Instant>,
    failures_in_a_row: u32,
    /// Whether a call, or a check of the pins, has failed since the last check.
    has_failed_since_check: bool,
    is_checking: bool,
}

impl State {
    fn is_due(&self, interval: Duration) -> bool {
        let delay = match self.failures_in_a_row.checked_sub(1) {
            Some(retries) => INITIAL_RETRY_DELAY.saturating_mul(2_u32.saturating_pow(retries)),
            None if self.has_failed_since_check => MIN_TIME_BETWEEN_CHECKS,
            None => interval,
        };
        self.last_check
            .is_none_or(|time| time.elapsed() >= delay.min(interval))
    }
}

impl HealthMonitor {
    /// After a reload, what is known of the same server stands until it is checked again.
    pub(super) fn new(settings: &BackendSettings, previous: Option<&Backend>) -> Arc<Self> {
        if let Some(previous) = previous
            && previous.settings.upstream.is_same_as(&settings.upstream)
            && settings.health_interval.is_some()
        {
            previous.health.state.lock().last_check = None;
            return previous.health.clone();
        }
        Arc::default()
    }

    pub(crate) fn note_failure(&self) {
        self.state.lock().has_failed_since_check = true;
    }

    /// Keeps the result of a handshake, and logs a change.
    pub(super) fn record(&self, settings: &BackendSettings, found: Reachability) {
        if settings.health_interval.is_none() {
            return;
        }
        let mut state = self.state.lock();
        let server = &settings.name;
        match &found {
            Reachability::Down { cause } if found != state.reachability => {
                tracing::error!(server, cause, "a server is down");
            }
            Reachability::Up if state.reachability.is_down() => {
                tracing::info!(server, "a server is up again");
            }
            _ => {}
        }
        if state.since.is_none() || found.is_down() != state.reachability.is_down() {
            state.since = Some(SystemTime::now());
        }
        state.failures_in_a_row = if found.is_down() {
            state.failures_in_a_row.saturating_add(1)
        } else {
            0
        };
        state.reachability = found;
        state.last_check = Some(Instant::now());
        state.has_failed_since_check = false;
    }
}

impl Backend {
    pub fn health(&self) -> ServerHealth {
        let state = self.health.state.lock().clone();
        ServerHealth {
            reachability: state.reachability,
            since: state.since,
            processes: self.upstream.process_count(),
            changed_definitions: self.findings().map(|findings| findings.count()),
        }
    }

    pub(super) fn is_health_check_due(&self) -> bool {
        let state = self.health.state.lock();
        let interval = self.settings.health_interval;
        !state.is_checking && interval.is_some_and(|interval| state.is_due(interval))
    }

    pub(super) async fn check_health_if_due(&self) {
        if !self.is_health_check_due() {
            return;
        }
        if std::mem::replace(&mut self.health.state.lock().is_checking, true) {
            return;
        }
        let found = self.probe().await;
        self.health.record(&self.settings, found);
        self.health.state.lock().is_checking = false;
    }

    /// Checks the server now.
    pub async fn probe(&self) -> Reachability {
        let result = match &self.settings.upstream {
            UpstreamConfig::Stdio(config) => self.probe_command(config).await,
            // With no caller, the gateway has no credential to make a handshake with.
            _ if self.settings.credential.needs_callers_token() => self.upstream.connect().await,
            _ => within(HTTP_TIMEOUT, Catalog::check_handshake(self)).await,
        };
        match result {
            Ok(()) => Reachability::Up,
            Err(cause) => Reachability::Down { cause },
        }
    }

    /// A process is costly, so one is started only until the command has worked, and after a failure.
    async fn probe_command(&self, config: &StdioUpstream) -> Result<(), String> {
        check_command(config)?;
        let state = self.health.state.lock().clone();
        let has_worked = state.reachability == Reachability::Up && !state.has_failed_since_check;
        if has_worked || self.upstream.has_answering_process() {
            return Ok(());
        }
        let _permit = STARTING_PROCESSES.acquire().await;
        within(STDIO_TIMEOUT, Catalog::check_handshake(self)).await
    }
}

async fn within(
    limit: Duration,
    check: impl Future<Output = Result<(), String>>,
) -> Result<(), String> {
    let result = timeout(limit, check).await;
    result.unwrap_or_else(|_| Err(TIMED_OUT.to_owned()))
}
