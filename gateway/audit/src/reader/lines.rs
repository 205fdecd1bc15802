//! Reading the trail back, a line at a time.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use mcp_pep_wire::json::{Depth, Document, Value};

use super::Filter;
use crate::folder::{Segment, list_segments};
use crate::format::{FORMAT_VERSION, split_hash};
use crate::policy_text::PolicyText;
use crate::record::{Record, RecordType};

/// No record comes near this, so a longer line is damage and is not held in memory.
const MAX_LINE_BYTES: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum TrailError {
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, io::Error),
    #[error("there is no audit trail in {0}")]
    Empty(PathBuf),
    #[error("{0} has records of format {1}, which this version cannot read")]
    Format(PathBuf, u64),
    #[error("the public key is neither what `mcp-pep audit key` prints nor a file that holds that")]
    PublicKey,
    #[error("cannot print the records")]
    Output(#[from] io::Error),
}

/// Told how many more bytes have been read.
pub type Progress<'a> = &'a mut dyn FnMut(u64);

/// One line of the trail, as it is stored.
pub struct StoredRecord<'a>(Document<'a>);

impl<'a> StoredRecord<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        Document::parse(line, Depth::whole(16)).ok().map(Self)
    }

    /// The record as its type declares it, or `None` for a type that this version does not know.
    pub fn typed(&self) -> Option<Record> {
        Record::read(self.root())
    }

    pub fn root(&self) -> Value<'_> {
        self.0.root()
    }

    pub fn text(&self, key: &str) -> Option<Cow<'_, str>> {
        self.root().get(key)?.text()
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.root().get(key)?.raw().parse().ok()
    }

    pub fn is(&self, kind: &str) -> bool {
        self.text("type").as_deref() == Some(kind)
    }

    pub fn into_owned(self) -> StoredRecord<'static> {
        StoredRecord(self.0.into_owned())
    }

    pub(super) fn seq(&self) -> Option<u64> {
        self.number("seq")
    }

    pub(super) fn time(&self) -> Option<Cow<'_, str>> {
        self.text("time")
    }

    pub(super) fn record_type(&self) -> Option<RecordType> {
        RecordType::of(self.root())
    }

    pub(super) fn check_format(&self, path: &Path) -> Result<(), TrailError> {
        self.number("v")
            .filter(|format| *format > FORMAT_VERSION)
            .map_or(Ok(()), |format| {
                Err(TrailError::Format(path.into(), format))
            })
    }
}

pub struct TrailReader {
    pub(super) folder: PathBuf,
    pub(super) segments: Vec<Segment>,
}

impl TrailReader {
    pub fn open(folder: &Path) -> Result<Self, TrailError> {
        match list_segments(folder) {
            Ok(segments) if !segments.is_empty() => Ok(Self {
                folder: folder.into(),
                segments,
            }),
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(TrailError::Read(folder.into(), error))
            }
            _ => Err(TrailError::Empty(folder.into())),
        }
    }

    pub fn size(&self) -> u64 {
        self.segments
            .iter()
            .filter_map(|segment| segment.path.metadata().ok())
            .map(|file| file.len())
            .sum()
    }

    pub fn policy_path(&self, digest: &str) -> PathBuf {
        PolicyText::path(&self.folder, digest)
    }

    pub(super) fn chains(&self) -> impl Iterator<Item = ChainLines<'_>> {
        self.segments
            .chunk_by(|left, right| left.chain == right.chain)
            .map(ChainLines::new)
    }

    /// Hands `found` each record that passes `filter`, the chains merged by time, until it returns
    /// false. Returns how many lines were not records.
    pub fn search(
        &self,
        filter: &Filter,
        progress: Progress<'_>,
        mut on_match: impl FnMut(StoredRecord<'_>) -> io::Result<bool>,
    ) -> Result<u64, TrailError> {
        let mut chains = Vec::new();
        for mut chain in self.chains() {
            if chain.advance(progress)? {
                chains.push((chain, filter.matcher()));
            }
        }
        let mut unreadable = 0;
        while let Some((index, (chain, matcher))) = chains
            .iter_mut()
            .enumerate()
            .min_by(|(_, left), (_, right)| left.0.time().cmp(right.0.time()))
        {
            if chain.is_complete && matcher.might_match(&chain.line) {
                match StoredRecord::parse(&chain.line) {
                    Some(record) => {
                        record.check_format(chain.path())?;
                        if matcher.matches(&record) && !on_match(record)? {
                            break;
                        }
                    }
                    None => unreadable += 1,
                }
            }
            if !chain.advance(progress)? {
                chains.swap_remove(index);
            }
        }
        Ok(unreadable)
    }
}

/// The lines of one chain, across its files.
pub(super) struct ChainLines<'a> {
    unopened: VecDeque<&'a Segment>,
    pub(super) segment: Option<&'a Segment>,
    reader: Option<BufReader<File>>,
    pub(super) line: Vec<u8>,
    pub(super) line_number: u64,
    /// False for a file's last line if it has no line end.
    pub(super) is_complete: bool,
}

impl<'a> ChainLines<'a> {
    fn new(segments: &'a [Segment]) -> Self {
        Self {
            unopened: segments.iter().collect(),
            segment: None,
            reader: None,
            line: Vec::new(),
            line_number: 0,
            is_complete: false,
        }
    }

    pub(super) fn path(&self) -> &'a Path {
        self.segment.map_or(Path::new(""), |segment| &segment.path)
    }

    /// The text from the record's time on, which is enough to sort by.
    fn time(&self) -> &[u8] {
        self.line
            .splitn(3, |byte| *byte == b',')
            .nth(2)
            .unwrap_or_default()
    }

    pub(super) fn advance(&mut self, progress: Progress<'_>) -> Result<bool, TrailError> {
        self.line.clear();
        loop {
            let read = self.reader.as_mut().map(|reader| {
                reader
                    .take(MAX_LINE_BYTES)
                    .read_until(b'\n', &mut self.line)
            });
            let length = read
                .transpose()
                .map_err(|error| TrailError::Read(self.path().into(), error))?;
            if let Some(length @ 1..) = length {
                progress(length as u64);
                self.is_complete = self.line.pop_if(|end| *end == b'\n').is_some()
                    || length as u64 == MAX_LINE_BYTES;
                self.line_number += 1;
                return Ok(true);
            }
            let Some(segment) = self.unopened.pop_front() else {
                return Ok(false);
            };
            let file = File::open(&segment.path)
                .map_err(|error| TrailError::Read(segment.path.clone(), error))?;
            (self.segment, self.reader, self.line_number) = (
                Some(segment),
                Some(BufReader::with_capacity(1 << 17, file)),
                0,
            );
        }
    }
}

/// The number and hash of a file's last whole record.
pub fn last_record(path: &Path) -> io::Result<Option<(u64, String)>> {
    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    let seq_and_hash = |line: &[u8]| {
        let line = line.strip_suffix(b"\n")?;
        Some((
            StoredRecord::parse(line)?.seq()?,
            String::from_utf8(split_hash(line)?.1.to_vec()).ok()?,
        ))
    };
    for window in [1 << 16, MAX_LINE_BYTES, size] {
        let mut tail = Vec::new();
        file.seek(SeekFrom::Start(size.saturating_sub(window)))?;
        file.read_to_end(&mut tail)?;
        if let Some(last) = tail
            .split_inclusive(|byte| *byte == b'\n')
            .rev()
            .find_map(seq_and_hash)
        {
            return Ok(Some(last));
        }
    }
    Ok(None)
}
