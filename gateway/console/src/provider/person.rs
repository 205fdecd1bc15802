//! Reading the person from the tokens that the provider gave.

use std::borrow::Cow;

use mcp_pep_auth::oauth::Tokens;
use mcp_pep_auth::token::{AuthError, person_claims};
use mcp_pep_common::encoding::from_base64;
use mcp_pep_common::text::truncated;
use mcp_pep_policy::Caller;
use mcp_pep_wire::json::{Depth, Document};
use serde_json::{Map, Value};

use super::Provider;
use crate::secret::constant_time_eq;
use crate::settings::ConsoleContext;

const MAX_CLAIMS_DEPTH: usize = 32;

/// A person, as each of the provider's verified tokens describes them.
pub(crate) struct Person {
    pub(crate) id_token: Caller,
    /// Some issuers put roles and claims only in the access token.
    pub(crate) access_token: Option<Caller>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum PersonError {
    #[error("{0}")]
    Refused(String),
    /// Another try may work.
    #[error("{0}")]
    Unavailable(String),
    /// Agents call with access tokens. If those named a person differently, the console could not
    /// tell that a call is their own, and would let them approve it.
    #[error(
        "the ID token and the access token name different users; set the issuer's `claims.user` to a claim that is the same in both, such as `[uid, sub]` for Okta"
    )]
    DifferentUsers,
}

impl Person {
    pub(crate) fn user(&self) -> &str {
        &self.id_token.user
    }

    /// The name to show. No decision depends on it.
    pub(crate) fn name(&self) -> String {
        let name = self.id_token.display_name();
        truncated(name.as_deref().unwrap_or(self.user())).into_owned()
    }

    /// Returns the claims of both tokens. Where they differ, the access token counts, since that is
    /// what rules see when a client brings a token straight from the issuer.
    pub(crate) fn claims(&self) -> Map<String, Value> {
        person_claims(self.access_token.iter().chain([&self.id_token]))
    }
}

impl Provider {
    /// Verifies the provider's tokens, and returns whom they describe. `nonce` is that of the
    /// sign-in, which the tokens of a refresh need not repeat.
    pub(crate) async fn identify(
        &self,
        context: &ConsoleContext,
        tokens: &Tokens,
        nonce: Option<&str>,
    ) -> Result<Person, PersonError> {
        let refused = |cause: &str| PersonError::Refused(cause.to_owned());
        let Some(id_token) = &tokens.id_token else {
            return Err(refused("the token endpoint gave no `id_token`"));
        };
        let person = self
            .verify(context, id_token, &self.config.client_id)
            .await?;
        if let Some(nonce) = nonce {
            let echoed_nonce = text_claim(&person.claims, "nonce");
            if !echoed_nonce.is_some_and(|echoed| constant_time_eq(nonce, &echoed)) {
                return Err(refused("the ID token's `nonce` is not this sign-in's"));
            }
        }
        if text_claim(&person.claims, "azp").is_some_and(|party| party != self.config.client_id) {
            return Err(refused("the ID token's `azp` is another client"));
        }

        let mut subject = None;
        if let Some(access_token) = &tokens.access_token
            && let Some(claims) = unverified_claims(access_token)
        {
            if self.names_another_user(&claims, &person) {
                return Err(PersonError::DifferentUsers);
            }
            subject = self
                .access_token_subject(context, access_token, &claims)
                .await;
        }
        Ok(Person {
            id_token: person,
            access_token: subject,
        })
    }

    async fn verify(
        &self,
        context: &ConsoleContext,
        token: &str,
        audience: &str,
    ) -> Result<Caller, PersonError> {
        let authenticator =
            context.authenticator(&self.config.issuer.name, vec![audience.to_owned()]);
        match authenticator.verify(token.as_bytes()).await {
            Ok(identity) => Ok(identity.caller.clone()),
            Err(AuthError::Rejected(rejection)) => Err(PersonError::Refused(format!(
                "the ID token is refused: {}",
                rejection.detail
            ))),
            Err(AuthError::Unavailable(cause)) => Err(PersonError::Unavailable(format!(
                "the ID token is refused: the gateway {cause}"
            ))),
        }
    }

    fn names_another_user(&self, access_claims: &Document<'static>, person: &Caller) -> bool {
        let issuer = &self.config.issuer;
        if text_claim(access_claims, "iss").as_deref() != Some(&issuer.name) {
            return false;
        }
        let subject = Caller::from_claims(&issuer.name, access_claims.clone(), &issuer.claims);
        subject.is_ok_and(|subject| subject.user != person.user)
    }

    /// Returns the person in the access token, if the issuer signed it for this client.
    ///
    /// The token may be addressed to an API of the issuer's own. It came straight from the token
    /// endpoint, so it is taken with whichever audience it names.
    async fn access_token_subject(
        &self,
        context: &ConsoleContext,
        access_token: &str,
        claims: &Document<'_>,
    ) -> Option<Caller> {
        let audiences = claims.root().get("aud")?;
        let first_audience = audiences.elements().next().unwrap_or(audiences).text()?;
        let subject = self
            .verify(context, access_token, &first_audience)
            .await
            .ok()?;
        if let Some(client) = &subject.client
            && *client != self.config.client_id
        {
            return None;
        }
        if subject.acts_through_agent() {
            return None;
        }
        Some(subject)
    }
}

fn text_claim<'a>(claims: &'a Document<'_>, name: &str) -> Option<Cow<'a, str>> {
    claims.root().get(name)?.text()
}

/// Returns the claims of a token that is a JWT, without checking its signature.
pub(crate) fn unverified_claims(token: &str) -> Option<Document<'static>> {
    let payload = from_base64(token.split('.').nth(1)?)?;
    let claims = Document::parse(&payload, Depth::whole(MAX_CLAIMS_DEPTH)).ok()?;
    Some(claims.into_owned())
}
