//! Agents and users that an operator has shut out. Each replica keeps a copy of the store's list, so
//! that a call pays nothing for it and an outage forgets nobody.

use std::sync::atomic::{AtomicBool, Ordering};

use mcp_pep_policy::Caller;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::error::StoreError;
use crate::store::{Action, Mode, NEVER, Step, Store};

const SPACE: &str = "blocks";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Party {
    Agent,
    User,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blocked {
    pub kind: Party,
    pub name: String,
    /// `None` for that name at every issuer.
    #[serde(default)]
    pub issuer: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    #[serde(flatten)]
    pub who: Blocked,
    pub by: String,
    pub time: String,
    pub reason: String,
}

impl Blocked {
    fn key(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn removal(&self) -> Step {
        Action::Delete.at(SPACE, self.key())
    }

    /// An agent is also shut out where another acts through it, or on its behalf.
    fn matches(&self, caller: &Caller) -> bool {
        let is_named = match self.kind {
            Party::User => caller.user == self.name,
            Party::Agent => [&caller.agent, &caller.client]
                .into_iter()
                .flatten()
                .chain(&caller.delegation)
                .any(|name| *name == self.name),
        };
        is_named
            && self
                .issuer
                .as_ref()
                .is_none_or(|issuer| *issuer == *caller.issuer)
    }
}

impl Block {
    pub fn addition(&self) -> Step {
        Action::Put {
            value: serde_json::to_string(self).unwrap_or_default(),
            expires: NEVER,
        }
        .at(SPACE, self.who.key())
    }
}

#[derive(Default)]
pub struct Blocks {
    /// `None` until the store has answered once.
    list: watch::Sender<Option<Vec<Block>>>,
    is_empty: AtomicBool,
    /// An older answer must not overwrite a newer one.
    refreshing: tokio::sync::Mutex<()>,
}

impl Blocks {
    pub async fn refresh(&self, store: &Store) -> Result<Vec<Block>, StoreError> {
        let _guard = self.refreshing.lock().await;
        let entries = store.list(SPACE).await?;
        let blocks: Result<Vec<Block>, _> = entries
            .values()
            .map(|block| serde_json::from_str(block))
            .collect();
        let mut blocks = blocks.map_err(|_| StoreError::Unavailable)?;
        let missing: Option<Vec<_>> = self.list.borrow().as_ref().map(|known| {
            known
                .iter()
                .filter(|block| !entries.contains_key(&block.who.key()))
                .cloned()
                .collect()
        });
        // Only an operator lifts a block, and a store that has lost its data does not.
        if missing.as_ref().is_none_or(|missing| !missing.is_empty()) && !store.is_intact().await? {
            blocks.extend(missing.ok_or(StoreError::Lost)?);
        }
        self.list
            .send_if_modified(|list| list.replace(blocks.clone()).as_ref() != Some(&blocks));
        self.is_empty.store(blocks.is_empty(), Ordering::Relaxed);
        Ok(blocks)
    }

    /// Writes this replica's copy into a store that has lost its data.
    pub async fn restore(&self, store: &Store) -> Result<usize, StoreError> {
        let steps: Vec<_> = self
            .list
            .borrow()
            .iter()
            .flatten()
            .map(Block::addition)
            .collect();
        let count = steps.len();
        store.apply_even_if_lost(steps, Mode::Commit).await?.ok();
        Ok(count)
    }

    pub fn are_known(&self) -> bool {
        self.list.borrow().is_some()
    }

    /// Fails until the store has answered once.
    pub fn is_blocked(&self, caller: &Caller) -> Result<bool, StoreError> {
        if self.is_empty.load(Ordering::Relaxed) {
            return Ok(false);
        }
        match self.list.borrow().as_deref() {
            Some(list) => Ok(is_blocked(list, caller)),
            None => Err(StoreError::Unavailable),
        }
    }

    pub async fn until_blocked(&self, caller: &Caller) {
        self.list
            .subscribe()
            .wait_for(|list| list.as_deref().is_some_and(|list| is_blocked(list, caller)))
            .await
            .ok();
    }
}

fn is_blocked(list: &[Block], caller: &Caller) -> bool {
    list.iter().any(|block| block.who.matches(caller))
}
