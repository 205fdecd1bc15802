//! What each person has authorized and connected: their clients' grants, and their own credentials
//! for servers. Each entry is encrypted, and each beginning and end is in the audit trail.

mod application;
mod connection;
mod grant;
mod renewal;
mod space;
mod token;

use std::sync::Arc;
use std::time::Duration;

use mcp_pep_audit::record::{AccessRecord, Record, Text};
use mcp_pep_audit::writer::TrailUnavailable;
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::Keys;
use tokio::time::Instant;

use crate::error::StoreError;
use crate::sync::SharedState;
use space::{PersonSpace, SpaceEntry};

pub use application::pin_issuer;
pub use connection::{Connection, OAuthConnection, UpstreamClient};
pub use grant::{Grant, ProviderTokens};
pub use renewal::CredentialError;
pub use space::{Lease, Stored};
pub use token::{AccessToken, GrantReference, TokenCodec};

const RECORD_TIMEOUT: Duration = Duration::from_secs(2);

/// Why access could not be given. Each text completes a sentence that begins with "The gateway".
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum AccessError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Trail(#[from] TrailUnavailable),
}

/// Why a grant or a connection ended.
#[derive(Clone, Copy, Debug)]
pub enum EndCause {
    /// The person revoked it in the console.
    User,
    /// The client revoked it.
    Client,
    Blocked,
    CodeReused,
    RefreshTokenReused,
    /// The provider, or a server's authorization server, refused a refresh.
    RefreshRefused,
    /// The configuration no longer gives the person or the client access.
    NotPermitted,
    /// Its beginning is in the trail, but the store then failed.
    NotStored,
}

impl EndCause {
    fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Client => "client",
            Self::Blocked => "blocked",
            Self::CodeReused => "code_reused",
            Self::RefreshTokenReused => "refresh_token_reused",
            Self::RefreshRefused => "refresh_refused",
            Self::NotPermitted => "not_permitted",
            Self::NotStored => "not_stored",
        }
    }
}

/// One person's grants and connections.
#[derive(Clone)]
pub struct PersonAccess {
    state: Arc<SharedState>,
    issuer: String,
    user: String,
}

/// Names a person in a link that only they may finish, without revealing who they are.
pub fn link_subject(keys: &Keys, issuer: &str, user: &str, server: &str) -> String {
    keys.fingerprint(&Owner::of_person(issuer, user), &["connect", server])
}

impl PersonAccess {
    pub fn new(state: &Arc<SharedState>, issuer: &str, user: &str) -> Self {
        Self {
            state: state.clone(),
            issuer: issuer.to_owned(),
            user: user.to_owned(),
        }
    }

    fn space<T: SpaceEntry>(&self) -> PersonSpace<'_, T> {
        let person = Owner::of_person(&self.issuer, &self.user);
        PersonSpace::new(&self.state.store, &self.state.keys, person)
    }

    fn record(&self) -> AccessRecord {
        AccessRecord {
            issuer: Text::from(&self.issuer),
            user: Text::from(&self.user),
            ..AccessRecord::default()
        }
    }

    /// Writes the record and then the entry, so that no access exists which the trail lacks.
    async fn record_and_store<T: SpaceEntry>(
        &self,
        key: &str,
        entry: &T,
        record: AccessRecord,
        as_record: fn(Box<AccessRecord>) -> Record,
    ) -> Result<(), AccessError> {
        let trail = &self.state.trail;
        if !trail.is_healthy() {
            return Err(TrailUnavailable.into());
        }
        let seq = trail.append(&as_record(Box::new(record.clone())));
        let outcome = match trail.commit(seq, Instant::now() + RECORD_TIMEOUT).await {
            Ok(()) => self.space().put(key, entry).await.map_err(Into::into),
            Err(error) => Err(error.into()),
        };
        if outcome.is_err() {
            self.record_end(record, EndCause::NotStored).await;
        }
        outcome
    }

    /// Records that access has ended. Taking access away goes ahead even while the trail fails.
    async fn record_end(&self, record: AccessRecord, cause: EndCause) {
        let trail = &self.state.trail;
        let seq = trail.append(&Record::Revocation(Box::new(AccessRecord {
            cause: Some(cause.name().into()),
            ..record
        })));
        trail
            .commit(seq, Instant::now() + RECORD_TIMEOUT)
            .await
            .ok();
    }
}
