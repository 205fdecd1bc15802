//! The gateway as an OAuth client of a server's own authorization server, for one user.

mod challenge;
mod discovery;
mod registration;

use std::fmt::Display;

use http::StatusCode;
use mcp_pep_auth::oauth::{UserCredential, UserOAuth};
use mcp_pep_common::text::truncated_to;
use mcp_pep_state::access::{Connection, UpstreamClient, pin_issuer};
use mcp_pep_state::sync::SharedState;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::error::ConsoleError;
use crate::secret::{code_challenge, new_secret};

const MAX_CAUSE_BYTES: usize = 1000;

/// What is kept of an authorization request until its code comes back.
#[derive(Serialize, Deserialize)]
pub(crate) struct UpstreamRequest {
    pub(crate) state: String,
    verifier: String,
    /// The server's [`UserCredential::destination`] when the request was made.
    destination: String,
    client: UpstreamClient,
    scope: Option<String>,
    issuer: Option<String>,
    answer_names_issuer: bool,
}

/// Returns where to send the browser, and what to keep meanwhile.
pub(crate) async fn begin(
    state: &SharedState,
    credential: &UserCredential,
    settings: &UserOAuth,
    redirect_uri: &str,
) -> Result<(Url, UpstreamRequest), ConsoleError> {
    let failure = |cause| connection_failure(&credential.server, cause);
    let server = discovery::find(credential, settings)
        .await
        .map_err(failure)?;
    if settings.application.is_some()
        && let Some(issuer) = &server.issuer
    {
        let pinned = pin_issuer(state, credential, issuer).await?;
        if pinned != *issuer {
            return Err(failure(format!(
                "the server now names the issuer {issuer}, but `client_id` was first used at {pinned}; if that is right, set `issuer`"
            )));
        }
    }
    let client = registration::client_at(&server, settings, redirect_uri)
        .await
        .map_err(failure)?;
    let request = UpstreamRequest {
        state: new_secret()?,
        verifier: new_secret()?,
        destination: credential.destination(),
        client,
        scope: server.scope.filter(|scope| !scope.is_empty()),
        issuer: server.issuer,
        answer_names_issuer: server.answer_names_issuer,
    };

    let challenge = code_challenge(&request.verifier);
    let mut parameters = vec![
        ("response_type", "code"),
        ("client_id", &request.client.id),
        ("redirect_uri", redirect_uri),
        ("state", &request.state),
        ("code_challenge", &challenge),
        ("code_challenge_method", "S256"),
    ];
    if let Some(scope) = &request.scope {
        parameters.push(("scope", scope));
    }
    if let Some(resource) = &request.client.resource {
        parameters.push(("resource", resource));
    }
    if server.needs_consent_prompt {
        parameters.push(("prompt", "consent"));
    }
    let mut url = server.authorization_url;
    url.query_pairs_mut().extend_pairs(parameters);
    Ok((url, request))
}

impl UpstreamRequest {
    /// Refuses an answer that another authorization server gave (RFC 9207).
    pub(crate) fn check_issuer(
        &self,
        stated: Option<&str>,
        server: &str,
    ) -> Result<(), ConsoleError> {
        let is_right = match (stated, &self.issuer) {
            (Some(stated), Some(issuer)) => stated == issuer,
            (Some(_), None) => true,
            (None, _) => !self.answer_names_issuer,
        };
        if is_right {
            return Ok(());
        }
        Err(connection_failure(
            server,
            "the answer's `iss` is not the authorization server that was asked",
        ))
    }

    /// Exchanges the code for the user's tokens.
    pub(crate) async fn finish(
        self,
        credential: &UserCredential,
        code: &str,
        redirect_uri: &str,
    ) -> Result<Connection, ConsoleError> {
        let server = &credential.server;
        let Some(settings) = credential
            .oauth()
            .filter(|_| credential.destination() == self.destination)
        else {
            return Err(ConsoleError::conflict(
                "The server's settings have changed meanwhile. Start again.",
            ));
        };
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", &self.verifier),
            ("redirect_uri", redirect_uri),
        ];
        if let Some(resource) = &self.client.resource {
            form.push(("resource", resource));
        }
        let client = self.client.with_settings(settings);
        let tokens = client
            .request_tokens(&settings.http, &self.client.token_url, form)
            .await;
        let tokens = tokens.map_err(|error| connection_failure(server, error))?;
        Connection::with_tokens(credential, self.client, self.scope, tokens)
            .ok_or_else(|| connection_failure(server, "the token endpoint gave no bearer token"))
    }
}

/// Logs `cause`, and returns an error without it, since it may name internal addresses.
fn connection_failure(server: &str, cause: impl Display) -> ConsoleError {
    let cause = cause.to_string();
    tracing::warn!(
        server,
        cause = &*truncated_to(&cause, MAX_CAUSE_BYTES),
        "a user cannot connect a server"
    );
    ConsoleError::new(
        StatusCode::BAD_GATEWAY,
        format!("Connecting {server} did not work. The gateway's log says why."),
    )
}
