//! The ID-JAG grant, with which the provider itself lets a client act for a person (MCP's extension
//! for enterprise-managed authorization).

use mcp_pep_auth::token::{AuthError, person_claims};
use mcp_pep_common::id::unique_id;
use mcp_pep_state::access::Grant;
use mcp_pep_state::proofs::use_proof;
use mcp_pep_state::store;
use mcp_pep_wire::json::Value;

use super::token_request::TokenRequest;
use super::{AuthorizationServer, OAuthError, scopes};
use crate::clients::id_digest;
use crate::error::ConsoleError;

impl AuthorizationServer<'_> {
    /// Exchanges an ID-JAG for an access token. There is no refresh token, since the client can ask
    /// the provider for another assertion.
    pub(super) async fn redeem_assertion(
        &self,
        request: &TokenRequest<'_>,
    ) -> Result<String, OAuthError> {
        let limits = &self.console.rate_limits;
        limits.unproven_token_requests.check(request.address)?;
        let assertion = request.parameters.require("assertion")?;
        let provider = &self.console.config.issuer;
        let verifier = self
            .console
            .context
            .authenticator(provider, vec![self.issuer().to_owned()]);
        let (identity, proof) = match verifier
            .verify_identity_assertion(assertion.as_bytes())
            .await
        {
            Ok(verified) => verified,
            Err(AuthError::Unavailable(cause)) => {
                return Err(ConsoleError::unavailable(cause).into());
            }
            Err(AuthError::Rejected(rejection)) => {
                let detail = rejection.detail;
                return Err(OAuthError::invalid_grant(format!(
                    "The assertion is refused: {detail}."
                )));
            }
        };
        let person = &identity.caller;
        limits.token_requests.check(&person.user)?;
        let claim = |name| person.claims.root().get(name).and_then(Value::text);
        if claim("client_id").as_deref() != Some(&request.client_id) {
            return Err(OAuthError::invalid_grant(
                "The assertion is for another client.",
            ));
        }
        let client = self.authenticate_client(request).await?;
        let Some(endpoint) = claim("resource").and_then(|resource| self.endpoint(Some(&resource)))
        else {
            let why =
                "The assertion's `resource` must be the URL of one of this gateway's endpoints.";
            return Err(OAuthError::invalid_target(why));
        };
        request.check_resource(&endpoint.url)?;

        let mut grant = Grant {
            client_digest: id_digest(&client.id),
            client: client.verified_name(None),
            client_name: client.name.clone(),
            resource: endpoint.url.clone(),
            claims: person_claims([person]),
            generation: 1,
            created: store::now(),
            refreshed: store::now(),
            expires: store::after(self.config.token_lifetime),
            ..Grant::default()
        };
        // No person is asked, so the client gets no scope that the provider has not named.
        let asserted = scopes::requested(claim("scope").as_deref(), endpoint).unwrap_or_default();
        self.authorize_grant(&person.user, &mut grant, Some(&asserted))
            .map_err(|denial| denial.into_error(OAuthError::invalid_grant))?;
        if !use_proof(&self.services.state.store, proof).await? {
            return Err(OAuthError::invalid_grant("This assertion was used before."));
        }
        let id = unique_id();
        self.access_of(&person.user).add_grant(&id, &grant).await?;
        let narrowed_to = scopes::requested(request.parameters.get("scope"), endpoint);
        self.token_response(&person.user, &id, &grant, narrowed_to.as_deref())
    }
}
