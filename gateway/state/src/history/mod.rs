//! What each person's agents have been exposed to: labels, and sets of known values. Both belong to
//! the issuer and user, across all servers, tokens, sessions and replicas.

mod known;
mod labels;

use std::collections::HashMap;

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::Keys;
use mcp_pep_policy::{BucketKey, Context, History, HistoryQuery};

use crate::error::StoreError;
use crate::store::Store;

pub use labels::{LabelEntry, LabelSource, StoredLabel};

/// What narrows each set of known values, by the set's name. A server that reads a set need not be
/// one that adds to it.
pub type KnownSets = HashMap<String, BucketKey>;

/// One person's history in the store.
pub struct PersonHistory<'a> {
    store: &'a Store,
    keys: &'a Keys,
    person: Owner,
    is_shadow: bool,
}

/// The answer to a query, with the labels as they are stored.
pub struct Recalled {
    pub history: History,
    pub labels: Vec<LabelEntry>,
}

impl<'a> PersonHistory<'a> {
    pub fn new(store: &'a Store, keys: &'a Keys, issuer: &str, user: &str) -> Self {
        Self {
            store,
            keys,
            person: Owner::of_person(issuer, user),
            is_shadow: false,
        }
    }

    /// The history that shadow policies leave. It is kept apart, so that no live rule reads it.
    pub fn shadow(&self) -> Self {
        Self {
            is_shadow: true,
            ..*self
        }
    }

    /// Fails if the store has lost its data, since every label would then read as absent.
    pub async fn recall(
        &self,
        query: &HistoryQuery,
        sets: &KnownSets,
        context: &Context<'_>,
    ) -> Result<Recalled, StoreError> {
        let labels = async {
            if query.reads_labels {
                self.labels_of_token(context).await
            } else {
                Ok(Vec::new())
            }
        };
        let members = self.look_up(&query.members, sets, context);
        let (labels, members, ()) = tokio::try_join!(labels, members, self.store.check_not_lost())?;
        let mut names: Vec<_> = labels.iter().map(|label| label.name().to_owned()).collect();
        names.sort();
        names.dedup();
        Ok(Recalled {
            history: History::new(query.reads_labels.then_some(names), members),
            labels,
        })
    }

    /// The name of one of the person's spaces, which reveals neither the person nor `name`.
    fn space(&self, kind: &str, name: &str) -> String {
        let prefix = if self.is_shadow { "shadow-" } else { "" };
        let fingerprint = self.keys.fingerprint(&self.person, &[kind, name]);
        [prefix, kind, ":", &fingerprint].concat()
    }

    /// A keyed hash of the token's values for `per`, and of `more`; `None` if the token lacks one.
    fn fingerprint(&self, per: &BucketKey, context: &Context<'_>, more: &[&str]) -> Option<String> {
        let parts = per.parts(context)?;
        let mut all: Vec<&str> = parts.iter().map(String::as_str).collect();
        all.extend(more);
        Some(self.keys.fingerprint(&self.person, &all))
    }
}
