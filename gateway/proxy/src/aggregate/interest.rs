//! What a subscription asks of one member.

use std::collections::BTreeSet;

use mcp_pep_wire::json::{ObjectWriter, Value};

use crate::backend::ListKind;

/// Every subscription asks for the changes of all lists too.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Interest {
    pub(super) uris: BTreeSet<String>,
    pub(super) task_ids: BTreeSet<String>,
}

impl Interest {
    pub(super) fn is_empty(&self) -> bool {
        self.uris.is_empty() && self.task_ids.is_empty()
    }

    /// The filter of a subscription, or of its acknowledgement.
    pub(super) fn to_filter(&self, lists: &[ListKind]) -> ObjectWriter {
        let mut filter = ObjectWriter::default();
        for kind in lists {
            filter.flag(kind.subscription_key(), true);
        }
        for (key, texts) in [
            ("resourceSubscriptions", &self.uris),
            ("taskIds", &self.task_ids),
        ] {
            if !texts.is_empty() {
                filter.texts(key, &Vec::from_iter(texts));
            }
        }
        filter
    }

    /// The part of this that an acknowledgement's filter has.
    pub(super) fn accepted_in(&self, filter: Value<'_>) -> Self {
        let accepted = |key, asked: &BTreeSet<String>| {
            let texts = filter.get(key).into_iter().flat_map(Value::elements);
            let texts = texts.filter_map(Value::text).map(String::from);
            texts.filter(|text| asked.contains(text)).collect()
        };
        Self {
            uris: accepted("resourceSubscriptions", &self.uris),
            task_ids: accepted("taskIds", &self.task_ids),
        }
    }
}
