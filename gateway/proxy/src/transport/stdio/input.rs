//! Writing messages to a process's standard input, one to a line.

use std::sync::Arc;

use mcp_pep_wire::json::Value;
use mcp_pep_wire::translate::reply_in_clients_place;
use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdin;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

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

/// Answers the requests of a process that has no single client to ask.
pub(super) struct Responder {
    input: mpsc::WeakUnboundedSender<Input>,
    backlog: Arc<Semaphore>,
}

impl Responder {
    pub(super) fn new(input: &mpsc::UnboundedSender<Input>, backlog: Arc<Semaphore>) -> Self {
        Self {
            input: input.downgrade(),
            backlog,
        }
    }

    /// The answer is dropped if the process is behind with its reading.
    pub(super) fn answer(&self, request: Value<'_>) {
        if let Some(reply) = reply_in_clients_place(request)
            && let Some(input) = self.input.upgrade()
            && let Ok(permit) = self.backlog.clone().try_acquire_owned()
        {
            input
                .send(Input::message(reply.into_bytes(), Some(permit)))
                .ok();
        }
    }
}
