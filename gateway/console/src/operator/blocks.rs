//! Blocking and unblocking agents and users.

use http::StatusCode;
use jiff::Timestamp;
use mcp_pep_audit::record::{ActionRecord, PartyRecord, Text};
use mcp_pep_state::blocks::{Block, Blocked, Party};
use mcp_pep_state::store::Step;

use super::Operator;
use super::action::AdminActionKind;
use crate::error::ConsoleError;

impl Operator {
    pub(crate) async fn blocks(&self) -> Result<Vec<Block>, ConsoleError> {
        self.require_auditor()?;
        Ok(self
            .services
            .state
            .blocks
            .refresh(&self.services.state.store)
            .await?)
    }

    pub(crate) async fn block(&self, who: Blocked, reason: &str) -> Result<Block, ConsoleError> {
        self.require_admin()?;

        if who.name.is_empty()
            || who.issuer.as_ref().is_some_and(|name| {
                self.console
                    .context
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

    pub(crate) async fn unblock(&self, who: Blocked, reason: &str) -> Result<Block, ConsoleError> {
        self.require_admin()?;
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
        let party = PartyRecord {
            kind: match who.kind {
                Party::Agent => "agent".into(),
                Party::User => "user".into(),
            },
            name: Text::from(&who.name),
            issuer: who.issuer.as_ref().map(Text::from),
        };
        let details = ActionRecord {
            party: Some(party),
            ..ActionRecord::default()
        };
        self.apply_action(kind, reason, details, vec![step]).await?;
        // The change is made. If this fails, the next refresh applies it here as on any other replica.
        self.services
            .state
            .blocks
            .refresh(&self.services.state.store)
            .await
            .ok();
        Ok(())
    }
}
