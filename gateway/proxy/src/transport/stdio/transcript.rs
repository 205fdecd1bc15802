//! The end of what one process prints besides its messages, for a command to show if it fails.
//! A gateway that serves keeps none.

use std::time::Duration;

use mcp_pep_wire::visible;
use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::sync::watch;

const MAX_BYTES: usize = 4 << 10;
/// A process that is being stopped has been killed by then.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Transcript(watch::Receiver<Vec<u8>>);

#[derive(Clone)]
pub(super) struct TranscriptWriter(watch::Sender<Vec<u8>>);

impl Transcript {
    pub(super) fn open() -> (TranscriptWriter, Self) {
        let (sender, receiver) = watch::channel(Vec::new());
        (TranscriptWriter(sender), Self(receiver))
    }

    /// Waits for the process to end, and returns its last lines, made safe for a terminal.
    pub async fn lines(mut self) -> Vec<String> {
        let until_closed = async { while self.0.changed().await.is_ok() {} };
        tokio::time::timeout(EXIT_TIMEOUT, until_closed).await.ok();
        let bytes = self.0.borrow();
        let text = String::from_utf8_lossy(&bytes).replace('\t', "    ");
        let lines = text.trim_end().lines();
        lines.map(|line| visible(line).into_owned()).collect()
    }
}

impl TranscriptWriter {
    pub(super) fn append(&self, bytes: &[u8]) {
        self.0.send_modify(|kept| {
            kept.extend_from_slice(bytes);
            kept.drain(..kept.len().saturating_sub(MAX_BYTES));
        });
    }

    pub(super) async fn copy_from(self, mut stderr: ChildStderr) {
        let mut chunk = Vec::with_capacity(MAX_BYTES);
        while let Ok(1..) = stderr.read_buf(&mut chunk).await {
            self.append(&chunk);
            chunk.clear();
        }
    }
}
