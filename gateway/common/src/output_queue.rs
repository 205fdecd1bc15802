//! Writing to standard output or error from a thread of its own, so that a reader who stops
//! reading stops nothing else.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

const MAX_QUEUED_WRITES: usize = 4096;
const MAX_QUEUED_BYTES: usize = 64 << 20;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

pub struct OutputQueue {
    sender: mpsc::SyncSender<Vec<u8>>,
    queued_bytes: Arc<AtomicUsize>,
}

impl OutputQueue {
    pub fn start(thread_name: &str, mut output: impl Write + Send + 'static) -> io::Result<Self> {
        let (sender, receiver) = mpsc::sync_channel::<Vec<u8>>(MAX_QUEUED_WRITES);
        let queued_bytes = Arc::new(AtomicUsize::new(0));
        let queued = queued_bytes.clone();
        std::thread::Builder::new()
            .name(thread_name.into())
            .spawn(move || {
                for bytes in receiver {
                    let result = output.write_all(&bytes);
                    queued.fetch_sub(bytes.len(), Ordering::Relaxed);
                    if result.is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
                        return;
                    }
                }
            })?;
        Ok(Self {
            sender,
            queued_bytes,
        })
    }

    /// Returns false if the bytes were dropped, because too much is waiting or the reader has gone.
    pub fn offer(&self, bytes: &[u8]) -> bool {
        let queued = self.queued_bytes.fetch_add(bytes.len(), Ordering::Relaxed);
        let is_queued = queued < MAX_QUEUED_BYTES && self.sender.try_send(bytes.to_vec()).is_ok();
        if !is_queued {
            self.queued_bytes.fetch_sub(bytes.len(), Ordering::Relaxed);
        }
        is_queued
    }

    /// Gives the reader a second to take what is waiting.
    pub fn flush(&self) {
        let deadline = Instant::now() + FLUSH_TIMEOUT;
        while self.queued_bytes.load(Ordering::Relaxed) > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}
