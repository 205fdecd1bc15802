//! Checking a client's authorization request, and addressing the answer to it.

use std::sync::Arc;

use mcp_pep_common::encoding::from_base64;
use mcp_pep_common::text::truncated;
use serde::{Deserialize, Serialize};
use url::Url;

use super::parameters::Parameters;
use super::{AuthorizationServer, OAuthError, scopes};
use crate::clients::{Client, id_digest};
use crate::error::ConsoleError;
use crate::settings::SignInEndpoint;

const MAX_STATE_BYTES: usize = 1024;
const SHA256_BYTES: usize = 32;

/// Where the answer to an authorization request goes. It is made only of a permitted address that
/// the client has registered.
#[derive(Serialize, Deserialize)]
pub(crate) struct ClientRedirect {
    pub(crate) uri: String,
    state: Option<String>,
    issuer: String,
}

/// A checked authorization request. It travels in a cookie while the person signs in.
#[derive(Serialize, Deserialize)]
pub(crate) struct Authorization {
    pub(crate) redirect: ClientRedirect,
    pub(super) client_digest: String,
    /// What rules will see as `caller.client`.
    pub(super) client: String,
    pub(crate) client_name: String,
    pub(super) code_challenge: String,
    pub(crate) resource: String,
    /// With `None`, the client gets all that the person's roles give.
    pub(crate) scopes: Option<Vec<String>>,
}

/// An authorization request, with what the consent page shows of it.
pub(crate) struct CheckedRequest<'a> {
    pub(crate) authorization: Authorization,
    pub(crate) client: Arc<Client>,
    pub(crate) redirect_uri: Url,
    pub(crate) endpoint: &'a SignInEndpoint,
}

pub(crate) enum RequestError {
    /// The client or its address cannot be trusted, so only the person is told.
    ForPerson(ConsoleError),
    /// This URL tells the client.
    ForClient(String),
}

impl ClientRedirect {
    pub(crate) fn with_code(&self, code: &str) -> String {
        self.with(&[("code", code)])
    }

    pub(crate) fn with_error(&self, error: &OAuthError) -> String {
        self.with(&[
            ("error", error.code),
            ("error_description", &error.description),
        ])
    }

    /// Returns the redirect URI with these parameters. Every answer names its issuer, so that a
    /// client can tell it from another's (RFC 9207).
    fn with(&self, parameters: &[(&str, &str)]) -> String {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query
            .extend_pairs(parameters)
            .append_pair("iss", &self.issuer);
        if let Some(state) = &self.state {
            query.append_pair("state", state);
        }
        let separator = if self.uri.contains('?') { '&' } else { '?' };
        format!("{}{separator}{}", self.uri, query.finish())
    }
}

impl<'a> AuthorizationServer<'a> {
    /// Checks the query of an authorization request. `address` is the visitor's IP address.
    pub(crate) async fn check_request(
        &self,
        query: &str,
        address: &str,
    ) -> Result<CheckedRequest<'a>, RequestError> {
        let for_person = |error: OAuthError| {
            let mut shown = ConsoleError::bad_request(&error.description);
            if error.is_temporary() {
                shown.status = error.status;
            }
            RequestError::ForPerson(shown)
        };
        let parameters = Parameters::parse(query.as_bytes()).map_err(for_person)?;
        let finding = self.client_and_redirect(&parameters, address);
        let (client, redirect_uri) = finding.await.map_err(for_person)?;
        let redirect = ClientRedirect {
            uri: redirect_uri.to_string(),
            state: parameters.get("state").map(str::to_owned),
            issuer: self.issuer().to_owned(),
        };

        let for_client = |error| RequestError::ForClient(redirect.with_error(&error));
        let code_challenge = code_challenge(&parameters).map_err(for_client)?;
        let endpoint = self.endpoint(parameters.get("resource")).ok_or_else(|| {
            for_client(OAuthError::invalid_target(
                "`resource` must be the URL of one of this gateway's endpoints.",
            ))
        })?;
        let requested = scopes::requested(parameters.get("scope"), endpoint);
        let authorization = Authorization {
            redirect,
            client_digest: id_digest(&client.id),
            client: client.verified_name(Some(&redirect_uri)),
            client_name: client.name.clone(),
            code_challenge,
            resource: endpoint.url.clone(),
            scopes: requested.map(|scopes| self.known_scopes(&scopes)),
        };
        Ok(CheckedRequest {
            authorization,
            client,
            redirect_uri,
            endpoint,
        })
    }

    async fn client_and_redirect(
        &self,
        parameters: &Parameters,
        address: &str,
    ) -> Result<(Arc<Client>, Url), OAuthError> {
        let limits = &self.console.rate_limits;
        limits.authorizations.check(address)?;
        if parameters
            .get("state")
            .is_some_and(|state| state.len() > MAX_STATE_BYTES)
        {
            let message = format!("`state` is at most {MAX_STATE_BYTES} bytes.");
            return Err(OAuthError::invalid_request(message));
        }
        let may_fetch = || limits.document_fetches.check(address);
        let client = self
            .clients
            .find(parameters.require("client_id")?, may_fetch)
            .await?;
        let stated = match (parameters.get("redirect_uri"), client.only_redirect()) {
            (None, Some(only)) => only,
            _ => parameters.require("redirect_uri")?,
        };
        let Some(redirect_uri) = self.clients.permitted_redirect(stated) else {
            return Err(OAuthError::invalid_request(format!(
                "The redirect URI {} is not allowed. An operator can add that address to `sign_in.redirect_uris`.",
                truncated(stated)
            )));
        };
        if !client.has_redirect(stated) {
            return Err(OAuthError::invalid_request(
                "The client has not registered this `redirect_uri`.",
            ));
        }
        Ok((client, redirect_uri))
    }
}

/// Returns the request's PKCE challenge. Only the code flow with S256 is offered.
fn code_challenge(parameters: &Parameters) -> Result<String, OAuthError> {
    if parameters.require("response_type")? != "code" {
        return Err(OAuthError::new(
            "unsupported_response_type",
            "`response_type` must be `code`.",
        ));
    }
    let challenge = parameters.require("code_challenge")?;
    let is_digest = from_base64(challenge).is_some_and(|digest| digest.len() == SHA256_BYTES);
    if parameters.get("code_challenge_method") != Some("S256") || !is_digest {
        return Err(OAuthError::invalid_request(
            "PKCE is required, with the method S256.",
        ));
    }
    Ok(challenge.to_owned())
}
