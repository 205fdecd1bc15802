//! The modes of elicitation that a client offers. Before 2026-07-28 it names them only in its
//! handshake, so the store keeps them for every replica.

use std::time::Duration;

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::Keys;
use mcp_pep_common::encoding::hex;
use mcp_pep_wire::json::{Kind, Value};
use serde::{Deserialize, Serialize};

use crate::error::StoreError;
use crate::store::{self, Action, Mode, Store};

/// How long a session's modes are kept. After that, its user gets a link in place of a form.
const LIFETIME: Duration = Duration::from_secs(7 * 86_400);
const MAX_SESSIONS_OF_CALLER: usize = 256;

/// Whether a client can show a form, and whether it can open a URL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientModes {
    pub form: bool,
    pub url: bool,
}

impl ClientModes {
    /// Reads a client's capabilities. An `elicitation` that names no mode offers forms.
    pub fn of(capabilities: Option<Value<'_>>) -> Self {
        let is_object = |value: &Value<'_>| value.kind() == Kind::Object;
        let elicitation = capabilities.and_then(|all| all.get("elicitation"));
        let Some(elicitation) = elicitation.filter(is_object) else {
            return Self::default();
        };
        let offers = |mode| elicitation.get(mode).filter(is_object).is_some();
        Self {
            form: offers("form") || !offers("url"),
            url: offers("url"),
        }
    }

    pub fn is_empty(self) -> bool {
        !self.form && !self.url
    }

    /// Stores the modes of a session. Where the server opens none, `session` is empty, and the
    /// caller's last handshake counts.
    pub async fn remember(
        self,
        store: &Store,
        keys: &Keys,
        owner: &Owner,
        session: &str,
    ) -> Result<(), StoreError> {
        if self.is_empty() && !session.is_empty() {
            return Ok(());
        }
        let put = Action::Put {
            value: serde_json::to_string(&self).unwrap_or_default(),
            expires: store::after(LIFETIME),
        };
        let steps = vec![
            put.at(space(owner), keys.fingerprint(owner, &[session])),
            Action::Trim(MAX_SESSIONS_OF_CALLER).at(space(owner), ""),
        ];
        store.apply(steps, Mode::Commit).await?.ok();
        Ok(())
    }

    /// Reads what [`Self::remember`] stored. An unknown session offers no mode.
    pub async fn recall(
        store: &Store,
        keys: &Keys,
        owner: &Owner,
        session: &str,
    ) -> Result<Self, StoreError> {
        let key = keys.fingerprint(owner, &[session]);
        let text = store.get(&space(owner), &key).await?.unwrap_or_default();
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }
}

fn space(owner: &Owner) -> String {
    format!("client-modes:{}", hex(owner.0))
}
