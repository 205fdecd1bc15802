//! The values that rules read, as a decision's record shows them.

use std::borrow::Cow;

use mcp_pep_auth::keys::Keys;
use mcp_pep_common::text::{MAX_TEXT_BYTES, truncated};
use mcp_pep_policy::{Context, Exposure, Selection, Uri};

use super::field::members;
use super::{Decision, Text, Verdict};

/// A record has at most this many list elements, so that it stays far smaller than its request.
const MAX_VALUES: usize = 1000;
/// A refused call keeps this many elements of each list, since any caller can repeat it at will.
const MAX_VALUES_IF_REFUSED: usize = 5;

members! {
    /// One value: a `clear` text, or a `pseudonym` and perhaps a `masked` text.
    pub struct RecordedValue {
        pub name: Text,
        pub clear: Option<Text>,
        pub masked: Option<Text>,
        pub pseudonym: Option<Text>,
    }
}

impl RecordedValue {
    fn new(name: &str, value: &str, exposure: Option<Exposure>, keys: &Keys) -> Self {
        let mut recorded = Self {
            name: name.into(),
            ..Self::default()
        };
        match exposure {
            Some(Exposure::Clear) => recorded.clear = Some(truncated(value).into()),
            Some(Exposure::Masked) => recorded.masked = Some(masked(&truncated(value)).into()),
            None => {}
        }
        if recorded.clear.is_none() || value.len() > MAX_TEXT_BYTES {
            recorded.pseudonym = Some(keys.pseudonym(value).into());
        }
        recorded
    }
}

impl Decision {
    /// Adds the values that the selected rules read.
    pub fn set_values(&mut self, selection: &Selection<'_>, context: &Context<'_>, keys: &Keys) {
        let mut values: Vec<RecordedValue> = Vec::new();
        let mut seen = 0;
        selection.visit_values(context, &mut |name, value, exposure| {
            seen += 1;
            // A long list cannot push another argument out of the record.
            let continues_a_list = || values.last().is_some_and(|last| last.name == name);
            if seen <= MAX_VALUES || !continues_a_list() {
                values.push(RecordedValue::new(name, value, exposure, keys));
            }
        });
        if seen > 0 {
            self.values = Some(values);
            self.values_seen = Some(seen as u64);
        }
    }

    pub fn set_subscriptions(&mut self, uris: &[Cow<'_, str>], keys: &Keys) {
        let canonical = uris
            .iter()
            .take(MAX_VALUES)
            .filter_map(|uri| Uri::parse(uri).ok());
        let pseudonyms = canonical.map(|uri| Text::from(keys.pseudonym(uri.as_str())));
        self.subscriptions = Some(pseudonyms.collect());
        self.values_seen = Some(uris.len() as u64);
    }

    /// Sets the decision, and cuts the lists to the length that it allows.
    pub fn set_verdict(&mut self, verdict: Verdict) {
        self.decision = Some(verdict);
        let was_cut = verdict == Verdict::Deny && self.cut_lists_for_refusal();
        if !was_cut && self.values_seen <= Some(MAX_VALUES as u64) {
            self.values_seen = None;
        }
    }

    /// Returns whether anything was left out.
    fn cut_lists_for_refusal(&mut self) -> bool {
        let mut was_cut = false;
        if let Some(subscriptions) = &mut self.subscriptions {
            was_cut |= subscriptions.len() > MAX_VALUES_IF_REFUSED;
            subscriptions.truncate(MAX_VALUES_IF_REFUSED);
        }
        if let Some(values) = &mut self.values {
            let lists = values.chunk_by(|left, right| left.name == right.name);
            let kept: Vec<_> = lists
                .flat_map(|list| list.iter().take(MAX_VALUES_IF_REFUSED))
                .cloned()
                .collect();
            was_cut |= kept.len() < values.len();
            *values = kept;
        }
        was_cut
    }
}

/// Keeps the shape of a text and the first letter of each longer word, and no digit.
fn masked(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for word in text.split_inclusive(char::is_whitespace) {
        let keeps_initial = word.trim_end().chars().count() > 2;
        for (index, character) in word.chars().enumerate() {
            let is_kept = character.is_whitespace()
                || character.is_ascii_punctuation()
                || (index == 0 && keeps_initial && character.is_alphabetic());
            out.push(if is_kept { character } else { '*' });
        }
    }
    out
}
