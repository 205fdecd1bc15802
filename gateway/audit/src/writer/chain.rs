//! The growing end of a chain: each record gets its number, its time and its hash here.

use std::fmt::Write;
use std::sync::Arc;

use jiff::Timestamp;
use mcp_pep_auth::keys::{AuditKey, Keys};
use mcp_pep_common::encoding::{push_base64, sha256};
use mcp_pep_wire::json::ObjectWriter;

use crate::format::{MAX_UNSIGNED_RECORDS, push_hash, push_hashed_text, signed_text};
use crate::record::{Checkpoint, KeyRotated, Record};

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
    /// The key that signs. It changes only in [`Self::follow_keys`], which records the change.
    audit_key: Arc<AuditKey>,
    /// The id of the secret that was in use when the keys were last looked at.
    secret_id: String,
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
            audit_key: keys.audit_key(),
            secret_id: keys.secret_id(),
            keys,
        }
    }

    /// Adds the first checkpoint of a run. `last` is the chain's checkpoint before it, by which a
    /// rotation is noticed that was made while the gateway was not running.
    pub(super) fn begin(&mut self, last: Option<Checkpoint>) {
        self.checkpoint();
        let key = self.audit_key.clone();
        if let Some(last) = last
            && let Some(first_key) = key.predecessors.first()
        {
            let last_key = last.key.as_deref().unwrap_or(first_key);
            if last_key != key.public_key {
                self.record_rotation("audit", last_key, &key.public_key);
            }
        }
    }

    /// Records a rotation of the secret or of the audit key, and goes on with the new audit key.
    pub(super) fn follow_keys(&mut self) {
        let secret_id = self.keys.secret_id();
        if secret_id != self.secret_id {
            let old_id = std::mem::replace(&mut self.secret_id, secret_id.clone());
            self.record_rotation("secret", &old_id, &secret_id);
        }
        let new_key = self.keys.audit_key();
        if new_key.public_key != self.audit_key.public_key {
            let old_key = self.audit_key.clone();
            self.record_rotation("audit", &old_key.public_key, &new_key.public_key);
            self.checkpoint();
            // The new key signs at once, since until then a thief of the old one can rewrite the chain.
            self.audit_key = new_key;
            self.checkpoint();
        }
    }

    fn record_rotation(&mut self, kind: &str, from: &str, to: &str) {
        let record = Record::KeyRotated(KeyRotated {
            kind: kind.into(),
            from: from.into(),
            to: to.into(),
        });
        self.append(record.type_name(), &record.members(), Timestamp::now());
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
        let key = &self.audit_key;
        let is_first_key = key.predecessors.is_empty();
        let record = Record::Checkpoint(Checkpoint {
            chain: self.name.as_str().into(),
            head: self.head.as_str().into(),
            signature: key.sign(&text).into(),
            key: (!is_first_key).then(|| key.public_key.as_str().into()),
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
