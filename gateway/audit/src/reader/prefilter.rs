//! Skipping lines without parsing them.

use std::ops::Range;

use memchr::memmem::Finder;
use memchr::{memchr, memrchr};

use super::blocks::Block;
use crate::format::leading_type;

/// Quick tests of unparsed lines. A line that fails one is skipped, and the default has none.
#[derive(Default)]
pub struct Prefilter {
    types: &'static [&'static str],
    /// The texts that a line must contain. The longest comes first, since it is likely the rarest.
    needles: Vec<Finder<'static>>,
    /// The texts of which a line must contain one.
    alternatives: Vec<Finder<'static>>,
}

impl Prefilter {
    pub fn of_types(types: &'static [&'static str]) -> Self {
        Self {
            types,
            ..Self::default()
        }
    }

    /// Requires that a line contains `text`, whatever the case of its ASCII letters.
    pub fn require(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let needle = Finder::new(&text.to_ascii_lowercase()).into_owned();
        let longer = |other: &Finder<'_>| other.needle().len() > text.len();
        let index = self.needles.partition_point(longer);
        self.needles.insert(index, needle);
    }

    /// Requires that a line contains one of `texts`, exactly. It replaces any such list before it.
    pub fn require_any_of(&mut self, texts: &[&'static str]) {
        self.alternatives = texts.iter().map(|text| Finder::new(*text)).collect();
    }

    pub(super) fn passing_lines(&self, block: &Block) -> Vec<Range<usize>> {
        let mut lines = match self.needles.split_first() {
            None => match self.alternatives.as_slice() {
                [only] => lines_containing(&block.bytes, only),
                _ => block.line_ranges().collect(),
            },
            Some((first, others)) => {
                let lower_case = block.bytes.to_ascii_lowercase();
                let mut lines = lines_containing(&lower_case, first);
                lines.retain(|range| {
                    let line = lower_case.get(range.clone()).unwrap_or_default();
                    others.iter().all(|needle| needle.find(line).is_some())
                });
                lines
            }
        };
        if !self.alternatives.is_empty() {
            lines.retain(|range| {
                let line = block.line(range.clone());
                let mut alternatives = self.alternatives.iter();
                alternatives.any(|text| text.find(line).is_some())
            });
        }
        if !self.types.is_empty() {
            lines.retain(|range| {
                let found = leading_type(block.line(range.clone()));
                self.types.iter().any(|name| found == Some(name.as_bytes()))
            });
        }
        lines
    }
}

/// Returns the ranges of the lines that contain `needle`. One search through many lines is several
/// times as fast as a search in each.
fn lines_containing(bytes: &[u8], needle: &Finder<'_>) -> Vec<Range<usize>> {
    let mut lines = Vec::new();
    let mut next_line = 0;
    while let Some(rest) = bytes.get(next_line..)
        && let Some(found) = needle.find(rest)
        && let Some((before, after)) = rest.split_at_checked(found)
        && let Some(to_line_end) = memchr(b'\n', after)
    {
        let start = next_line + memrchr(b'\n', before).map_or(0, |line_end| line_end + 1);
        let end = next_line + found + to_line_end;
        lines.push(start..end);
        next_line = end + 1;
    }
    lines
}
