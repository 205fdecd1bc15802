//! Accepting that the store has lost its data.

use http::StatusCode;
use serde::Serialize;

use super::act::AdminActionKind;
use super::{ConsoleError, Operator};
use mcp_pep_wire::json::ObjectWriter;

#[derive(Serialize)]
pub(super) struct Accepted {
    /// How many blocks are in force from now on.
    blocks: Option<usize>,
}

impl Operator {
    pub(super) async fn accept_loss(&self, reason: &str) -> Result<Accepted, ConsoleError> {
        self.need_admin()?;
        let gateway = &self.gateway;
        gateway.sync_with_store().await;
        let not_lost = || ConsoleError(StatusCode::CONFLICT, "There is no loss to accept.".into());
        let steps = gateway.store.acceptance().await?.ok_or_else(not_lost)?;
        if !self
            .act(
                AdminActionKind::AcceptLoss,
                reason,
                ObjectWriter::default(),
                steps,
            )
            .await?
        {
            return Err(not_lost());
        }
        gateway.sync_with_store().await;
        Ok(Accepted {
            blocks: gateway
                .blocks
                .refresh(&gateway.store)
                .await
                .ok()
                .map(|blocks| blocks.len()),
        })
    }
}
