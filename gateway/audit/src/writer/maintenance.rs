//! The trail's two threads. The writer thread only writes. The maintenance thread does what may
//! take long: syncs, rotation and retention.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use tokio::sync::oneshot;

use super::Trail;
use super::reserve::free_bytes;
use super::trail::TICK;
use crate::record::Record;

const TICKS_PER_SYNC: u64 = 10;
const TICKS_PER_CHECKPOINT: u64 = 100;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// The handle of the trail's threads. Dropping it stops them and closes the trail, without waiting.
pub struct Maintenance {
    trail: Arc<Trail>,
    stop: mpsc::Sender<()>,
    closed: oneshot::Receiver<()>,
}

impl Maintenance {
    /// Stops the threads, and waits until the trail is signed and synced. If the disk does not
    /// answer in time, the pending records go to the log.
    pub async fn close(self) {
        drop(self.stop);
        let closed = tokio::time::timeout(CLOSE_TIMEOUT, self.closed).await;
        if closed.is_err() {
            self.trail.log_unwritten(&[]);
        }
    }
}

/// What the maintenance thread remembers from one tick to the next.
#[derive(Default)]
struct MaintenanceState {
    /// The `seq` of the last record written before the last sync.
    synced_through: u64,
    /// This is true if the last rotation failed, so that the failure is logged only once.
    rotation_failed: bool,
}

impl Trail {
    /// Starts the writer thread and the maintenance thread.
    pub fn start_threads(self: &Arc<Self>) -> io::Result<Maintenance> {
        self.check_disk();
        let is_closing = Arc::new(AtomicBool::new(false));
        self.spawn_writer(is_closing.clone())?;

        let (stop, stopped) = mpsc::channel();
        let (closed_sender, closed) = oneshot::channel();
        let trail = self.clone();
        thread::Builder::new().name("audit".into()).spawn(move || {
            trail.run_maintenance(&stopped);
            is_closing.store(true, Ordering::Relaxed);
            trail.wake_writer();
            trail.summarise_refusals();
            trail.chain.lock().follow_keys();
            trail.close();
            closed_sender.send(()).ok();
        })?;
        Ok(Maintenance {
            trail: self.clone(),
            stop,
            closed,
        })
    }

    fn spawn_writer(self: &Arc<Self>, is_closing: Arc<AtomicBool>) -> io::Result<()> {
        let trail = self.clone();
        let writer = thread::Builder::new()
            .name("audit-write".into())
            .spawn(move || trail.run_writer(&is_closing))?;
        self.writer.get_or_init(|| writer.thread().clone());
        Ok(())
    }

    /// The writer thread's loop. It is woken when a call waits for its record, and at each tick.
    fn run_writer(&self, is_closing: &AtomicBool) {
        while !is_closing.load(Ordering::Relaxed) {
            self.flush();
            self.writer_heartbeat.store(true, Ordering::Relaxed);
            self.write_finished.notify_one();
            thread::park();
        }
    }

    /// The maintenance thread's loop. It ends when the sender of `stopped` is dropped.
    fn run_maintenance(&self, stopped: &mpsc::Receiver<()>) {
        let mut state = MaintenanceState::default();
        for tick in 1_u64.. {
            self.maintenance_heartbeat.store(true, Ordering::Relaxed);
            if stopped.recv_timeout(TICK) != Err(mpsc::RecvTimeoutError::Timeout) {
                break;
            }
            if tick % TICKS_PER_CHECKPOINT == 0 && self.is_healthy() {
                self.summarise_refusals();
                self.sign_new_records();
            }
            if self.is_rotation_due() && self.is_healthy() {
                self.rotate_and_sync(&mut state);
            }
            if tick % TICKS_PER_SYNC == 0 {
                self.chain.lock().follow_keys();
                self.sync_new_records(&mut state);
                self.check_disk();
                self.drop_unused_policies();
                self.apply_retention();
            }
        }
    }

    fn summarise_refusals(&self) {
        for summary in self.refusal_limiter.take_summaries() {
            self.append(&Record::Summary(summary));
        }
    }

    fn sign_new_records(&self) {
        let mut chain = self.chain.lock();
        if chain.unsigned > 0 {
            chain.checkpoint();
        }
    }

    fn rotate_and_sync(&self, state: &mut MaintenanceState) {
        match self.rotate() {
            Ok(old_file) => {
                state.rotation_failed = false;
                self.set_sync_result(old_file.sync_data());
            }
            Err(error) => {
                if !state.rotation_failed {
                    tracing::error!(%error, "cannot start a new audit file");
                }
                state.rotation_failed = true;
            }
        }
    }

    /// Syncs the open file if it has new records, or if the last sync failed.
    fn sync_new_records(&self, state: &mut MaintenanceState) {
        let written = self.last_written_seq();
        if written > state.synced_through || !self.synced.load(Ordering::Relaxed) {
            self.set_sync_result(self.sync_open_file());
            state.synced_through = written;
        }
    }

    /// Syncs the open file without the lock on it, so that writes go on meanwhile.
    pub(super) fn sync_open_file(&self) -> io::Result<()> {
        let file = self.output.lock().file.clone();
        file.sync_data()
    }

    fn set_sync_result(&self, result: io::Result<()>) {
        let was_synced = self.synced.swap(result.is_ok(), Ordering::Relaxed);
        if was_synced && let Err(error) = result {
            tracing::error!(%error, "cannot sync the audit trail; calls are refused until it can be");
        }
    }

    /// Refills the reserve, and updates the metric of free space.
    fn check_disk(&self) {
        self.reserve.refill();
        if let Ok(free) = free_bytes(&self.folder) {
            let free = i64::try_from(free).unwrap_or(i64::MAX);
            self.metrics.free_bytes.set(free);
        }
    }

    fn apply_retention(&self) {
        if let Some(retention) = self.config.retention
            && self.is_healthy()
            && let Err(error) = self.remove_expired(retention)
        {
            tracing::warn!(%error, "cannot remove old audit files");
        }
    }
}
