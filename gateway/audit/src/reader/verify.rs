//! Checking a trail with its public keys alone.

use std::fs;
use std::ops::Range;

use foldhash::HashSet;
use mcp_pep_common::encoding::{base64, hex, sha256};

use super::chain_report::{ChainReport, Flaw, FlawKind, KeyChange};
use super::lines::ChainLines;
use super::public_keys::PublicKeys;
use super::{Progress, StoredRecord, TrailError, TrailReader};
use crate::format::{MAX_UNSIGNED_RECORDS, signed_text, split_hash};
use crate::record::{
    Checkpoint, Members, Pairs, RecordType, Reload, Retention, ServerFields, Start, Text, key_of,
};

/// The values that `seq` may have. The upper bound keeps arithmetic on it from overflowing.
const VALID_SEQ: Range<u64> = 1..1 << 62;

/// Checks each chain up to its first flaw. `public_keys` has the keys in base64url, oldest first
/// and one to a line. `known_heads` are hashes to look for.
pub fn verify(
    trail: &TrailReader,
    public_keys: &str,
    known_heads: &[String],
    progress: Progress<'_>,
) -> Result<Vec<ChainReport>, TrailError> {
    let public_keys = PublicKeys::parse(public_keys)?;
    let mut reports = Vec::new();
    for segments in trail.chains() {
        let verifier = ChainVerifier::new(trail, &public_keys);
        reports.push(verifier.run(ChainLines::new(segments), known_heads, progress)?);
    }
    Ok(reports)
}

/// The state of the check of one chain.
struct ChainVerifier<'a> {
    trail: &'a TrailReader,
    public_keys: &'a PublicKeys,
    /// The position of the key that signed the last checkpoint.
    signer: Option<usize>,
    report: ChainReport,
    /// The last record that retention removed, according to a signed `retention` record.
    removed_through: u64,
    /// The `through` of a `retention` record that no checkpoint has signed yet, or 0.
    unsigned_removal: u64,
    /// The first and last record between the last checkpoint and the one before it.
    last_signed_run: Option<(u64, u64)>,
    /// The digests of the policies whose stored text has been checked.
    verified_policies: HashSet<String>,
}

impl<'a> ChainVerifier<'a> {
    fn new(trail: &'a TrailReader, public_keys: &'a PublicKeys) -> Self {
        Self {
            trail,
            public_keys,
            signer: None,
            report: ChainReport::default(),
            removed_through: 0,
            unsigned_removal: 0,
            last_signed_run: None,
            verified_policies: HashSet::default(),
        }
    }

    fn run(
        mut self,
        mut lines: ChainLines<'_>,
        known_heads: &[String],
        progress: Progress<'_>,
    ) -> Result<ChainReport, TrailError> {
        let mut first_file = None;
        while self.report.flaw.is_none() && lines.advance(progress)? {
            if !lines.is_complete {
                self.report.torn.push(lines.path().into());
                continue;
            }
            first_file.get_or_insert(lines.path());
            if let Err(kind) = self.verify_line(&lines) {
                self.report.flaw = Some(Flaw {
                    record: self.report.last + 1,
                    file: lines.path().into(),
                    line: lines.line_number,
                    what: kind.to_string(),
                });
            }
            if known_heads.contains(&self.report.head) {
                self.report.known_heads.push(self.report.head.clone());
            }
        }
        if self.report.flaw.is_none()
            && let Err(kind) = self.verify_chain_start()
        {
            self.report.flaw = Some(Flaw {
                record: self.removed_through + 1,
                file: first_file.unwrap_or(lines.path()).into(),
                line: 1,
                what: kind.to_string(),
            });
        }
        self.report.chain = lines.chain_name().to_owned();
        Ok(self.report)
    }

    /// Checks that retention accounts for every record before the first on hand. This comes last,
    /// since a `retention` record is newer than those that it removes.
    fn verify_chain_start(&self) -> Result<(), FlawKind> {
        if self.report.first == 0 {
            return Err(FlawKind::NoRecords);
        }
        let first_expected = self.removed_through + 1;
        if self.report.first > first_expected {
            return Err(FlawKind::RecordsRemoved {
                first: first_expected,
                last: self.report.first - 1,
            });
        }
        Ok(())
    }

