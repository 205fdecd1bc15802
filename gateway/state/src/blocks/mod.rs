//! Agents and users that an operator has blocked. Each replica keeps a copy of the store's list, so
//! that a call pays nothing for it and an outage forgets nobody.

mod damaged;
mod lifted;

use std::collections::{BTreeMap, BTreeSet};

use mcp_pep_policy::Caller;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::error::StoreError;
use crate::store::{Action, NEVER, Redis, Step, Store};
use damaged::DamagedEntries;
#[cfg(feature = "fuzzing")]
pub(crate) use damaged::subjects_in;

const SPACE: &str = "blocks";

/// The kind of name that a block applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SubjectKind {
    Agent,
    User,
}

impl SubjectKind {
    /// Returns the word for this kind in records and on pages.
    pub fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::User => "user",
        }
    }
}

/// Who is blocked. Its JSON is the block's key in the store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blocked {
    pub kind: SubjectKind,
    pub name: String,
    /// The issuer at which the name is blocked, or `None` for every issuer.
    #[serde(default)]
    pub issuer: Option<String>,
}

/// A block, with who made it, when and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    #[serde(flatten)]
    pub who: Blocked,
    pub by: String,
    /// The name to show for `by`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by_name: Option<String>,
    pub time: String,
    pub reason: String,
}

impl Blocked {
    fn key(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// The step that lifts the block.
    pub fn removal_step(&self) -> Step {
        Action::Delete.at(SPACE, self.key())
    }

    /// Whether the block applies to this caller. An agent is also blocked where another acts
    /// through it, or on its behalf.
    fn matches(&self, caller: &Caller) -> bool {
        let is_named = match self.kind {
            SubjectKind::User => caller.user == self.name,
            SubjectKind::Agent => {
                caller.agent.as_ref() == Some(&self.name)
                    || caller.client.as_ref() == Some(&self.name)
                    || caller.delegation.contains(&self.name)
            }
        };
        is_named && self.applies_at(&caller.issuer)
    }

    /// Whether the block applies to the users and agents of this issuer.
    pub fn applies_at(&self, issuer: &str) -> bool {
        self.issuer.as_ref().is_none_or(|own| own == issuer)
    }
}

impl Block {
    fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// The step that stores the block.
    pub fn add_step(&self) -> Step {
        let put = Action::Put {
            value: self.text(),
            expires: NEVER,
        };
        put.at(SPACE, self.who.key())
    }
}

/// This replica's copy of the list of blocks.
#[derive(Default)]
pub struct Blocks {
    /// The blocks, or `None` until the store has answered once.
    list: watch::Sender<Option<Vec<Block>>>,

    /// This is locked during a refresh, so that an older answer cannot overwrite a newer one.
    /// It holds the number of the Redis connection on which the last refresh began.
    refreshing: tokio::sync::Mutex<Option<u64>>,

    damaged: parking_lot::Mutex<DamagedEntries>,
}

impl Blocks {
    /// Replaces the copy with the store's list, and returns it.
    pub async fn refresh(&self, store: &Store) -> Result<Vec<Block>, StoreError> {
        let mut last_connection = self.refreshing.lock().await;
        let current_connection = || store.shared().and_then(Redis::connection_number);
        let first_connection = current_connection();
        let entries = store.list(SPACE).await?;
        let missing = self.missing_from(&entries);
        let mut blocks = self.read_entries(&entries, missing.as_deref().unwrap_or_default());

        // Only an operator lifts a block, so blocks that a store has lost stay in force. A replica
        // with no copy yet cannot know which those are.
        let may_have_lost_blocks = missing.as_ref().is_none_or(|missing| !missing.is_empty());
        if may_have_lost_blocks && !store.is_intact().await? {
            add_new(&mut blocks, missing.ok_or(StoreError::Lost)?);
        } else if current_connection() != *last_connection {
            let mut missing = missing.unwrap_or_default();
            missing.retain(|gone| blocks.iter().all(|block| block.who != gone.who));
            blocks.extend(lifted::restore_unless_lifted(store, missing).await?);
        }
        *last_connection = first_connection;

        self.list.send_if_modified(|list| {
            let is_changed = list.as_ref() != Some(&blocks);
            *list = Some(blocks.clone());
            is_changed
        });

        Ok(blocks)
    }

