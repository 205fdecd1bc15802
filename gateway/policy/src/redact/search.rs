//! Asking whether a redaction would change a value, as the operator `finds` does.

use std::collections::BTreeMap;

use mcp_pep_wire::json::{Kind, Splices, Value};

use super::{Redactor, name_in_pair};

/// Searching a shorter object again costs less than keeping its answer.
const MIN_CACHED_BYTES: usize = 64;

/// Whether each object that has been searched has a match, by its offset in one document.
///
/// A path such as `result..a` may lead to values that contain each other. With this cache, each part
/// of them is searched once.
#[derive(Default)]
pub(crate) struct SearchCache(BTreeMap<usize, bool>);

impl Redactor<'_> {
    /// Whether [`Self::value`] would make an edit. The search stops at the first match.
    pub(crate) fn has_match(
        &mut self,
        value: Value<'_>,
        key: Option<&str>,
        depth: usize,
        cache: &mut SearchCache,
    ) -> bool {
        match value.kind() {
            Kind::Array => value
                .elements()
                .any(|element| self.has_match(element, key, depth + 1, cache)),
            Kind::Object => {
                let span = value.span();
                if let Some(has_match) = cache.0.get(&span.start) {
                    return *has_match;
                }
                let has_match = self.has_match_in_members(value, depth, cache);
                if span.len() >= MIN_CACHED_BYTES {
                    cache.0.insert(span.start, has_match);
                }
                has_match
            }
            _ => {
                let mut splices = Splices::default();
                self.value(value, key, depth, &mut splices);
                !splices.is_empty()
            }
        }
    }

    fn has_match_in_members(
        &mut self,
        object: Value<'_>,
        depth: usize,
        cache: &mut SearchCache,
    ) -> bool {
        object.pairs().any(|(key, member)| {
            let key = key.text_lossy().unwrap_or_default();
            let pair_name = name_in_pair(object, &key);
            let name = pair_name.as_deref().unwrap_or(&key);
            self.key(&key).is_some() || self.has_match(member, Some(name), depth + 1, cache)
        })
    }
}
