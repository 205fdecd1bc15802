//! Validating a token's claims, whether they come from a JWT or from introspection.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};
use mcp_pep_policy::{Caller, ClaimNames};
use mcp_pep_wire::json::{Depth, Document, Kind, Value};

use super::audience::matches_audience;
use super::binding::Binding;
use super::{Rejection, RejectionCause, TokenRequirements};

/// How far ahead of ours an issuer's or a client's clock may run. Expiry gets no such grace.
pub(super) const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(10);

/// The claims in which a token states its type. Cognito uses `token_use`, and Keycloak `typ`.
const TYPE_CLAIMS: [&str; 3] = ["token_use", "token_type", "typ"];

/// A token's claims, not yet validated.
pub(super) struct Claims(Document<'static>);

/// What the gateway takes from claims that passed validation.
pub(super) struct ValidatedClaims {
    pub(super) caller: Caller,
    pub(super) expires: Option<Timestamp>,
    pub(super) binding: Binding,
}

/// Parses JSON of limited depth. Returns `None` for anything but an object.
pub(super) fn parse_json_object(bytes: &[u8]) -> Option<Document<'static>> {
    let document = Document::parse(bytes, Depth::whole(32)).ok()?;
    if document.root().kind() != Kind::Object {
        return None;
    }
    Some(document.into_owned())
}

impl Claims {
    pub(super) fn parse(json: &[u8]) -> Option<Self> {
        parse_json_object(json).map(Self)
    }

    /// Returns a claim. A null counts as absent, since some issuers write it for what they omit.
    pub(super) fn get(&self, name: &str) -> Option<Value<'_>> {
        let value = self.0.root().get(name);
        value.filter(|value| value.kind() != Kind::Null)
    }

    /// Returns a claim if it is a string.
    pub(super) fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        self.get(name)?.text()
    }

    /// Builds a rejection that quotes these claims.
    pub(super) fn reject(&self, cause: RejectionCause, detail: impl Into<String>) -> Rejection {
        Rejection::new(cause, detail).with_claims(self.0.root())
    }

    /// Whether `aud` is absent or an empty list.
    pub(super) fn has_no_audience(&self) -> bool {
        match self.get("aud") {
            Some(claim) => claim.kind() == Kind::Array && claim.elements().next().is_none(),
            None => true,
        }
    }

    /// The types that the token states for itself, in lower case.
    pub(super) fn token_types(&self) -> impl Iterator<Item = String> {
        TYPE_CLAIMS
            .into_iter()
            .filter_map(|name| self.text(name))
            .map(|token_type| token_type.to_lowercase())
    }

    /// Validates the claims of an access token. The order of the checks decides which of several
    /// faults is reported.
    pub(super) fn validate(
        &self,
        issuer: &str,
        names: &ClaimNames,
        requirements: &TokenRequirements,
        now: Timestamp,
    ) -> Result<ValidatedClaims, Rejection> {
        let expires = self.timestamp("exp")?;
        let not_before = self.timestamp("nbf")?;
        // The audience check needs the client, but a caller that cannot be read is reported last.
        let caller = Caller::from_claims(issuer, self.0.clone(), names);
        let client = caller
            .as_ref()
            .ok()
            .and_then(|caller| caller.client.as_ref());

        self.check_audience(client, requirements)?;
        self.check_validity_period(not_before, expires, now)
            .map_err(|rejection| rejection.with_caller(caller.as_ref().ok()))?;
        self.check_token_type(requirements)?;
        let binding = self.binding()?;
        let caller =
            caller.map_err(|error| self.reject(RejectionCause::BadClaims, error.to_string()))?;
        Ok(ValidatedClaims {
            caller,
            expires,
            binding,
        })
    }

    /// Reads a time claim, clamped to the range from the epoch to [`Timestamp::MAX`].
    pub(super) fn timestamp(&self, name: &str) -> Result<Option<Timestamp>, Rejection> {
        let Some(value) = self.get(name) else {
            return Ok(None);
        };
        if value.kind() == Kind::Number
            && let Ok(seconds) = value.raw().parse::<f64>()
        {
            let time = Timestamp::from_second(seconds.max(0.0) as i64);
            return Ok(Some(time.unwrap_or(Timestamp::MAX)));
        }
        let detail = format!("expected `{name}` to be a number");
        Err(self.reject(RejectionCause::BadClaims, detail))
    }

    fn check_audience(
        &self,
        client: Option<&String>,
        requirements: &TokenRequirements,
    ) -> Result<(), Rejection> {
        if matches_audience(self.get("aud"), &requirements.audiences) {
            return Ok(());
        }
        let may_omit_audience = client.is_some_and(|client| requirements.clients.contains(client));
        if may_omit_audience && self.has_no_audience() {
            return Ok(());
        }
        let audiences = requirements.audiences.join(" or ");
        let mut detail = format!("expected `aud` to contain {audiences}");
        if !requirements.clients.is_empty() {
            detail.push_str(", or to be absent in a token of ");
            detail.push_str(&requirements.clients.join(" or "));
        }
        Err(self.reject(RejectionCause::WrongAudience, detail))
    }

    pub(super) fn check_validity_period(
        &self,
        not_before: Option<Timestamp>,
        expires: Option<Timestamp>,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        if let Some(expires) = expires
            && expires <= now
        {
            return Err(self.reject(
                RejectionCause::Expired,
                format!("the token expired at {expires}"),
            ));
        }
        if let Some(not_before) = not_before
            && now.duration_until(not_before) > CLOCK_SKEW
        {
            let detail = format!("the token is valid from {not_before}");
            return Err(self.reject(RejectionCause::NotYetValid, detail));
        }
        Ok(())
    }

    fn check_token_type(&self, requirements: &TokenRequirements) -> Result<(), Rejection> {
        for token_type in self.token_types() {
            let is_accepted = match token_type.as_str() {
                "id" | "id_token" => requirements.accepts_id_tokens,
                "refresh" | "refresh_token" | "offline" => false,
                _ => true,
            };
            if !is_accepted {
                let detail =
                    format!("expected an access token, but got one of the kind `{token_type}`");
                return Err(self.reject(RejectionCause::NotAccessToken, detail));
            }
        }
        Ok(())
    }

    /// Reads the token's binding. A token is rejected if it is bound in a way that cannot be
    /// checked, or if it calls itself a DPoP token and names no key.
    fn binding(&self) -> Result<Binding, Rejection> {
        let is_dpop_token = self.token_types().any(|token_type| token_type == "dpop");
        if let Some(binding) = Binding::read(self.get("cnf"))
            && (binding.has_key() || !is_dpop_token)
        {
            return Ok(binding);
        }
        let detail = "the token is bound; expected `cnf` to contain `jkt` or `x5t#S256`";
        Err(self.reject(RejectionCause::Bound, detail))
    }
}
