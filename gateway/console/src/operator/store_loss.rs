//! Accepting that the store has lost its data.

use http::StatusCode;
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
        let services = &self.services;
        services.state.sync_with_store().await;
        let not_lost = || ConsoleError(StatusCode::CONFLICT, "There is no loss to accept.".into());
        let steps = services
            .state
            .store
            .acceptance()
            .await?
            .ok_or_else(not_lost)?;
        if !self
            .apply_action(
                AdminActionKind::AcceptLoss,
                reason,
                ActionRecord::default(),
                steps,
            )
            .await?
        {
            return Err(not_lost());
        }
        services.state.sync_with_store().await;
        Ok(AcceptedLoss {
            blocks: services
                .state
                .blocks
                .refresh(&services.state.store)
                .await
                .ok()
                .map(|blocks| blocks.len()),
        })
    }
}
