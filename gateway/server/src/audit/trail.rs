//! Writing the trail. Calls share writes, and none goes on before its record is with the system.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::chain::Chain;
use super::folder::{Segment, claim_chain, make_folder, segments};
use super::reader::last_record;
use super::{Flood, PolicyText};
use crate::config::AuditConfig;
use crate::keys::Keys;
use crate::object::Object;
use crate::refusal::Outage;
use crate::turn::go_to_back_of_queue;

/// How many batches may wait for a slow reader of standard output.
const STDOUT_QUEUE: usize = 4096;

/// Proof that a decision is in the trail.
pub(crate) struct Recorded(());

pub(crate) struct Trail {
    pub(super) folder: PathBuf,
    pub(super) config: AuditConfig,
    /// Locked after `output`, where both are held.
    pub(super) chain: Mutex<Chain>,
    pub(super) output: Mutex<Output>,
    pub(crate) flood: Flood,
    written: AtomicU64,
    writable: AtomicBool,
    pub(super) synced: AtomicBool,
}

pub(super) struct Output {
    pub(super) segment: Segment,
    pub(super) file: Arc<File>,
    pub(super) size: usize,
    /// Lines taken from the chain. After a failed write, what is left of them waits here.
    pub(super) backlog: Vec<u8>,
    pub(super) lock: File,
    /// Every policy that this process has had in force, and whether the folder is known to hold them.
    policies: Vec<PolicyText>,
    pub(super) policies_kept: bool,
    stdout: Option<mpsc::SyncSender<Vec<u8>>>,
    printer: Option<std::thread::JoinHandle<()>>,
}

impl Trail {
    /// Goes on from the last whole record, in a new file. A line torn by a crash stays where it is.
    pub(crate) fn open(folder: PathBuf, config: AuditConfig, keys: Arc<Keys>) -> io::Result<Self> {
        make_folder(&folder)?;
        let (name, lock) = claim_chain(&folder)?;
        let earlier: Vec<_> =
            segments(&folder)?.into_iter().filter(|segment| segment.chain == name).collect();
        let last =
            earlier.iter().rev().find_map(|segment| last_record(&segment.path).transpose()).transpose()?;
        let (seq, head) = last.unwrap_or_default();
        // A killed gateway never synced its last records, and the next ones must not outlast them.
        earlier.last().map(|segment| File::open(&segment.path)?.sync_data()).transpose()?;
        let segment =
            Segment::new(&folder, &name, earlier.last().map_or(1, |last| last.number.saturating_add(1)));
        let mut chain = Chain::resume(name, seq, head, keys);
        chain.checkpoint();
        let (stdout, printer) = config.stdout.then(print_batches).transpose()?.unzip();
        let file = Arc::new(segment.create()?);
        Ok(Self {
            output: Mutex::new(Output {
                segment,
                file,
                size: 0,
                backlog: Vec::new(),
                lock,
                policies: Vec::new(),
                policies_kept: true,
                stdout,
                printer,
            }),
            chain: Mutex::new(chain),
            flood: Flood::default(),
            written: AtomicU64::new(seq),
            writable: AtomicBool::new(true),
            synced: AtomicBool::new(true),
            folder,
            config,
        })
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.writable.load(Ordering::Relaxed) && self.synced.load(Ordering::Relaxed)
    }

    pub(crate) fn records_written(&self) -> u64 {
        self.written.load(Ordering::Relaxed)
    }

    /// Adds a record to the next write, and returns its number.
    pub(crate) fn append(&self, kind: &str, members: &Object) -> u64 {
        let now = Timestamp::now();
        self.chain.lock().append(kind, members, now)
    }

    /// Waits until record `seq` is with the operating system.
    pub(crate) async fn commit(&self, seq: u64) -> Result<Recorded, Outage> {
        // Every other call that is ready adds its record first, and one write serves them all.
        go_to_back_of_queue().await;
        let is_written = || self.written.load(Ordering::Acquire) >= seq;
        if !is_written() {
            self.flush();
        }
        if is_written() { Ok(Recorded(())) } else { Err(Outage::Audit) }
    }

    /// Stores a policy's text ahead of any record that names it.
    pub(crate) fn keep_policy(&self, policy: &PolicyText) {
        let is_kept = policy.keep(&self.folder).is_ok();
        let mut output = self.output.lock();
        output.policies_kept &= is_kept;
        if output.policies.iter().all(|known| known.digest != policy.digest) {
            output.policies.push(policy.clone());
        }
    }

    pub(crate) fn flush(&self) {
        self.write(&mut self.output.lock(), |_| {});
    }

    /// Writes all that is pending. `then` adds to the chain, for the write after this one.
    pub(super) fn write(&self, output: &mut Output, then: impl FnOnce(&mut Chain)) -> bool {
        let (fresh, seq) = {
            let mut chain = self.chain.lock();
            let taken = (output.backlog.len(), chain.seq);
            if output.backlog.is_empty() {
                std::mem::swap(&mut output.backlog, &mut chain.pending);
            } else {
                output.backlog.append(&mut chain.pending);
            }
            then(&mut chain);
            taken
        };
        if let Some((stdout, lines)) =
            output.stdout.as_ref().zip(output.backlog.get(fresh..).filter(|lines| !lines.is_empty()))
            && stdout.try_send(lines.to_vec()).is_err()
        {
            self.flood.count("missing_from_stdout", memchr::memchr_iter(b'\n', lines).count());
        }
        let result = self.drain(output);
        if result.is_ok() {
            self.written.store(seq, Ordering::Release);
        }
        match (self.writable.swap(result.is_ok(), Ordering::Relaxed), &result) {
            (true, Err(error)) => {
                tracing::error!(%error, "cannot write the audit trail; calls are refused until it can be")
            }
            (false, Ok(())) => tracing::info!("the audit trail can be written again"),
            _ => {}
        }
        result.is_ok()
    }

    fn drain(&self, output: &mut Output) -> io::Result<()> {
        if !output.policies_kept {
            output.policies.iter().try_for_each(|policy| policy.keep(&self.folder))?;
            output.policies_kept = true;
        }
        while !output.backlog.is_empty() {
            let count = output.file.as_ref().write(&output.backlog)?;
            if count == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            output.size += count;
            output.backlog.drain(..count);
        }
        Ok(())
    }

    /// Signs and syncs everything. What cannot be written goes to the log, so that it is not lost.
    pub(super) fn close(&self) {
        let mut output = self.output.lock();
        self.chain.lock().checkpoint();
        if !self.write(&mut output, |_| {}) {
            tracing::error!(records = %String::from_utf8_lossy(&output.backlog), "these audit records could not be written");
        }
        if let Err(error) = output.file.sync_data() {
            tracing::error!(%error, "cannot sync the audit trail");
        }
        output.stdout = None;
        let patience = std::time::Instant::now() + std::time::Duration::from_secs(1);
        while output.printer.as_ref().is_some_and(|printer| !printer.is_finished())
            && std::time::Instant::now() < patience
        {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
    }
}

/// On a thread of its own, so that a stalled log shipper stalls no call.
fn print_batches() -> io::Result<(mpsc::SyncSender<Vec<u8>>, std::thread::JoinHandle<()>)> {
    let (sender, batches) = mpsc::sync_channel::<Vec<u8>>(STDOUT_QUEUE);
    let print = move || drop(batches.iter().try_for_each(|batch| io::stdout().write_all(&batch)));
    Ok((sender, std::thread::Builder::new().name("audit-stdout".into()).spawn(print)?))
}