    /// The blocks that the store's entries stand for, whether or not the entries are damaged.
    fn read_entries(&self, entries: &BTreeMap<String, String>, missing: &[Block]) -> Vec<Block> {
        let mut blocks = Vec::new();
        let mut damaged_entries = Vec::new();
        for (key, value) in entries {
            match serde_json::from_str::<Block>(value) {
                Ok(block) if block.who.key() == *key => blocks.push(block),
                _ => damaged_entries.push((key.as_str(), value.as_str())),
            }
        }
        let recovered = self.damaged.lock().update(&damaged_entries, missing);
        add_new(&mut blocks, recovered);
        blocks
    }

    /// The steps that lift a block, and remove any damaged entry that stands for it.
    pub fn removal_steps(&self, block: &Block) -> Vec<Step> {
        let mut steps = vec![block.who.removal_step(), lifted::record_step(block)];
        for key in self.damaged.lock().keys_of(&block.who) {
            steps.push(Action::Delete.at(SPACE, key));
        }
        steps
    }

    /// The blocks in the copy that the store's `entries` lack, or `None` if there is no copy yet.
    fn missing_from(&self, entries: &BTreeMap<String, String>) -> Option<Vec<Block>> {
        let list = self.list.borrow();
        let mut missing = Vec::new();
        for block in list.as_ref()? {
            if !entries.contains_key(&block.who.key()) {
                missing.push(block.clone());
            }
        }
        Some(missing)
    }

    /// Writes the copy into a store that has lost its data, and returns how many blocks it has.
    pub async fn restore(&self, store: &Store) -> Result<usize, StoreError> {
        let steps = match self.list.borrow().as_deref() {
            Some(blocks) => blocks.iter().map(Block::add_step).collect(),
            None => Vec::new(),
        };
        let count = steps.len();
        store.commit_even_if_lost(steps).await?;
        Ok(count)
    }

    /// Whether the store has answered once.
    pub fn are_known(&self) -> bool {
        self.list.borrow().is_some()
    }

    /// Whether a block applies to this caller. Fails until the store has answered once.
    pub fn is_blocked(&self, caller: &Caller) -> Result<bool, StoreError> {
        match self.list.borrow().as_deref() {
            Some(list) => Ok(is_blocked(list, caller)),
            None => Err(StoreError::Unavailable),
        }
    }

    /// Whether this user is blocked, whichever agent acts for them.
    pub fn is_user_blocked(&self, issuer: &str, user: &str) -> bool {
        let list = self.list.borrow();
        list.iter().flatten().any(|Block { who, .. }| {
            who.kind == SubjectKind::User && who.name == user && who.applies_at(issuer)
        })
    }

    /// Waits until a block applies to this caller.
    pub async fn until_blocked(&self, caller: &Caller) {
        let mut changes = self.list.subscribe();
        let blocked = changes.wait_for(|list| match list {
            Some(list) => is_blocked(list, caller),
            None => false,
        });
        // The wait cannot fail, since `self` is the sender.
        blocked.await.ok();
    }
}

fn is_blocked(list: &[Block], caller: &Caller) -> bool {
    list.iter().any(|block| block.who.matches(caller))
}

/// Adds those of `more` whose subject has no block in `blocks` yet.
fn add_new(blocks: &mut Vec<Block>, more: Vec<Block>) {
    if more.is_empty() {
        return;
    }
    let mut keys: BTreeSet<_> = blocks.iter().map(|block| block.who.key()).collect();
    blocks.extend(
        more.into_iter()
            .filter(|block| keys.insert(block.who.key())),
    );
}
