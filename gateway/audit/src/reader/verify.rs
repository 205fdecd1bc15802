//! Checking a trail with its public key alone.

use std::path::PathBuf;

use aws_lc_rs::signature::{ED25519, ED25519_PUBLIC_KEY_LEN, UnparsedPublicKey};
use foldhash::HashSet;
use mcp_pep_common::encoding::{base64, from_base64, hex, sha256};

use super::lines::ChainLines;
use super::{Progress, StoredRecord, TrailError, TrailReader};
use crate::format::{MAX_UNSIGNED_RECORDS, signed_text, split_hash};
use crate::record::{
    Checkpoint, Members, Pairs, RecordType, Reload, Retention, ServerFields, Start, Text, key_of,
};

#[derive(Debug, Default)]
pub struct ChainReport {
    pub chain: String,
    pub first: u64,
    /// The last record that verified, and its hash.
    pub last: u64,
    pub head: String,
    pub last_time: String,
    /// The last checkpoint. Records after it are chained but not signed.
    pub signed_through: u64,
    /// Runs of records that a crash left unsigned until the next start.
    pub signed_late: Vec<(u64, u64)>,
    /// Files that end in part of a line, as a crash leaves them.
    pub torn: Vec<PathBuf>,
    /// Those of the hashes kept from an earlier run that this chain holds.
    pub known_heads: Vec<String>,
    pub flaw: Option<Flaw>,
}

/// The first thing wrong in a chain.
#[derive(Debug)]
pub struct Flaw {
    pub record: u64,
    pub file: PathBuf,
    pub line: u64,
    pub what: String,
}

pub fn verify(
    trail: &TrailReader,
    public_key: &str,
    known_heads: &[String],
    progress: Progress<'_>,
) -> Result<Vec<ChainReport>, TrailError> {
    let public_key =
        from_base64(public_key.trim()).filter(|key| key.len() == ED25519_PUBLIC_KEY_LEN);
    let public_key = UnparsedPublicKey::new(&ED25519, public_key.ok_or(TrailError::PublicKey)?);
    let mut reports = Vec::new();
    for mut lines in trail.chains() {
        let mut verifier = ChainVerifier {
            trail,
            public_key: &public_key,
            report: ChainReport::default(),
            removed_through: 0,
            unsigned_removal: 0,
            last_signed_run: None,
            verified_policies: HashSet::default(),
        };
        let mut start = None;
        while verifier.report.flaw.is_none() && lines.advance(progress)? {
            if !lines.is_complete {
                verifier.report.torn.push(lines.path().into());
                continue;
            }
            start.get_or_insert_with(|| lines.path().to_owned());
            if let Err(what) = verifier.verify_line(&lines) {
                verifier.report.flaw = Some(Flaw {
                    record: verifier.report.last + 1,
                    file: lines.path().into(),
                    line: lines.line_number,
                    what,
                });
            }
            verifier.report.known_heads.extend(
                known_heads
                    .iter()
                    .find(|known| **known == verifier.report.head)
                    .cloned(),
            );
        }
        let mut report = verifier.report;
        if report.flaw.is_none() && report.first > verifier.removed_through + 1 {
            let (record, last) = (verifier.removed_through + 1, report.first - 1);
            let what = format!(
                "records {record} to {last} were removed, and not by the retention setting"
            );
            report.flaw = Some(Flaw {
                record,
                file: start.unwrap_or_default(),
                line: 1,
                what,
            });
        }
        if report.flaw.is_none() && report.first == 0 {
            let what = "this chain's files hold no record".into();
            report.flaw = Some(Flaw {
                record: 1,
                file: lines.path().into(),
                line: 1,
                what,
            });
        }
        report.chain = lines
            .segment
            .map(|segment| segment.chain.clone())
            .unwrap_or_default();
        reports.push(report);
    }
    Ok(reports)
}

struct ChainVerifier<'a> {
    trail: &'a TrailReader,
    public_key: &'a UnparsedPublicKey<Vec<u8>>,
    report: ChainReport,
    /// The last record that retention says it removed, and the same where no checkpoint vouches for it yet.
    removed_through: u64,
    unsigned_removal: u64,
    /// The records between the last checkpoint and the one before it.
    last_signed_run: Option<(u64, u64)>,
    verified_policies: HashSet<String>,
}

