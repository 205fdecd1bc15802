//! A bounded space of encrypted entries that belong to one caller. An endpoint keeps in such spaces
//! what any replica must know to serve a session.
//!
//! No entry here grants anything, so a store that has lost its data may still be written to.

use std::time::Duration;

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{Keys, SealKind};
use mcp_pep_common::encoding::hex;

use crate::error::StoreError;
use crate::store::{self, Action, Step, Store};

/// What one kind of space holds, and how much of it.
pub struct SpaceKind {
    /// The name ends in the version of the entries' format.
    pub name: &'static str,
    pub seal: SealKind,
    pub lifetime: Duration,
    /// Past this many, the entries that were written first are forgotten.
    pub max_entries: usize,
}

pub struct CallerSpace<'a> {
    store: &'a Store,
    keys: &'a Keys,
    kind: &'static SpaceKind,
    owner: &'a Owner,
}

/// An entry as it was read, or its absence.
pub struct Entry {
    /// This is `None` also for an entry that is damaged, or was sealed under other keys.
    pub value: Option<Vec<u8>>,
    stored: Option<String>,
}

impl<'a> CallerSpace<'a> {
    pub fn new(
        store: &'a Store,
        keys: &'a Keys,
        kind: &'static SpaceKind,
        owner: &'a Owner,
    ) -> Self {
        Self {
            store,
            keys,
            kind,
            owner,
        }
    }

    pub async fn get(&self, key: &str) -> Result<Entry, StoreError> {
        let stored = self.store.get(&self.space(), &self.key(key)).await?;
        let open = |sealed: &String| {
            self.keys
                .sealer
                .open(self.kind.seal, self.owner, sealed.as_bytes())
        };
        Ok(Entry {
            value: stored.as_ref().and_then(open),
            stored,
        })
    }

    pub async fn put(&self, key: &str, value: &[u8]) -> Result<(), StoreError> {
        let steps = self.put_steps(key, value);
        self.store.commit_even_if_lost(steps).await?;
        Ok(())
    }

    /// Writes the entry unless it has changed since it was `read`. Returns whether it was written.
    pub async fn replace(&self, key: &str, read: Entry, value: &[u8]) -> Result<bool, StoreError> {
        let mut steps = vec![Action::Expect(read.stored).at(self.space(), self.key(key))];
        steps.extend(self.put_steps(key, value));
        self.store.commit_even_if_lost(steps).await
    }

    fn put_steps(&self, key: &str, value: &[u8]) -> Vec<Step> {
        let sealed = self.keys.sealer.seal(self.kind.seal, self.owner, value);
        let put = Action::Put {
            value: sealed.unwrap_or_default(),
            expires: store::after(self.kind.lifetime),
        };
        vec![
            put.at(self.space(), self.key(key)),
            Action::Trim(self.kind.max_entries).at(self.space(), ""),
        ]
    }

    fn space(&self) -> String {
        format!("{}:{}", self.kind.name, hex(self.owner.0))
    }

    fn key(&self, key: &str) -> String {
        self.keys.fingerprint(self.owner, &[self.kind.name, key])
    }
}
