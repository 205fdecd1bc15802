//! A person's sets of known values. Each value is stored only as a keyed hash.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use mcp_pep_policy::{Context, KnownValues, SetMember};

use super::{KnownSets, PersonHistory};
use crate::error::StoreError;
use crate::store::{self, Action, Mode};

/// This many values go into one write, so that a long list does not hold up other calls.
const VALUES_PER_WRITE: usize = 250;
/// This many reads are sent at once, so that a long list neither waits for a round trip for each
/// value nor fills the store's queue.
const CONCURRENT_READS: usize = 64;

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
        let mut keys: Vec<_> = known
            .values
            .iter()
            .filter_map(|value| self.fingerprint(&source.per, context, &[&source.name, value]))
            .collect();
        // Keys that are near each other share pages, so each write to SQLite changes only a few.
        keys.sort_unstable();
        let mut batches = keys.chunks(VALUES_PER_WRITE).peekable();
        while let Some(batch) = batches.next() {
            let mut steps: Vec<_> = batch
                .iter()
                .map(|key| Action::keep_empty(expires).at(&space, key.as_str()))
                .collect();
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
        let members = Vec::from_iter(members);
        for batch in members.chunks(CONCURRENT_READS) {
            let mut reads = Vec::new();
            for member in batch {
                reads.push(self.is_known(member, sets, context));
            }
            let answers = try_join_all(reads).await?;
            for (&member, is_known) in batch.iter().zip(answers) {
                found.insert(member.clone(), is_known);
            }
        }
        Ok(found)
    }

    async fn is_known(
        &self,
        member: &SetMember,
        sets: &KnownSets,
        context: &Context<'_>,
    ) -> Result<bool, StoreError> {
        let per = sets.get(&member.set);
        let key = per.and_then(|per| self.fingerprint(per, context, &[&member.set, &member.value]));
        let Some(key) = key else {
            return Ok(false);
        };
        let space = self.space("known", &member.set);
        Ok(self.store.get(&space, &key).await?.is_some())
    }
}
