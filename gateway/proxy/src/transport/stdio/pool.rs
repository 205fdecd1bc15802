//! One server's processes: whose each is, how many may run, and when one is stopped.
//!
//! A process that is removed from the table stops once its last call or stream lets go of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use http::HeaderValue;
use mcp_pep_auth::caller::Owner;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::bounds::ProcessBounds;
use super::process::Process;
use super::scope::ProcessScope;
use super::transcript::TranscriptWriter;
use crate::error::ProcessFault;
use crate::settings::StdioUpstream;

const INITIAL_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// How often a call looks whether an exiting process has given back its permit.
const PERMIT_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Whom a process serves.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct ProcessKey {
    pub(super) owner: Owner,
    /// This is `None` for the process that serves the caller's stateless calls.
    pub(super) session: Option<HeaderValue>,
}

pub(super) struct ProcessPool {
    server: String,
    config: StdioUpstream,
    table: Mutex<ProcessTable>,
    /// This counts the processes that exist. One that has left the table keeps its permit until it
    /// has exited.
    permits: Arc<Semaphore>,
}

#[derive(Default)]
struct ProcessTable {
    bounds: ProcessBounds,
    processes: HashMap<ProcessKey, Arc<Process>>,
    /// Crashes count per caller, so that one who crashes the server cannot keep the others out.
    crashes: HashMap<CrashKey, Crash>,
    /// The next process that starts takes this.
    transcript: Option<TranscriptWriter>,
}

/// Sessions and stateless calls count apart, since an older server may exit on `server/discover`
/// and serve the `initialize` that follows.
#[derive(PartialEq, Eq, Hash)]
struct CrashKey {
    owner: Owner,
    stateless: bool,
}

impl ProcessKey {
    fn crash_key(&self) -> CrashKey {
        CrashKey {
            owner: self.owner,
            stateless: self.session.is_none(),
        }
    }
}

/// A caller's latest crash.
struct Crash {
    time: Instant,
    /// How long the caller must wait for another process.
    backoff: Duration,
}

impl ProcessPool {
    pub(super) fn new(server: &str, config: &StdioUpstream) -> Self {
        Self {
            server: server.to_owned(),
            config: config.clone(),
            table: Mutex::default(),
            permits: Arc::new(Semaphore::new(Semaphore::MAX_PERMITS)),
        }
    }

    pub(super) fn find_running(&self, key: &ProcessKey) -> Option<Arc<Process>> {
        let table = self.table.lock();
        let process = table.processes.get(key)?;
        if process.ended_at().is_some() {
            return None;
        }
        Some(process.checkout())
    }

    /// Returns the process for `key`, and starts it if there is none.
    pub(super) async fn acquire(
        &self,
        key: &ProcessKey,
        scope: ProcessScope,
    ) -> Result<Arc<Process>, ProcessFault> {
        loop {
            if let Some(process) = self.find_or_start(key, scope)? {
                return Ok(process);
            }
            tokio::time::sleep(PERMIT_POLL_INTERVAL).await;
        }
    }

    /// Returns `None` while the process whose permit the new one will take is still exiting.
    fn find_or_start(
        &self,
        key: &ProcessKey,
        scope: ProcessScope,
    ) -> Result<Option<Arc<Process>>, ProcessFault> {
        let mut table = self.table.lock();
        table.remove_exited();
        if let Some(process) = table.processes.get(key) {
            return Ok(Some(process.checkout()));
        }
        // The gateway's own process is exempt from the limits. If its check of the pins could not
        // run, every caller's calls would be refused.
        let permit = if key.owner == Owner::GATEWAY {
            None
        } else {
            table.admit(key, self.config.per_caller)?;
            if self.existing() >= table.bounds.max {
                return Ok(None);
            }
            self.permits.clone().try_acquire_owned().ok()
        };
        let stateless = key.session.is_none();
        let transcript = table.transcript.take();
        let process = Process::start(
            &self.server,
            &self.config,
            &table.bounds,
            stateless,
            scope,
            permit,
            transcript,
        )?;
        table.processes.insert(key.clone(), process.clone());
        Ok(Some(process))
    }

    pub(super) fn transcribe_next_process(&self, transcript: TranscriptWriter) {
        self.table.lock().transcript = Some(transcript);
    }

