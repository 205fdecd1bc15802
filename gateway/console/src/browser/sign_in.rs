//! Signing in at the provider: OpenID Connect's code flow, with PKCE, state and nonce.

use std::fmt::Display;

use askama::Template;
use http::StatusCode;
use mcp_pep_auth::keys::SealKind;
use mcp_pep_auth::oauth::Tokens;
use mcp_pep_common::text::truncated;
use serde::{Deserialize, Serialize};

use super::cookie::Flow;
use super::form::Form;
use super::markup::escaped;
use super::response::{PageResult, redirect, with_cookies};
use super::visit::Visit;
use crate::authorization_server::{Authorization, OAuthError};
use crate::error::ConsoleError;
use crate::provider::{Person, PersonError, ProviderRequest};
use crate::rate_limit::address_of;
use crate::secret::new_secret;

/// A sign-in that this browser has begun.
#[derive(Serialize, Deserialize)]
struct PendingSignIn {
    state: String,
    nonce: String,
    verifier: String,
    /// What the provider was asked for.
    scope: String,
    purpose: Purpose,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Purpose {
    /// The person wants this page of the console.
    Page(String),
    /// The person has consented to a client's request.
    Client(Box<Authorization>),
}

impl Flow for PendingSignIn {
    const KIND: SealKind = SealKind::SignIn;

    fn id(&self) -> &str {
        &self.state
    }
}

/// The page of a sign-in that the person cancelled. Trying again leads where they wanted to go.
#[derive(Template)]
#[template(path = "not_signed_in.html")]
struct NotSignedIn<'a> {
    why: &'a str,
    destination: &'a str,
}

impl Visit<'_> {
    pub(super) fn callback_url(&self) -> String {
        format!("{}/callback", self.site.base)
    }

    /// Sends the browser to the provider.
    pub(super) async fn begin_sign_in(&self, purpose: Purpose) -> PageResult {
        let is_for_client = matches!(purpose, Purpose::Client(_));
        let pending = PendingSignIn {
            state: new_secret()?,
            nonce: new_secret()?,
            verifier: new_secret()?,
            scope: self
                .provider
                .scope(is_for_client)
                .await
                .map_err(sign_in_failure)?,
            purpose,
        };
        let url = if self.provider.development_key().is_some() {
            let PendingSignIn { state, nonce, .. } = &pending;
            format!("{}/choose-user?state={state}&nonce={nonce}", self.site.base)
        } else {
            let server_config = self.console.config.authorization_server.as_ref();
            let request = ProviderRequest {
                redirect_uri: &self.callback_url(),
                scope: &pending.scope,
                state: &pending.state,
                nonce: &pending.nonce,
                verifier: &pending.verifier,
                parameters: match server_config {
                    Some(config) if is_for_client => &config.provider_parameters,
                    _ => &[],
                },
            };
            self.provider
                .authorization_url(&request)
                .await
                .map_err(sign_in_failure)?
                .into()
        };
        let cookies = self.jar.write_flow(&self.head.headers, &pending)?;
        Ok(with_cookies(redirect(&url)?, cookies))
    }

    /// Handles the browser's return from the provider.
    pub(super) async fn finish_sign_in(&self) -> PageResult {
        let query = Form::from_query(self.head);
        let Some(pending) = self
            .jar
            .read_flow::<PendingSignIn>(&self.head.headers, query.text("state"))
        else {
            return Err(ConsoleError::bad_request(
                "This sign-in took too long, or began in another browser. Start again.",
            ));
        };
        // RFC 9207: another issuer's code must not be sent to this one.
        if query
            .get("iss")
            .is_some_and(|issuer| issuer != self.console.config.issuer)
        {
            return Err(sign_in_failure("the answer names another issuer"));
        }
        if let Some(error) = query.get("error") {
            return self.not_signed_in(&pending, error);
        }
        let removal = self.jar.flow_removal(&pending);

        let (person, tokens) = self.redeem(query.text("code"), &pending).await?;
        let response = match pending.purpose {
            Purpose::Page(destination) => {
                let cookie = self.open_session(&person).await?;
                with_cookies(redirect(&destination)?, [cookie])
            }
            Purpose::Client(authorization) => {
                self.deliver_code(&authorization, &person, tokens, pending.scope)
                    .await?
            }
        };
        Ok(with_cookies(response, [removal]))
    }

    async fn redeem(
        &self,
        code: &str,
        pending: &PendingSignIn,
    ) -> Result<(Person, Tokens), ConsoleError> {
        self.console
            .rate_limits
            .callbacks
            .check(address_of(self.head))?;
        let redirect_uri = self.callback_url();
        let exchange = self
            .provider
            .exchange_code(code, &pending.verifier, &redirect_uri);
        let tokens = exchange.await.map_err(sign_in_failure)?;
        match self
            .provider
            .identify(&self.console.context, &tokens, Some(&pending.nonce))
            .await
        {
            Ok(person) => Ok((person, tokens)),
            Err(error @ PersonError::DifferentUsers) => {
                log_failure(&error);
                Err(ConsoleError::forbidden(format!(
                    "You are not signed in, because {error}."
                )))
            }
            Err(error) => Err(sign_in_failure(error)),
        }
    }

    fn not_signed_in(&self, pending: &PendingSignIn, error: &str) -> PageResult {
        let why = format!(
            "Your identity provider did not sign you in: {}.",
            truncated(error)
        );
        match &pending.purpose {
            // The client gets one answer, so its consent is spent.
            Purpose::Client(authorization) => {
                let url = authorization
                    .redirect
                    .with_error(&OAuthError::access_denied(why));
                Ok(with_cookies(
                    redirect(&url)?,
                    [self.jar.flow_removal(pending)],
                ))
            }
            // The flow stays open, since the person may go back to the provider's page and try again.
            Purpose::Page(destination) => {
                let page = NotSignedIn {
                    why: &why,
                    destination,
                };
                Ok(self
                    .site
                    .page(StatusCode::FORBIDDEN, "Not signed in", &page))
            }
        }
    }
}

/// Logs `cause`, and returns an error without it. The cause may name internal addresses, and the
/// visitor is not known yet.
fn sign_in_failure(cause: impl Display) -> ConsoleError {
    log_failure(&cause);
    ConsoleError::new(
        StatusCode::BAD_GATEWAY,
        "Signing in did not work. The gateway's log says why.",
    )
}

fn log_failure(cause: &dyn Display) {
    tracing::warn!(cause = cause.to_string(), "a sign-in to the console failed");
}
