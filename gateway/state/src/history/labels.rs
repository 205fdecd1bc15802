//! A person's labels, each with the call that gave it.

use std::sync::Arc;

use mcp_pep_policy::{BucketKey, Context, Label};
use serde::{Deserialize, Serialize};

use super::PersonHistory;
use crate::error::StoreError;
use crate::store::{self, Action, Mode, NEVER, Step};

const FORMAT: u32 = 1;
/// A caller can register new clients without end. Past this many entries, a label that `per` would
/// narrow is given to the whole person.
const MAX_ENTRIES: usize = 200;

/// The call that gave a label.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LabelSource {
    pub server: String,
    /// A tool's, prompt's or method's name. A resource's URI may hold personal data, and is left out.
    pub target: String,
    pub call_id: String,
    pub time: String,
}

/// One label. Its JSON is its value in the store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredLabel {
    format: u32,
    pub name: String,
    /// The paths that narrow the label, and a keyed hash of their values.
    pub per: Vec<String>,
    scope: String,
    pub given_by: LabelSource,
    /// Keyed hashes of the client and the agent that made that call.
    #[serde(default)]
    callers: Vec<String>,
    /// This time is in milliseconds since the epoch.
    pub expires: i64,
}

/// A label as it is in the store. Most decisions need only its name, which is in its key.
#[derive(Clone, Debug)]
pub struct LabelEntry {
    key: String,
    value: String,
}

impl LabelEntry {
    /// The scope is empty for a label of the whole person.
    fn scope_and_name(&self) -> (&str, &str) {
        self.key.split_once(':').unwrap_or(("", &self.key))
    }

    pub(super) fn name(&self) -> &str {
        let (_, name) = self.scope_and_name();
        name
    }

    /// An entry that cannot be read still counts, for the whole person, under the name in its key.
    pub fn parse(&self) -> StoredLabel {
        match serde_json::from_str::<StoredLabel>(&self.value) {
            Ok(label) if label.format == FORMAT => label,
            _ => {
                let (scope, name) = self.scope_and_name();
                StoredLabel {
                    name: name.to_owned(),
                    // With no `per` this narrows nothing, but clearing needs the entry's key.
                    scope: scope.to_owned(),
                    expires: NEVER,
                    ..StoredLabel::default()
                }
            }
        }
    }
}

impl StoredLabel {
    fn key(&self) -> String {
        format!("{}:{}", self.scope, self.name)
    }
}

impl PersonHistory<'_> {
    fn labels_space(&self) -> String {
        self.space("labels", "")
    }

    async fn label_entries(&self) -> Result<impl Iterator<Item = LabelEntry>, StoreError> {
        let entries = self.store.list(&self.labels_space()).await?;
        Ok(entries
            .into_iter()
            .map(|(key, value)| LabelEntry { key, value }))
    }

    /// All of the person's labels, whatever narrows them.
    pub async fn labels(&self) -> Result<Vec<StoredLabel>, StoreError> {
        let entries = self.label_entries().await?;
        Ok(entries.map(|entry| entry.parse()).collect())
    }

    pub(super) async fn labels_of_token(
        &self,
        context: &Context<'_>,
    ) -> Result<Vec<LabelEntry>, StoreError> {
        let entries = self.label_entries().await?;
        Ok(entries
            .filter(|entry| self.is_of_token(entry, context))
            .collect())
    }

    /// A token that lacks what narrows a label has that label, so that none is shed with a claim.
    fn is_of_token(&self, entry: &LabelEntry, context: &Context<'_>) -> bool {
        let (scope, _) = entry.scope_and_name();
        if scope.is_empty() {
            return true;
        }
        let paths = entry.parse().per;
        let per = BucketKey::of_paths(&paths).filter(|_| !paths.is_empty());
        let own_scope = per.and_then(|per| self.fingerprint(&per, context, &[]));
        own_scope.is_none_or(|own_scope| own_scope == scope)
    }

    /// Stores the labels, or lengthens their life. This never shortens it.
    pub async fn give(
        &self,
        labels: &[Arc<Label>],
        context: &Context<'_>,
        given_by: &LabelSource,
    ) -> Result<(), StoreError> {
        let narrowed = self.steps_to_give(labels, context, true, given_by);
        if self.store.apply(narrowed, Mode::Commit).await?.is_ok() {
            return Ok(());
        }
        let whole = self.steps_to_give(labels, context, false, given_by);
        let applied = self.store.apply(whole, Mode::Commit).await?;
        applied.map_err(|_| StoreError::Unavailable)
    }

    /// Whether `client` is the client or the agent whose call last gave the label.
    pub fn was_given_through(&self, label: &StoredLabel, client: &str) -> bool {
        label.callers.contains(&self.client_fingerprint(client))
    }

    fn client_fingerprint(&self, client: &str) -> String {
        self.keys.fingerprint(&self.person, &["client", client])
    }

    /// Unless `may_narrow` is set, each label is for the whole person.
    fn steps_to_give(
        &self,
        labels: &[Arc<Label>],
        context: &Context<'_>,
        may_narrow: bool,
        given_by: &LabelSource,
    ) -> Vec<Step> {
        let space = self.labels_space();
        let names = [&context.caller.client, &context.caller.agent];
        let mut callers = Vec::new();
        for name in names.into_iter().flatten() {
            callers.push(self.client_fingerprint(name));
        }
        callers.dedup();
        let mut steps = Vec::new();
        for label in labels {
            let mut stored = StoredLabel {
                format: FORMAT,
                name: label.name.clone(),
                given_by: given_by.clone(),
                callers: callers.clone(),
                expires: store::after(label.expires),
                ..StoredLabel::default()
            };
            let per = label.per.paths();
            if may_narrow
                && !per.is_empty()
                && let Some(scope) = self.fingerprint(&label.per, context, &[])
            {
                stored.per = per;
                stored.scope = scope;
                steps.push(Action::ExpectRoom(MAX_ENTRIES).at(&space, stored.key()));
            }
            let keep = Action::Keep {
                value: serde_json::to_string(&stored).unwrap_or_default(),
                expires: stored.expires,
            };
            steps.push(keep.at(&space, stored.key()));
        }
        steps
    }

    /// The steps that take these labels away, as [`Self::labels`] returned them.
    pub fn steps_to_clear(&self, labels: &[StoredLabel]) -> Vec<Step> {
        let spaces = [self.labels_space(), self.shadow().labels_space()];
        let mut steps = Vec::new();
        for label in labels {
            steps.extend(
                spaces
                    .iter()
                    .map(|space| Action::Delete.at(space, label.key())),
            );
        }
        steps
    }
}