impl ChainVerifier<'_> {
    fn verify_line(&mut self, lines: &ChainLines<'_>) -> Result<(), String> {
        let not_a_record = || "this line is not a record: it was edited or put in".to_owned();
        let record = StoredRecord::parse(&lines.line).ok_or_else(not_a_record)?;
        record
            .check_format(lines.path())
            .map_err(|error| error.to_string())?;
        let (seq, (hashed, hash)) = record
            .seq()
            .filter(|seq| (1..1 << 62).contains(seq))
            .zip(split_hash(&lines.line))
            .ok_or_else(not_a_record)?;
        let (report, kind) = (&mut self.report, record.record_type());
        if lines.line_number == 1 && kind != Some(RecordType::Checkpoint) {
            return Err("the checkpoint that starts every file was removed or moved".into());
        }
        if report.first == 0 {
            (report.first, report.last) = (seq, seq - 1);
            report.head = Checkpoint::from_object(record.root()).head.into();
        }
        if seq != report.last + 1 {
            return Err(format!(
                "record {seq} stands in its place: records were removed, reordered or put in"
            ));
        }
        let head = base64(sha256([report.head.as_bytes(), hashed].concat()));
        if head.as_bytes() != hash {
            return Err("this record was edited: it does not match its hash".into());
        }
        let time = record.time().unwrap_or_default();
        match kind {
            Some(RecordType::Checkpoint) => {
                let chain = lines
                    .segment
                    .map(|segment| segment.chain.as_str())
                    .unwrap_or_default();
                let checkpoint = Checkpoint::from_object(record.root());
                let signature = from_base64(&checkpoint.signature).unwrap_or_default();
                if self
                    .public_key
                    .verify(
                        signed_text(chain, seq, &time, &report.head).as_bytes(),
                        &signature,
                    )
                    .is_err()
                {
                    return Err(match report.signed_through {
                        0 => "this checkpoint was not signed by this key: the key is wrong, or the trail is forged".into(),
                        good => format!("this checkpoint's signature fails: records after {good} were rewritten"),
                    });
                }
                // A gateway that starts signs whatever it finds, so a file's first line vouches for no removal.
                let removal = std::mem::take(&mut self.unsigned_removal);
                if lines.line_number > 1 {
                    self.removed_through = self.removed_through.max(removal);
                }
                let run = (report.first.max(report.signed_through + 1), seq - 1);
                self.last_signed_run = Some(run).filter(|(first, last)| first <= last);
                report.signed_through = seq;
            }
            _ if seq - report.signed_through > MAX_UNSIGNED_RECORDS => {
                return Err(format!(
                    "checkpoints after record {} were removed",
                    report.signed_through
                ));
            }
            Some(RecordType::Retention) => {
                self.unsigned_removal = Retention::from_object(record.root()).through.min(seq)
            }
            Some(RecordType::Start) => {
                report.signed_late.extend(self.last_signed_run.take());
                self.verify_policies(&Start::from_object(record.root()).policies)?;
            }
            Some(RecordType::Reload) => {
                self.last_signed_run = None;
                if let Some(policies) = Reload::from_object(record.root()).policies {
                    self.verify_policies(&policies)?;
                }
            }
            Some(RecordType::Decision) => {
                if let Some(digest) = record.text(key_of!(ServerFields, policy)) {
                    self.verify_policy(&digest)?;
                }
            }
            _ => {}
        }
        (self.report.last, self.report.head) = (seq, head);
        time.as_ref().clone_into(&mut self.report.last_time);
        Ok(())
    }

    fn verify_policies(&mut self, policies: &Pairs<Text>) -> Result<(), String> {
        for (_, digest) in &policies.0 {
            self.verify_policy(digest)?;
        }
        Ok(())
    }

    fn verify_policy(&mut self, digest: &str) -> Result<(), String> {
        if self.verified_policies.contains(digest) {
            return Ok(());
        }
        let path = self.trail.policy_path(digest);
        let is_digest = digest.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !is_digest || !std::fs::read(&path).is_ok_and(|text| hex(sha256(text)) == digest) {
            return Err(format!(
                "the policy that it names, {}, was edited or removed",
                path.display()
            ));
        }
        self.verified_policies.insert(digest.to_owned());
        Ok(())
    }
}
