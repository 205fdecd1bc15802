//! A trail in a temporary folder, and the means to write, read and edit it.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use mcp_pep_audit::policy_text::PolicyText;
use mcp_pep_audit::reader::{ChainReport, Filter, StoredRecord, TrailReader, verify};
use mcp_pep_audit::record::{Decision, Outcome, OutcomeKind, Record, Verdict};
use mcp_pep_audit::writer::{AuditConfig, AuditMetrics, DiskReserve, Trail};
use mcp_pep_auth::keys::Keys;
use mcp_pep_common::encoding::{base64, sha256};
use mcp_pep_policy::yaml::Source;
use tempfile::TempDir;

pub(crate) struct TestEnv {
    state_dir: TempDir,
    pub(crate) keys: Arc<Keys>,
}

impl TestEnv {
    pub(crate) fn new() -> Self {
        let state_dir = TempDir::new().unwrap();
        let keys = Keys::load_or_create(&state_dir.path().join("keys.json")).unwrap();
        Self {
            state_dir,
            keys: Arc::new(keys),
        }
    }

    pub(crate) fn keys_file(&self) -> PathBuf {
        self.state_dir.path().join("keys.json")
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.state_dir.path().join("audit")
    }

    /// Opens the trail, as a gateway does when it starts. No thread runs yet.
    pub(crate) fn open(&self) -> Trail {
        self.open_with(AuditConfig {
            stdout: false,
            retention: None,
            file_size: 64 << 20,
        })
    }

    pub(crate) fn open_with(&self, config: AuditConfig) -> Trail {
        let reserve = DiskReserve::in_folder(self.state_dir.path());
        let metrics = AuditMetrics::default();
        Trail::open(self.folder(), config, self.keys.clone(), reserve, metrics).unwrap()
    }

    /// Writes a new file: a checkpoint, then `records`. Nothing signs them, as after a crash.
    pub(crate) fn write(&self, records: &[Record]) {
        append_and_flush(&self.open(), records);
    }

    /// Writes a new file: a checkpoint, then `records`, then the checkpoint of a shutdown.
    pub(crate) fn write_signed(&self, records: &[Record]) {
        let trail = self.open();
        append_and_flush(&trail, records);
        close(trail);
    }

    /// The trail's files, in order.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.folder()).unwrap();
        let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        files.retain(|path| path.extension().is_some_and(|end| end == "jsonl"));
        files.sort();
        files
    }

    pub(crate) fn lines(&self, file: usize) -> Vec<String> {
        let text = fs::read_to_string(&self.files()[file]).unwrap();
        text.split_terminator('\n').map(String::from).collect()
    }

    pub(crate) fn edit(&self, file: usize, change: impl FnOnce(&mut Vec<String>)) {
        let mut lines = self.lines(file);
        change(&mut lines);
        let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
        fs::write(&self.files()[file], text).unwrap();
    }

    /// Adds the start of a line to a file, as a crash can.
    pub(crate) fn tear(&self, file: usize) {
        let path = &self.files()[file];
        let text = fs::read_to_string(path).unwrap();
        fs::write(path, text + r#"{"v":1,"seq":"#).unwrap();
    }

    pub(crate) fn reader(&self) -> TrailReader {
        TrailReader::open(&self.folder()).unwrap()
    }

    pub(crate) fn search(&self, filter: &Filter) -> Vec<StoredRecord<'static>> {
        let mut records = Vec::new();
        let unreadable = self.reader().search(filter, &mut |_| {}, |record| {
            records.push(record.into_owned());
            Ok(true)
        });
        assert_eq!(unreadable.unwrap(), 0);
        records
    }

    /// Every stored record but the checkpoints.
    pub(crate) fn records(&self) -> Vec<Record> {
        let stored = self.search(&Filter::default());
        let mut records: Vec<_> = stored.iter().map(|line| line.typed().unwrap()).collect();
        records.retain(|record| !matches!(record, Record::Checkpoint(_)));
        records
    }

    pub(crate) fn verify_chains(&self, known_heads: &[String]) -> Vec<ChainReport> {
        let key = self.keys.audit_public_keys();
        verify(&self.reader(), &key, known_heads, &mut |_| {}).unwrap()
    }

    /// The report on the trail's only chain.
    pub(crate) fn verify(&self) -> ChainReport {
        let mut reports = self.verify_chains(&[]);
        assert_eq!(reports.len(), 1);
        reports.remove(0)
    }

    /// The flaw as `record: text`, or `ok`.
    pub(crate) fn verdict(&self) -> String {
        match self.verify().flaw {
            Some(flaw) => format!("{}: {}", flaw.record, flaw.what),
            None => "ok".into(),
        }
    }
}

pub(crate) fn append_and_flush(trail: &Trail, records: &[Record]) {
    for record in records {
        trail.append(record);
    }
    assert!(trail.flush());
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().build().unwrap().block_on(future)
}

/// Shuts the trail down, and waits until its threads have released the chain's lock.
pub(crate) fn close(trail: Trail) {
    let mut trail = Arc::new(trail);
    block_on(trail.start_threads().unwrap().close());
    while let Err(shared) = Arc::try_unwrap(trail) {
        trail = shared;
        std::thread::yield_now();
    }
}

/// A top-level member of a line, which must be a string.
pub(crate) fn member(line: &str, key: &str) -> String {
    let record = StoredRecord::parse(line.as_bytes()).unwrap();
    record.text(key).unwrap().into_owned()
}

/// A line without its `hash` member and closing brace.
pub(crate) fn hashed_text(line: &str) -> &str {
    line.rsplit_once(r#","hash":""#).unwrap().0
}

/// Works out a file's hashes afresh, as docs/audit.md describes them. This needs no key.
pub(crate) fn rehash(lines: &mut [String]) {
    let mut previous = member(&lines[0], "head");
    for line in lines {
        let text = hashed_text(line);
        previous = base64(sha256(format!("{previous}{text}")));
        *line = format!(r#"{text},"hash":"{previous}"}}"#);
    }
}

pub(crate) fn source(text: &str) -> Source {
    Source {
        name: "policy.yaml".into(),
        text: text.into(),
    }
}

pub(crate) fn policy_text() -> PolicyText {
    PolicyText::new(&[source("rules: []")])
}

pub(crate) fn decision(call_id: &str, tool: &str, verdict: Verdict) -> Record {
    Record::Decision(Box::new(Decision {
        call_id: call_id.into(),
        tool: Some(tool.into()),
        decision: Some(verdict),
        ..Decision::default()
    }))
}

pub(crate) fn outcome(call_id: &str) -> Record {
    Record::Outcome(Outcome {
        call_id: call_id.into(),
        outcome: Some(OutcomeKind::Result),
        ..Outcome::default()
    })
}
