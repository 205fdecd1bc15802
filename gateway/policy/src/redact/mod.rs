//! Finding and replacing what detectors match, in text and in every string of a JSON value.

mod escapes;
mod expression;
mod json;
mod mask;
mod message;
mod pairs;
mod replacement;
mod search;

use std::cmp::Reverse;
use std::ops::Range;

use mcp_pep_wire::json::{Depth, Document, Splices};
use smallvec::{SmallVec, smallvec};

use crate::detect::Detector;
use escapes::Decoded;
use replacement::{Replacement, replace_in_text};

pub(crate) use expression::Expression;
pub use mask::masked;
pub(crate) use pairs::{may_be_value_of_pair, name_in_pair};
pub(crate) use search::SearchCache;

/// How deep a result may nest, JSON inside its strings included.
pub const MAX_RESULT_DEPTH: usize = 128;
/// JSON inside a string counts as this many levels, which bounds how often one byte is parsed.
const DEPTH_OF_EMBEDDING: usize = 16;
/// How many layers of escapes are taken off a text that is not JSON.
const MAX_ESCAPE_LAYERS: usize = 6;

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

    pub(crate) fn are_all_detectors(matchers: &[&Self]) -> bool {
        matchers
            .iter()
            .all(|matcher| matches!(matcher, Self::Detector(_)))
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

type Hits = SmallVec<[Hit; 2]>;
type Replacements<'a> = SmallVec<[Replacement<'a>; 2]>;

/// Replaces matches with `[REDACTED:name]`, and counts them.
pub(crate) struct Redactor<'a> {
    matchers: &'a [&'a Matcher],
    has_only_detectors: bool,
    /// How many replacements each matcher has made.
    pub(crate) counts: SmallVec<[u64; 8]>,
    ranges: Vec<Range<usize>>,
}

impl<'a> Redactor<'a> {
    pub(crate) fn new(matchers: &'a [&'a Matcher]) -> Self {
        Self {
            matchers,
            has_only_detectors: Matcher::are_all_detectors(matchers),
            counts: smallvec![0; matchers.len()],
            ranges: Vec::new(),
        }
    }

    /// The redacted text, or `None` if nothing in it matches. JSON in the text stays JSON.
    pub(crate) fn text(&mut self, text: &str, key: Option<&str>, depth: usize) -> Option<String> {
        match embedded_json(text, depth) {
            Some((document, depth)) => self.document(&document, key, depth),
            None => self.plain_text(text, key),
        }
    }

    fn document(
        &mut self,
        document: &Document<'_>,
        key: Option<&str>,
        depth: usize,
    ) -> Option<String> {
        let mut splices = Splices::default();
        self.value(document.root(), key, depth, &mut splices);
        spliced(document.text(), splices)
    }

    fn plain_text(&mut self, text: &str, key: Option<&str>) -> Option<String> {
        let replacements = self.replacements(text, key)?;
        Some(replace_in_text(text, &replacements))
    }

    /// Finds and counts what must be replaced in `text`. Returns `None` if nothing matches.
    fn replacements(&mut self, text: &str, key: Option<&str>) -> Option<Replacements<'a>> {
        if self.has_only_detectors && Detector::can_skip(text, key) {
            return None;
        }
        let mut hits = self.find(text, key, MAX_ESCAPE_LAYERS);
        if hits.is_empty() {
            return None;
        }
        hits.sort_by_key(|hit| (hit.range.start, Reverse(hit.range.end)));
        let mut replacements = Replacements::new();
        for Hit { range, matcher } in hits {
            // A match that overlaps the last one only lengthens it.
            if let Some(last) = replacements.last_mut()
                && range.start < last.range.end
            {
                last.range.end = last.range.end.max(range.end);
                continue;
            }
            let name = self.matchers.get(matcher).map_or("", |found| found.name());
            replacements.push(Replacement { range, name });
            if let Some(count) = self.counts.get_mut(matcher) {
                *count += 1;
            }
        }
        Some(replacements)
    }

    /// The matches in `text` as it stands, and in each of its lines that has escapes, once decoded.
    fn find(&mut self, text: &str, key: Option<&str>, layers: usize) -> Hits {
        let mut hits = Hits::new();
        for (index, matcher) in self.matchers.iter().enumerate() {
            matcher.find(text, key, &mut self.ranges);
            for range in self.ranges.drain(..) {
                hits.push(Hit {
                    range,
                    matcher: index,
                });
            }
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
