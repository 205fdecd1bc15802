//! Accepting that the store has lost its data.

use mcp_pep_audit::record::ActionRecord;
use serde::Serialize;

use super::Operator;
use super::action::AdminActionKind;
use crate::error::ConsoleError;

#[derive(Serialize)]
pub(crate) struct AcceptedLoss {
    /// How many blocks are in force from now on.
    blocks: Option<usize>,
}

impl Operator {
    pub(crate) async fn accept_store_loss(
        &self,
        reason: &str,
    ) -> Result<AcceptedLoss, ConsoleError> {
        self.require_admin()?;
        let state = &self.services.state;
        state.sync_with_store().await;
        let Some(steps) = self.store().accept_loss_steps().await? else {
            return Err(no_loss());
        };
        let details = ActionRecord::default();
        let is_applied = self
            .apply_action(AdminActionKind::AcceptLoss, reason, details, steps)
            .await?;
        if !is_applied {
            return Err(no_loss());
        }
        state.sync_with_store().await;
        let blocks = self.refresh_blocks().await.ok();
        Ok(AcceptedLoss {
            blocks: blocks.map(|blocks| blocks.len()),
        })
    }
}

fn no_loss() -> ConsoleError {
    ConsoleError::conflict("There is no loss to accept.")
}
