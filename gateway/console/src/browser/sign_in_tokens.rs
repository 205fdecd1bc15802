//! Reading the user and their roles from the tokens of a sign-in.

use std::borrow::Cow;

use mcp_pep_auth::token::AuthError;
use mcp_pep_common::encoding::from_base64;
use mcp_pep_common::text::truncated;
use mcp_pep_policy::Caller;
use mcp_pep_wire::json::{Depth, Document};

use super::secret::{constant_time_eq, new_secret};
use super::session::Session;
use super::sign_in::{SignIn, sign_in_failure};
use crate::error::ConsoleError;
use crate::operator::Operator;
use crate::provider::Tokens;

/// The claims that may hold a name to show, best first.
const NAME_CLAIMS: [&str; 3] = ["name", "preferred_username", "email"];
const MAX_CLAIMS_DEPTH: usize = 32;

impl SignIn<'_> {
    pub(super) async fn new_session(
        &self,
        tokens: &Tokens,
        nonce: &str,
    ) -> Result<Session, ConsoleError> {
        let person = self
            .verify_id_token(&tokens.id_token, nonce)
            .await
            .map_err(sign_in_failure)?;
        let operator = Operator::new(self.services.clone(), self.console.clone(), &person)?;
        let mut roles = operator.roles;
        let mut shared_claims = operator.claims;
        if let Some(access_token) = &tokens.access_token
            && let Some(claims) = unverified_claims(access_token)
        {
            self.check_same_user(&claims, &person)?;
            if let Some(holder) = self.access_token_holder(access_token, &claims).await {
                let keys = &self.console.context.keys;
                shared_claims.merge(self.services.shared_claims(&holder, keys));
                roles.extend(holder.roles.unwrap_or_default());
            }
        }
        let name = NAME_CLAIMS
            .into_iter()
            .find_map(|claim| text_claim(&person.claims, claim));
        Ok(Session {
            name: truncated(name.as_deref().unwrap_or(&person.user)).into_owned(),
            user: person.user.clone(),
            roles: self.configured_roles(roles),
            claims: shared_claims,
            form_token: new_secret()?,
        })
    }

    async fn verify_id_token(&self, id_token: &str, nonce: &str) -> Result<Caller, String> {
        let client_id = &self.provider.config.client_id;
        let person = self
            .verify(id_token, client_id)
            .await
            .map_err(|cause| format!("the ID token is refused: {cause}"))?;
        let echoed_nonce = text_claim(&person.claims, "nonce");
        if !echoed_nonce.is_some_and(|echoed| constant_time_eq(nonce, &echoed)) {
            return Err("the ID token's `nonce` is not this sign-in's".into());
        }
        if let Some(party) = text_claim(&person.claims, "azp")
            && party != *client_id
        {
            return Err("the ID token's `azp` is another client".into());
        }
        Ok(person)
    }

    async fn verify(&self, token: &str, audience: &str) -> Result<Caller, String> {
        let authenticator = self.console.authenticator_for(vec![audience.to_owned()]);
        match authenticator.verify(token.as_bytes()).await {
            Ok(identity) => Ok(identity.caller.clone()),
            Err(AuthError::Rejected(rejection)) => Err(rejection.detail),
            Err(AuthError::Unavailable(cause)) => Err(format!("the gateway {cause}")),
        }
    }

    /// Refuses a sign-in whose access token names another user than its ID token does.
    ///
    /// Agents call with access tokens. If those name a person differently, the console cannot tell
    /// that a call is their own, and would let them approve it.
    fn check_same_user(
        &self,
        access_claims: &Document<'static>,
        person: &Caller,
    ) -> Result<(), ConsoleError> {
        let issuer = &self.provider.config.issuer;
        if text_claim(access_claims, "iss").as_deref() != Some(&issuer.name) {
            return Ok(());
        }
        let Ok(holder) = Caller::from_claims(&issuer.name, access_claims.clone(), &issuer.claims)
        else {
            return Ok(());
        };
        if holder.user == person.user {
            return Ok(());
        }
        let remedy = "the ID token and the access token name different users; set the issuer's `claims.user` to a claim that is the same in both, such as `[uid, sub]` for Okta";
        tracing::warn!(cause = remedy, "a sign-in to the console failed");
        Err(ConsoleError::forbidden(format!(
            "You are not signed in, because {remedy}."
        )))
    }

    /// Returns the person in the access token, if the issuer signed it for this client.
    ///
    /// Some issuers put roles and claims only there, and address the token to an API of their own. It came
    /// straight from the token endpoint, so it is taken with whichever audience it names.
    async fn access_token_holder(
        &self,
        access_token: &str,
        claims: &Document<'_>,
    ) -> Option<Caller> {
        let audiences = claims.root().get("aud")?;
        let first_audience = audiences.elements().next().unwrap_or(audiences).text()?;
        let holder = self.verify(access_token, &first_audience).await.ok()?;
        if let Some(client) = &holder.client
            && *client != self.provider.config.client_id
        {
            return None;
        }
        if holder.acts_through_agent() {
            return None;
        }
        Some(holder)
    }

    /// Keeps the roles that the configuration names. A person may be in hundreds of groups, and a
    /// cookie is small.
    fn configured_roles(&self, mut roles: Vec<String>) -> Vec<String> {
        let servers = self.services.servers.load();
        let config = &self.console.config;
        let mut configured: Vec<_> = config.admins.iter().chain(&config.auditors).collect();
        for server in servers.iter() {
            for rule in server.policy.approvals() {
                configured.extend(&rule.roles);
            }
        }
        roles.retain(|role| configured.contains(&role));
        roles.sort();
        roles.dedup();
        roles
    }
}

fn text_claim<'a>(claims: &'a Document<'_>, name: &str) -> Option<Cow<'a, str>> {
    claims.root().get(name)?.text()
}

/// Returns the claims of a token that is a JWT, without checking its signature.
fn unverified_claims(token: &str) -> Option<Document<'static>> {
    let payload = from_base64(token.split('.').nth(1)?)?;
    let claims = Document::parse(&payload, Depth::whole(MAX_CLAIMS_DEPTH)).ok()?;
    Some(claims.into_owned())
}
