//! Redacting every string, key and number of a JSON value.

use std::collections::HashSet;

use mcp_pep_wire::json::{Kind, Splices, Value, quoted};
use mcp_pep_wire::translate::META_PREFIX;

use super::replacement::replace_in_json;
use super::{Redactor, embedded_json, name_in_pair};

/// The keys of an object in which some are redacted. No key may appear twice.
struct UniqueKeys {
    taken: HashSet<String>,
    last_number: usize,
}

impl UniqueKeys {
    fn of(object: Value<'_>) -> Self {
        let keys = object.pairs().filter_map(|(key, _)| key.text_lossy());
        Self {
            taken: keys.map(String::from).collect(),
            last_number: 0,
        }
    }

    /// Returns `redacted`, with a number if it is not the first or is taken.
    fn add(&mut self, redacted: &str) -> String {
        loop {
            self.last_number += 1;
            let key = match self.last_number {
                1 => redacted.to_owned(),
                number => format!("{redacted} ({number})"),
            };
            if self.taken.insert(key.clone()) {
                return key;
            }
        }
    }
}

impl Redactor<'_> {
    /// `key` names the member that holds `value`, or the list that it is in.
    pub(crate) fn value(
        &mut self,
        value: Value<'_>,
        key: Option<&str>,
        depth: usize,
        splices: &mut Splices,
    ) {
        match value.kind() {
            Kind::String => {
                if let Some(redacted) = self.string(value, key, depth) {
                    splices.replace(value, redacted);
                }
            }
            Kind::Number => {
                if let Some(redacted) = self.plain_text(value.raw(), key) {
                    splices.replace(value, quoted(&redacted));
                }
            }
            Kind::Array => {
                for element in value.elements() {
                    self.value(element, key, depth + 1, splices);
                }
            }
            Kind::Object => self.members(value, splices, |redactor, key, member, splices| {
                let name = name_in_pair(value, key);
                redactor.value(
                    member,
                    Some(name.as_deref().unwrap_or(key)),
                    depth + 1,
                    splices,
                );
            }),
            Kind::Null | Kind::Bool => {}
        }
    }

    /// The JSON of a redacted string, or `None` if nothing in it matches.
    fn string(&mut self, string: Value<'_>, key: Option<&str>, depth: usize) -> Option<String> {
        let text = string.text_lossy().unwrap_or_default();
        if let Some((document, depth)) = embedded_json(&text, depth) {
            return Some(quoted(&self.document(&document, key, depth)?));
        }
        let replacements = self.replacements(&text, key)?;
        Some(replace_in_json(string.raw(), &text, &replacements))
    }

    /// Redacts an object's keys, and hands each member to `redact_member`.
    pub(super) fn members<'v>(
        &mut self,
        object: Value<'v>,
        splices: &mut Splices,
        mut redact_member: impl FnMut(&mut Self, &str, Value<'v>, &mut Splices),
    ) {
        let mut keys = None;
        for (key, member) in object.pairs() {
            let name = key.text_lossy().unwrap_or_default();
            if let Some(redacted) = self.key(&name) {
                let keys = keys.get_or_insert_with(|| UniqueKeys::of(object));
                splices.replace(key, quoted(&keys.add(&redacted)));
            }
            redact_member(self, &name, member, splices);
        }
    }

    /// The prefix of the protocol's own keys looks like a link, and is kept.
    pub(super) fn key(&mut self, key: &str) -> Option<String> {
        match key.strip_prefix(META_PREFIX) {
            Some(name) => Some(format!("{META_PREFIX}{}", self.plain_text(name, None)?)),
            None => self.plain_text(key, None),
        }
    }
}
