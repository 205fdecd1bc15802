//! An operator's change to the store, recorded before it is tried and again when it has ended.

use std::time::Duration;

use compact_str::CompactString;
use http::StatusCode;
use mcp_pep_audit::record::{ActionRecord, Record, Text};
use mcp_pep_audit::writer::TrailUnavailable;
use mcp_pep_common::id::unique_id;
use mcp_pep_state::error::StoreError;
use mcp_pep_state::store::{Mode, Step};
use tokio::time::Instant;

use super::Operator;
use crate::error::ConsoleError;

const MAX_REASON_CHARACTERS: usize = 1000;
const RECORD_TIMEOUT: Duration = Duration::from_secs(2);
const UNCERTAIN: &str = "The store did not answer in time, so this may or may not have taken effect. Look before you repeat it.";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AdminActionKind {
    Vote,
    Block,
    Unblock,
    BudgetReset,
    ClearLabels,
    AcceptLoss,
}

impl AdminActionKind {
    fn record(self, members: ActionRecord) -> Record {
        let members = Box::new(members);
        match self {
            Self::Vote => Record::Approval(members),
            Self::Block => Record::Block(members),
            Self::Unblock => Record::Unblock(members),
            Self::BudgetReset => Record::BudgetReset(members),
            Self::ClearLabels => Record::LabelsCleared(members),
            Self::AcceptLoss => Record::LossAccepted(members),
        }
    }

    /// Returns the type of the record that says that the action took effect.
    fn name(self) -> Text {
        self.record(ActionRecord::default()).type_name().into()
    }
}

/// A change whose beginning is in the trail. All of its records share its `id`.
pub(crate) struct AdminAction<'a> {
    operator: &'a Operator,
    kind: AdminActionKind,
    id: CompactString,
    reason: &'a str,
}

impl Operator {
    /// Records that an action begins. Nothing is changed before this record is written.
    ///
    /// Only a block goes ahead while the trail fails: stopping an agent cannot wait, and its
    /// records are kept until they can be written.
    pub(crate) async fn begin_action<'a>(
        &'a self,
        kind: AdminActionKind,
        reason: &'a str,
        details: &ActionRecord,
    ) -> Result<AdminAction<'a>, ConsoleError> {
        let length = reason.chars().count();
        if length > MAX_REASON_CHARACTERS {
            return Err(ConsoleError::bad_request(format!(
                "A reason is at most {MAX_REASON_CHARACTERS} characters, and this one has {length}."
            )));
        }
        let trail = self.services.trail.clone();
        if kind == AdminActionKind::Block {
            let making_room = tokio::task::spawn_blocking(move || trail.reserve.make_room());
            tokio::time::timeout(RECORD_TIMEOUT, making_room).await.ok();
        } else if !trail.is_healthy() {
            return Err(TrailUnavailable.into());
        }
        let action = AdminAction {
            operator: self,
            kind,
            id: unique_id(),
            reason,
        };
        let begun = ActionRecord {
            act: Some(kind.name()),
            ..action.with_actor(details.clone())
        };
        let seq = action.append(&Record::ActBegun(Box::new(begun)));
        let is_recorded = action.commit(seq).await;
        if !is_recorded && kind != AdminActionKind::Block {
            action.fail("the audit trail could not be written").await;
            return Err(TrailUnavailable.into());
        }
        Ok(action)
    }

    /// Makes one change. Returns false if another change came first, and nothing was changed.
    pub(crate) async fn apply_action(
        &self,
        kind: AdminActionKind,
        reason: &str,
        details: ActionRecord,
        steps: Vec<Step>,
    ) -> Result<bool, ConsoleError> {
        let action = self.begin_action(kind, reason, &details).await?;
        action.apply(steps, vec![details]).await
    }
}

impl AdminAction<'_> {
    /// Applies `steps`, and writes one record for each of `changes`. Returns false if another
    /// change came first.
    pub(crate) async fn apply(
        &self,
        steps: Vec<Step>,
        changes: Vec<ActionRecord>,
    ) -> Result<bool, ConsoleError> {
        let store = self.operator.store();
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
            Err(StoreError::Timeout) => {
                self.record("uncertain", changes).await;
                Err(ConsoleError::new(StatusCode::GATEWAY_TIMEOUT, UNCERTAIN))
            }
            Err(outage) => {
                self.fail(&format!("the gateway {outage}")).await;
                Err(outage.into())
            }
        }
    }

    async fn record(&self, result: &str, changes: Vec<ActionRecord>) {
        let mut last_seq = 0;
        for change in changes {
            let members = ActionRecord {
                result: Some(result.into()),
                ..self.with_actor(change)
            };
            last_seq = self.append(&self.kind.record(members));
        }
        self.commit(last_seq).await;
    }

    /// Records that the action, or the rest of it, did not take effect.
    pub(crate) async fn fail(&self, cause: &str) {
        let failed = ActionRecord {
            act: Some(self.kind.name()),
            detail: Some(cause.into()),
            ..self.with_actor(ActionRecord::default())
        };
        let seq = self.append(&Record::ActFailed(Box::new(failed)));
        self.commit(seq).await;
    }

    /// Adds who acts, and why.
    fn with_actor(&self, members: ActionRecord) -> ActionRecord {
        ActionRecord {
            act_id: self.id.clone(),
            issuer: Text::from(self.operator.issuer()),
            user: Text::from(&self.operator.user),
            why: self.reason.into(),
            ..members
        }
    }

    fn append(&self, record: &Record) -> u64 {
        self.operator.services.trail.append(record)
    }

    /// Returns whether the trail was written through record `seq` in time.
    async fn commit(&self, seq: u64) -> bool {
        let trail = &self.operator.services.trail;
        let deadline = Instant::now() + RECORD_TIMEOUT;
        trail.commit(seq, deadline).await.is_ok()
    }
}
