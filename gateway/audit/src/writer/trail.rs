//! The trail's shared state: opening it, adding records to it, and its health.

use std::fs::File;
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

use super::chain::Chain;
use super::output::Output;
use super::{AuditConfig, AuditMetrics, DiskReserve, RefusalLimiter};
use crate::folder::{Segment, acquire_chain, create_private_folder, list_segments};
use crate::reader::{last_checkpoint, last_record};
use crate::record::Record;

/// The period of the trail's background work. A record that no call waits for is written within it.
pub(super) const TICK: Duration = Duration::from_millis(100);

/// The writer of one chain.
///
/// After [`Trail::open`], start its threads with [`Trail::start_threads`] and spawn
/// [`Trail::run_group_commit`]. [`Trail::commit`] needs both.
pub struct Trail {
    pub(super) folder: PathBuf,
    pub(super) config: AuditConfig,
    /// The end of the chain. This lock is taken after `output`, where both are needed, and it is
    /// never held while the disk is used.
    pub(super) chain: Mutex<Chain>,
    pub(super) output: Mutex<Output>,
    pub refusal_limiter: RefusalLimiter,
    pub reserve: DiskReserve,
    pub(super) metrics: AuditMetrics,
    /// The `seq` of the last record that is with the operating system.
    pub(super) written: AtomicU64,
    /// This is false if the last write failed.
    pub(super) writable: AtomicBool,
    /// This is false if the last sync failed.
    pub(super) synced: AtomicBool,
    /// This is true while one of the two threads has been blocked for too long.
    pub(super) stalled: AtomicBool,
    /// The writer thread, once it runs.
    pub(super) writer: OnceLock<Thread>,
    /// Each thread sets its heartbeat at every turn, and [`Trail::run_group_commit`] clears it.
    pub(super) writer_heartbeat: AtomicBool,
    pub(super) maintenance_heartbeat: AtomicBool,
    /// The writer thread tells [`Trail::run_group_commit`] through this that a write has ended.
    pub(super) write_finished: Notify,
    /// A call tells [`Trail::run_group_commit`] through this that it waits for a write.
    pub(super) write_requested: Notify,
    /// The calls in [`Trail::commit`] wait on this.
    pub(super) waiters: Notify,
}

impl Trail {
    /// Continues a chain from its last complete record, in a new file, or begins a chain. A line
    /// that a crash tore stays where it is.
    pub fn open(
        folder: PathBuf,
        config: AuditConfig,
        keys: Arc<Keys>,
        reserve: DiskReserve,
        metrics: AuditMetrics,
    ) -> io::Result<Self> {
        create_private_folder(&folder)?;
        let (name, lock) = acquire_chain(&folder)?;
        let mut earlier = list_segments(&folder)?;
        earlier.retain(|segment| segment.chain == name);
        let (seq, head) = newest_in(&earlier, last_record)?.unwrap_or_default();
        let segment = match earlier.last() {
            Some(newest) => {
                // A killed gateway never synced its last records, and the next ones must not
                // outlast them.
                File::open(&newest.path)?.sync_data()?;
                newest.next()
            }
            None => Segment::new(&folder, &name, 1),
        };
        let mut checkpoint = None;
        if !keys.audit_key().predecessors.is_empty() {
            checkpoint = newest_in(&earlier, last_checkpoint)?;
        }
        let mut chain = Chain::resume(name, seq, head, keys);
        chain.begin(checkpoint);
        let output = Output::create(segment, lock, config.stdout)?;
        Ok(Self {
            folder,
            config,
            chain: Mutex::new(chain),
            output: Mutex::new(output),
            refusal_limiter: RefusalLimiter::default(),
            reserve,
            metrics,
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
        })
    }

    /// Adds a record to the next write, and returns its `seq`.
    pub fn append(&self, record: &Record) -> u64 {
        // The members are written before the lock is taken, since every call needs that lock.
        let members = record.members();
        let now = Timestamp::now();
        self.chain.lock().append(record.type_name(), &members, now)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns whether writes and syncs work, and the disk has room.
    pub fn is_healthy(&self) -> bool {
        self.can_write() && self.synced.load(Ordering::Relaxed) && !self.reserve.is_in_use()
    }

    /// Returns the `seq` of the last record that is with the operating system.
    pub fn last_written_seq(&self) -> u64 {
        self.written.load(Ordering::Acquire)
    }

    pub(super) fn can_write(&self) -> bool {
        self.writable.load(Ordering::Relaxed) && !self.stalled.load(Ordering::Relaxed)
    }

    pub(super) fn wake_writer(&self) {
        if let Some(writer) = self.writer.get() {
            writer.unpark();
        }
    }
}

/// Returns what `find` finds in the newest of a chain's files in which it finds anything.
fn newest_in<T>(
    segments: &[Segment],
    find: fn(&Path) -> io::Result<Option<T>>,
) -> io::Result<Option<T>> {
    for segment in segments.iter().rev() {
        if let Some(found) = find(&segment.path)? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}
