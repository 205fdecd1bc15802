//! Writing to standard output or error from a thread of its own, so that a reader who stops
//! reading stops nothing else.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

const MAX_QUEUED_WRITES: usize = 4096;
const MAX_QUEUED_BYTES: usize = 64 << 20;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// A bounded queue of writes to one output. When the queue is full, new writes are dropped.
pub struct OutputQueue {
    sender: mpsc::SyncSender<Vec<u8>>,
    queued_bytes: Arc<AtomicUsize>,
}

impl OutputQueue {
    /// Starts the thread that writes to `output`.
    pub fn start(thread_name: &str, output: impl Write + Send + 'static) -> io::Result<Self> {
        let (sender, receiver) = mpsc::sync_channel(MAX_QUEUED_WRITES);
        let queued_bytes = Arc::new(AtomicUsize::new(0));
        let counter = queued_bytes.clone();
        std::thread::Builder::new()
            .name(thread_name.into())
            .spawn(move || write_loop(receiver, output, &counter))?;
        Ok(Self {
            sender,
            queued_bytes,
        })
    }

    /// Queues a write without blocking. Returns false if the bytes were dropped, because the queue
    /// is full or the reader has gone.
    pub fn offer(&self, bytes: &[u8]) -> bool {
        let queued = self.queued_bytes.fetch_add(bytes.len(), Ordering::Relaxed);
        let is_queued = queued < MAX_QUEUED_BYTES && self.sender.try_send(bytes.to_vec()).is_ok();
        if !is_queued {
            self.queued_bytes.fetch_sub(bytes.len(), Ordering::Relaxed);
        }
        is_queued
    }

    /// Waits up to a second for the queue to empty.
    pub fn flush(&self) {
        let deadline = Instant::now() + FLUSH_TIMEOUT;
        while self.queued_bytes.load(Ordering::Relaxed) > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

/// Writes what is queued, until the queue is dropped or the reader closes the pipe.
fn write_loop(
    receiver: mpsc::Receiver<Vec<u8>>,
    mut output: impl Write,
    queued_bytes: &AtomicUsize,
) {
    for bytes in receiver {
        let result = output.write_all(&bytes);
        queued_bytes.fetch_sub(bytes.len(), Ordering::Relaxed);
        if result.is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return;
        }
    }
}
