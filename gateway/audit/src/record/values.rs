//! The values that rules read, as a decision's record shows them.

use std::borrow::Cow;

use mcp_pep_auth::keys::Keys;
use mcp_pep_common::text::{MAX_TEXT_BYTES, truncated};
use mcp_pep_policy::{Context, Exposure, Selection, Uri, masked};

use super::{Decision, RecordedValue, Text, Verdict};

/// A record has at most this many list elements, so that it stays far smaller than its request.
const MAX_VALUES: usize = 1000;
/// A refused call keeps this many elements of each list, since any caller can repeat it at will.
const MAX_VALUES_IF_REFUSED: usize = 5;

impl RecordedValue {
    /// A clear text that is cut also gets a pseudonym, so that a search for all of it finds it.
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

    /// Adds the pseudonyms of the URIs in a `subscriptions/listen`. An invalid URI is left out.
    pub fn set_subscriptions(&mut self, uris: &[Cow<'_, str>], keys: &Keys) {
        let mut pseudonyms = Vec::new();
        for uri in uris.iter().take(MAX_VALUES) {
            if let Ok(canonical) = Uri::parse(uri) {
                pseudonyms.push(Text::from(keys.pseudonym(canonical.as_str())));
            }
        }
        self.subscriptions = Some(pseudonyms);
        self.values_seen = Some(uris.len() as u64);
    }

    /// Sets the decision, and cuts the lists to the length that it allows. Call this once, after
    /// the lists are set, since it drops `values_seen` unless something was left out.
    pub fn set_verdict(&mut self, verdict: Verdict) {
        self.decision = Some(verdict);
        let was_cut = verdict == Verdict::Deny && self.cut_lists_for_refusal();
        let exceeds_limit = self
            .values_seen
            .is_some_and(|seen| seen > MAX_VALUES as u64);
        if !was_cut && !exceeds_limit {
            self.values_seen = None;
        }
    }

    /// Keeps the first few elements of each list. Returns whether anything was left out.
    fn cut_lists_for_refusal(&mut self) -> bool {
        let mut was_cut = false;
        if let Some(subscriptions) = &mut self.subscriptions {
            was_cut |= subscriptions.len() > MAX_VALUES_IF_REFUSED;
            subscriptions.truncate(MAX_VALUES_IF_REFUSED);
        }
        if let Some(values) = &mut self.values {
            let mut kept = Vec::new();
            for list in values.chunk_by(|left, right| left.name == right.name) {
                kept.extend(list.iter().take(MAX_VALUES_IF_REFUSED).cloned());
            }
            was_cut |= kept.len() < values.len();
            *values = kept;
        }
        was_cut
    }
}
