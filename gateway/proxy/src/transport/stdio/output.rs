//! Reading a process's standard output, on which messages stand among banners and stray logs.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mcp_pep_wire::json::{Fault, repair_encoding};
use mcp_pep_wire::skim::Skimmer;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStdout;

use super::multiplexer::{Multiplexer, upstream_id_in};
use super::transcript::TranscriptWriter;
use crate::error::ProcessFault;

const READ_BUFFER_BYTES: usize = 1 << 16;
/// A line that goes on for this long past the limit is taken to have no end.
const MAX_SKIPPED_BYTES: usize = 1 << 30;
/// An upstream id fits in this many bytes, with its quotes and any spaces before it.
const MAX_ID_BYTES: usize = 32;
/// An answer that cannot be read may be a log's copy of it. The real one gets this long to follow.
const UNREADABLE_GRACE: Duration = Duration::from_millis(500);

struct OutputReader<'a> {
    server: &'a str,
    multiplexer: &'a Arc<Multiplexer>,
    /// The last line that began like a message and named no call. A line break in a string, or an
    /// indented message, puts the id on a later line.
    unfinished: Option<(AnswerScan, ProcessFault)>,
    has_warned_of_encoding: bool,
    has_warned_of_syntax: bool,
}

/// Finds the call that a text answers, without parsing or keeping the text.
#[derive(Default)]
struct AnswerScan {
    skimmer: Skimmer,
    length: usize,
    /// The first bytes from the `id`'s value on.
    from_id: Vec<u8>,
}

/// Hands each line to `multiplexer`. Returns why the reading ended, for the log.
pub(super) async fn read_output(
    server: &str,
    stdout: ChildStdout,
    multiplexer: &Arc<Multiplexer>,
    line_limit: usize,
    transcript: Option<&TranscriptWriter>,
) -> &'static str {
    let mut stdout = BufReader::with_capacity(READ_BUFFER_BYTES, stdout);
    let mut reader = OutputReader {
        server,
        multiplexer,
        unfinished: None,
        has_warned_of_encoding: false,
        has_warned_of_syntax: false,
    };
    loop {
        let Some(line) = read_line(&mut stdout, line_limit + 1).await else {
            return "it closed its output";
        };
        if let Some(transcript) = transcript
            && !starts_like_message(&line)
        {
            transcript.append(&line);
        }
        if line.len() <= line_limit {
            reader.handle_line(line).await;
        } else if let Err(cause) = reader.skip_long_line(line, &mut stdout).await {
            return cause;
        }
    }
}

/// Reads to the end of the line, or `limit` bytes of it. Returns `None` at the end of the output.
async fn read_line(stdout: &mut BufReader<ChildStdout>, limit: usize) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    let mut limited = stdout.take(limit as u64);
    limited.read_until(b'\n', &mut line).await.ok()?;
    (!line.is_empty()).then_some(line)
}

fn starts_like_message(line: &[u8]) -> bool {
    line.trim_ascii_start().starts_with(b"{")
}

