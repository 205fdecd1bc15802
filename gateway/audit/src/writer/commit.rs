//! Group commit: calls wait until their records are written, and many share one write.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::time::{Instant, MissedTickBehavior};

use super::Trail;
use super::trail::TICK;

/// A write is put off at most this many times, to take in the calls that arrive meanwhile.
const MAX_BATCH_YIELDS: usize = 4;
/// After a wait that found no other call, this many writes start at once if their call is alone.
const WRITES_WITHOUT_WAIT: u8 = 15;
/// A call that is alone has two records pending: its decision, and the last call's outcome.
const RECORDS_OF_A_LONE_CALL: u64 = 2;
/// A commit is woken at least this many times before its deadline counts. The first wakes may be
/// for an earlier write, so a short deadline alone is never blamed on the disk.
const MIN_WAITS: u8 = 3;
/// The disk counts as stalled after this many ticks in one write.
const MAX_TICKS_IN_WRITE: u32 = 30;
/// The disk counts as stalled after this many ticks in one sync, or in other maintenance.
const MAX_TICKS_IN_SYNC: u32 = 300;

/// A record could not be written in time. The text completes a sentence that begins with "The
/// gateway".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot write its audit trail")]
pub struct TrailUnavailable;

impl Trail {
    /// Waits until record `seq` is with the operating system. If this fails, the record is still
    /// written once the disk allows it.
    pub async fn commit(&self, seq: u64, deadline: Instant) -> Result<(), TrailUnavailable> {
        let mut waits = 0_u8;
        while self.last_written_seq() < seq {
            // The second check follows `notified`, so that a write between the two is not missed.
            let woken = self.waiters.notified();
            if self.last_written_seq() >= seq {
                break;
            }
            let is_overdue = waits >= MIN_WAITS && Instant::now() >= deadline;
            if is_overdue || !self.can_write() {
                return Err(TrailUnavailable);
            }
            self.write_requested.notify_one();
            woken.await;
            waits = waits.saturating_add(1);
        }
        Ok(())
    }

    /// Starts the writes that calls wait for, wakes those calls after each write and at each tick,
    /// and notices a stalled disk. It never returns.
    ///
    /// This is a task on the calls' runtime, because waking them from the writer thread would cost
    /// a system call for each.
    pub async fn run_group_commit(self: Arc<Self>) {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut writer = Watchdog::new(&self.writer_heartbeat, MAX_TICKS_IN_WRITE);
        let mut maintenance = Watchdog::new(&self.maintenance_heartbeat, MAX_TICKS_IN_SYNC);
        let mut waits_to_skip = 0;
        loop {
            tokio::select! {
                biased;
                _ = ticks.tick() => {
                    writer.tick();
                    maintenance.tick();
                    self.wake_writer();
                    self.set_stalled(writer.has_expired() || maintenance.has_expired());
                    self.waiters.notify_waiters();
                }
                () = self.write_finished.notified() => self.waiters.notify_waiters(),
                () = self.write_requested.notified() => {
                    self.wait_unless_quiet(&mut waits_to_skip).await;
                    // This write also serves the calls that came meanwhile, so their request is
                    // consumed here.
                    pin!(self.write_requested.notified()).enable();
                    self.wake_writer();
                }
            }
        }
    }

    /// Waits for a batch, unless calls have been coming one at a time: waiting only delays those.
    async fn wait_unless_quiet(&self, waits_to_skip: &mut u8) {
        let is_alone = || {
            let last_seq = self.chain.lock().seq;
            last_seq.saturating_sub(self.last_written_seq()) <= RECORDS_OF_A_LONE_CALL
        };
        if *waits_to_skip > 0 && is_alone() {
            *waits_to_skip -= 1;
            return;
        }
        self.wait_for_batch().await;
        *waits_to_skip = if is_alone() { WRITES_WITHOUT_WAIT } else { 0 };
    }

    /// Yields while other calls are adding records. Handing over to the writer thread costs about
    /// as much as a call, so one write should serve many.
    async fn wait_for_batch(&self) {
        for _ in 0..MAX_BATCH_YIELDS {
            let before = self.chain.lock().seq;
            tokio::task::yield_now().await;
            if self.chain.lock().seq == before {
                return;
            }
        }
    }

    fn set_stalled(&self, is_stalled: bool) {
        let was_stalled = self.stalled.swap(is_stalled, Ordering::Relaxed);
        if is_stalled && !was_stalled {
            tracing::error!(
                "the audit trail's disk does not answer; calls are refused until it does"
            );
        } else if was_stalled && !is_stalled {
            tracing::info!("the audit trail's disk answers again");
        }
    }
}

/// Counts the ticks since a thread last set its heartbeat.
struct Watchdog<'a> {
    heartbeat: &'a AtomicBool,
    missed_ticks: u32,
    limit: u32,
}

impl<'a> Watchdog<'a> {
    fn new(heartbeat: &'a AtomicBool, limit: u32) -> Self {
        Self {
            heartbeat,
            missed_ticks: 0,
            limit,
        }
    }

    fn tick(&mut self) {
        if self.heartbeat.swap(false, Ordering::Relaxed) {
            self.missed_ticks = 0;
        } else {
            self.missed_ticks = self.missed_ticks.saturating_add(1);
        }
    }

    fn has_expired(&self) -> bool {
        self.missed_ticks >= self.limit
    }
}
