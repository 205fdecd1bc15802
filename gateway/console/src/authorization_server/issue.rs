//! The last steps of every kind of grant: checking the person's access, and writing the tokens.

use mcp_pep_state::access::{AccessToken, EndCause, Grant, GrantReference, Stored};
use mcp_pep_state::store;
use serde_json::{Value, json};

use super::{AuthorizationServer, OAuthError};
use crate::error::ConsoleError;

/// Why a grant gives no access now.
pub(super) enum Denial {
    Final(EndCause, &'static str),
    Unavailable(ConsoleError),
}

impl AuthorizationServer<'_> {
    /// Judges a grant by today's configuration, blocks and roles, and sets its scopes. `requested`
    /// is the most that it may have, and `None` means all that the roles give.
    pub(super) fn authorize_grant(
        &self,
        user: &str,
        grant: &mut Grant,
        requested: Option<&[String]>,
    ) -> Result<(), Denial> {
        let not_permitted = |why| Denial::Final(EndCause::NotPermitted, why);
        let Some(endpoint) = self.endpoint(Some(&grant.resource)) else {
            return Err(not_permitted("The endpoint is no longer served."));
        };
        if let Some(uri) = &grant.redirect_uri
            && self.clients.permitted_redirect(uri).is_none()
        {
            return Err(not_permitted(
                "The client's redirect URI is no longer permitted.",
            ));
        }
        let described = grant.describe(user, &[], grant.expires);
        let Some(caller) = described.caller(&self.provider.config.issuer) else {
            return Err(not_permitted(
                "The provider's claims do not name the same user.",
            ));
        };
        let is_blocked = self.services.state.is_blocked(&caller);
        if is_blocked.map_err(|error| Denial::Unavailable(error.into()))? {
            return Err(Denial::Final(
                EndCause::Blocked,
                "The user or the client is blocked.",
            ));
        }
        grant.scopes = self
            .granted_scopes(&caller, requested, endpoint)
            .ok_or(not_permitted(
                "None of the user's roles is listed in the gateway's `sign_in.scopes`.",
            ))?;
        Ok(())
    }

    /// Judges a stored grant again, and ends it if it gives no more access.
    pub(super) async fn reauthorize_grant(
        &self,
        user: &str,
        grant: &mut Stored<Grant>,
    ) -> Result<(), OAuthError> {
        let granted = grant.value.scopes.clone();
        match self.authorize_grant(user, &mut grant.value, Some(&granted)) {
            Ok(()) => Ok(()),
            Err(Denial::Final(cause, why)) => Err(self.revoke_grant(user, grant, cause, why).await),
            Err(Denial::Unavailable(error)) => Err(error.into()),
        }
    }

    /// Ends a grant, and returns the error for its client.
    pub(super) async fn revoke_grant(
        &self,
        user: &str,
        grant: &Stored<Grant>,
        cause: EndCause,
        why: &str,
    ) -> OAuthError {
        match self.access_of(user).end_grant(grant, cause).await {
            Ok(()) => OAuthError::invalid_grant(why),
            Err(error) => error.into(),
        }
    }

    /// Whether the grant gets a refresh token. A refresh must be able to ask the provider again,
    /// unless the development key stands in for one.
    pub(super) fn can_refresh(&self, grant: &Grant) -> bool {
        let has_had_code = grant.redirect_uri.is_some();
        has_had_code
            && (grant.provider.refresh_token.is_some() || self.provider.development_key().is_some())
    }

    /// Writes the token endpoint's answer for the grant's current generation. With `narrowed_to`,
    /// the access token has only those of the grant's scopes.
    pub(super) fn token_response(
        &self,
        user: &str,
        id: &str,
        grant: &Grant,
        narrowed_to: Option<&[String]>,
    ) -> Result<String, OAuthError> {
        let cannot_encrypt = || ConsoleError::unavailable("cannot encrypt a token");
        let mut scopes = grant.scopes.clone();
        scopes.retain(|scope| narrowed_to.is_none_or(|wanted| wanted.contains(scope)));
        let endpoint = self.endpoint(Some(&grant.resource));
        let prefix = endpoint.map_or("", |endpoint| &endpoint.scope_prefix);
        let spelled: Vec<_> = scopes
            .iter()
            .map(|scope| format!("{prefix}{scope}"))
            .collect();

        let now = store::now();
        let token = AccessToken {
            user: user.to_owned(),
            grant: id.to_owned(),
            scopes,
            expires: store::after(self.config.token_lifetime).min(grant.expires),
        };
        let mut response = serde_json::Map::new();
        let access_token = self
            .codec()
            .write_access_token(&token)
            .ok_or_else(cannot_encrypt)?;
        response.insert("access_token".into(), access_token.into());
        response.insert("token_type".into(), "Bearer".into());
        response.insert(
            "expires_in".into(),
            json!((token.expires - now).max(0) / 1000),
        );
        response.insert("scope".into(), spelled.join(" ").into());
        if self.can_refresh(grant) {
            let reference = GrantReference {
                user: token.user,
                grant: token.grant,
                generation: grant.generation,
            };
            let refresh_token = self
                .codec()
                .write_refresh_token(&reference)
                .ok_or_else(cannot_encrypt)?;
            response.insert("refresh_token".into(), refresh_token.into());
        }
        Ok(Value::Object(response).to_string())
    }
}

impl Denial {
    /// The error for a grant that was never stored. `refusal` makes that of a final denial.
    pub(super) fn into_error(self, refusal: fn(&'static str) -> OAuthError) -> OAuthError {
        match self {
            Self::Final(_, why) => refusal(why),
            Self::Unavailable(error) => error.into(),
        }
    }
}
