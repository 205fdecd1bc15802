//! A grant: one person's consent that one client may use one endpoint for them.

use jiff::Timestamp;
use mcp_pep_audit::record::{AccessRecord, Record, Text};
use mcp_pep_auth::keys::SealKind;
use mcp_pep_auth::token::IssuedToken;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::space::SpaceEntry;
use super::{AccessError, AccessToken, EndCause, Lease, PersonAccess, Stored};
use crate::error::StoreError;

/// A grant as the store keeps it. Its times are in milliseconds since the epoch.
#[derive(Default, Serialize, Deserialize)]
pub struct Grant {
    /// The SHA-256 of the `client_id` that the client presents.
    pub client_digest: String,
    /// What rules see as `caller.client`.
    pub client: String,
    pub client_name: String,
    /// Where the code was sent. A grant from an ID-JAG had no code.
    pub redirect_uri: Option<String>,
    pub code_challenge: String,
    /// Whether the client proved its key when it redeemed the code. If so, each refresh must too.
    pub needs_client_assertion: bool,
    pub resource: String,
    pub scopes: Vec<String>,
    /// What the provider last said of the person.
    pub claims: Map<String, Value>,
    pub provider: ProviderTokens,
    /// This is 0 until the code is redeemed. From then on it is the number of the one refresh token
    /// that is current.
    pub generation: u64,
    /// The answer to the last refresh, for a client that sends one refresh twice.
    pub last_answer: Option<String>,
    pub created: i64,
    pub refreshed: i64,
    pub expires: i64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ProviderTokens {
    pub access_token: Option<String>,
    pub refresh_token: Option<String>,
    /// The `scope` that a refresh asks for.
    pub scope: String,
}

impl SpaceEntry for Grant {
    const SPACE: &str = "grants-1";
    const KIND: SealKind = SealKind::Grant;
    const MAX_ENTRIES: usize = 100;

    fn expires(&self) -> i64 {
        self.expires
    }
}

impl Grant {
    /// What a token with these scopes stands for. A scope that the grant has lost is left out.
    pub fn describe(&self, user: &str, scopes: &[String], expires: i64) -> IssuedToken {
        let mut scopes = scopes.to_vec();
        scopes.retain(|scope| self.scopes.contains(scope));
        IssuedToken {
            user: user.to_owned(),
            claims: self.claims.clone(),
            client: self.client.clone(),
            resource: self.resource.clone(),
            scopes,
            expires: Timestamp::from_millisecond(expires.min(self.expires)).unwrap_or_default(),
            provider_token: self.provider.access_token.clone(),
        }
    }
}

impl PersonAccess {
    pub async fn add_grant(&self, id: &str, grant: &Grant) -> Result<(), AccessError> {
        let record = self.grant_record(id, grant);
        self.record_and_store(id, grant, record, Record::Consent)
            .await
    }

    pub async fn grant(&self, id: &str) -> Result<Option<Stored<Grant>>, StoreError> {
        self.space().get(id).await
    }

    pub async fn grants(&self) -> Result<Vec<Stored<Grant>>, StoreError> {
        self.space().list().await
    }

    /// Returns the grant, with a lease if `generation` is its current one.
    pub async fn grant_for_refresh(
        &self,
        id: &str,
        generation: u64,
    ) -> Result<Option<(Stored<Grant>, Option<Lease>)>, StoreError> {
        let is_current = |grant: &Stored<Grant>| grant.value.generation == generation;
        self.space().get_for_refresh(id, is_current).await
    }

    /// Returns false if the grant was changed or revoked since it was read.
    pub async fn update_grant(&self, grant: &mut Stored<Grant>) -> Result<bool, StoreError> {
        self.space().update(grant).await
    }

    pub async fn end_grant(
        &self,
        grant: &Stored<Grant>,
        cause: EndCause,
    ) -> Result<(), StoreError> {
        self.space::<Grant>().remove(&grant.key).await?;
        let record = self.grant_record(&grant.key, &grant.value);
        self.record_end(record, cause).await;
        Ok(())
    }

    /// Returns `None` if the token's grant has ended.
    pub async fn describe_token(
        &self,
        token: &AccessToken,
    ) -> Result<Option<IssuedToken>, StoreError> {
        let grant = self.grant(&token.grant).await?;
        Ok(grant.map(|grant| {
            grant
                .value
                .describe(&self.user, &token.scopes, token.expires)
        }))
    }

    fn grant_record(&self, id: &str, grant: &Grant) -> AccessRecord {
        AccessRecord {
            client: Some(Text::from(&grant.client)),
            client_name: Some(Text::from(&grant.client_name)),
            resource: Some(Text::from(&grant.resource)),
            scopes: Some(grant.scopes.iter().map(Text::from).collect()),
            grant_id: Some(id.into()),
            via: grant.redirect_uri.is_none().then(|| "id-jag".into()),
            ..self.record()
        }
    }
}
