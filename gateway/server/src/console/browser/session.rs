//! Who is signed in. The cookie says who; the store says whether that session is still open.

use std::time::Duration;

use http::HeaderMap;
use mcp_pep_policy::{Caller, ClaimNames};
use mcp_pep_wire::json::{Depth, Document};
use serde::{Deserialize, Serialize};

use super::cookie::{Cookie, CookieJar};
use super::frame::SignedInUser;
use crate::console::ConsoleError;
use crate::encoding::{base64, sha256};
use crate::gateway::Gateway;
use crate::keys::Sealed;
use crate::store::{self, Action, Mode};
use mcp_pep_wire::json::ObjectWriter;

const SPACE: &str = "console-sessions";

#[derive(Serialize, Deserialize)]
pub(super) struct Session {
    pub(super) user: String,
    /// Only ever shown.
    pub(super) name: String,
    pub(super) roles: Vec<String>,
    /// What a form must carry, to prove that it came from one of this session's pages.
    pub(super) form_token: String,
}

impl Cookie for Session {
    const NAME: &str = "mcp-pep-session";
    const KIND: Sealed = Sealed::Browser;
}

impl Session {
    fn key(&self) -> String {
        base64(sha256(&self.form_token))
    }

    /// The open session whose cookie is in `headers`.
    pub(super) async fn of(
        gateway: &Gateway,
        jar: &CookieJar<'_>,
        headers: &HeaderMap,
    ) -> Result<Option<Self>, ConsoleError> {
        let Some(session) = jar.read::<Self>(headers) else {
            return Ok(None);
        };
        Ok(gateway
            .store
            .get(SPACE, &session.key())
            .await?
            .map(|_| session))
    }

    pub(super) async fn open(
        &self,
        gateway: &Gateway,
        issuer: &str,
        lifetime: Duration,
    ) -> Result<(), ConsoleError> {
        self.record(gateway, "sign_in", issuer);
        let put = Action::Put {
            value: String::new(),
            expires: store::after(lifetime),
        };
        gateway
            .store
            .apply_even_if_lost(vec![put.at(SPACE, self.key())], Mode::Commit)
            .await?
            .ok();
        Ok(())
    }

    /// Ends the session on every replica, for every copy of its cookie.
    pub(super) async fn end(&self, gateway: &Gateway, issuer: &str) -> Result<(), ConsoleError> {
        self.record(gateway, "sign_out", issuer);
        gateway
            .store
            .apply_even_if_lost(vec![Action::Delete.at(SPACE, self.key())], Mode::Commit)
            .await?
            .ok();
        Ok(())
    }

    fn record(&self, gateway: &Gateway, record_type: &str, issuer: &str) {
        gateway.trail.append(
            record_type,
            ObjectWriter::default()
                .text("issuer", issuer)
                .text("user", &self.user),
        );
    }

    pub(super) fn viewer(&self) -> SignedInUser {
        SignedInUser {
            name: self.name.clone(),
            form_token: self.form_token.clone(),
        }
    }

    pub(super) fn caller(&self, issuer: &str) -> Result<Caller, ConsoleError> {
        let claims = serde_json::json!({ "sub": self.user, "roles": self.roles }).to_string();
        let claims = Document::parse(claims.as_bytes(), Depth::whole(2))
            .ok()
            .map(Document::into_owned);
        claims
            .and_then(|claims| Caller::from_claims(issuer, claims, &ClaimNames::default()).ok())
            .ok_or_else(|| ConsoleError::forbidden("This session names no user."))
    }
}
