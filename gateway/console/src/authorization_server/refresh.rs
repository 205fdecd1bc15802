//! The refresh grant. Each refresh asks the provider about the person again, and replaces the
//! refresh token.

use std::fmt::Display;

use mcp_pep_auth::oauth::TokenError;
use mcp_pep_state::access::{EndCause, Grant, GrantReference, Stored};
use mcp_pep_state::store;

use super::token_request::TokenRequest;
use super::{AuthorizationServer, OAuthError, scopes};
use crate::error::ConsoleError;
use crate::provider::PersonError;

/// How long a repeated refresh gets the same answer. Some clients send one refresh twice at once.
const REPEAT_WINDOW_MILLIS: i64 = 30_000;

impl AuthorizationServer<'_> {
    pub(super) async fn refresh(&self, request: &TokenRequest<'_>) -> Result<String, OAuthError> {
        let reference = self
            .codec()
            .read_refresh_token(request.parameters.require("refresh_token")?);
        let (reference, _) = self.grant_of(reference, request).await?;
        let access = self.access_of(&reference.user);
        let found = access
            .grant_for_refresh(&reference.grant, reference.generation)
            .await?;
        let (mut grant, lease) = found.ok_or_else(OAuthError::grant_has_ended)?;
        let Some(lease) = lease else {
            return self.answer_repeat(&reference, &grant).await;
        };
        let outcome = self.rotate(&reference.user, &mut grant, request).await;
        lease.release(&self.services.state.store).await;
        outcome
    }

    /// Answers a refresh token that has been replaced. A prompt repeat gets the last answer again.
    /// Any later use means that two parties hold the token (RFC 9700, section 4.14.2).
    async fn answer_repeat(
        &self,
        reference: &GrantReference,
        grant: &Stored<Grant>,
    ) -> Result<String, OAuthError> {
        let is_previous = grant.value.generation.checked_sub(1) == Some(reference.generation);
        let is_recent = store::now() - grant.value.refreshed <= REPEAT_WINDOW_MILLIS;
        if is_previous
            && is_recent
            && let Some(answer) = &grant.value.last_answer
        {
            return Ok(answer.clone());
        }
        let why = "This refresh token was used before, so its grant is revoked. Sign in again.";
        Err(self
            .revoke_grant(&reference.user, grant, EndCause::RefreshTokenReused, why)
            .await)
    }

    async fn rotate(
        &self,
        user: &str,
        grant: &mut Stored<Grant>,
        request: &TokenRequest<'_>,
    ) -> Result<String, OAuthError> {
        if self.provider.development_key().is_none() {
            self.refresh_at_provider(user, grant).await?;
        }
        self.reauthorize_grant(user, grant).await?;
        let endpoint = self.endpoint(Some(&grant.value.resource));
        let narrowed_to = endpoint
            .and_then(|endpoint| scopes::requested(request.parameters.get("scope"), endpoint));
        grant.value.generation += 1;
        grant.value.refreshed = store::now();
        let answer = self.token_response(user, &grant.key, &grant.value, narrowed_to.as_deref())?;
        grant.value.last_answer = Some(answer.clone());
        self.save(user, grant).await?;
        Ok(answer)
    }

    /// Puts what the provider now says of the person into the grant.
    async fn refresh_at_provider(
        &self,
        user: &str,
        grant: &mut Stored<Grant>,
    ) -> Result<(), OAuthError> {
        let stored = &grant.value.provider;
        let refresh_token = stored.refresh_token.as_deref().unwrap_or_default();
        let tokens = match self.provider.refresh(refresh_token, &stored.scope).await {
            Ok(tokens) if tokens.access_token.is_none() && tokens.id_token.is_none() => {
                // A maintenance page with the status 200 says nothing of the person.
                return Err(provider_unavailable(
                    "the token endpoint's answer has no token",
                ));
            }
            Ok(tokens) => tokens,
            Err(TokenError::GrantRefused(cause)) => {
                return Err(self.revoke_unconfirmed(user, grant, cause).await);
            }
            Err(error) => return Err(provider_unavailable(error)),
        };
        // The provider may have retired the old token, so a new one is stored before anything
        // else can fail. If none came, the old one stays.
        if tokens.refresh_token.is_some() && tokens.refresh_token != stored.refresh_token {
            grant.value.provider.refresh_token = tokens.refresh_token.clone();
            self.save(user, grant).await?;
        }
        match self
            .provider
            .identify(&self.console.context, &tokens, None)
            .await
        {
            Ok(person) => grant.value.claims = person.claims(),
            Err(PersonError::Unavailable(cause)) => return Err(provider_unavailable(cause)),
            Err(error) => {
                return Err(self
                    .revoke_unconfirmed(user, grant, error.to_string())
                    .await);
            }
        }
        grant.value.provider.access_token = tokens.access_token;
        Ok(())
    }

    async fn save(&self, user: &str, grant: &mut Stored<Grant>) -> Result<(), OAuthError> {
        if self.access_of(user).update_grant(grant).await? {
            return Ok(());
        }
        Err(OAuthError::grant_has_ended())
    }

    async fn revoke_unconfirmed(
        &self,
        user: &str,
        grant: &Stored<Grant>,
        cause: String,
    ) -> OAuthError {
        tracing::info!(
            cause,
            "the provider did not confirm a client's user, so the grant has ended"
        );
        let why = "The identity provider no longer confirms this user. Sign in again.";
        self.revoke_grant(user, grant, EndCause::RefreshRefused, why)
            .await
    }
}

/// Returns the error after which a client keeps its refresh token, and may try again.
fn provider_unavailable(cause: impl Display) -> OAuthError {
    tracing::warn!(%cause, "cannot ask the provider about a client's user");
    ConsoleError::unavailable("cannot ask the identity provider now").into()
}
