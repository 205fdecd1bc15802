//! The state that lasts as long as the process.

mod discovery;
mod file_budget;
mod routes;
mod sign_in;
mod snapshot;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use mcp_pep_common::file_stamp::FileStamp;
use mcp_pep_console::ConsoleServices;
use mcp_pep_proxy::{Endpoint, Phase, Proxy, Services};
use parking_lot::Mutex;

use crate::config::{AppliedFiles, StartupSettings};
use crate::telemetry::{Metrics, Tracing, report_repeats};

pub(crate) use file_budget::FileBudget;
pub(crate) use routes::Resource;
pub(crate) use snapshot::Snapshot;
pub use snapshot::SnapshotError;

const SWEEP_INTERVAL_SECONDS: u64 = 10;

pub(crate) struct Gateway {
    pub(crate) config_path: PathBuf,
    pub(crate) startup: StartupSettings,
    pub(crate) bound: SocketAddr,
    pub(crate) started: SystemTime,
    pub(crate) last_reload: Mutex<Option<LastReload>>,
    pub(crate) snapshot: ArcSwap<Snapshot>,
    /// The endpoints of earlier snapshots, which calls may still be using. Freeing a large policy
    /// takes milliseconds, so that must not fall to the last of those calls.
    pub(crate) retired: Mutex<Vec<Arc<Endpoint>>>,
    /// The files of the last load, good or bad. This is locked during a reload, so that reloads take turns.
    pub(crate) loaded_files: Mutex<Vec<(PathBuf, Option<FileStamp>)>>,
    pub(crate) applied_files: Mutex<AppliedFiles>,
    pub(crate) metrics: Metrics,
    pub(crate) tracing: Option<Tracing>,
    pub(crate) services: Arc<Services>,
    pub(crate) proxy: Arc<Proxy>,
    pub(crate) console_services: Arc<ConsoleServices>,
}

#[derive(Clone, Copy)]
pub(crate) struct LastReload {
    pub(crate) at: SystemTime,
    pub(crate) succeeded: bool,
}

impl Gateway {
    /// Puts a snapshot in force. The listener gets it last, so that no request finds an endpoint
    /// that the proxy or the console does not know yet.
    pub(crate) fn publish(&self, snapshot: Arc<Snapshot>) {
        snapshot.bound_processes();
        self.console_services
            .servers
            .store(Arc::new(snapshot.server_summaries()));
        self.proxy.set_endpoints(snapshot.endpoints());
        self.snapshot.store(snapshot);
        self.proxy.recheck_streams();
    }

    /// Why the gateway should get no traffic, if so.
    pub(crate) fn not_ready_reason(&self) -> Option<&'static str> {
        let state = &self.services.state;
        if self.services.current_phase() != Phase::Serving {
            Some("shutting down")
        } else if !self.services.trail.is_healthy() {
            Some("the audit trail cannot be written")
        } else if !self
            .snapshot
            .load()
            .issuers
            .iter()
            .all(|issuer| issuer.is_ready())
        {
            Some("an issuer's keys have not been fetched")
        } else if !state.blocks.are_known() && !state.store.is_lost() {
            // A gateway whose store lost its data stays ready, so that an admin can accept the loss.
            Some("the store has not answered yet")
        } else {
            None
        }
    }

    /// Reads the keys file every second, on a task of its own.
    ///
    /// The file may be on a disk that stalls, so nothing else waits for this.
    pub(crate) async fn refresh_keys(self: Arc<Self>) {
        loop {
            let keys = self.services.keys.clone();
            tokio::task::spawn_blocking(move || keys.refresh())
                .await
                .ok();
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub(crate) fn free_retired(&self) {
        let is_unused = |endpoint: &mut Arc<Endpoint>| {
            Arc::strong_count(endpoint) == 1 && Arc::strong_count(&endpoint.backend) == 1
        };
        let unused: Vec<_> = self.retired.lock().extract_if(.., is_unused).collect();
        drop(unused);
    }

    /// Frees what idle callers and connections left behind, and has pins and health checked.
    pub(crate) async fn maintain(self: Arc<Self>) {
        for second in 1_u64.. {
            let snapshot = self.snapshot.load_full();
            for backend in snapshot.backends() {
                backend.maintain(&self.services);
            }
            if second % SWEEP_INTERVAL_SECONDS == 0 {
                report_repeats();
                let proxy = self.proxy.clone();
                let sweep = move || {
                    for endpoint in snapshot.endpoints() {
                        endpoint.sweep();
                    }
                    proxy.sweep();
                };
                tokio::task::spawn_blocking(sweep).await.ok();
            }
            if !self.retired.lock().is_empty() {
                let gateway = self.clone();
                tokio::task::spawn_blocking(move || gateway.free_retired())
                    .await
                    .ok();
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
