//! Format 1 of a record's line, and the hashes and signatures that tie the lines together.

use std::fmt::Write;
use std::sync::Arc;

use jiff::Timestamp;

use crate::encoding::{base64, push_base64, sha256};
use crate::keys::Keys;
use mcp_pep_wire::json::ObjectWriter;

pub(super) const FORMAT: u64 = 1;
/// A checkpoint is written at least this often, so a longer unsigned run has been tampered with.
pub(super) const MAX_UNSIGNED_RECORDS: u64 = 10_000;
const HASH_KEY: &str = ",\"hash\":\"";
const HASH_LENGTH: usize = 43;

/// Splits a line into the text that is hashed and the hash that it states.
pub(super) fn split_hash(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let line = line.strip_suffix(b"\"}")?;
    let (rest, hash) = line.split_at_checked(line.len().checked_sub(HASH_LENGTH)?)?;
    Some((rest.strip_suffix(HASH_KEY.as_bytes())?, hash))
}

/// What a checkpoint signs: its own place and time, and the hash of all before it.
pub(super) fn signed_text(chain: &str, seq: u64, time: &str, head: &str) -> String {
    format!("mcp-pep audit {FORMAT}\n{chain}\n{seq}\n{time}\n{head}")
}

/// The growing end of one chain.
pub(super) struct Chain {
    pub(super) name: String,
    pub(super) seq: u64,
    /// Records since the last checkpoint.
    pub(super) unsigned: u64,
    /// Lines that are not yet with the operating system.
    pub(super) pending: Vec<u8>,
    /// The last record's hash. The next line is written after it, and the two are hashed together.
    head: String,
    millisecond: i64,
    time: String,
    keys: Arc<Keys>,
}

impl Chain {
    pub(super) fn resume(name: String, seq: u64, head: String, keys: Arc<Keys>) -> Self {
        Self {
            name,
            seq,
            unsigned: 0,
            pending: Vec::new(),
            head,
            millisecond: 0,
            time: String::new(),
            keys,
        }
    }

    /// Returns the record's number.
    pub(super) fn append(&mut self, kind: &str, members: &ObjectWriter, now: Timestamp) -> u64 {
        if self.unsigned >= MAX_UNSIGNED_RECORDS {
            self.checkpoint();
        }
        self.set_time(now);
        self.push_line(kind, members);
        self.unsigned += 1;
        self.seq
    }

    pub(super) fn checkpoint(&mut self) {
        self.set_time(Timestamp::now());
        let signature = self
            .keys
            .audit
            .sign(signed_text(&self.name, self.seq + 1, &self.time, &self.head).as_bytes());
        let mut members = ObjectWriter::default();
        members
            .text("chain", &self.name)
            .text("head", &self.head)
            .text("signature", &base64(signature));
        self.push_line("checkpoint", &members);
        self.unsigned = 0;
    }

    fn set_time(&mut self, now: Timestamp) {
        if std::mem::replace(&mut self.millisecond, now.as_millisecond()) != self.millisecond {
            self.time.clear();
            write!(self.time, "{now:.3}").ok();
        }
    }

    fn push_line(&mut self, kind: &str, members: &ObjectWriter) {
        self.seq += 1;
        let (start, text) = (self.head.len(), &mut self.head);
        text.push_str("{\"v\":1,\"seq\":");
        text.push_str(itoa::Buffer::new().format(self.seq));
        text.push_str(",\"time\":\"");
        text.push_str(&self.time);
        text.push_str("\",\"type\":\"");
        text.push_str(kind);
        text.push('"');
        if !members.members().is_empty() {
            text.push(',');
            text.push_str(members.members());
        }
        let hash = sha256(&text);
        self.pending
            .extend_from_slice(text.as_bytes().get(start..).unwrap_or_default());
        text.clear();
        push_base64(text, hash);
        self.pending.extend_from_slice(HASH_KEY.as_bytes());
        self.pending.extend_from_slice(text.as_bytes());
        self.pending.extend_from_slice(b"\"}\n");
    }
}
