//! Which call a response carries the result of. That result may come much later and through another
//! replica, so a summary of the call travels in the ids of its events, and is stored with its task.

use std::sync::Arc;

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{Keys, SealKind};
use mcp_pep_policy::{CallSummary, Origin, Policy};
use mcp_pep_state::error::StoreError;
use mcp_pep_state::ownership::TaskOwners;
use mcp_pep_state::store::{Step, Store};

/// A client sends an event's id back in a header.
const MAX_BYTES_IN_EVENT_ID: usize = 2 << 10;
const MAX_BYTES_IN_STORE: usize = 64 << 10;
/// This stands in for a summary that is too long, and restores as none.
const FORGOTTEN: &str = "?";

#[derive(Clone, Debug, Default)]
pub(crate) enum Cause {
    Call(Arc<CallSummary>),
    /// A call of which nothing is known any more.
    ForgottenCall,
    /// No call, or one under a policy that judges no results.
    #[default]
    Other,
}

impl Cause {
    pub(crate) fn origin(&self) -> Origin<'_> {
        match self {
            Self::Call(summary) => Origin::Call(summary),
            Self::ForgottenCall => Origin::ForgottenCall,
            Self::Other => Origin::Other,
        }
    }

    pub(crate) fn summary(&self) -> Option<&CallSummary> {
        match self {
            Self::Call(summary) => Some(summary),
            Self::ForgottenCall | Self::Other => None,
        }
    }

    pub(crate) fn for_event_id(&self) -> Option<String> {
        let json = match self {
            Self::Call(summary) => summary.to_json(MAX_BYTES_IN_EVENT_ID),
            Self::ForgottenCall => None,
            Self::Other => return None,
        };
        Some(json.unwrap_or_else(|| FORGOTTEN.to_owned()))
    }

    /// Reads back a summary, for the policy that is in force now.
    pub(crate) fn restore(policy: &Policy, json: &[u8]) -> Self {
        match policy.restore_summary(json) {
            Some(summary) => Self::Call(Arc::new(summary)),
            None => Self::ForgottenCall,
        }
    }

    /// The step that stores the summary with the task that its call has made.
    pub(crate) fn keep_for_task(&self, keys: &Keys, owner: &Owner, task: &str) -> Option<Step> {
        let json = self.summary()?.to_json(MAX_BYTES_IN_STORE)?;
        let sealed = keys
            .sealer
            .seal(SealKind::CallSummary, owner, json.as_bytes())?;
        Some(TaskOwners::keep_call(owner, task, sealed))
    }

    /// Loads the call that started a task. `task` is the server's own id for it.
    pub(crate) async fn of_task(
        store: &Store,
        keys: &Keys,
        policy: &Policy,
        owner: &Owner,
        task: &str,
    ) -> Result<Self, StoreError> {
        let sealed = TaskOwners::call_of(store, owner, task).await?;
        let json = sealed.and_then(|sealed| {
            keys.sealer
                .open(SealKind::CallSummary, owner, sealed.as_bytes())
        });
        Ok(json.map_or(Self::ForgottenCall, |json| Self::restore(policy, &json)))
    }
}
