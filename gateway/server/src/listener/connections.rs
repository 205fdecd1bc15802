//! A listener's open connections, and which of them makes room when there are too many.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use mcp_pep_common::net::Peer;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::task::JoinHandle;

/// How long a new connection counts as on its way to showing a token.
const GRACE_PERIOD: Duration = Duration::from_secs(1);
/// Finding the caller with the most connections takes a pass over all of them, so one pass serves this many.
const CANDIDATES_PER_PASS: usize = 64;
/// Each connection costs memory, so even below the limit one caller, or all without a token, may keep
/// only this many idle ones, or twice `limits.calls_per_caller` if that is more.
pub(super) const MIN_IDLE_SHARE: usize = 2000;
const CONNECTIONS_PER_TRIM: u64 = 256;

pub(super) struct Connections {
    table: Mutex<Table>,
    gauge: Gauge,
}

/// Connections are numbered in the order in which they came.
#[derive(Default)]
struct Table {
    last_number: u64,
    open: BTreeMap<u64, Entry>,
    /// The connections that had shown no valid token when they were last looked at.
    anonymous: BTreeSet<u64>,
    /// Connections of the caller that has the most, which were idle at the last pass.
    candidates: Vec<u64>,
}

struct Entry {
    peer: Arc<Peer>,
    task: Option<JoinHandle<()>>,
}

/// Dropping this takes a connection off the table.
struct Registration {
    connections: Arc<Connections>,
    number: u64,
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut table = self.connections.table.lock();
        table.open.remove(&self.number);
        table.anonymous.remove(&self.number);
        self.connections.gauge.dec();
    }
}

impl Table {
    fn oldest_anonymous(&mut self) -> Option<(u64, &Peer)> {
        loop {
            let number = *self.anonymous.first()?;
            match self.open.get(&number) {
                Some(entry) if entry.peer.caller().is_none() => return Some((number, &entry.peer)),
                _ => self.anonymous.remove(&number),
            };
        }
    }

    /// An idle connection of the caller that has the most, if it has more than are anonymous.
    fn idle_of_largest_caller(&mut self) -> Option<u64> {
        if self.candidates.is_empty() {
            let mut counts = HashMap::<Option<u64>, usize>::default();
            for entry in self.open.values() {
                *counts.entry(entry.peer.caller()).or_default() += 1;
            }
            // The anonymous connections count as one caller, which wins a tie.
            let (largest, _) = counts
                .into_iter()
                .max_by_key(|(caller, count)| (*count, caller.is_none()))?;
            let largest = largest?;
            let idle = self.open.iter().filter(|(_, entry)| {
                entry.peer.caller() == Some(largest) && !entry.peer.has_open_request()
            });
            self.candidates = idle
                .map(|(number, _)| *number)
                .take(CANDIDATES_PER_PASS)
                .collect();
        }
        while let Some(number) = self.candidates.pop() {
            if let Some(entry) = self.open.get(&number)
                && !entry.peer.has_open_request()
            {
                return Some(number);
            }
        }
        None
    }

    /// A connection that has shown a valid token and has a request under way is never chosen.
    fn choose_to_evict(&mut self) -> Option<u64> {
        let oldest = self.oldest_anonymous();
        let is_past_grace_period =
            |peer: &Peer| peer.has_been_answered() || peer.connected.elapsed() >= GRACE_PERIOD;
        if let Some((number, _)) = oldest.filter(|(_, peer)| is_past_grace_period(peer)) {
            return Some(number);
        }
        let in_grace_period = oldest.map(|(number, _)| number);
        self.idle_of_largest_caller().or(in_grace_period)
    }
}

impl Connections {
    pub(super) fn new(gauge: Gauge) -> Arc<Self> {
        Arc::new(Self {
            table: Mutex::default(),
            gauge,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.table.lock().open.len()
    }

    /// Runs `serving` on a task of its own, until it ends or has to make room.
    pub(super) fn serve(
        self: &Arc<Self>,
        peer: Arc<Peer>,
        serving: impl Future<Output = ()> + Send + 'static,
    ) {
        let number = {
            let mut table = self.table.lock();
            table.last_number += 1;
            let number = table.last_number;
            table.open.insert(number, Entry { peer, task: None });
            table.anonymous.insert(number);
            number
        };
        self.gauge.inc();
        let registration = Registration {
            connections: self.clone(),
            number,
        };
        let task = tokio::spawn(async move {
            let _registration = registration;
            serving.await;
        });
        if let Some(entry) = self.table.lock().open.get_mut(&number) {
            entry.task = Some(task);
        }
    }

    /// Closes each caller's oldest idle connections beyond `share`, and returns how many. This takes
    /// a pass over all connections, so it is done only once in [`CONNECTIONS_PER_TRIM`] new ones.
    pub(super) fn trim(&self, share: usize) -> u64 {
        let mut table = self.table.lock();
        if table.open.len() <= share || !table.last_number.is_multiple_of(CONNECTIONS_PER_TRIM) {
            return 0;
        }
        let mut counts = HashMap::<Option<u64>, usize>::default();
        let mut surplus = Vec::new();
        for Entry { peer, task } in table.open.values_mut().rev() {
            if peer.has_been_answered() && !peer.has_open_request() {
                let count = counts.entry(peer.caller()).or_default();
                *count += 1;
                if *count > share
                    && let Some(task) = task.take()
                {
                    surplus.push(task);
                }
            }
        }
        drop(table);
        for task in &surplus {
            task.abort();
        }
        surplus.len() as u64
    }

    /// Closes one connection, and returns whether there was one that could be.
    pub(super) async fn evict_one(&self) -> bool {
        let task = {
            let mut table = self.table.lock();
            table
                .choose_to_evict()
                .and_then(|number| table.open.get_mut(&number)?.task.take())
        };
        let Some(task) = task else { return false };
        task.abort();
        task.await.ok();
        true
    }
}
