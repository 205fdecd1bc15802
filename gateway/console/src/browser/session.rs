//! Who is signed in. The cookie says who; the store says whether that session is still open.

use std::time::Duration;

use http::HeaderMap;
use mcp_pep_audit::record::{ConsoleSession, Record, Text};
use mcp_pep_auth::keys::SealKind;
use mcp_pep_common::encoding::{base64, sha256};
use mcp_pep_policy::{Caller, ClaimNames};
use mcp_pep_state::approval::SharedClaims;
use mcp_pep_state::store::{self, Action, Mode};
use mcp_pep_wire::json::{Depth, Document};
use serde::{Deserialize, Serialize};

use super::cookie::{Cookie, CookieJar};
use super::layout::SignedInUser;
use crate::error::ConsoleError;
use crate::settings::ConsoleServices;

/// The store's space that has an entry for each open session.
const SPACE: &str = "console-sessions";

#[derive(Serialize, Deserialize)]
pub(super) struct Session {
    pub(super) user: String,
    /// The name to show. No decision depends on it.
    pub(super) name: String,
    pub(super) roles: Vec<String>,
    #[serde(default)]
    pub(super) claims: SharedClaims,
    /// The CSRF token. A form carries it to prove that it came from one of this session's pages.
    pub(super) form_token: String,
}

impl Cookie for Session {
    const NAME: &str = "mcp-pep-session";
    const KIND: SealKind = SealKind::Browser;
}

impl Session {
    fn key(&self) -> String {
        base64(sha256(&self.form_token))
    }

    /// Returns the session whose cookie is in `headers`, if it is still open.
    pub(super) async fn load(
        services: &ConsoleServices,
        jar: &CookieJar<'_>,
        headers: &HeaderMap,
    ) -> Result<Option<Self>, ConsoleError> {
        let Some(session) = jar.read::<Self>(headers) else {
            return Ok(None);
        };
        let entry = services.state.store.get(SPACE, &session.key()).await?;
        Ok(entry.is_some().then_some(session))
    }

    pub(super) async fn open(
        &self,
        services: &ConsoleServices,
        issuer: &str,
        lifetime: Duration,
    ) -> Result<(), ConsoleError> {
        let put = Action::Put {
            value: String::new(),
            expires: store::after(lifetime),
        };
        self.update_store(services, put).await?;
        services.trail.append(&Record::SignIn(self.record(issuer)));
        Ok(())
    }

    /// Ends the session on every replica, for every copy of its cookie.
    pub(super) async fn close(
        &self,
        services: &ConsoleServices,
        issuer: &str,
    ) -> Result<(), ConsoleError> {
        self.update_store(services, Action::Delete).await?;
        services.trail.append(&Record::SignOut(self.record(issuer)));
        Ok(())
    }

    /// Changes the session's entry, even in a store that has lost its data. An admin must still be
    /// able to sign in and block.
    async fn update_store(
        &self,
        services: &ConsoleServices,
        action: Action,
    ) -> Result<(), ConsoleError> {
        let store = &services.state.store;
        let steps = vec![action.at(SPACE, self.key())];
        store.apply_even_if_lost(steps, Mode::Commit).await?.ok();
        Ok(())
    }

    fn record(&self, issuer: &str) -> ConsoleSession {
        ConsoleSession {
            issuer: issuer.into(),
            user: Text::from(&self.user),
        }
    }

    pub(super) fn signed_in_user(&self) -> SignedInUser {
        SignedInUser {
            name: self.name.clone(),
            form_token: self.form_token.clone(),
        }
    }

    pub(super) fn caller(&self, issuer: &str) -> Result<Caller, ConsoleError> {
        let claims =
            serde_json::json!({ "sub": self.user, "name": self.name, "roles": self.roles })
                .to_string();
        if let Ok(claims) = Document::parse(claims.as_bytes(), Depth::whole(2))
            && let Ok(caller) =
                Caller::from_claims(issuer, claims.into_owned(), &ClaimNames::default())
        {
            return Ok(caller);
        }
        Err(ConsoleError::forbidden("This session names no user."))
    }
}
