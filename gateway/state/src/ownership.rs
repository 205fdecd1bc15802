//! Which caller owns each of a server's tasks and handles.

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

/// The step that fails unless this value of the handle was granted to `owner`.
pub fn expect_handle(keys: &Keys, owner: &Owner, handle: &Handle, value: &str) -> Step {
    let key = keys.fingerprint(owner, &[&handle.name, value]);
    Action::Expect(Some(String::new())).at(HANDLES, key)
}

/// The step that lets `owner` use this value of the handle until it expires.
pub fn grant_handle(keys: &Keys, owner: &Owner, handle: &Handle, value: &str) -> Step {
    let key = keys.fingerprint(owner, &[&handle.name, value]);
    Action::put_empty(store::after(handle.expires)).at(HANDLES, key)
}

/// A cache of which caller owns which task.
///
/// A sealed task id names its owner, but `tasks/list` and status notifications carry the server's
/// own ids. A task that is not known to be the caller's is left out of them.
pub struct TaskOwners(Cache<Box<[u8]>, ()>);

impl Default for TaskOwners {
    fn default() -> Self {
        let cache = Cache::builder()
            .eviction_policy(EvictionPolicy::lru())
            .max_capacity(MAX_CACHED_TASKS)
            .build();
        Self(cache)
    }
}

impl TaskOwners {
    fn key(owner: &Owner, task: &str) -> Box<[u8]> {
        sha256([&owner.0, task.as_bytes()].concat()).as_ref().into()
    }

    fn space(owner: &Owner) -> String {
        format!("tasks:{}", hex(owner.0))
    }

    /// Records a task's owner in this replica only.
    pub fn note(&self, owner: &Owner, task: &str) {
        self.0.insert(Self::key(owner, task), ());
    }

    /// Records a task's owner. If the task is new here, returns the step that tells other replicas.
    pub fn claim(&self, owner: &Owner, task: &str) -> Option<Step> {
        let entry = self.0.entry(Self::key(owner, task)).or_insert(());
        if !entry.is_fresh() || task.is_empty() {
            return None;
        }
        let expires = store::after(TASK_LIFETIME);
        Some(Action::put_empty(expires).at(Self::space(owner), task))
    }

    /// Learns the tasks that this caller started through any replica, or before a restart.
    pub async fn load_from_store(&self, store: &Store, owner: &Owner) -> Result<(), StoreError> {
        let tasks = store.list(&Self::space(owner)).await?;
        for task in tasks.keys() {
            self.note(owner, task);
        }
        Ok(())
    }

    /// The step that keeps the sealed summary of the call which made a task, for as long as the task.
    pub fn keep_call(owner: &Owner, task: &str, summary: String) -> Step {
        let put = Action::Put {
            value: summary,
            expires: store::after(TASK_LIFETIME),
        };
        put.at(Self::calls_space(owner), task)
    }

    /// What [`Self::keep_call`] kept.
    pub async fn call_of(
        store: &Store,
        owner: &Owner,
        task: &str,
    ) -> Result<Option<String>, StoreError> {
        store.get(&Self::calls_space(owner), task).await
    }

    fn calls_space(owner: &Owner) -> String {
        format!("task-calls:{}", hex(owner.0))
    }

    pub fn is_owner(&self, owner: &Owner, task: &str) -> bool {
        self.0.get(&Self::key(owner, task)).is_some()
    }
}
