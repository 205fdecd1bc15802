//! The trail's two threads. One writes. The other does what may take long: syncs, rotation and retention.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use tokio::sync::oneshot;

use super::Trail;
use super::reserve::free_bytes;
use super::trail::TICK;
use crate::folder::list_segments;
use crate::reader::last_record;
use crate::record::{Record, Retention};

const TICKS_PER_SYNC: u64 = 10;
const TICKS_PER_CHECKPOINT: u64 = 100;
const MAX_FILE_AGE: Duration = Duration::from_secs(24 * 3600);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// Dropping it stops the threads, and closes the trail without waiting for that.
pub struct Maintenance {
    trail: Arc<Trail>,
    stop: mpsc::Sender<()>,
    closed: oneshot::Receiver<()>,
}

impl Maintenance {
    pub async fn close(self) {
        drop(self.stop);
        if tokio::time::timeout(CLOSE_TIMEOUT, self.closed)
            .await
            .is_err()
        {
            self.trail.log_unwritten(&[]);
        }
    }
}

impl Trail {
    pub fn keep(self: &Arc<Self>) -> io::Result<Maintenance> {
        let (stop, stopped) = mpsc::channel();
        let (closed_sender, closed) = oneshot::channel();
        let is_closing = Arc::new(AtomicBool::new(false));
        self.check_disk();

        let (trail, stops) = (self.clone(), is_closing.clone());
        let writer = thread::Builder::new()
            .name("audit-write".into())
            .spawn(move || trail.run_writer(&stops))?;
        self.writer.get_or_init(|| writer.thread().clone());

        let trail = self.clone();
        thread::Builder::new().name("audit".into()).spawn(move || {
            trail.run_maintenance(&stopped);
            is_closing.store(true, Ordering::Relaxed);
            trail.wake_writer();
            trail.summarise_refusals();
            trail.close();
            closed_sender.send(()).ok();
        })?;
        Ok(Maintenance {
            trail: self.clone(),
            stop,
            closed,
        })
    }

    /// This thread is woken for the calls that wait for their records, and at each tick for all others.
    fn run_writer(&self, is_closing: &AtomicBool) {
        while !is_closing.load(Ordering::Relaxed) {
            self.flush();
            self.writer_heartbeat.store(true, Ordering::Relaxed);
            self.write_finished.notify_one();
            thread::park();
        }
    }

    fn run_maintenance(&self, stopped: &mpsc::Receiver<()>) {
        let (mut synced_through, mut cannot_rotate) = (0, false);
        for tick in 1_u64.. {
            self.maintenance_heartbeat.store(true, Ordering::Relaxed);
            if stopped.recv_timeout(TICK) != Err(mpsc::RecvTimeoutError::Timeout) {
                break;
            }
            if tick % TICKS_PER_CHECKPOINT == 0 && self.is_healthy() {
                self.summarise_refusals();
                let mut chain = self.chain.lock();
                if chain.unsigned > 0 {
                    chain.checkpoint();
                }
            }
            if self.is_rotation_due() && self.is_healthy() {
                let rotated = self.rotate();
                match (
                    std::mem::replace(&mut cannot_rotate, rotated.is_err()),
                    rotated,
                ) {
                    (_, Ok(old_file)) => self.set_sync_result(old_file.sync_data()),
                    (false, Err(error)) => tracing::error!(%error, "cannot start a new audit file"),
                    (true, Err(_)) => {}
                }
            }
            if tick % TICKS_PER_SYNC != 0 {
                continue;
            }
            let written = self.records_written();
            if written > synced_through || !self.synced.load(Ordering::Relaxed) {
                let file = self.output.lock().file.clone();
                self.set_sync_result(file.sync_data());
                synced_through = written;
            }
            self.check_disk();
            self.drop_unused_policies();
            if let Some(retention) = self.config.retention.filter(|_| self.is_healthy())
                && let Err(error) = self.remove_expired(retention)
            {
                tracing::warn!(%error, "cannot remove old audit files");
            }
        }
    }

    fn is_rotation_due(&self) -> bool {
        let output = self.output.lock();
        output.size >= self.config.file_size || output.opened.elapsed() > MAX_FILE_AGE
    }

    fn set_sync_result(&self, result: io::Result<()>) {
        if let (true, Err(error)) = (self.synced.swap(result.is_ok(), Ordering::Relaxed), result) {
            tracing::error!(%error, "cannot sync the audit trail; calls are refused until it can be");
        }
    }

    fn check_disk(&self) {
        self.reserve.refill();
        if let Ok(free) = free_bytes(&self.folder) {
            self.metrics
                .free_bytes
                .set(i64::try_from(free).unwrap_or(i64::MAX));
        }
    }

    fn summarise_refusals(&self) {
        for summary in self.refusal_limiter.take_summaries() {
            self.append(&Record::Summary(summary));
        }
    }

    /// Each removal is recorded and signed first, which is how it is told from tampering.
    fn remove_expired(&self, retention: Duration) -> io::Result<()> {
        let current = self.output.lock().segment.clone();
        for segment in list_segments(&self.folder)?
            .iter()
            .filter(|segment| segment.chain == current.chain && **segment < current)
        {
            if segment
                .path
                .metadata()?
                .modified()?
                .elapsed()
                .unwrap_or_default()
                < retention
            {
                break;
            }
            let (through, _) = last_record(&segment.path)?.unwrap_or_default();
            self.append(&Record::Retention(Retention {
                file: segment.number,
                through,
            }));
            self.chain.lock().checkpoint();
            if !self.flush() {
                break;
            }
            let file = self.output.lock().file.clone();
            file.sync_data()?;
            std::fs::remove_file(&segment.path)?;
            self.maintenance_heartbeat.store(true, Ordering::Relaxed);
        }
        Ok(())
    }
}
