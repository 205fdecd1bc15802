//! Finding and replacing what detectors match, in text and in every string of a JSON value.

mod escapes;
mod expression;
mod json;
mod mask;
mod message;
mod pairs;

use std::ops::Range;

use mcp_pep_wire::json::{Depth, Document, Splices};

use crate::detect::Detector;
use escapes::Decoded;

pub(crate) use expression::Expression;
pub use mask::masked;
pub(crate) use pairs::{may_be_value_of_pair, name_in_pair};

/// How deep a result may nest, JSON inside its strings included.
pub const MAX_RESULT_DEPTH: usize = 128;
/// JSON inside a string counts as this many levels, which bounds how often one byte is parsed.
const DEPTH_OF_EMBEDDING: usize = 16;
/// How many layers of escapes are taken off a text that is not JSON.
const MAX_ESCAPE_LAYERS: usize = 6;

/// Room for a marker that is longer than what it replaces.
const MARKER_BYTES: usize = 32;

/// A built-in detector, or a policy's own expression.
#[derive(Clone, Debug)]
pub(crate) enum Matcher {
    Detector(Detector),
    Expression {
        name: String,
        expression: Expression,
    },
}

impl Matcher {
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Detector(detector) => detector.name(),
            Self::Expression { name, .. } => name,
        }
    }

    /// Appends the range of each match. `key` names the member whose value `text` is.
    pub(crate) fn find(&self, text: &str, key: Option<&str>, found: &mut Vec<Range<usize>>) {
        match self {
            Self::Detector(detector) => detector.find(text, key, found),
            Self::Expression { expression, .. } => expression.find(text, found),
        }
    }
}

/// A string's text as a JSON object or list, if it is one. `depth` is how deep the string lies.
/// Also returns the depth from which to count inside it.
pub(crate) fn embedded_json(text: &str, depth: usize) -> Option<(Document<'_>, usize)> {
    if !text.trim_ascii_start().starts_with(['{', '[']) {
        return None;
    }
    let depth = depth + DEPTH_OF_EMBEDDING;
    let room = Depth::whole(MAX_RESULT_DEPTH.checked_sub(depth)?);
    let document = Document::parse_response(text.as_bytes(), room).ok()?;
    Some((document, depth))
}

/// `text` with its splices made, or `None` if there are none.
pub(crate) fn spliced(text: &str, splices: Splices) -> Option<String> {
    if splices.is_empty() {
        return None;
    }
    Some(splices.apply_to_text(text))
}

/// One match, with the position of its matcher.
struct Hit {
    range: Range<usize>,
    matcher: usize,
}

/// Replaces matches with `[REDACTED:name]`, and counts them.
pub(crate) struct Redactor<'a> {
    matchers: &'a [&'a Matcher],
    has_only_detectors: bool,
    /// How many replacements each matcher has made.
    pub(crate) counts: Vec<u64>,
    ranges: Vec<Range<usize>>,
}

impl<'a> Redactor<'a> {
    pub(crate) fn new(matchers: &'a [&'a Matcher]) -> Self {
        Self {
            matchers,
            has_only_detectors: matchers
                .iter()
                .all(|matcher| matches!(matcher, Matcher::Detector(_))),
            counts: vec![0; matchers.len()],
            ranges: Vec::new(),
        }
    }

    /// The redacted text, or `None` if nothing in it matches. JSON in the text stays JSON.
    pub(crate) fn text(&mut self, text: &str, key: Option<&str>, depth: usize) -> Option<String> {
        let Some((document, depth)) = embedded_json(text, depth) else {
            return self.plain_text(text, key);
        };
        let mut splices = Splices::default();
        self.value(document.root(), key, depth, &mut splices);
        spliced(text, splices)
    }

    fn plain_text(&mut self, text: &str, key: Option<&str>) -> Option<String> {
        if key.is_none() && self.has_only_detectors && Detector::is_plain_word(text) {
            return None;
        }
        let mut hits = self.find(text, key, MAX_ESCAPE_LAYERS);
        if hits.is_empty() {
            return None;
        }
        hits.sort_by_key(|hit| (hit.range.start, std::cmp::Reverse(hit.range.end)));
        let mut redacted = String::with_capacity(text.len() + MARKER_BYTES);
        let mut copied = 0;
        for Hit { range, matcher } in hits {
            // A match that overlaps the last one only lengthens it.
            if let Some(untouched) = text.get(copied..range.start) {
                let name = self.matchers.get(matcher).map_or("", |found| found.name());
                redacted.extend([untouched, "[REDACTED:", name, "]"]);
                if let Some(count) = self.counts.get_mut(matcher) {
                    *count += 1;
                }
            }
            copied = copied.max(range.end);
        }
        redacted.push_str(text.get(copied..).unwrap_or_default());
        Some(redacted)
    }

    /// The matches in `text` as it stands, and in each of its lines that has escapes, once decoded.
    fn find(&mut self, text: &str, key: Option<&str>, layers: usize) -> Vec<Hit> {
        let mut hits = Vec::new();
        for (index, matcher) in self.matchers.iter().enumerate() {
            matcher.find(text, key, &mut self.ranges);
            hits.extend(self.ranges.drain(..).map(|range| Hit {
                range,
                matcher: index,
            }));
        }
        let Some(layers) = layers.checked_sub(1) else {
            return hits;
        };
        let mut searched = 0;
        while let Some(line) = Decoded::next_line(text, searched) {
            for hit in self.find(&line.text, key, layers) {
                hits.push(Hit {
                    range: line.source_range(hit.range),
                    ..hit
                });
            }
            searched = line.source_end;
        }
        hits
    }
}
