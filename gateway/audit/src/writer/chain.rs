//! The growing end of a chain: each record gets its number, its time and its hash here.

use std::fmt::Write;
use std::sync::Arc;

use jiff::Timestamp;
use mcp_pep_auth::keys::Keys;
use mcp_pep_common::encoding::{base64, push_base64, sha256};
use mcp_pep_wire::json::ObjectWriter;

use crate::format::{HASH_PREFIX, MAX_UNSIGNED_RECORDS, signed_text};
use crate::record::{Checkpoint, Record};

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
    pub(super) fn append(
        &mut self,
        type_name: &str,
        members: &ObjectWriter,
        now: Timestamp,
    ) -> u64 {
        if self.unsigned >= MAX_UNSIGNED_RECORDS {
            self.checkpoint();
        }
        self.set_time(now);
        self.push_line(type_name, members);
        self.unsigned += 1;
        self.seq
    }

    pub(super) fn checkpoint(&mut self) {
        self.set_time(Timestamp::now());
        let signature = self
            .keys
            .audit
            .sign(signed_text(&self.name, self.seq + 1, &self.time, &self.head).as_bytes());
        let record = Record::Checkpoint(Checkpoint {
            chain: self.name.as_str().into(),
            head: self.head.as_str().into(),
            signature: base64(signature).into(),
        });
        self.push_line(record.type_name(), &record.members());
        self.unsigned = 0;
    }

    fn set_time(&mut self, now: Timestamp) {
        if std::mem::replace(&mut self.millisecond, now.as_millisecond()) != self.millisecond {
            self.time.clear();
            write!(self.time, "{now:.3}").ok();
        }
    }

    fn push_line(&mut self, type_name: &str, members: &ObjectWriter) {
        self.seq += 1;
        let (start, text) = (self.head.len(), &mut self.head);
        text.push_str("{\"v\":1,\"seq\":");
        text.push_str(itoa::Buffer::new().format(self.seq));
        text.push_str(",\"time\":\"");
        text.push_str(&self.time);
        text.push_str("\",\"type\":\"");
        text.push_str(type_name);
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
        self.pending.extend_from_slice(HASH_PREFIX.as_bytes());
        self.pending.extend_from_slice(text.as_bytes());
        self.pending.extend_from_slice(b"\"}\n");
    }
}
