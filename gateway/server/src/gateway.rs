//! The state that lasts as long as the process.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::audit::Trail;
use crate::config::{FileStamp, StartupSettings};
use crate::drift::AppliedFiles;
use crate::limits::{Blocks, InFlightLimiter};
use crate::pin_verifier::PinVerifier;
use crate::relay::{OpenCalls, TaskOwners};
use crate::snapshot::{Route, Snapshot};
use crate::store::Store;
use crate::telemetry::{Metrics, Tracing, report_repeats};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Serving,
    /// Calls under way may finish.
    Draining,
    Stopped,
}

pub(crate) struct Gateway {
    pub(crate) config_path: PathBuf,
    pub(crate) startup: StartupSettings,
    pub(crate) bound: SocketAddr,
    pub(crate) snapshot: ArcSwap<Snapshot>,
    /// Servers of earlier snapshots, which calls may still be using. Freeing a large policy takes
    /// milliseconds, so it must not fall to the last of them.
    pub(crate) retired: Mutex<Vec<Arc<Route>>>,
    /// Also wakes its watchers after a reload.
    pub(crate) phase: watch::Sender<Phase>,
    /// The files of the last load, good or bad. Held during a reload, so that reloads take turns.
    pub(crate) loaded_files: Mutex<Vec<(PathBuf, Option<FileStamp>)>>,
    pub(crate) applied_files: Mutex<AppliedFiles>,
    pub(crate) trail: Arc<Trail>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) tracing: Option<Tracing>,
    pub(crate) in_flight: Arc<InFlightLimiter>,
    pub(crate) tasks: TaskOwners,
    pub(crate) open_calls: Arc<OpenCalls>,
    pub(crate) store: Store,
    /// Held while the gateway is brought in step with the store.
    pub(crate) syncing: tokio::sync::Mutex<()>,
    pub(crate) blocks: Blocks,
}

impl Gateway {
    pub(crate) fn is_stopped(&self) -> bool {
        *self.phase.borrow() == Phase::Stopped
    }

    /// Why the gateway should get no traffic, if so.
    pub(crate) fn unready(&self) -> Option<&'static str> {
        if *self.phase.borrow() != Phase::Serving {
            Some("shutting down")
        } else if !self.trail.is_healthy() {
            Some("the audit trail cannot be written")
        } else if !self
            .snapshot
            .load()
            .issuers
            .iter()
            .all(|issuer| issuer.is_ready())
        {
            Some("an issuer's keys have not been fetched")
        } else if !self.blocks.are_known() && !self.store.is_lost() {
            // After a loss it stays ready, so that an admin can reach it to accept that.
            Some("the store has not answered yet")
        } else {
            None
        }
    }

    pub(crate) async fn follow_open_calls(self: Arc<Self>) {
        let keys = self.snapshot.load().common.keys.clone();
        loop {
            self.open_calls.maintain(&self.store, &keys).await;
        }
    }

    /// The keys file may be on a disk that stalls, so nothing else waits for this.
    pub(crate) async fn follow_keys(self: Arc<Self>) {
        loop {
            let keys = self.snapshot.load().common.keys.clone();
            tokio::task::spawn_blocking(move || keys.refresh())
                .await
                .ok();
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub(crate) fn free_retired(&self) {
        let unused: Vec<_> = self
            .retired
            .lock()
            .extract_if(.., |route| Arc::strong_count(route) == 1)
            .collect();
        drop(unused);
    }

    /// Frees what idle callers and connections left behind, and looks at what changes by itself.
    pub(crate) async fn sweep(self: Arc<Self>) {
        for second in 1_u64.. {
            let snapshot = self.snapshot.load_full();
            for route in snapshot.servers.values() {
                route.upstream.sweep();
                if route
                    .pin_verifier
                    .as_ref()
                    .is_some_and(|pin_verifier| !pin_verifier.is_being_read())
                {
                    tokio::spawn(PinVerifier::recheck(self.clone(), route.clone()));
                }
            }
            if second % 10 == 0 {
                report_repeats();
                let sweep = move || {
                    for route in snapshot.servers.values() {
                        route.rate_limiters.sweep();
                        route.authenticator.sweep(jiff::Timestamp::now());
                    }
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
