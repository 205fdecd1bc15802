//! A person's sets of known values. Each value is stored only as a keyed hash.

use std::collections::{BTreeMap, BTreeSet};

use mcp_pep_policy::{Context, KnownValues, SetMember};

use super::{KnownSets, PersonHistory};
use crate::error::StoreError;
use crate::store::{self, Action, Mode};

/// This many values go into one write, so that a long list does not hold up other calls.
const VALUES_PER_WRITE: usize = 250;

impl PersonHistory<'_> {
    /// Adds values to their set. A full set forgets those that would expire first.
    pub async fn add_known(
        &self,
        known: &KnownValues,
        context: &Context<'_>,
    ) -> Result<(), StoreError> {
        let source = &known.source;
        let space = self.space("known", &source.name);
        let expires = store::after(source.expires);
        let mut batches = known.values.chunks(VALUES_PER_WRITE).peekable();
        while let Some(batch) = batches.next() {
            let mut steps = Vec::new();
            for value in batch {
                if let Some(key) = self.fingerprint(&source.per, context, &[&source.name, value]) {
                    steps.push(Action::keep_empty(expires).at(&space, key));
                }
            }
            if batches.peek().is_none() {
                steps.push(Action::Trim(KnownValues::MAX).at(&space, ""));
            }
            // None of these steps checks anything.
            self.store.apply(steps, Mode::Commit).await?.ok();
        }
        Ok(())
    }

    pub(super) async fn look_up(
        &self,
        members: &BTreeSet<SetMember>,
        sets: &KnownSets,
        context: &Context<'_>,
    ) -> Result<BTreeMap<SetMember, bool>, StoreError> {
        let mut found = BTreeMap::new();
        for member in members {
            let per = sets.get(&member.set);
            let key =
                per.and_then(|per| self.fingerprint(per, context, &[&member.set, &member.value]));
            let is_known = match key {
                Some(key) => self
                    .store
                    .get(&self.space("known", &member.set), &key)
                    .await?
                    .is_some(),
                None => false,
            };
            found.insert(member.clone(), is_known);
        }
        Ok(found)
    }
}
