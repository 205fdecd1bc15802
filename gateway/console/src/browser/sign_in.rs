//! Signing in: OpenID Connect's code flow, with PKCE, state and nonce.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http::request::Parts;
use mcp_pep_auth::keys::SealKind;
use mcp_pep_common::encoding::{base64, sha256};
use mcp_pep_common::text::truncated;
use serde::{Deserialize, Serialize};
use url::Url;

use super::cookie::{Cookie, CookieJar};
use super::form::Form;
use super::layout::Site;
use super::response::{PageResult, redirect, with_cookies};
use super::secret::{constant_time_eq, new_secret};
use crate::error::ConsoleError;
use crate::instance::Console;
use crate::provider::Provider;
use crate::settings::ConsoleServices;

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const MAX_DESTINATION_BYTES: usize = 1500;

/// A sign-in that this browser has begun.
#[derive(Serialize, Deserialize)]
struct PendingSignIn {
    state: String,
    nonce: String,
    verifier: String,
    destination: String,
}

impl Cookie for PendingSignIn {
    const NAME: &str = "mcp-pep-sign-in";
    const KIND: SealKind = SealKind::SignIn;
}

pub(super) struct SignIn<'a> {
    pub(super) services: &'a Arc<ConsoleServices>,
    pub(super) console: &'a Arc<Console>,
    pub(super) provider: &'a Provider,
    pub(super) jar: &'a CookieJar<'a>,
    pub(super) site: &'a Site,
}

impl SignIn<'_> {
    fn redirect_uri(&self) -> String {
        format!("{}/callback", self.site.base)
    }

    /// Returns the URL of `next` if that is a page of the console, and otherwise that of the queue.
    /// It resolves dot segments first, as a browser would.
    fn destination(&self, next: &str) -> String {
        let base = &self.site.base;
        if let Ok(root) = Url::parse(&format!("{base}/"))
            && let Ok(url) = Url::parse(&format!("{base}{next}"))
            && url.as_str().len() <= MAX_DESTINATION_BYTES
            && url.as_str().starts_with(root.as_str())
        {
            return url.into();
        }
        base.clone()
    }

    /// Sends the browser to the provider.
    pub(super) async fn begin(&self, query: &Form) -> PageResult {
        let config = &self.provider.config;
        let pending = PendingSignIn {
            state: new_secret()?,
            nonce: new_secret()?,
            verifier: new_secret()?,
            destination: self.destination(query.text("next")),
        };
        let endpoints = self.provider.endpoints().await.map_err(sign_in_failure)?;
        let mut url = endpoints.authorization;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &config.client_id),
            ("redirect_uri", &self.redirect_uri()),
            ("scope", &config.scopes.join(" ")),
            ("state", &pending.state),
            ("nonce", &pending.nonce),
            ("code_challenge", &base64(sha256(&pending.verifier))),
            ("code_challenge_method", "S256"),
        ]);
        let response = redirect(url.as_str())?;
        let cookie = self.jar.write(&pending, SIGN_IN_TIMEOUT)?;
        Ok(with_cookies(response, [cookie]))
    }

    /// Handles the browser's return from the provider, and opens a session.
    pub(super) async fn finish(&self, head: &Parts) -> PageResult {
        let query = Form::from_query(head);
        let pending = self.check_callback(head, &query)?;
        let tokens = self
            .provider
            .exchange_code(query.text("code"), &pending.verifier, &self.redirect_uri())
            .await
            .map_err(sign_in_failure)?;
        let session = self.new_session(&tokens, &pending.nonce).await?;

        let issuer = &self.console.config.issuer;
        let lifetime = self.provider.config.session;
        let cookies = [
            self.jar.write(&session, lifetime)?,
            self.jar.removal::<PendingSignIn>(),
        ];
        session.open(self.services, issuer, lifetime).await?;
        Ok(with_cookies(redirect(&pending.destination)?, cookies))
    }

    /// Returns the sign-in that this browser began, if the callback reports that it succeeded.
    fn check_callback(&self, head: &Parts, query: &Form) -> Result<PendingSignIn, ConsoleError> {
        let pending = match self.jar.read::<PendingSignIn>(&head.headers) {
            Some(pending) if constant_time_eq(&pending.state, query.text("state")) => pending,
            _ => {
                return Err(ConsoleError::bad_request(
                    "This sign-in took too long, or began in another browser or tab. Start again.",
                ));
            }
        };
        // RFC 9207: another issuer's code must not be sent to this one.
        if let Some(issuer) = query.get("iss")
            && issuer != self.console.config.issuer
        {
            return Err(sign_in_failure("the answer names another issuer".into()));
        }
        if let Some(error) = query.get("error") {
            return Err(ConsoleError::forbidden(format!(
                "Your identity provider did not sign you in: {}.",
                truncated(error)
            )));
        }
        Ok(pending)
    }
}

/// Logs `cause`, and returns an error without it. The cause may name internal addresses, and the
/// visitor is not known yet.
pub(super) fn sign_in_failure(cause: String) -> ConsoleError {
    tracing::warn!(cause, "a sign-in to the console failed");
    ConsoleError::new(
        StatusCode::BAD_GATEWAY,
        "Signing in did not work. The gateway's log says why.",
    )
}
