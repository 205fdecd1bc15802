//! Adding to the trail. Calls share writes, and none goes on before its record is with the system.
//! Only the trail's own threads touch the disk, so a disk that stalls holds up no other work.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::Duration;

use jiff::Timestamp;
use mcp_pep_auth::keys::Keys;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, MissedTickBehavior};

use super::chain::Chain;
use super::output::Output;
use super::{AuditMetrics, DiskReserve, RefusalLimiter};
use crate::folder::{Segment, acquire_chain, create_private_folder, list_segments};
use crate::reader::last_record;
use crate::record::Record;
use crate::writer::AuditConfig;

pub(super) const TICK: Duration = Duration::from_millis(100);
/// How often a write is put off to take in the calls that have arrived meanwhile.
const MAX_BATCH_YIELDS: usize = 4;
/// After this many ticks in one write, or in one sync, the disk counts as stalled.
const MAX_TICKS_IN_WRITE: u32 = 30;
const MAX_TICKS_IN_SYNC: u32 = 300;

/// The text completes a sentence that begins with "The gateway".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot write its audit trail")]
pub struct TrailUnavailable;

pub struct Trail {
    pub(super) folder: PathBuf,
    pub(super) config: AuditConfig,
    /// Locked after `output`, where both are held. It is never held while the disk is used.
    pub(super) chain: Mutex<Chain>,
    pub(super) output: Mutex<Output>,
    pub refusal_limiter: RefusalLimiter,
    pub reserve: DiskReserve,
    pub(super) metrics: AuditMetrics,
    /// The last record that is with the operating system.
    pub(super) written: AtomicU64,
    pub(super) writable: AtomicBool,
    pub(super) synced: AtomicBool,
    stalled: AtomicBool,
    pub(super) writer: OnceLock<Thread>,
    /// Each thread sets its own at every turn.
    pub(super) writer_heartbeat: AtomicBool,
    pub(super) maintenance_heartbeat: AtomicBool,
    /// Tells [`Trail::wake_waiters`] of a write.
    pub(super) write_finished: Notify,
    /// Tells it that a call waits for one.
    write_requested: Notify,
    waiters: Notify,
}

impl Trail {
    /// Goes on from the last whole record, in a new file. A line torn by a crash stays where it is.
    pub fn open(
        folder: PathBuf,
        config: AuditConfig,
        keys: Arc<Keys>,
        reserve: DiskReserve,
        metrics: AuditMetrics,
    ) -> io::Result<Self> {
        create_private_folder(&folder)?;
        let (name, lock) = acquire_chain(&folder)?;
        let earlier: Vec<_> = list_segments(&folder)?
            .into_iter()
            .filter(|segment| segment.chain == name)
            .collect();
        let last = earlier
            .iter()
            .rev()
            .find_map(|segment| last_record(&segment.path).transpose())
            .transpose()?;
        let (seq, head) = last.unwrap_or_default();
        // A killed gateway never synced its last records, and the next ones must not outlast them.
        earlier
            .last()
            .map(|segment| std::fs::File::open(&segment.path)?.sync_data())
            .transpose()?;
        let segment = Segment::new(
            &folder,
            &name,
            earlier
                .last()
                .map_or(1, |last| last.number.saturating_add(1)),
        );
        let mut chain = Chain::resume(name, seq, head, keys);
        chain.checkpoint();
        Ok(Self {
            output: Mutex::new(Output::create(segment, lock, config.stdout)?),
            chain: Mutex::new(chain),
            refusal_limiter: RefusalLimiter::default(),
            written: AtomicU64::new(seq),
            writable: AtomicBool::new(true),
            synced: AtomicBool::new(true),
            stalled: AtomicBool::new(false),
            writer: OnceLock::new(),
            writer_heartbeat: AtomicBool::new(true),
            maintenance_heartbeat: AtomicBool::new(true),
            write_finished: Notify::new(),
            write_requested: Notify::new(),
            waiters: Notify::new(),
            folder,
            config,
            reserve,
            metrics,
        })
    }

    fn can_write(&self) -> bool {
        self.writable.load(Ordering::Relaxed) && !self.stalled.load(Ordering::Relaxed)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn is_healthy(&self) -> bool {
        self.can_write() && self.synced.load(Ordering::Relaxed) && !self.reserve.is_in_use()
    }

    pub fn records_written(&self) -> u64 {
        self.written.load(Ordering::Acquire)
    }

    /// Adds a record to the next write, and returns its number.
    pub fn append(&self, record: &Record) -> u64 {
        // The members are written before the lock is taken, since every call needs that lock.
        let members = record.members();
        let now = Timestamp::now();
        self.chain.lock().append(record.type_name(), &members, now)
    }

    /// Waits until record `seq` is with the operating system. If this fails, the record is still
    /// written once the disk allows it.
    pub async fn commit(&self, seq: u64, deadline: Instant) -> Result<(), TrailUnavailable> {
        // The first wait may end at once, for an earlier write. So a short deadline alone is never
        // blamed on the disk.
        let mut waits = 0_u8;
        while self.records_written() < seq {
            let woken = self.waiters.notified();
            if self.records_written() >= seq {
                break;
            }
            if !self.can_write() || (waits > 2 && Instant::now() >= deadline) {
                return Err(TrailUnavailable);
            }
            self.write_requested.notify_one();
            woken.await;
            waits = waits.saturating_add(1);
        }
        Ok(())
    }

    /// Starts the writes that calls wait for, wakes those calls after each write and at each tick, and
    /// notices a stalled disk. Waking them from the writer's thread would cost a system call for each.
    pub async fn wake_waiters(self: Arc<Self>) {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut in_write, mut in_sync) = (0_u32, 0_u32);
        loop {
            tokio::select! {
                biased;
                _ = ticks.tick() => {
                    for (count, heartbeat) in [(&mut in_write, &self.writer_heartbeat), (&mut in_sync, &self.maintenance_heartbeat)] {
                        *count = if heartbeat.swap(false, Ordering::Relaxed) { 0 } else { count.saturating_add(1) };
                    }
                    self.wake_writer();
                    self.set_stalled(in_write >= MAX_TICKS_IN_WRITE || in_sync >= MAX_TICKS_IN_SYNC);
                }
                () = self.write_finished.notified() => {}
                () = self.write_requested.notified() => {
                    self.wait_for_batch().await;
                    // The calls that came meanwhile have asked for this same write.
                    std::pin::pin!(self.write_requested.notified()).enable();
                    self.wake_writer();
                    continue;
                }
            }
            self.waiters.notify_waiters();
        }
    }

    /// Handing over to the writer's thread costs about as much as a call, so one write should serve many.
    async fn wait_for_batch(&self) {
        for _ in 0..MAX_BATCH_YIELDS {
            let before = self.chain.lock().seq;
            tokio::task::yield_now().await;
            if self.chain.lock().seq == before {
                return;
            }
        }
    }

    pub(super) fn wake_writer(&self) {
        if let Some(writer) = self.writer.get() {
            writer.unpark();
        }
    }

    fn set_stalled(&self, is_stalled: bool) {
        match (self.stalled.swap(is_stalled, Ordering::Relaxed), is_stalled) {
            (false, true) => {
                tracing::error!(
                    "the audit trail's disk does not answer; calls are refused until it does"
                )
            }
            (true, false) => tracing::info!("the audit trail's disk answers again"),
            _ => {}
        }
    }
}
