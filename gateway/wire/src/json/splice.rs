//! Editing a JSON text in place, by byte range.

use std::ops::Range;

use super::Value;

/// Edits to one document. Every byte outside them stays as it came.
#[derive(Debug, Default)]
pub struct Splices(Vec<(Range<usize>, String)>);

impl Splices {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn replace(&mut self, value: Value<'_>, json: String) {
        self.0.push((value.span(), json));
    }

    /// Adds `"key":value` text at the front of `object`.
    pub fn insert(&mut self, object: Value<'_>, mut members: String) {
        let at = object.span().start + 1;
        if object.members().next().is_some() {
            members.push(',');
        } else if self.0.iter().any(|(span, _)| *span == (at..at)) {
            members.insert(0, ',');
        }
        self.0.push((at..at, members));
    }

    /// Cuts the members of `object` whose keys `keep` declines, each with one comma.
    pub fn retain_members(&mut self, object: Value<'_>, keep: impl Fn(&str) -> bool) {
        let members = object
            .pairs()
            .map(|(key, value)| (key.span().start..value.span().end, key));
        self.retain_spans(members, |_, key| keep(&key.text().unwrap_or_default()));
    }

    /// Like [`Self::retain`], for the members of `object`.
    pub fn retain_and_edit_members<'a>(
        &mut self,
        object: Value<'a>,
        mut keep: impl FnMut(&mut Self, &str, Value<'a>) -> bool,
    ) {
        let members = object
            .pairs()
            .map(|(key, value)| (key.span().start..value.span().end, (key, value)));
        self.retain_spans(members, |splices, (key, value)| {
            keep(splices, &key.text_lossy().unwrap_or_default(), value)
        });
    }

    /// Cuts the elements of `array` that `keep` declines, each with one comma. Edits that `keep`
    /// makes to an element are dropped with that element.
    pub fn retain<'a>(&mut self, array: Value<'a>, keep: impl FnMut(&mut Self, Value<'a>) -> bool) {
        let elements = array.elements().map(|element| (element.span(), element));
        self.retain_spans(elements, keep);
    }

    fn retain_spans<T>(
        &mut self,
        items: impl Iterator<Item = (Range<usize>, T)>,
        mut keep: impl FnMut(&mut Self, T) -> bool,
    ) {
        let mut kept_any = false;
        let mut previous_end = None;
        for (Range { start, end }, item) in items {
            let gap = previous_end.unwrap_or(start);
            let earlier_edits = self.0.len();
            if keep(self, item) {
                if !kept_any && gap < start {
                    self.0.push((gap..start, String::new()));
                }
                kept_any = true;
            } else {
                self.0.truncate(earlier_edits);
                self.0.push((gap..end, String::new()));
            }
            previous_end = Some(end);
        }
    }

    /// The edited bytes. An edit inside a span that another one replaced is dropped with it.
    pub fn apply(self, source: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(source.len() + self.added_bytes());
        self.visit_pieces(source.len(), |untouched, added| {
            out.extend_from_slice(source.get(untouched).unwrap_or_default());
            out.extend_from_slice(added.as_bytes());
        });
        out
    }

    /// The edited text, as [`Self::apply`] makes it.
    pub fn apply_to_text(self, source: &str) -> String {
        let mut out = String::with_capacity(source.len() + self.added_bytes());
        self.visit_pieces(source.len(), |untouched, added| {
            out.push_str(source.get(untouched).unwrap_or_default());
            out.push_str(added);
        });
        out
    }

    fn added_bytes(&self) -> usize {
        self.0.iter().map(|(_, text)| text.len()).sum()
    }

    /// Visits, in order, each range of the source that stays, with the text that follows it.
    fn visit_pieces(mut self, source_length: usize, mut visit: impl FnMut(Range<usize>, &str)) {
        self.0
            .sort_by_key(|(span, _)| (span.start, !span.is_empty()));
        let mut copied = 0;
        for (span, text) in &self.0 {
            if (copied..=source_length).contains(&span.start) {
                visit(copied..span.start, text);
                copied = span.end;
            }
        }
        visit(copied..source_length, "");
    }
}
