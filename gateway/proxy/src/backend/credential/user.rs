//! A user's own credential for a server, from the store.

use std::sync::Arc;

use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use mcp_pep_auth::oauth::{TokenError, UserCredential};
use mcp_pep_state::access::{CredentialError, PersonAccess};

use super::{Credentials, Failure, Principal, secret_header};
use crate::backend::BackendCaller;
use crate::error::BackendError;

/// A connection is read again after this long, so its end takes no longer to reach every replica.
const CONNECTION_CACHE: SignedDuration = SignedDuration::from_secs(2);

impl Credentials {
    /// Returns the header, and when to read it again. It does not hold the secret `refused`.
    pub(super) async fn read_user_credential(
        &self,
        credential: &Arc<UserCredential>,
        principal: Principal<'_>,
        refused: Option<String>,
    ) -> Result<(HeaderValue, Timestamp), Failure> {
        let now = Timestamp::now();
        let mut until = now.checked_add(CONNECTION_CACHE).unwrap_or(now);
        let secret = match (principal, self.state.get()) {
            (Principal::Caller(caller), Some(state)) => {
                let caller = &caller.identity.caller;
                let person = PersonAccess::new(state, &caller.issuer, &caller.user);
                let connection = person
                    .credential(credential, refused)
                    .await
                    .map_err(failure_of)?;
                let cache_until = Timestamp::from_millisecond(connection.cache_until());
                until = until.min(cache_until.unwrap_or(until));
                connection.secret
            }
            (Principal::Gateway(Some(secret)), _) => String::from_utf8_lossy(secret).into_owned(),
            _ => return Err((BackendError::NotConnected, String::new())),
        };
        match secret_header(format!("{}{secret}", credential.prefix)) {
            Ok(header) => Ok((header, until)),
            Err(cause) => Err((BackendError::CredentialRefused, cause)),
        }
    }

    /// After the server has refused a user's credential, looks for a newer one, or refreshes it.
    pub(crate) async fn replace_refused(
        &self,
        caller: &BackendCaller,
        refused: &HeaderValue,
    ) -> Result<(), BackendError> {
        let credential = self.server.credential.of_user();
        let credential = credential.ok_or(BackendError::CredentialRefused)?;
        let slot = &caller.cached.credential;
        let _renewing = slot.renewing.lock().await;
        slot.clear();
        let secret = refused
            .as_bytes()
            .strip_prefix(credential.prefix.as_bytes());
        let secret = secret.map(|secret| String::from_utf8_lossy(secret).into_owned());
        let found = self.read_user_credential(credential, Principal::Caller(caller), secret);
        found.await.map(drop).map_err(|(error, _)| error)
    }
}

fn failure_of(error: CredentialError) -> Failure {
    match error {
        CredentialError::NotConnected => (BackendError::NotConnected, String::new()),
        CredentialError::Store(error) => {
            (BackendError::Store(error), format!("the gateway {error}"))
        }
        CredentialError::Refresh(TokenError::Unavailable(cause)) => {
            (BackendError::CredentialUnavailable, cause)
        }
        CredentialError::Refresh(error) => (BackendError::CredentialRefused, error.to_string()),
    }
}
