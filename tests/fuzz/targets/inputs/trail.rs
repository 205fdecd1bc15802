//! The audit trail's readers, on a file that may hold anything.

use std::fs;
use std::ops::ControlFlow;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use mcp_pep_audit::activity::Activity;
use mcp_pep_audit::reader::{
    Cursor, Filter, Period, Position, Prefilter, StoredRecord, TrailError, TrailReader,
    last_record, parse_time,
};
use mcp_pep_audit::report::{Report, ReportSettings};
use tempfile::TempDir;

/// The name of the chain in `tests/gateway/audit/format-1`, which its checkpoints sign.
const CHAIN: &str = "2a553aa0";

/// A trail of one file, in a temporary folder.
pub struct TestTrail {
    pub reader: TrailReader,
    pub folder: TempDir,
    file: PathBuf,
}

impl TestTrail {
    pub fn new(bytes: &[u8]) -> Self {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join(format!("{CHAIN}-000001.jsonl"));
        fs::write(&file, bytes).unwrap();
        Self {
            reader: TrailReader::open(folder.path()).unwrap(),
            folder,
            file,
        }
    }

    pub fn search(&self, filter: &Filter) -> Result<Vec<StoredRecord<'static>>, TrailError> {
        let mut records = Vec::new();
        self.reader.search(filter, &mut |_| {}, |record| {
            records.push(record.into_owned());
            Ok(true)
        })?;
        Ok(records)
    }

    /// Reads one record, as a page of the console does. Returns the cursor of the next page too.
    pub fn page(
        &self,
        prefilter: Prefilter,
        start: Option<&Cursor>,
    ) -> (Option<(StoredRecord<'static>, Position)>, Option<Cursor>) {
        let mut reading = self
            .reader
            .newest_first(Period::default(), prefilter, start);
        let mut found = None;
        let stop = reading.read(u64::MAX, |record, position| {
            if found.is_some() {
                return ControlFlow::Break(());
            }
            found = Some((record.into_owned(), position));
            ControlFlow::Continue(())
        });
        stop.unwrap();
        (found, reading.cursor())
    }
}

pub fn check_readers(bytes: &[u8]) {
    let trail = TestTrail::new(bytes);
    last_record(&trail.file).unwrap();
    if let Ok(report) = Report::read(&trail.reader, ReportSettings::default(), &mut |_| {}) {
        report.for_each_row(|_| Ok(())).unwrap();
    }
    // A search fails only at a record of a newer format.
    let Ok(records) = trail.search(&Filter::default()) else {
        return;
    };
    for record in &records {
        record.notes();
    }
    check_pages(&trail, records);

    let mut activity = Activity::new(SignedDuration::from_mins(1), 3);
    let now: Timestamp = "2027-01-01T04:17:00Z".parse().unwrap();
    activity.refresh(&trail.reader, now).unwrap();
    assert!(activity.read(u64::MAX).unwrap());
    assert_eq!(activity.report(3).percent_read, 100);
}

/// The pages, newest first, have each record that a search finds, once.
fn check_pages(trail: &TestTrail, mut records: Vec<StoredRecord<'_>>) {
    let mut start = None;
    loop {
        let (found, next) = trail.page(Prefilter::default(), start.as_ref());
        if let Some((record, position)) = found {
            assert_eq!(record.root().raw(), records.pop().unwrap().root().raw());
            let call_id = record.text("call_id").unwrap_or_default();
            let calls = [(&*call_id, &position)].into_iter();
            assert!(trail.reader.find_outcomes(calls).read(1 << 20).unwrap());
        }
        let Some(next) = next else {
            break;
        };
        start = Some(Cursor::parse(&next.to_string()).unwrap());
    }
    assert!(records.is_empty());
}

/// A link to a page of the console has a cursor and times, which anyone can edit.
pub fn check_link(cursor: &str, time: &str) {
    parse_time(time).ok();
    if let Some(cursor) = Cursor::parse(cursor) {
        assert_eq!(Cursor::parse(&cursor.to_string()).unwrap(), cursor);
        TestTrail::new(b"{}\n{}\n").page(Prefilter::default(), Some(&cursor));
    }
}