    /// Counts the processes that have not exited, apart from the gateway's own.
    pub(super) fn existing(&self) -> usize {
        Semaphore::MAX_PERMITS - self.permits.available_permits()
    }

    /// Whether some process is running that has sent a message.
    pub(super) fn has_answering_process(&self) -> bool {
        let table = self.table.lock();
        let mut processes = table.processes.values();
        processes.any(|process| process.ended_at().is_none() && !process.is_starting())
    }

    pub(super) fn remove(&self, key: &ProcessKey) {
        self.table.lock().processes.remove(key);
    }

    /// Removes the process of a session that never opened. If it has exited, that counts as a crash.
    pub(super) fn abandon(&self, key: &ProcessKey) {
        let mut table = self.table.lock();
        table.remove_exited();
        table.processes.remove(key);
    }

    pub(super) fn set_bounds(&self, bounds: ProcessBounds) {
        let mut table = self.table.lock();
        if table.bounds.inodes != bounds.inodes {
            let outdated = table
                .processes
                .extract_if(|_, process| process.could_reach(&bounds.inodes));
            for (_, process) in outdated {
                tracing::info!(
                    server = self.server,
                    "a process is replaced, since it could reach a file that is now protected"
                );
                process.end_streams();
            }
        }
        table.bounds = bounds;
    }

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
            .retain(|_, crash| crash.time.elapsed() < MAX_BACKOFF * 2);
    }

    pub(super) fn stop_processes(&self, is_stopped: impl Fn(&Owner) -> bool) {
        let mut table = self.table.lock();
        let removed = table.processes.extract_if(|key, _| is_stopped(&key.owner));
        for (_, process) in removed {
            process.end_streams();
        }
    }
}

impl ProcessTable {
    /// Removes the processes that ended by themselves, and doubles their callers' backoff.
    fn remove_exited(&mut self) {
        self.processes.retain(|key, process| {
            let Some(time) = process.ended_at() else {
                return true;
            };
            // A caller who can crash a shared process must not keep it from all the others.
            let has_served_all = process.scope() == ProcessScope::Shared && !process.is_starting();
            let backoff = match self.crashes.get(&key.crash_key()) {
                Some(earlier) if !has_served_all => (earlier.backoff * 2).min(MAX_BACKOFF),
                _ => INITIAL_BACKOFF,
            };
            self.crashes
                .insert(key.crash_key(), Crash { time, backoff });
            false
        });
    }

    /// Checks that a process may start for `new`. At a limit, an idle process is evicted.
    fn admit(&mut self, new: &ProcessKey, per_caller: usize) -> Result<(), ProcessFault> {
        if let Some(crash) = self.crashes.get(&new.crash_key())
            && crash.time.elapsed() < crash.backoff
        {
            return Err(ProcessFault::BackingOff(crash.backoff.as_millis() as u32));
        }
        let is_own = |key: &ProcessKey| key.owner == new.owner;
        if self.count(is_own) >= per_caller && !self.evict_idle(|key, _| is_own(key)) {
            return Err(ProcessFault::CallerFull);
        }
        let is_counted = |key: &ProcessKey| key.owner != Owner::GATEWAY;
        let may_evict = |key: &ProcessKey, process: &Process| {
            is_own(key) || (process.scope() != ProcessScope::Session && is_counted(key))
        };
        if self.count(is_counted) >= self.bounds.max && !self.evict_idle(may_evict) {
            return Err(ProcessFault::Full);
        }
        Ok(())
    }

    fn count(&self, matches: impl Fn(&ProcessKey) -> bool) -> usize {
        self.processes.keys().filter(|key| matches(key)).count()
    }

    /// Stops the longest idle of the processes that `may_evict` accepts. Returns whether there was one.
    fn evict_idle(&mut self, may_evict: impl Fn(&ProcessKey, &Process) -> bool) -> bool {
        let longest_idle = self
            .processes
            .iter()
            .filter(|(key, process)| may_evict(key, process))
            .filter_map(|(key, process)| Some((process.idle_since()?, key)))
            .min_by_key(|(since, _)| *since);
        let Some((_, key)) = longest_idle else {
            return false;
        };
        let key = key.clone();
        self.processes.remove(&key);
        true
    }
}