impl OutputReader<'_> {
    async fn handle_line(&mut self, mut line: Vec<u8>) {
        line.truncate(line.trim_ascii_end().len());
        if let Some(repaired) = repair_encoding(&line) {
            line = repaired;
            if starts_like_message(&line)
                && !std::mem::replace(&mut self.has_warned_of_encoding, true)
            {
                tracing::warn!(
                    server = self.server,
                    "a server's process writes a byte order mark, which is dropped, or text that is not UTF-8, which becomes U+FFFD"
                );
            }
        }
        let line = Bytes::from(line);
        match self.multiplexer.deliver(line.clone()).await {
            Ok(true) => self.unfinished = None,
            Ok(false) => self.continue_unfinished(&line),
            Err(error) if starts_like_message(&line) => {
                self.handle_unreadable(&line, error.fault).await
            }
            Err(_) => {
                self.continue_unfinished(&line);
                self.fail_call_behind_text(&line);
            }
        }
    }

    /// A log that lacks its line break runs into the answer that follows it.
    fn fail_call_behind_text(&self, line: &[u8]) {
        let Some(from_brace) = memchr::memchr(b'{', line).and_then(|start| line.get(start..))
        else {
            return;
        };
        let mut scan = AnswerScan::default();
        scan.feed(from_brace);
        if let Some((upstream_id, _)) = scan.answered_call() {
            self.fail_call(upstream_id, ProcessFault::BehindText);
        }
    }

    async fn handle_unreadable(&mut self, line: &[u8], fault: Fault) {
        let mut scan = AnswerScan::default();
        scan.feed(line);
        match (scan.answered_call(), fault) {
            // Depth is a limit of this parser alone. Such an answer passes from an HTTP server too.
            (Some((upstream_id, span)), Fault::TooDeep(_)) => {
                return self
                    .multiplexer
                    .deliver_unparsed(line, upstream_id, span)
                    .await;
            }
            (Some((upstream_id, _)), _) => {
                self.fail_call(upstream_id, ProcessFault::Unreadable(fault))
            }
            (None, _) if self.unfinished.is_some() && !line.starts_with(b"{") => {
                self.continue_unfinished(line)
            }
            (None, _) => self.unfinished = Some((scan, ProcessFault::Unreadable(fault))),
        }
        if !std::mem::replace(&mut self.has_warned_of_syntax, true) {
            tracing::warn!(server = self.server, %fault, "a server's process writes lines that are not strict JSON, and they are dropped");
        }
    }

    fn continue_unfinished(&mut self, line: &[u8]) {
        let Some((mut scan, fault)) = self.unfinished.take() else {
            return;
        };
        scan.feed(b"\n");
        scan.feed(line);
        match scan.answered_call() {
            Some((upstream_id, _)) => self.fail_call(upstream_id, fault),
            None => self.unfinished = Some((scan, fault)),
        }
    }

    /// Reads past a line that is over the limit, and fails the call that it answers.
    async fn skip_long_line(
        &mut self,
        mut piece: Vec<u8>,
        stdout: &mut BufReader<ChildStdout>,
    ) -> Result<(), &'static str> {
        tracing::warn!(
            server = self.server,
            "a server's process wrote a line over limits.answer_size, which is dropped"
        );
        let is_message =
            starts_like_message(piece.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&piece));
        let max_length = piece.len().saturating_add(MAX_SKIPPED_BYTES);
        let mut scan = AnswerScan::default();
        loop {
            scan.feed(&piece);
            if is_message && let Some((upstream_id, _)) = scan.answered_call() {
                self.fail_call(upstream_id, ProcessFault::TooLong);
            }
            if piece.ends_with(b"\n") {
                return Ok(());
            }
            if scan.length > max_length {
                return Err("it wrote a line with no end");
            }
            piece = read_line(stdout, READ_BUFFER_BYTES)
                .await
                .ok_or("it closed its output")?;
        }
    }

    /// Fails a call after [`UNREADABLE_GRACE`], unless it is answered meanwhile.
    fn fail_call(&self, upstream_id: u64, fault: ProcessFault) {
        if self.multiplexer.note_fault(upstream_id, fault) {
            let multiplexer = self.multiplexer.clone();
            tokio::spawn(async move {
                tokio::time::sleep(UNREADABLE_GRACE).await;
                multiplexer.drop_call(upstream_id);
            });
        }
    }
}

impl AnswerScan {
    fn feed(&mut self, chunk: &[u8]) {
        self.skimmer.feed(chunk);
        if let Some(offset) = self.skimmer.id_offset() {
            let from_id = chunk.iter().skip(offset.saturating_sub(self.length));
            let missing = MAX_ID_BYTES - self.from_id.len();
            self.from_id.extend(from_id.take(missing));
        }
        self.length = self.length.saturating_add(chunk.len());
    }

    /// If the text is a JSON-RPC response, returns its upstream id and the span of that id's value.
    fn answered_call(&self) -> Option<(u64, Range<usize>)> {
        if !self.skimmer.has_jsonrpc() || self.skimmer.summary().response_kind.is_none() {
            return None;
        }
        let length = self
            .from_id
            .iter()
            .position(|byte| matches!(byte, b',' | b'}'))?;
        let spelled = str::from_utf8(self.from_id.get(..length)?).ok()?;
        let upstream_id = upstream_id_in(spelled.trim())?;
        let offset = self.skimmer.id_offset()?;
        Some((upstream_id, offset..offset + length))
    }
}
