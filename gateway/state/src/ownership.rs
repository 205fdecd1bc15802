//! Whose the server's tasks and handles are.

use std::time::Duration;

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::Keys;
use mcp_pep_common::encoding::{hex, sha256};
use mcp_pep_policy::Handle;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use crate::error::StoreError;
use crate::store::{self, Action, Step, Store};

const MAX_CACHED_TASKS: u64 = 50_000;
const TASK_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
const HANDLES: &str = "handles";

pub fn expect_handle(keys: &Keys, owner: &Owner, handle: &Handle, value: &str) -> Step {
    Action::Expect(Some(String::new())).at(HANDLES, keys.fingerprint(owner, &[&handle.name, value]))
}

pub fn grant_handle(keys: &Keys, owner: &Owner, handle: &Handle, value: &str) -> Step {
    let put = Action::Put {
        value: String::new(),
        expires: store::after(handle.expires),
    };
    put.at(HANDLES, keys.fingerprint(owner, &[&handle.name, value]))
}

/// A sealed id needs no table. This one is for `tasks/list` and status notifications, which carry
/// the server's own ids: a task that is not known to be the caller's is left out of them.
pub struct TaskOwners(Cache<Box<[u8]>, ()>);

impl Default for TaskOwners {
    fn default() -> Self {
        Self(
            Cache::builder()
                .eviction_policy(EvictionPolicy::lru())
                .max_capacity(MAX_CACHED_TASKS)
                .build(),
        )
    }
}

impl TaskOwners {
    fn key(owner: &Owner, task: &str) -> Box<[u8]> {
        sha256([&owner.0, task.as_bytes()].concat()).as_ref().into()
    }

    fn space(owner: &Owner) -> String {
        format!("tasks:{}", hex(owner.0))
    }

    pub fn note(&self, owner: &Owner, task: &str) {
        self.0.insert(Self::key(owner, task), ());
    }

    /// For a task not seen before, the step that tells the other replicas.
    pub fn claim(&self, owner: &Owner, task: &str) -> Option<Step> {
        let is_new = self
            .0
            .entry(Self::key(owner, task))
            .or_insert(())
            .is_fresh()
            && !task.is_empty();
        is_new.then(|| {
            Action::Put {
                value: String::new(),
                expires: store::after(TASK_LIFETIME),
            }
            .at(Self::space(owner), task)
        })
    }

    /// Learns the tasks that this caller started through any replica, or before a restart.
    pub async fn recall(&self, store: &Store, owner: &Owner) -> Result<(), StoreError> {
        store
            .list(&Self::space(owner))
            .await?
            .keys()
            .for_each(|task| self.note(owner, task));
        Ok(())
    }

    pub fn is_owner(&self, owner: &Owner, task: &str) -> bool {
        self.0.get(&Self::key(owner, task)).is_some()
    }
}