    /// Checks the current line. If it is sound, it becomes the report's last record.
    fn verify_line(&mut self, lines: &ChainLines<'_>) -> Result<(), FlawKind> {
        let record = StoredRecord::parse(&lines.line).ok_or(FlawKind::NotARecord)?;
        record
            .check_format(lines.path())
            .map_err(FlawKind::NewerFormat)?;
        let Some(seq) = record.seq().filter(|seq| VALID_SEQ.contains(seq)) else {
            return Err(FlawKind::NotARecord);
        };
        let (hashed_text, stated_hash) = split_hash(&lines.line).ok_or(FlawKind::NotARecord)?;
        let record_type = record.record_type();
        let is_checkpoint = record_type == Some(RecordType::Checkpoint);
        if lines.line_number == 1 && !is_checkpoint {
            return Err(FlawKind::NoOpeningCheckpoint);
        }

        // The first record on hand is a checkpoint, which states the hash before it.
        if self.report.first == 0 {
            self.report.first = seq;
            self.report.last = seq - 1;
            self.report.head = Checkpoint::from_object(record.root()).head.into();
        }
        if seq != self.report.last + 1 {
            return Err(FlawKind::OutOfSequence { seq });
        }
        let hash = base64(sha256([self.report.head.as_bytes(), hashed_text].concat()));
        if hash.as_bytes() != stated_hash {
            return Err(FlawKind::WrongHash);
        }

        let time = record.time().unwrap_or_default();
        if is_checkpoint {
            let checkpoint = Checkpoint::from_object(record.root());
            let text = signed_text(lines.chain_name(), seq, &time, &self.report.head);
            let signer = self.verify_signature(&text, &checkpoint)?;
            self.follow_signer(signer, seq, &time)?;
            self.mark_signed(seq, lines.line_number == 1);
        } else {
            self.verify_unsigned_record(&record, record_type, seq)?;
        }

        self.report.last = seq;
        self.report.head = hash;
        self.report.last_time.clear();
        self.report.last_time.push_str(&time);
        Ok(())
    }

    /// Returns the position of the key that signed.
    fn verify_signature(&self, text: &str, checkpoint: &Checkpoint) -> Result<usize, FlawKind> {
        let keys = self.public_keys;
        let likely = self.signer.unwrap_or_default();
        if let Some(signer) = keys.signer_of(text, &checkpoint.signature, likely) {
            return Ok(signer);
        }
        if checkpoint
            .key
            .as_ref()
            .is_some_and(|key| !keys.contains(key))
        {
            return Err(FlawKind::UnknownKey);
        }
        match self.report.signed_through {
            0 => Err(FlawKind::WrongKey),
            signed_through => Err(FlawKind::WrongSignature { signed_through }),
        }
    }

    /// Notes which key signed. A chain never goes back to an earlier key, or a thief of that key
    /// could add to it.
    fn follow_signer(&mut self, signer: usize, seq: u64, time: &str) -> Result<(), FlawKind> {
        match self.signer.replace(signer) {
            Some(previous) if signer < previous => return Err(FlawKind::OlderKey),
            Some(previous) if signer > previous => self.report.key_changes.push(KeyChange {
                record: seq,
                time: time.to_owned(),
            }),
            _ => {}
        }
        self.report.ends_under_old_key = !self.public_keys.is_newest(signer);
        Ok(())
    }

    /// Notes that the checkpoint `seq` has signed the records before it.
    fn mark_signed(&mut self, seq: u64, starts_file: bool) {
        // A gateway that starts signs whatever it finds, so a file's first line vouches for no
        // removal.
        if !starts_file {
            self.removed_through = self.removed_through.max(self.unsigned_removal);
        }
        self.unsigned_removal = 0;

        let run_start = self.report.first.max(self.report.signed_through + 1);
        let run_end = seq - 1;
        self.last_signed_run = (run_start <= run_end).then_some((run_start, run_end));
        self.report.signed_through = seq;
    }

    /// Checks what a record other than a checkpoint says.
    fn verify_unsigned_record(
        &mut self,
        record: &StoredRecord<'_>,
        record_type: Option<RecordType>,
        seq: u64,
    ) -> Result<(), FlawKind> {
        let signed_through = self.report.signed_through;
        if seq - signed_through > MAX_UNSIGNED_RECORDS {
            return Err(FlawKind::CheckpointsRemoved { signed_through });
        }
        match record_type {
            Some(RecordType::Decision) => {
                if let Some(digest) = record.text(key_of!(ServerFields, policy)) {
                    self.verify_policy(&digest)?;
                }
            }
            Some(RecordType::Start) => {
                // After an orderly stop, the checkpoint before a start has no records to sign.
                if let Some(run) = self.last_signed_run.take() {
                    self.report.signed_late.push(run);
                }
                let start = Start::from_object(record.root());
                self.verify_policies(&start.policies)?;
            }
            Some(RecordType::Reload) => {
                self.last_signed_run = None;
                let reload = Reload::from_object(record.root());
                if let Some(policies) = &reload.policies {
                    self.verify_policies(policies)?;
                }
            }
            Some(RecordType::Retention) => {
                let retention = Retention::from_object(record.root());
                self.unsigned_removal = retention.through.min(seq);
            }
            _ => {}
        }
        Ok(())
    }

    fn verify_policies(&mut self, policies: &Pairs<Text>) -> Result<(), FlawKind> {
        for (_server, digest) in &policies.0 {
            self.verify_policy(digest)?;
        }
        Ok(())
    }

    /// Checks that the folder has a policy's text with this digest.
    fn verify_policy(&mut self, digest: &str) -> Result<(), FlawKind> {
        // An endpoint has no policy, so its own records have an empty digest.
        if digest.is_empty() || self.verified_policies.contains(digest) {
            return Ok(());
        }
        let path = self.trail.policy_path(digest);
        // A digest that is not hex could name a file outside the folder, so it is not opened.
        let is_hex = digest.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_intact = is_hex && fs::read(&path).is_ok_and(|text| hex(sha256(text)) == digest);
        if !is_intact {
            return Err(FlawKind::PolicyChanged { path });
        }
        self.verified_policies.insert(digest.to_owned());
        Ok(())
    }
}
