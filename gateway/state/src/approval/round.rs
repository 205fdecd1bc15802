//! One approval and one charge cover all the rounds of a multi-round-trip call. The gateway wraps
//! the server's `requestState` in a ticket for the next round, good once, for that call alone.

use std::time::Duration;

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{Keys, Sealed};
use mcp_pep_common::id::unique_id;
use serde::{Deserialize, Serialize};

use crate::store::{self, Action, Step};

const PREFIX: &str = "mcp-pep.";
const USED_TICKETS: &str = "rounds";
const LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Round {
    pub fingerprint: String,
    /// The approval rules and the budgets that the first round met.
    pub rules: Vec<String>,
    pub budgets: Vec<String>,
    /// For the audit record.
    pub approval: Option<String>,
    /// The server's own `requestState`, as JSON.
    pub state: Option<String>,
    nonce: String,
    expires: i64,
}

impl Round {
    pub fn first(fingerprint: String, rules: Vec<String>, budgets: Vec<String>) -> Self {
        Self {
            fingerprint,
            rules,
            budgets,
            ..Self::default()
        }
    }

    pub fn is_ticket(state: &str) -> bool {
        state.starts_with(PREFIX)
    }

    pub fn ticket(&self, state: Option<&str>, keys: &Keys, owner: &Owner) -> Option<String> {
        let next = Self {
            state: state.map(str::to_owned),
            nonce: unique_id().into(),
            expires: store::after(LIFETIME),
            ..self.clone()
        };
        Some(format!(
            "{PREFIX}{}",
            keys.sealer
                .seal(Sealed::Round, owner, &serde_json::to_vec(&next).ok()?)?
        ))
    }

    pub fn open(ticket: &str, keys: &Keys, owner: &Owner) -> Option<Self> {
        let plain = keys.sealer.open(
            Sealed::Round,
            owner,
            ticket.strip_prefix(PREFIX)?.as_bytes(),
        )?;
        serde_json::from_slice(&plain)
            .ok()
            .filter(|round: &Self| store::now() < round.expires)
    }

    /// The steps that use the ticket up, and the one that would make it good again.
    pub fn spending(&self) -> (Vec<Step>, Step) {
        let record_use = Action::Put {
            value: String::new(),
            expires: self.expires + LIFETIME.as_millis() as i64,
        };
        (
            vec![
                Action::Expect(None).at(USED_TICKETS, &self.nonce),
                record_use.at(USED_TICKETS, &self.nonce),
            ],
            Action::Delete.at(USED_TICKETS, &self.nonce),
        )
    }
}
