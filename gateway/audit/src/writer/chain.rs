//! The growing end of a chain: each record gets its number, its time and its hash here.

use std::fmt::Write;
use std::sync::Arc;

use jiff::Timestamp;
use mcp_pep_auth::keys::Keys;
use mcp_pep_common::encoding::{base64, push_base64, sha256};
use mcp_pep_wire::json::ObjectWriter;

use crate::format::{MAX_UNSIGNED_RECORDS, push_hash, push_hashed_text, signed_text};
use crate::record::{Checkpoint, Record};

/// The end of one chain, in memory. Nothing here uses the disk.
pub(super) struct Chain {
    name: String,
    /// The `seq` of the last record.
    pub(super) seq: u64,
    /// The number of records since the last checkpoint.
    pub(super) unsigned: u64,
    /// The lines that no write has taken yet.
    pub(super) pending: Vec<u8>,
    /// The last record's hash. The next line is built after it in this same buffer, since the two
    /// are hashed together.
    head: String,
    /// The millisecond that `time` spells. Its records share that text, which saves formatting it.
    millisecond: i64,
    time: String,
    keys: Arc<Keys>,
}

impl Chain {
    /// Continues after the record `seq`, whose hash is `head`.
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

    /// Adds a record, after a checkpoint if one is due. Returns the record's `seq`.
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

    /// Adds a checkpoint, which signs all the records before it.
    pub(super) fn checkpoint(&mut self) {
        self.set_time(Timestamp::now());
        let text = signed_text(&self.name, self.seq + 1, &self.time, &self.head);
        let signature = self.keys.audit.sign(text.as_bytes());
        let record = Record::Checkpoint(Checkpoint {
            chain: self.name.as_str().into(),
            head: self.head.as_str().into(),
            signature: base64(signature).into(),
        });
        self.push_line(record.type_name(), &record.members());
        self.unsigned = 0;
    }

    /// Moves the pending lines to the end of `backlog`.
    pub(super) fn move_pending_to(&mut self, backlog: &mut Vec<u8>) {
        if backlog.is_empty() {
            // Swapping copies nothing, and both buffers keep their capacity.
            std::mem::swap(backlog, &mut self.pending);
        } else {
            backlog.append(&mut self.pending);
        }
    }

    fn set_time(&mut self, now: Timestamp) {
        let millisecond = now.as_millisecond();
        // Under load, most records share their millisecond. Formatting both of a small call's times
        // would add 1.0% to its instructions.
        if millisecond != self.millisecond {
            self.millisecond = millisecond;
            self.time.clear();
            write!(self.time, "{now:.3}").ok();
        }
    }

    fn push_line(&mut self, type_name: &str, members: &ObjectWriter) {
        self.seq += 1;
        let line_start = self.head.len();
        push_hashed_text(
            &mut self.head,
            self.seq,
            &self.time,
            type_name,
            members.members(),
        );
        let hash = sha256(&self.head);
        let hashed_text = self.head.as_bytes().get(line_start..).unwrap_or_default();
        self.pending.extend_from_slice(hashed_text);

        self.head.clear();
        push_base64(&mut self.head, hash);
        push_hash(&mut self.pending, &self.head);
    }
}
