//! Tokens that are bound to a key (DPoP, RFC 9449) or to a client certificate (RFC 8705).

use std::time::Duration;

use http::{HeaderMap, HeaderName};
use jiff::Timestamp;
use mcp_pep_common::encoding::{base64, sha256};
use mcp_pep_common::text::truncated;
use mcp_pep_wire::json::Value;
use url::{Position, Url};

use super::claims::display_value;
use super::jwt::{CLOCK_SKEW, Jwt, same_audience};
use super::{Cause, Identity, Rejection};
use crate::jwk::{Jwk, thumbprint};

static DPOP: HeaderName = HeaderName::from_static("dpop");
const MAX_PROOF_AGE: Duration = Duration::from_secs(60);
const MAX_PROOF_BYTES: usize = 8192;

/// A sound DPoP proof. The request may go on only if no replica has seen it before.
#[derive(Debug)]
pub struct SingleUseProof {
    pub name: String,
    /// This is longer than any replica's clock could still find the proof young.
    pub remember_for: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Bearer,
    Dpop,
}

/// What a token's `cnf` claim asks its sender to hold, each as a thumbprint.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Binding {
    key: Option<String>,
    certificate: Option<String>,
}

impl Binding {
    /// `None` for a kind of binding that cannot be checked here. Other members beside a known one,
    /// such as Keycloak's `kc-jkt-type`, are ignored (RFC 7800, 3.1).
    pub(super) fn read(claim: Option<Value<'_>>) -> Option<Self> {
        let Some(claim) = claim else {
            return Some(Self::default());
        };
        let text = |name| {
            claim
                .get(name)
                .map(|value| value.text().unwrap_or(value.raw().into()).into_owned())
        };
        Some(Self {
            key: text("jkt"),
            certificate: text("x5t#S256"),
        })
        .filter(|found| *found != Self::default())
    }

    pub(super) fn has_key(&self) -> bool {
        self.key.is_some()
    }
}

/// The request that a token came with.
pub struct Presentation<'a> {
    pub scheme: Scheme,
    pub method: &'a http::Method,
    pub url: &'a str,
    pub headers: &'a HeaderMap,
    pub certificate: Option<&'a str>,
    pub requires_dpop: bool,
}

impl Identity {
    pub fn is_bound(&self) -> bool {
        self.binding != Binding::default()
    }

    pub fn is_bound_to_key(&self) -> bool {
        self.binding.has_key()
    }

    /// Checks that the sender holds what the token is bound to. For DPoP, it returns the proof.
    pub fn check_possession(
        &self,
        request: &Presentation<'_>,
        now: Timestamp,
    ) -> Result<Option<SingleUseProof>, Rejection> {
        let Binding { key, certificate } = &self.binding;
        if let Some(bound) = certificate
            .as_deref()
            .filter(|bound| Some(*bound) != request.certificate)
        {
            let (bound, actual) = (truncated(bound), request.certificate.unwrap_or("none"));
            let detail = format!("expected the client certificate {bound}, and {actual} came");
            return Err(self.reject(Cause::Bound, detail));
        }
        match (request.scheme, key) {
            (Scheme::Bearer, None) if !request.requires_dpop => Ok(None),
            (Scheme::Bearer, Some(_)) => Err(self.reject(
                Cause::Bound,
                "the token is bound to a key, and came as a bearer token",
            )),
            (_, None) => Err(self.reject(
                Cause::Unbound,
                "expected a DPoP token, and one with no `cnf.jkt` came",
            )),
            (Scheme::Dpop, Some(key)) => {
                let (signer, id) = self
                    .check_proof(request, now)
                    .map_err(|detail| self.reject(Cause::BadProof, detail))?;
                // The proof is sound, so the client needs another token (RFC 9449, 7.1).
                if signer != *key {
                    let detail = format!(
                        "expected a proof by the key {}, and {signer} came",
                        truncated(key)
                    );
                    return Err(self.reject(Cause::Bound, detail));
                }
                Ok(Some(SingleUseProof {
                    name: base64(sha256(format!("{key} {id}"))),
                    remember_for: MAX_PROOF_AGE * 2,
                }))
            }
        }
    }

    pub fn reject(&self, cause: Cause, detail: impl Into<String>) -> Rejection {
        Rejection::new(cause, detail).with_claims(self.caller.claims.root())
    }

    /// Returns the thumbprint of the proof's key, and its `jti`.
    fn check_proof(
        &self,
        request: &Presentation<'_>,
        now: Timestamp,
    ) -> Result<(String, String), String> {
        let headers = request.headers.get_all(&DPOP);
        let text = match (headers.iter().next(), headers.iter().count()) {
            (Some(text), 1) if text.len() <= MAX_PROOF_BYTES => text,
            (_, 1) => return Err(format!("the proof is over {MAX_PROOF_BYTES} bytes")),
            (_, count) => return Err(format!("expected one DPoP header, and {count} came")),
        };
        let proof = Jwt::parse(text.as_bytes(), &["dpop+jwt"])
            .map_err(|rejection| format!("the proof: {}", rejection.detail))?;
        let claim = |name| {
            proof
                .claims
                .get(name)
                .and_then(Value::text)
                .unwrap_or_default()
        };
        let expect = |holds: bool, name: &str, expected: &str| {
            let actual = || proof.claims.get(name).map_or("none".into(), display_value);
            let detail = || {
                format!(
                    "expected the proof's `{name}` to be {expected}, and {} came",
                    actual()
                )
            };
            if holds { Ok(()) } else { Err(detail()) }
        };
        let is_ours = |url: Url| same_audience(request.url, &url[..Position::AfterPath]);
        let is_recent = |issued_at: f64| {
            (-CLOCK_SKEW.as_secs_f64()..=MAX_PROOF_AGE.as_secs_f64())
                .contains(&(now.as_second() as f64 - issued_at))
        };
        let issued_at = proof
            .claims
            .get("iat")
            .and_then(|time| time.raw().parse().ok());
        proof
            .header("typ")
            .ok_or("the proof: expected `typ` to be dpop+jwt")?;
        expect(
            claim("htm") == request.method.as_str(),
            "htm",
            request.method.as_str(),
        )?;
        expect(
            Url::parse(&claim("htu")).is_ok_and(is_ours),
            "htu",
            request.url,
        )?;
        expect(
            issued_at.is_some_and(is_recent),
            "iat",
            "in the last minute",
        )?;
        expect(!claim("jti").is_empty(), "jti", "text")?;
        // What came is not shown, since a careless client might put the token itself here.
        if claim("ath") != base64(sha256(&self.token)) {
            return Err("the proof's `ath` is not this token's hash".into());
        }
        let jwk = proof
            .header
            .root()
            .get("jwk")
            .and_then(|jwk| serde_json::from_str(jwk.raw()).ok());
        let (signer, key) = jwk
            .filter(|jwk: &serde_json::Value| jwk.get("d").is_none())
            .and_then(|jwk| thumbprint(&jwk).zip(Jwk::read(&jwk)))
            .ok_or("expected the proof's `jwk` to be a public key")?;
        if !proof.is_signed_by(&key) {
            return Err("the proof's signature is not valid".into());
        }
        Ok((signer, claim("jti").into_owned()))
    }
}
