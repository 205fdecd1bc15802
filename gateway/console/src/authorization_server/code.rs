//! The authorization code: given once a person has consented and signed in, and redeemed once.

use std::time::Duration;

use mcp_pep_auth::oauth::Tokens;
use mcp_pep_common::id::unique_id;
use mcp_pep_state::access::{EndCause, Grant, GrantReference, ProviderTokens};
use mcp_pep_state::store;
use url::Url;

use super::token_request::TokenRequest;
use super::{Authorization, AuthorizationServer, OAuthError};
use crate::error::ConsoleError;
use crate::provider::Person;
use crate::secret::{code_challenge, constant_time_eq};

/// The lengths of a PKCE verifier that RFC 7636 allows.
const VERIFIER_LENGTHS: std::ops::RangeInclusive<usize> = 43..=128;

impl AuthorizationServer<'_> {
    /// Stores the person's grant, and returns its code. `provider_scope` is what the provider was
    /// asked for.
    pub(crate) async fn issue_code(
        &self,
        authorization: &Authorization,
        person: &Person,
        tokens: Tokens,
        provider_scope: String,
        lifetime: Duration,
    ) -> Result<String, OAuthError> {
        let mut grant = Grant {
            client_digest: authorization.client_digest.clone(),
            client: authorization.client.clone(),
            client_name: authorization.client_name.clone(),
            redirect_uri: Some(authorization.redirect.uri.clone()),
            code_challenge: authorization.code_challenge.clone(),
            resource: authorization.resource.clone(),
            claims: person.claims(),
            provider: ProviderTokens {
                access_token: tokens.access_token,
                refresh_token: tokens.refresh_token,
                scope: with_openid(tokens.scope.unwrap_or(provider_scope)),
            },
            created: store::now(),
            expires: store::after(lifetime),
            ..Grant::default()
        };
        self.authorize_grant(person.user(), &mut grant, authorization.scopes.as_deref())
            .map_err(|denial| denial.into_error(OAuthError::access_denied))?;
        if !self.can_refresh(&grant) {
            tracing::warn!(
                "the provider gave no refresh token, so this client must sign in again when its token expires"
            );
        }
        let reference = GrantReference {
            user: person.user().to_owned(),
            grant: unique_id().into(),
            generation: 0,
        };
        let code = self.codec().write_code(&reference);
        let code = code.ok_or_else(|| ConsoleError::unavailable("cannot encrypt a code"))?;
        self.access_of(person.user())
            .add_grant(&reference.grant, &grant)
            .await?;
        Ok(code)
    }

    pub(super) async fn redeem_code(
        &self,
        request: &TokenRequest<'_>,
    ) -> Result<String, OAuthError> {
        let reference = self.codec().read_code(request.parameters.require("code")?);
        let (reference, mut grant) = self.grant_of(reference, request).await?;
        let user = &reference.user;
        // These checks come before that of reuse, so that whoever has only seen a code cannot end
        // its grant.
        let verifier = request.parameters.require("code_verifier")?;
        if !VERIFIER_LENGTHS.contains(&verifier.len())
            || !constant_time_eq(&grant.value.code_challenge, &code_challenge(verifier))
        {
            return Err(OAuthError::invalid_grant(
                "`code_verifier` does not match the challenge.",
            ));
        }
        if let Some(stated) = request.parameters.get("redirect_uri")
            && Url::parse(stated).ok().map(String::from) != grant.value.redirect_uri
        {
            return Err(OAuthError::invalid_grant(
                "`redirect_uri` is not the one that the code went to.",
            ));
        }

        if grant.value.generation == 0 {
            self.reauthorize_grant(user, &mut grant).await?;
            let lifetime = if self.can_refresh(&grant.value) {
                self.config.session
            } else {
                self.config.token_lifetime
            };
            grant.value.needs_client_assertion = request.has_client_assertion();
            grant.value.generation = 1;
            grant.value.refreshed = store::now();
            grant.value.expires = store::after(lifetime);
            if self.access_of(user).update_grant(&mut grant).await? {
                return self.token_response(user, &grant.key, &grant.value, None);
            }
        }
        let why = "This code was used before, so its tokens are revoked.";
        Err(self
            .revoke_grant(user, &grant, EndCause::CodeReused, why)
            .await)
    }
}

/// Some providers leave `openid` out when they say what they granted. A refresh needs it, for an
/// ID token.
fn with_openid(scope: String) -> String {
    if scope.split(' ').any(|scope| scope == "openid") {
        return scope;
    }
    format!("openid {scope}")
}
