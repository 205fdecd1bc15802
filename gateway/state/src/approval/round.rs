//! One approval and one charge cover all the rounds of a multi-round-trip call. The gateway wraps
//! the server's `requestState` in a ticket for the next round, good once, for that call alone.

use std::time::Duration;

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{Keys, SealKind};
use mcp_pep_common::id::unique_id;
use serde::{Deserialize, Serialize};

use crate::store::{self, Action, Mark, Step, Store};

const PREFIX: &str = "mcp-pep.";
const USED_TICKETS: &str = "rounds";
const LIFETIME: Duration = Duration::from_secs(3600);

/// The contents of a ticket: what a call's earlier rounds have been granted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Round {
    pub fingerprint: String,
    /// The approval rules and the budgets that the first round met.
    pub rules: Vec<String>,
    pub budgets: Vec<String>,
    /// The call's approval, for the audit record.
    pub approval: Option<String>,
    /// The server's own `requestState`, as JSON.
    pub state: Option<String>,
    /// The store's mark in the first round. A ticket of version 0.1.0 has none.
    #[serde(default)]
    mark: Option<Mark>,
    nonce: String,
    expires: i64,
}

impl Round {
    pub fn first(
        store: &Store,
        fingerprint: String,
        rules: Vec<String>,
        budgets: Vec<String>,
    ) -> Self {
        Self {
            fingerprint,
            rules,
            budgets,
            mark: Some(store.mark()),
            ..Self::default()
        }
    }

    /// Whether this `requestState` has the form of the gateway's tickets.
    pub fn is_ticket(state: &str) -> bool {
        state.starts_with(PREFIX)
    }

    /// Makes the ticket for the next round, with the server's `state` inside.
    pub fn ticket(&self, state: Option<&str>, keys: &Keys, owner: &Owner) -> Option<String> {
        let next = Self {
            state: state.map(str::to_owned),
            nonce: unique_id().into(),
            expires: store::after(LIFETIME),
            ..self.clone()
        };
        let plain = serde_json::to_vec(&next).ok()?;
        let sealed = keys.sealer.seal(SealKind::Round, owner, &plain)?;
        Some(format!("{PREFIX}{sealed}"))
    }

    /// Reads a ticket, if it was made for `owner` and has not expired.
    pub fn open(ticket: &str, keys: &Keys, owner: &Owner) -> Option<Self> {
        let sealed = ticket.strip_prefix(PREFIX)?;
        let plain = keys
            .sealer
            .open(SealKind::Round, owner, sealed.as_bytes())?;
        let round: Self = serde_json::from_slice(&plain).ok()?;
        let is_live = store::now() < round.expires;
        is_live.then_some(round)
    }

    /// The steps that use the ticket up, and the one that would make it good again. They fail if
    /// the store has lost its data since the first round, as the ticket may have been used before.
    pub fn use_steps(&self, store: &Store) -> (Vec<Step>, Step) {
        // The record of the use outlasts the ticket, since replicas' clocks may differ.
        let expires = self.expires.saturating_add(LIFETIME.as_millis() as i64);
        let mark = match (&self.mark, store.mark()) {
            (Some(mark), _) => mark.clone(),
            (None, current) if current.lost_at().is_none() => current,
            (None, _) => Mark::default(),
        };
        let steps = vec![
            Action::Expect(None).at(USED_TICKETS, &self.nonce),
            mark.check(),
            Action::put_empty(expires).at(USED_TICKETS, &self.nonce),
        ];
        let undo = Action::Delete.at(USED_TICKETS, &self.nonce);
        (steps, undo)
    }
}
