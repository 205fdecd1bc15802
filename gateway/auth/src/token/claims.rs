//! The checks on what a token says, whether it was signed or its issuer was asked.

use jiff::Timestamp;
use mcp_pep_common::text::truncated;
use mcp_pep_policy::{Caller, ClaimNames};
use mcp_pep_wire::json::{Depth, Document, Kind, Value};

use super::jwt::{CLOCK_SKEW, same_audience};
use super::possession::Binding;
use super::{Acceptance, Cause, Rejection};

pub(super) struct Claims(Document<'static>);

pub(super) struct ValidatedClaims {
    pub(super) caller: Caller,
    pub(super) expires: Option<Timestamp>,
    pub(super) binding: Binding,
}

pub(super) fn parse_json_object(bytes: &[u8]) -> Option<Document<'static>> {
    Document::parse(bytes, Depth::whole(32))
        .ok()
        .filter(|document| document.root().kind() == Kind::Object)
        .map(Document::into_owned)
}

pub(super) fn display_value(value: Value<'_>) -> String {
    truncated(&value.text().unwrap_or(value.raw().into())).into_owned()
}

impl Claims {
    pub(super) fn parse(json: &[u8]) -> Option<Self> {
        parse_json_object(json).map(Self)
    }

    /// Some issuers write null for what they leave out.
    pub(super) fn get(&self, name: &str) -> Option<Value<'_>> {
        self.0
            .root()
            .get(name)
            .filter(|value| value.kind() != Kind::Null)
    }

    pub(super) fn reject(&self, cause: Cause, detail: impl Into<String>) -> Rejection {
        Rejection::new(cause, detail).with_claims(self.0.root())
    }

    pub(super) fn has_no_audience(&self) -> bool {
        self.get("aud")
            .is_none_or(|named| named.kind() == Kind::Array && named.elements().next().is_none())
    }

    /// What the token says that it is, in lower case. Cognito uses `token_use`, and Keycloak `typ`.
    pub(super) fn token_types(&self) -> impl Iterator<Item = String> {
        let names = ["token_use", "token_type", "typ"].into_iter();
        names.filter_map(|name| Some(self.get(name)?.text()?.to_lowercase()))
    }

    fn time(&self, name: &str) -> Result<Option<Timestamp>, Rejection> {
        let Some(value) = self.get(name) else {
            return Ok(None);
        };
        let seconds = value
            .raw()
            .parse::<f64>()
            .ok()
            .filter(|_| value.kind() == Kind::Number);
        let seconds = seconds.ok_or_else(|| {
            self.reject(
                Cause::BadClaims,
                format!("expected `{name}` to be a number"),
            )
        })?;
        Ok(Some(
            Timestamp::from_second(seconds.max(0.0) as i64).unwrap_or(Timestamp::MAX),
        ))
    }

    pub(super) fn validate(
        &self,
        issuer: &str,
        names: &ClaimNames,
        expected: &Acceptance,
        now: Timestamp,
    ) -> Result<ValidatedClaims, Rejection> {
        let (expires, starts) = (self.time("exp")?, self.time("nbf")?);
        let caller = Caller::from_claims(issuer, self.0.clone(), names);
        let is_for_us = matches_audience(self.get("aud"), &expected.audiences);
        let is_listed = || {
            caller.as_ref().is_ok_and(|caller| {
                caller
                    .client
                    .as_ref()
                    .is_some_and(|client| expected.clients.contains(client))
            })
        };
        let other_kind = self.token_types().find(|kind| match kind.as_str() {
            "id" | "id_token" => !expected.takes_id_tokens,
            other => matches!(other, "refresh" | "refresh_token" | "offline"),
        });
        if !(is_for_us || (self.has_no_audience() && is_listed())) {
            let otherwise = if expected.clients.is_empty() {
                String::new()
            } else {
                format!(
                    ", or to be absent in a token of {}",
                    expected.clients.join(" or ")
                )
            };
            Err(self.reject(
                Cause::WrongAudience,
                format!(
                    "expected `aud` to hold {}{otherwise}",
                    expected.audiences.join(" or ")
                ),
            ))
        } else if let Some(expires) = expires.filter(|expires| *expires <= now) {
            Err(self.reject(Cause::Expired, format!("the token expired at {expires}")))
        } else if let Some(starts) =
            starts.filter(|starts| now.duration_until(*starts) > CLOCK_SKEW)
        {
            Err(self.reject(
                Cause::NotYetValid,
                format!("the token is valid from {starts}"),
            ))
        } else if let Some(kind) = other_kind {
            let detail = format!("expected an access token, and one of the kind `{kind}` came");
            Err(self.reject(Cause::NotAccessToken, detail))
        } else {
            let binding = Binding::read(self.get("cnf"))
                .filter(|binding| {
                    binding.has_key() || self.token_types().all(|kind| kind != "dpop")
                })
                .ok_or_else(|| {
                    self.reject(
                        Cause::Bound,
                        "the token is bound; expected `cnf` to hold `jkt` or `x5t#S256`",
                    )
                })?;
            Ok(ValidatedClaims {
                caller: caller.map_err(|fault| self.reject(Cause::BadClaims, fault.to_string()))?,
                expires,
                binding,
            })
        }
    }
}

/// Whether an `aud` claim, which is one text or a list, names one of `audiences`.
pub(super) fn matches_audience(claim: Option<Value<'_>>, audiences: &[String]) -> bool {
    let Some(claim) = claim else { return false };
    claim
        .elements()
        .chain([claim])
        .filter_map(Value::text)
        .any(|named| audiences.iter().any(|ours| same_audience(ours, &named)))
}
