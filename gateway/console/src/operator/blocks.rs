//! Blocking and unblocking agents and users.

use jiff::Timestamp;
use mcp_pep_audit::record::{ActionRecord, PartyRecord, Text};
use mcp_pep_state::blocks::{Block, Blocked, SubjectKind};
use mcp_pep_state::error::StoreError;
use mcp_pep_state::store::Step;

use super::Operator;
use super::action::AdminActionKind;
use crate::error::ConsoleError;

impl Operator {
    pub(crate) async fn blocks(&self) -> Result<Vec<Block>, ConsoleError> {
        self.require_auditor()?;
        Ok(self.refresh_blocks().await?)
    }

    pub(crate) async fn block(&self, who: Blocked, reason: &str) -> Result<Block, ConsoleError> {
        self.require_admin()?;
        let is_known_issuer = who
            .issuer
            .as_ref()
            .is_none_or(|name| self.is_configured_issuer(name));
        if who.name.is_empty() || !is_known_issuer {
            return Err(ConsoleError::bad_request(
                "A block needs a name, and any issuer must be a configured one.",
            ));
        }
        let block = Block {
            who,
            by: self.user.clone(),
            by_name: self.name.clone(),
            time: format!("{:.0}", Timestamp::now()),
            reason: reason.to_owned(),
        };
        let steps = vec![block.add_step()];
        self.change_blocks(AdminActionKind::Block, steps, &block.who, reason)
            .await?;
        let who = &block.who;
        if who.kind == SubjectKind::User && who.applies_at(self.issuer()) {
            self.end_grants_of(&who.name).await;
        }
        Ok(block)
    }

    pub(crate) async fn unblock(&self, who: Blocked, reason: &str) -> Result<Block, ConsoleError> {
        self.require_admin()?;
        let blocks = self.blocks().await?;
        let Some(block) = blocks.into_iter().find(|block| block.who == who) else {
            return Err(ConsoleError::not_found("There is no such block."));
        };
        let steps = self.services.state.blocks.removal_steps(&block);
        self.change_blocks(AdminActionKind::Unblock, steps, &who, reason)
            .await?;
        Ok(block)
    }

    async fn change_blocks(
        &self,
        kind: AdminActionKind,
        steps: Vec<Step>,
        who: &Blocked,
        reason: &str,
    ) -> Result<(), ConsoleError> {
        let party = PartyRecord {
            kind: who.kind.name().into(),
            name: Text::from(&who.name),
            issuer: who.issuer.as_ref().map(Text::from),
        };
        let details = ActionRecord {
            party: Some(party),
            ..ActionRecord::default()
        };
        self.apply_action(kind, reason, details, steps).await?;
        // The change is made. If this refresh fails, the next applies it, as on any other replica.
        self.refresh_blocks().await.ok();
        Ok(())
    }

    /// Reads the blocks from the store, and puts them in force on this replica.
    pub(super) async fn refresh_blocks(&self) -> Result<Vec<Block>, StoreError> {
        self.services.state.blocks.refresh(self.store()).await
    }

    pub(crate) fn issuer_names(&self) -> Vec<&str> {
        let issuers = self.console.context.issuers.iter();
        issuers.map(|issuer| issuer.config.name.as_str()).collect()
    }

    pub(super) fn is_configured_issuer(&self, name: &str) -> bool {
        self.issuer_names().contains(&name)
    }
}
