//! An operator's change to the store, recorded before it is tried and again when it has ended.

use std::time::Duration;

use compact_str::CompactString;
use http::StatusCode;
use tokio::time::Instant;

use super::{ConsoleError, Operator};
use crate::encoding::unique_id;
use crate::refusal::Outage;
use crate::store::{Mode, Step};
use mcp_pep_wire::json::ObjectWriter;

const MAX_REASON_BYTES: usize = 1000;
const RECORD_TIMEOUT: Duration = Duration::from_secs(2);
const UNCERTAIN: &str = "The store did not answer in time, so this may or may not have taken effect. Look before you repeat it.";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AdminActionKind {
    Vote,
    Block,
    Unblock,
    BudgetReset,
    AcceptLoss,
}

impl AdminActionKind {
    fn record_type(self) -> &'static str {
        match self {
            Self::Vote => "approval",
            Self::Block => "block",
            Self::Unblock => "unblock",
            Self::BudgetReset => "budget_reset",
            Self::AcceptLoss => "loss_accepted",
        }
    }
}

pub(super) struct AdminAction<'a> {
    operator: &'a Operator,
    kind: AdminActionKind,
    id: CompactString,
    reason: &'a str,
}

impl Operator {
    /// Nothing is changed before this record is written. Only a block goes ahead while the trail
    /// fails: stopping an agent cannot wait, and its records are kept until they can be written.
    pub(super) async fn begin<'a>(
        &'a self,
        kind: AdminActionKind,
        reason: &'a str,
        details: &ObjectWriter,
    ) -> Result<AdminAction<'a>, ConsoleError> {
        if reason.len() > MAX_REASON_BYTES {
            return Err(ConsoleError(
                StatusCode::BAD_REQUEST,
                format!("A reason is at most {MAX_REASON_BYTES} bytes."),
            ));
        }
        let trail = self.gateway.trail.clone();
        if kind == AdminActionKind::Block {
            let making_room = tokio::task::spawn_blocking(move || trail.reserve.make_room());
            tokio::time::timeout(RECORD_TIMEOUT, making_room).await.ok();
        } else if !trail.is_healthy() {
            return Err(Outage::Audit.into());
        }
        let act = AdminAction {
            operator: self,
            kind,
            id: unique_id(),
            reason,
        };
        let seq = act.append("act_begun", details.clone().word("act", kind.record_type()));
        if !act.commit(seq).await && kind != AdminActionKind::Block {
            act.fail("the audit trail could not be written").await;
            return Err(Outage::Audit.into());
        }
        Ok(act)
    }

    /// Makes one change. Returns false if its steps no longer hold, and nothing was changed.
    pub(super) async fn act(
        &self,
        kind: AdminActionKind,
        reason: &str,
        details: ObjectWriter,
        steps: Vec<Step>,
    ) -> Result<bool, ConsoleError> {
        self.begin(kind, reason, &details)
            .await?
            .apply(steps, vec![details])
            .await
    }
}

impl AdminAction<'_> {
    /// Applies `steps`, and writes one record for each of `changes`.
    pub(super) async fn apply(
        &self,
        steps: Vec<Step>,
        changes: Vec<ObjectWriter>,
    ) -> Result<bool, ConsoleError> {
        let store = &self.operator.gateway.store;
        let applied = match self.kind {
            AdminActionKind::Block | AdminActionKind::AcceptLoss => {
                store.apply_even_if_lost(steps, Mode::Commit).await
            }
            _ => store.apply(steps, Mode::Commit).await,
        };
        match applied {
            Ok(Ok(())) => {
                self.record("done", changes).await;
                Ok(true)
            }
            Ok(Err(_)) => {
                self.fail("another change came first").await;
                Ok(false)
            }
            Err(Outage::StoreTimeout) => {
                self.record("uncertain", changes).await;
                Err(ConsoleError(StatusCode::GATEWAY_TIMEOUT, UNCERTAIN.into()))
            }
            Err(outage) => {
                self.fail(&format!("the gateway {}", outage.cause())).await;
                Err(outage.into())
            }
        }
    }

    async fn record(&self, result: &str, changes: Vec<ObjectWriter>) {
        let mut last = 0;
        for mut change in changes {
            last = self.append(self.kind.record_type(), change.word("result", result));
        }
        self.commit(last).await;
    }

    /// Records that the act, or the rest of it, did not take effect.
    pub(super) async fn fail(&self, cause: &str) {
        let seq = self.append(
            "act_failed",
            ObjectWriter::default()
                .word("act", self.kind.record_type())
                .text("detail", cause),
        );
        self.commit(seq).await;
    }

    fn append(&self, record_type: &str, members: &mut ObjectWriter) -> u64 {
        let operator = self.operator;
        members
            .word("act_id", &self.id)
            .text("issuer", &operator.console.config.issuer);
        members
            .text("user", &operator.user)
            .text("why", self.reason);
        operator.gateway.trail.append(record_type, members)
    }

    async fn commit(&self, seq: u64) -> bool {
        self.operator
            .gateway
            .trail
            .commit(seq, Instant::now() + RECORD_TIMEOUT)
            .await
            .is_ok()
    }
}
