//! What a call takes from the store before it is sent, and the rollback if it never is.

use std::pin::Pin;
use std::sync::Arc;

use mcp_pep_state::error::StoreError;
use mcp_pep_state::store::{Applied, Mode, Step};
use mcp_pep_state::sync::SharedState;
use parking_lot::Mutex;
use tokio::time::timeout_at;

use crate::deadline::Deadline;
use crate::refusal::Refusal;

type Write = Pin<Box<dyn Future<Output = Result<Applied, StoreError>> + Send>>;

/// Dropping this before the call is sent rolls everything back.
#[derive(Default)]
pub(in crate::pipeline) struct Reservations {
    undo_log: Option<Box<UndoLog>>,
    is_sent: bool,
}

struct UndoLog {
    state: Arc<SharedState>,
    /// A write that is under way, and the steps that would undo it. It is kept here so that it
    /// outlives a call whose client hangs up or whose deadline passes. The mutex only makes it `Sync`.
    unfinished: Option<(Mutex<Write>, Vec<Vec<Step>>)>,
    /// The steps that undo the finished writes. Each list is applied on its own.
    undo: Vec<Vec<Step>>,
}

impl Reservations {
    pub(super) async fn take(
        &mut self,
        state: &Arc<SharedState>,
        steps: Vec<Step>,
        undo: Vec<Vec<Step>>,
    ) -> Result<Applied, StoreError> {
        let undo_log = self.undo_log.get_or_insert_with(|| {
            Box::new(UndoLog {
                state: state.clone(),
                unfinished: None,
                undo: Vec::new(),
            })
        });
        let state = state.clone();
        let write: Write = Box::pin(async move { state.store.apply(steps, Mode::Commit).await });
        undo_log.unfinished = Some((Mutex::new(write), undo));
        undo_log.finish_write().await
    }

    /// From now on the server may have seen the call, unless a refusal says that it has not.
    pub(in crate::pipeline) fn mark_sent(&mut self) {
        self.is_sent = true;
    }

    /// Rolls everything back if the refused call surely did not reach the server.
    pub(in crate::pipeline) async fn settle(mut self, refusal: &Refusal, deadline: Deadline) {
        if let Some(undo_log) = self.undo_log.take()
            && !refusal.sent().unwrap_or(self.is_sent)
        {
            // A task of its own finishes this, even if the client hangs up or the deadline passes.
            timeout_at(deadline.at(), tokio::spawn(undo_log.roll_back()))
                .await
                .ok();
        }
    }
}

impl Drop for Reservations {
    fn drop(&mut self) {
        if !self.is_sent
            && let Some(undo_log) = self.undo_log.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(undo_log.roll_back());
        }
    }
}

impl UndoLog {
    async fn finish_write(&mut self) -> Result<Applied, StoreError> {
        let Some((write, _)) = &mut self.unfinished else {
            return Ok(Ok(()));
        };
        let applied = write.get_mut().await;
        if let Some((_, undo)) = self.unfinished.take()
            && applied == Ok(Ok(()))
        {
            self.undo
                .extend(undo.into_iter().filter(|steps| !steps.is_empty()));
        }
        applied
    }

    async fn roll_back(mut self: Box<Self>) {
        self.finish_write().await.ok();
        for steps in self.undo {
            self.state.store.apply(steps, Mode::Commit).await.ok();
        }
    }
}
