//! Places in a trail. Its files only grow, so a place keeps its meaning.

use std::fmt;

use crate::folder::Segment;
use crate::record::Text;

/// A place between two lines of a chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    pub(super) chain: Text,
    pub(super) file: u64,
    pub(super) offset: u64,
}

/// Where a reading goes on: a position in each chain that has more to read. Its text fits in a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor(pub(super) Vec<Position>);

impl Position {
    pub(super) fn new(segment: &Segment, offset: u64) -> Self {
        Self {
            chain: Text::from(&segment.chain),
            file: segment.number,
            offset,
        }
    }

    pub(super) fn is_in(&self, segment: &Segment) -> bool {
        self.file == segment.number && self.chain == segment.chain
    }

    fn parse(text: &str) -> Option<Self> {
        let (rest, offset) = text.rsplit_once('.')?;
        let (chain, file) = rest.rsplit_once('.')?;
        Some(Self {
            chain: chain.into(),
            file: file.parse().ok()?,
            offset: offset.parse().ok()?,
        })
    }
}

impl Cursor {
    /// Reads what `to_string` wrote. The text is only compared with the names of the trail's files,
    /// and never opened as a path.
    pub fn parse(text: &str) -> Option<Self> {
        let positions: Option<_> = text.split('/').map(Position::parse).collect();
        positions.map(Self)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for Position {
            chain,
            file,
            offset,
        } in &self.0
        {
            write!(out, "{separator}{chain}.{file}.{offset}")?;
            separator = "/";
        }
        Ok(())
    }
}
