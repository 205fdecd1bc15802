//! Finding a person's credential for a call, and refreshing it: once among all replicas, and with
//! the new tokens stored before they are used.

use std::sync::Arc;

use mcp_pep_auth::oauth::{TokenError, Tokens, UserCredential};

use super::{Connection, EndCause, PersonAccess, Stored};
use crate::error::StoreError;
use crate::store;

/// A token that a server refuses this soon after a refresh will not be mended by another.
const MIN_REFRESH_INTERVAL_MILLIS: i64 = 60_000;

#[derive(Debug)]
pub enum CredentialError {
    /// The person must connect, or connect again.
    NotConnected,
    /// The authorization server gave no token, but the connection may still be good.
    Refresh(TokenError),
    Store(StoreError),
}

impl From<StoreError> for CredentialError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl Connection {
    /// Returns the time until which a caller may cache the credential, in milliseconds since the
    /// epoch.
    pub fn cache_until(&self) -> i64 {
        match &self.oauth {
            Some(oauth) if oauth.renew_at > store::now() => oauth.renew_at,
            Some(oauth) => oauth.expires,
            None => store::NEVER,
        }
    }

    fn needs_refresh(&self, refused: Option<&str>) -> bool {
        let Some(oauth) = &self.oauth else {
            return false;
        };
        let now = store::now();
        let was_refused =
            refused == Some(&self.secret) && now - oauth.refreshed > MIN_REFRESH_INTERVAL_MILLIS;
        oauth.refresh_token.is_some() && (oauth.renew_at <= now || was_refused)
    }

    async fn request_refresh(&self, credential: &UserCredential) -> Result<Tokens, TokenError> {
        let (Some(oauth), Some(settings)) = (&self.oauth, credential.oauth()) else {
            return Err(TokenError::GrantRefused("it is no OAuth connection".into()));
        };
        let mut form = vec![
            ("grant_type", "refresh_token"),
            (
                "refresh_token",
                oauth.refresh_token.as_deref().unwrap_or_default(),
            ),
        ];
        // Entra narrows a refresh that names no scope.
        if let Some(scope) = &oauth.scope {
            form.push(("scope", scope));
        }
        if let Some(resource) = &oauth.client.resource {
            form.push(("resource", resource));
        }
        let client = oauth.client.with_settings(settings);
        match client
            .request_tokens(&settings.http, &oauth.client.token_url, form)
            .await
        {
            // Connecting again registers another client. Only an operator can mend an application.
            Err(TokenError::ClientRefused(cause)) if settings.application.is_none() => {
                Err(TokenError::GrantRefused(cause))
            }
            outcome => outcome,
        }
    }
}

impl PersonAccess {
    /// Returns the person's connection, with a token that has not expired. `refused` is a token
    /// that the server has just refused, and which is then not returned.
    ///
    /// The work has a task of its own, so that a rotated token is stored even if the caller hangs up.
    pub async fn credential(
        &self,
        credential: &Arc<UserCredential>,
        refused: Option<String>,
    ) -> Result<Connection, CredentialError> {
        let person = self.clone();
        let credential = credential.clone();
        let finding = async move { person.find(&credential, refused.as_deref()).await };
        tokio::spawn(finding)
            .await
            .map_err(|_| StoreError::Unavailable)?
    }

    async fn find(
        &self,
        credential: &UserCredential,
        refused: Option<&str>,
    ) -> Result<Connection, CredentialError> {
        let needs_refresh = |connection: &Connection| {
            connection.has_destination_of(credential) && connection.needs_refresh(refused)
        };
        let space = self.space();
        // Encrypting an entry again takes the lease too, so that it cannot undo a refresh that is
        // under way.
        let needs_write = |stored: &Stored<Connection>| {
            needs_refresh(&stored.value) || space.is_under_old_secret(stored)
        };
        let found = space
            .get_for_refresh(&credential.server, needs_write)
            .await?;
        let (mut stored, lease) = found.ok_or(CredentialError::NotConnected)?;
        let is_usable = |connection: &Connection| {
            connection.has_destination_of(credential)
                && !connection.has_expired()
                && refused != Some(&connection.secret)
        };
        if let Some(lease) = lease {
            let was_refreshed = needs_refresh(&stored.value);
            let outcome = if was_refreshed {
                self.refresh(&mut stored, credential).await
            } else {
                self.encrypt_again(&mut stored).await
            };
            lease.release(&self.state.store).await;
            match outcome {
                // The old token serves for as long as it lasts.
                Err(CredentialError::Refresh(error)) if is_usable(&stored.value) => {
                    tracing::warn!(server = credential.server, cause = %error, "cannot refresh a user's token yet");
                }
                Err(error) => return Err(error),
                Ok(()) if was_refreshed && refused.is_none() => return Ok(stored.value),
                Ok(()) => {}
            }
        }
        if is_usable(&stored.value) {
            Ok(stored.value)
        } else {
            Err(CredentialError::NotConnected)
        }
    }

    /// Stores the connection under the current secret, unless it has changed meanwhile.
    async fn encrypt_again(&self, stored: &mut Stored<Connection>) -> Result<(), CredentialError> {
        self.space().update(stored).await?;
        Ok(())
    }

    async fn refresh(
        &self,
        stored: &mut Stored<Connection>,
        credential: &UserCredential,
    ) -> Result<(), CredentialError> {
        let tokens = match stored.value.request_refresh(credential).await {
            Ok(tokens) => tokens,
            Err(TokenError::GrantRefused(cause)) => {
                tracing::info!(
                    server = credential.server,
                    cause,
                    "a user's connection has ended"
                );
                if self.space().remove_unchanged(stored).await? {
                    let record = self.connection_record(&stored.key, &stored.value);
                    self.record_end(record, EndCause::RefreshRefused).await;
                }
                return Err(CredentialError::NotConnected);
            }
            Err(error) => return Err(CredentialError::Refresh(error)),
        };
        let has_token = stored.value.take_tokens(tokens);
        if let Some(oauth) = &mut stored.value.oauth {
            oauth.refreshed = store::now();
        }
        if !self.space().update(stored).await? {
            // The person has disconnected, or connected anew, in the meantime.
            let current = self.space::<Connection>().get(&stored.key).await?;
            let current = current.filter(|current| current.value.has_destination_of(credential));
            *stored = current.ok_or(CredentialError::NotConnected)?;
        } else if !has_token {
            let cause = "the token endpoint gave no bearer token".into();
            return Err(CredentialError::Refresh(TokenError::Unavailable(cause)));
        }
        Ok(())
    }
}
