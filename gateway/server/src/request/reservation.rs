//! What a call takes from the store before it is sent, and giving that back if it never is.

use std::pin::Pin;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::gateway::Gateway;
use crate::refusal::Outage;
use crate::store::{Applied, Mode, Step};

type Write = Pin<Box<dyn Future<Output = Result<Applied, Outage>> + Send>>;

#[derive(Default)]
pub(super) struct Reservations {
    /// A write that is under way, and the steps that would undo it. It is kept here so that it
    /// outlives a call whose client hangs up or whose deadline passes. The mutex only makes it `Sync`.
    unfinished: Option<(Mutex<Write>, Vec<Vec<Step>>)>,
    /// The steps that undo the finished writes. Each list is applied on its own.
    undo: Vec<Vec<Step>>,
}

impl Reservations {
    pub(super) async fn take(
        &mut self,
        gateway: &Arc<Gateway>,
        steps: Vec<Step>,
        undo: Vec<Vec<Step>>,
    ) -> Result<Applied, Outage> {
        let gateway = gateway.clone();
        let write: Write = Box::pin(async move { gateway.store.apply(steps, Mode::Commit).await });
        self.unfinished = Some((Mutex::new(write), undo));
        self.finish_write().await
    }

    async fn finish_write(&mut self) -> Result<Applied, Outage> {
        let Some((write, _)) = &mut self.unfinished else {
            return Ok(Ok(()));
        };
        let applied = write.get_mut().await;
        if let (Some((_, undo)), Ok(Ok(()))) = (self.unfinished.take(), applied) {
            self.undo
                .extend(undo.into_iter().filter(|steps| !steps.is_empty()));
        }
        applied
    }

    pub(super) fn is_writing(&self) -> bool {
        self.unfinished.is_some()
    }

    /// The work that gives everything back, for a call that surely did not reach the server.
    pub(super) fn give_back(
        &mut self,
        gateway: &Arc<Gateway>,
    ) -> Option<impl Future<Output = ()> + use<>> {
        if self.undo.is_empty() && !self.is_writing() {
            return None;
        }
        let (mut taken, gateway) = (std::mem::take(self), gateway.clone());
        Some(async move {
            taken.finish_write().await.ok();
            for steps in taken.undo {
                gateway.store.apply(steps, Mode::Commit).await.ok();
            }
        })
    }
}
