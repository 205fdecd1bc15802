//! Blocking and unblocking agents and users.

use http::StatusCode;
use jiff::Timestamp;

use super::act::ActKind;
use super::{Denied, Operator};
use crate::limits::{Block, Blocked};
use crate::object::Object;
use crate::store::Step;

impl Operator {
    pub(super) async fn blocks(&self) -> Result<Vec<Block>, Denied> {
        self.need_auditor()?;
        Ok(self.gateway.blocks.refresh(&self.gateway.store).await?)
    }

    pub(super) async fn block(&self, who: Blocked, reason: &str) -> Result<Block, Denied> {
        self.need_admin()?;
        let snapshot = self.gateway.snapshot.load_full();
        if who.name.is_empty()
            || who
                .issuer
                .as_ref()
                .is_some_and(|name| snapshot.issuers.iter().all(|issuer| issuer.config.name != *name))
        {
            return Err(Denied(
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
        self.change_blocks(ActKind::Block, block.addition(), &block.who, reason).await?;
        Ok(block)
    }

    pub(super) async fn unblock(&self, who: Blocked, reason: &str) -> Result<Block, Denied> {
        self.need_admin()?;
        let block = self.blocks().await?.into_iter().find(|block| block.who == who);
        let block = block.ok_or_else(|| Denied(StatusCode::NOT_FOUND, "There is no such block.".into()))?;
        self.change_blocks(ActKind::Unblock, who.removal(), &who, reason).await?;
        Ok(block)
    }

    async fn change_blocks(
        &self,
        kind: ActKind,
        step: Step,
        who: &Blocked,
        reason: &str,
    ) -> Result<(), Denied> {
        let mut details = Object::default();
        details.json("party", &serde_json::to_string(who).unwrap_or_default());
        self.act(kind, reason, details, vec![step]).await?;
        // The change is made. If this fails, the next refresh applies it here as on any other replica.
        self.gateway.blocks.refresh(&self.gateway.store).await.ok();
        Ok(())
    }
}
