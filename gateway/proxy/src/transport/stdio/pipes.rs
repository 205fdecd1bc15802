//! Writing messages to a process's standard input and reading them from its output, one to a line.

use bytes::Bytes;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::multiplexer::Multiplexer;

const READ_BUFFER_BYTES: usize = 1 << 16;

/// Bytes that wait to be written to a process.
pub(super) struct Input {
    bytes: Vec<u8>,
    /// A client's message counts against the backlog until it is written.
    _backlog_permit: Option<OwnedSemaphorePermit>,
}

impl Input {
    pub(super) fn raw(bytes: Vec<u8>) -> Self {
        Self {
            bytes,
            _backlog_permit: None,
        }
    }

    pub(super) fn message(json: Vec<u8>, backlog_permit: Option<OwnedSemaphorePermit>) -> Self {
        Self {
            bytes: one_line(json),
            _backlog_permit: backlog_permit,
        }
    }
}

/// Removes whatever any line reader takes for a line's end, so that one message cannot become two.
/// In JSON, CR and LF stand only between tokens, and the others only inside strings.
fn one_line(mut json: Vec<u8>) -> Vec<u8> {
    for byte in &mut json {
        if matches!(byte, b'\r' | b'\n') {
            *byte = b' ';
        }
    }
    if !json.is_ascii() {
        json = String::from_utf8_lossy(&json)
            .replace('\u{2028}', r"\u2028")
            .replace('\u{2029}', r"\u2029")
            .replace('\u{85}', r"\u0085")
            .into_bytes();
    }
    json.push(b'\n');
    json
}

/// Writes until the channel or the pipe closes.
pub(super) async fn write_input(
    mut stdin: ChildStdin,
    mut receiver: mpsc::UnboundedReceiver<Input>,
) {
    while let Some(input) = receiver.recv().await {
        if stdin.write_all(&input.bytes).await.is_err() {
            return;
        }
    }
}

/// Hands each line to `multiplexer`. Returns why the reading ended, for the log.
pub(super) async fn read_output(
    server: &str,
    stdout: ChildStdout,
    multiplexer: &Multiplexer,
    line_limit: usize,
) -> &'static str {
    let mut stdout = BufReader::with_capacity(READ_BUFFER_BYTES, stdout);
    let mut has_warned = false;
    loop {
        let mut line = Vec::new();
        let mut limited = (&mut stdout).take(line_limit as u64 + 1);
        match limited.read_until(b'\n', &mut line).await {
            Ok(0) | Err(_) => return "it closed its output",
            Ok(length) if length > line_limit => {
                return "it wrote a message over limits.answer_size";
            }
            Ok(_) => line.truncate(line.trim_ascii_end().len()),
        }
        // Servers print banners to their output by mistake, and those do no harm.
        let is_meant_as_message = line.starts_with(b"{");
        if let Err(error) = multiplexer.deliver(Bytes::from(line)).await
            && is_meant_as_message
            && !has_warned
        {
            has_warned = true;
            tracing::warn!(server, %error, "a server's process writes lines that are not strict JSON, and they are dropped");
        }
    }
}
