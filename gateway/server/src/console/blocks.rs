//! Blocking and unblocking agents and users.

use http::StatusCode;
use jiff::Timestamp;

use super::act::AdminActionKind;
use super::{ConsoleError, Operator};
use crate::limits::{Block, Blocked};
use crate::store::Step;
use mcp_pep_wire::json::ObjectWriter;

impl Operator {
    pub(super) async fn blocks(&self) -> Result<Vec<Block>, ConsoleError> {
        self.need_auditor()?;
        Ok(self.gateway.blocks.refresh(&self.gateway.store).await?)
    }

    pub(super) async fn block(&self, who: Blocked, reason: &str) -> Result<Block, ConsoleError> {
        self.need_admin()?;
        let snapshot = self.gateway.snapshot.load_full();
        if who.name.is_empty()
            || who.issuer.as_ref().is_some_and(|name| {
                snapshot
                    .issuers
                    .iter()
                    .all(|issuer| issuer.config.name != *name)
            })
        {
            return Err(ConsoleError(
                StatusCode::BAD_REQUEST,
                "A block needs a name, and any issuer must be a configured one.".into(),
            ));
        }
        let block = Block {
            who,
            by: self.user.clone(),
            time: format!("{:.0}", Timestamp::now()),
            reason: reason.to_owned(),
        };
        self.change_blocks(AdminActionKind::Block, block.addition(), &block.who, reason)
            .await?;
        Ok(block)
    }

    pub(super) async fn unblock(&self, who: Blocked, reason: &str) -> Result<Block, ConsoleError> {
        self.need_admin()?;
        let block = self
            .blocks()
            .await?
            .into_iter()
            .find(|block| block.who == who);
        let block = block
            .ok_or_else(|| ConsoleError(StatusCode::NOT_FOUND, "There is no such block.".into()))?;
        self.change_blocks(AdminActionKind::Unblock, who.removal(), &who, reason)
            .await?;
        Ok(block)
    }

    async fn change_blocks(
        &self,
        kind: AdminActionKind,
        step: Step,
        who: &Blocked,
        reason: &str,
    ) -> Result<(), ConsoleError> {
        let mut details = ObjectWriter::default();
        details.json("party", &serde_json::to_string(who).unwrap_or_default());
        self.act(kind, reason, details, vec![step]).await?;
        // The change is made. If this fails, the next refresh applies it here as on any other replica.
        self.gateway.blocks.refresh(&self.gateway.store).await.ok();
        Ok(())
    }
}
