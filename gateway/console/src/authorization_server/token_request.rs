//! A request to the token endpoint: who its client is, and which grant it presents.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::AUTHORIZATION;
use http::request::Parts;
use jiff::Timestamp;
use mcp_pep_auth::token::{same_audience, verify_client_assertion};
use mcp_pep_state::access::{Grant, GrantReference, Stored};
use mcp_pep_state::proofs::use_proof;

use super::parameters::Parameters;
use super::{AuthorizationServer, OAuthEndpoint, OAuthError};
use crate::clients::{Client, id_digest};
use crate::provider::unverified_claims;
use crate::rate_limit::address_of;

const CLIENT_ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

pub(super) struct TokenRequest<'a> {
    pub(super) parameters: Parameters,
    /// The id that the client states. It is proven by [`AuthorizationServer::authenticate_client`].
    pub(super) client_id: String,
    pub(super) address: &'a str,
}

impl<'a> TokenRequest<'a> {
    pub(super) fn parse(head: &'a Parts, body: &[u8]) -> Result<Self, OAuthError> {
        let parameters = Parameters::parse(body)?;
        let client_id = parameters
            .get("client_id")
            .map(str::to_owned)
            .or_else(|| basic_user(head))
            .or_else(|| assertion_subject(parameters.get("client_assertion")?))
            .ok_or_else(|| OAuthError::invalid_request("`client_id` is missing."))?;
        Ok(Self {
            parameters,
            client_id,
            address: address_of(head),
        })
    }

    pub(super) fn has_client_assertion(&self) -> bool {
        self.parameters.get("client_assertion").is_some()
    }

    /// A request may repeat its grant's `resource`, and may name no other.
    pub(super) fn check_resource(&self, granted: &str) -> Result<(), OAuthError> {
        match self.parameters.get("resource") {
            Some(stated) if !same_audience(granted, stated) => Err(OAuthError::invalid_target(
                "This grant is for another `resource`.",
            )),
            _ => Ok(()),
        }
    }
}

fn must_authenticate() -> OAuthError {
    OAuthError::invalid_client("This client must authenticate with `private_key_jwt`.")
}

/// Returns the user in Basic credentials. Some public clients state their id that way.
fn basic_user(head: &Parts) -> Option<String> {
    let header = head.headers.get(AUTHORIZATION)?.to_str().ok()?;
    let credentials = STANDARD.decode(header.strip_prefix("Basic ")?).ok()?;
    let (encoded_id, _) = str::from_utf8(&credentials).ok()?.rsplit_once(':')?;
    let (id, _) = url::form_urlencoded::parse(encoded_id.as_bytes()).next()?;
    Some(id.into_owned())
}

/// Returns an assertion's unverified `sub`. A client that sends an assertion need not repeat its id
/// (RFC 7521, section 4.2).
fn assertion_subject(assertion: &str) -> Option<String> {
    let claims = unverified_claims(assertion)?;
    let subject = claims.root().get("sub")?.text()?;
    Some(subject.into_owned())
}

impl AuthorizationServer<'_> {
    /// Returns the grant behind a code or a refresh token, if it is this client's. `reference` is
    /// `None` for one that the gateway did not write.
    pub(super) async fn grant_of(
        &self,
        reference: Option<GrantReference>,
        request: &TokenRequest<'_>,
    ) -> Result<(GrantReference, Stored<Grant>), OAuthError> {
        let Some(reference) = reference else {
            let limits = &self.console.rate_limits;
            limits.unproven_token_requests.check(request.address)?;
            return Err(OAuthError::invalid_grant(
                "This gateway did not issue that code or token.",
            ));
        };
        let grant = self
            .presented_grant(&reference.user, &reference.grant, request.address)
            .await?;
        let grant = grant.ok_or_else(OAuthError::grant_has_ended)?;
        if grant.value.client_digest != id_digest(&request.client_id) {
            return Err(OAuthError::invalid_grant("This grant is another client's."));
        }
        if grant.value.needs_client_assertion && !request.has_client_assertion() {
            return Err(must_authenticate());
        }
        self.authenticate_client(request).await?;
        request.check_resource(&grant.value.resource)?;
        Ok((reference, grant))
    }

    /// Reads the grant that a request names, and counts the request. One that has ended counts
    /// against the sender's address, or a revoked token could keep its person from refreshing.
    pub(super) async fn presented_grant(
        &self,
        user: &str,
        id: &str,
        address: &str,
    ) -> Result<Option<Stored<Grant>>, OAuthError> {
        let grant = self.access_of(user).grant(id).await?;
        let limits = &self.console.rate_limits;
        match grant {
            Some(_) => limits.token_requests.check(user)?,
            None => limits.unproven_token_requests.check(address)?,
        }
        Ok(grant)
    }

    /// Finds the client, and checks its assertion if it sends or needs one. The request's grant must
    /// have been checked first, since this may fetch the client's document.
    pub(super) async fn authenticate_client(
        &self,
        request: &TokenRequest<'_>,
    ) -> Result<Arc<Client>, OAuthError> {
        let client = self.clients.find(&request.client_id, || Ok(())).await?;
        let Some(assertion) = request.parameters.get("client_assertion") else {
            if client.must_authenticate {
                return Err(must_authenticate());
            }
            return Ok(client);
        };
        if request.parameters.get("client_assertion_type") != Some(CLIENT_ASSERTION_TYPE) {
            return Err(OAuthError::invalid_client(
                "`client_assertion_type` is not that of a JWT.",
            ));
        }
        let audiences = [
            self.issuer().to_owned(),
            OAuthEndpoint::Token.url(self.issuer()),
        ];
        let proof = verify_client_assertion(
            assertion,
            &client.id,
            &client.keys,
            &audiences,
            Timestamp::now(),
        )
        .map_err(|detail| {
            OAuthError::invalid_client(format!("The client's assertion is refused: {detail}."))
        })?;
        if !use_proof(&self.services.state.store, proof).await? {
            return Err(OAuthError::invalid_client(
                "The client's assertion was used before.",
            ));
        }
        Ok(client)
    }
}
