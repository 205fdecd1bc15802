//! One parsed line of the trail.

use std::borrow::Cow;
use std::path::Path;

use mcp_pep_wire::json::{Depth, Document, Value};

use super::TrailError;
use crate::format::FORMAT_VERSION;
use crate::record::{Record, RecordType};

/// A line that nests deeper than this is not a record.
const MAX_DEPTH: usize = 16;

/// One line of the trail, as it is stored.
pub struct StoredRecord<'a>(Document<'a>);

impl<'a> StoredRecord<'a> {
    /// Returns `None` if the line is not strict JSON.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let document = Document::parse(line, Depth::whole(MAX_DEPTH)).ok()?;
        Some(Self(document))
    }

    /// Returns the record as its type declares it, or `None` for a type that this version does not
    /// know.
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

    /// Returns whether the record's `type` is `type_name`.
    pub fn is(&self, type_name: &str) -> bool {
        self.type_name().as_deref() == Some(type_name)
    }

    pub fn into_owned(self) -> StoredRecord<'static> {
        StoredRecord(self.0.into_owned())
    }

    pub(super) fn seq(&self) -> Option<u64> {
        self.number("seq")
    }

    /// Returns the record's `type` as it is stored, even if this version does not know it.
    pub fn type_name(&self) -> Option<Cow<'_, str>> {
        self.text("type")
    }

    /// Returns when the record was written, in the form of RFC 3339.
    pub fn time(&self) -> Option<Cow<'_, str>> {
        self.text("time")
    }

    /// Returns `None` for a type that this version does not know.
    pub fn record_type(&self) -> Option<RecordType> {
        RecordType::of(self.root())
    }

    /// Fails if the record's format is newer than this version's. `path` is the record's file.
    pub(super) fn check_format(&self, path: &Path) -> Result<(), TrailError> {
        match self.number("v") {
            Some(version) if version > FORMAT_VERSION => {
                Err(TrailError::Format(path.into(), version))
            }
            _ => Ok(()),
        }
    }
}
