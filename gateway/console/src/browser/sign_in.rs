//! Signing in: OpenID Connect's code flow, with PKCE, state and nonce.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http::request::Parts;
use mcp_pep_auth::keys::Sealed;
use mcp_pep_auth::token::AuthError;
use mcp_pep_common::encoding::{base64, from_base64, sha256};
use mcp_pep_common::text::truncated;
use mcp_pep_policy::Caller;
use mcp_pep_wire::json::{Depth, Document, Value};
use serde::{Deserialize, Serialize};
use url::Url;

use super::cookie::{self, Cookie, CookieJar, constant_time_eq, new_secret};
use super::session::Session;
use super::{Form, PageResult, Site, layout};
use crate::error::ConsoleError;
use crate::instance::Console;
use crate::operator::Operator;
use crate::provider::{Provider, Tokens};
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
    const KIND: Sealed = Sealed::SignIn;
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

    /// `next` if it is a page of the console, with its dots resolved as a browser would; else the queue.
    fn destination(&self, next: &str) -> String {
        let base = &self.site.base;
        let inside = Url::parse(&format!("{base}/")).ok();
        let resolved = Url::parse(&format!("{base}{next}")).ok().map(String::from);
        let is_ours = |url: &String| inside.is_some_and(|inside| url.starts_with(inside.as_str()));
        resolved
            .filter(|url| url.len() <= MAX_DESTINATION_BYTES)
            .filter(is_ours)
            .unwrap_or_else(|| base.clone())
    }

    pub(super) async fn begin(&self, query: &Form) -> PageResult {
        let (config, destination) = (&self.provider.config, self.destination(query.get("next")));
        let pending = PendingSignIn {
            state: new_secret()?,
            nonce: new_secret()?,
            verifier: new_secret()?,
            destination,
        };
        let mut url = self
            .provider
            .endpoints()
            .await
            .map_err(sign_in_failure)?
            .authorization;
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
        Ok(cookie::set(
            layout::redirect(url.as_str())?,
            [self.jar.write(&pending, SIGN_IN_TIMEOUT)?],
        ))
    }

    pub(super) async fn finish(&self, head: &Parts) -> PageResult {
        let query = Form::from_query(head);
        let pending = self
            .jar
            .read::<PendingSignIn>(&head.headers)
            .filter(|pending| constant_time_eq(&pending.state, query.get("state")));
        let pending = pending.ok_or_else(|| {
            ConsoleError(
                StatusCode::BAD_REQUEST,
                "This sign-in took too long, or began in another browser or tab. Start again."
                    .into(),
            )
        })?;
        // RFC 9207: another issuer's code must not be sent to this one.
        if query
            .0
            .get("iss")
            .is_some_and(|issuer| *issuer != self.console.config.issuer)
        {
            return Err(sign_in_failure("the answer names another issuer".into()));
        }
        if let Some(error) = query.0.get("error") {
            return Err(ConsoleError::forbidden(format!(
                "Your identity provider did not sign you in: {}.",
                truncated(error)
            )));
        }
        let tokens = self
            .provider
            .exchange_code(query.get("code"), &pending.verifier, &self.redirect_uri())
            .await;
        let session = self
            .new_session(&tokens.map_err(sign_in_failure)?, &pending.nonce)
            .await?;
        let cookies = [
            self.jar.write(&session, self.provider.config.session)?,
            self.jar.removal::<PendingSignIn>(),
        ];
        session
            .open(
                self.services,
                &self.console.config.issuer,
                self.provider.config.session,
            )
            .await?;
        Ok(cookie::set(
            layout::redirect(&pending.destination)?,
            cookies,
        ))
    }

    async fn new_session(&self, tokens: &Tokens, nonce: &str) -> Result<Session, ConsoleError> {
        let client_id = &self.provider.config.client_id;
        let person = self.verify(&tokens.id_token, vec![client_id.clone()]).await;
        let person =
            person.map_err(|cause| sign_in_failure(format!("the ID token is refused: {cause}")))?;
        let claim = |name| person.claims.root().get(name).and_then(Value::text);
        if !claim("nonce").is_some_and(|echo| constant_time_eq(nonce, &echo)) {
            return Err(sign_in_failure(
                "the ID token's `nonce` is not this sign-in's".into(),
            ));
        }
        if claim("azp").is_some_and(|party| party != *client_id) {
            return Err(sign_in_failure(
                "the ID token's `azp` is another client".into(),
            ));
        }
        let mut roles = Operator::new(self.services.clone(), self.console.clone(), &person)?.roles;
        if let Some((token, claims)) = tokens
            .access_token
            .as_deref()
            .and_then(|token| Some((token, unverified_claims(token)?)))
        {
            self.check_same_user(&claims, &person)?;
            roles.extend(
                self.access_token_roles(token, &claims)
                    .await
                    .unwrap_or_default(),
            );
        }
        let name = ["name", "preferred_username", "email"]
            .into_iter()
            .find_map(claim);
        Ok(Session {
            name: truncated(name.as_deref().unwrap_or(&person.user)).into_owned(),
            user: person.user.clone(),
            roles: self.configured_roles(roles),
            form_token: new_secret()?,
        })
    }

    async fn verify(&self, token: &str, audiences: Vec<String>) -> Result<Caller, String> {
        match self
            .console
            .authenticator_for(audiences)
            .verify(token.as_bytes())
            .await
        {
            Ok(identity) => Ok(identity.caller.clone()),
            Err(AuthError::Rejected(rejection)) => Err(rejection.detail),
            Err(AuthError::Unavailable(cause)) => Err(format!("the gateway {cause}")),
        }
    }

    /// Agents call with access tokens. If those name a person otherwise than the ID token does, the
    /// console cannot tell that a call is their own, and would let them approve it.
    fn check_same_user(
        &self,
        access_token: &Document<'static>,
        person: &Caller,
    ) -> Result<(), ConsoleError> {
        let issuer = &self.provider.config.issuer;
        let is_issuers = access_token
            .root()
            .get("iss")
            .and_then(Value::text)
            .as_deref()
            == Some(&issuer.name);
        let holder =
            Caller::from_claims(issuer.name.as_str(), access_token.clone(), &issuer.claims);
        if !is_issuers || !holder.is_ok_and(|holder| holder.user != person.user) {
            return Ok(());
        }
        let remedy = "the ID token and the access token name different users; set the issuer's `claims.user` to a claim that is the same in both, such as `[uid, sub]` for Okta";
        tracing::warn!(cause = remedy, "a sign-in to the console failed");
        Err(ConsoleError::forbidden(format!(
            "You are not signed in, because {remedy}."
        )))
    }

    /// Some issuers put roles only in the access token, and address it to an API of their own. It
    /// came straight from the token endpoint, so it is taken with whichever audience it names.
    async fn access_token_roles(
        &self,
        access_token: &str,
        claims: &Document<'_>,
    ) -> Option<Vec<String>> {
        let audience = claims.root().get("aud")?;
        let audience = audience
            .elements()
            .next()
            .unwrap_or(audience)
            .text()?
            .into_owned();
        let holder = self.verify(access_token, vec![audience]).await.ok()?;
        let is_ours = holder
            .client
            .as_ref()
            .is_none_or(|client| *client == self.provider.config.client_id);
        (is_ours && !holder.acts_through_agent()).then_some(holder.roles)?
    }

    /// A person may be in hundreds of groups, and a cookie is small.
    fn configured_roles(&self, mut roles: Vec<String>) -> Vec<String> {
        let servers = self.services.servers.load();
        let config = &self.console.config;
        let rules = servers.iter().flat_map(|server| server.policy.approvals());
        let named: Vec<_> = rules
            .flat_map(|rule| &rule.roles)
            .chain(&config.admins)
            .chain(&config.auditors)
            .collect();
        roles.retain(|role| named.contains(&role));
        roles.sort();
        roles.dedup();
        roles
    }
}

/// The claims of a token that is a JWT, unverified.
fn unverified_claims(token: &str) -> Option<Document<'static>> {
    let payload = from_base64(token.split('.').nth(1)?)?;
    Document::parse(&payload, Depth::whole(32))
        .ok()
        .map(Document::into_owned)
}

/// The cause may name internal addresses, and the visitor is not known yet.
fn sign_in_failure(cause: String) -> ConsoleError {
    tracing::warn!(cause, "a sign-in to the console failed");
    ConsoleError(
        StatusCode::BAD_GATEWAY,
        "Signing in did not work. The gateway's log says why.".into(),
    )
}
