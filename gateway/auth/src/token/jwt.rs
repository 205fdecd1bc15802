//! One signed JWT: an access token, or a DPoP proof.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::SignedDuration;
use mcp_pep_common::encoding::from_base64;
use mcp_pep_common::text::truncated;
use mcp_pep_wire::json::{Document, Value};

use super::claims::{Claims, display_value, parse_json_object};
use super::{Cause, Rejection};
use crate::issuer::{Key, KeySet};
use crate::jwk::{self, Jwk};

/// How far ahead of ours an issuer's clock may run. Expiry gets no such grace.
pub(super) const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(10);
pub(super) const ACCESS_TOKEN_TYPES: &[&str] = &[
    "at+jwt",
    "JWT",
    "JOSE",
    "application/at+jwt",
    "application/jwt",
];

pub(super) struct Jwt<'a> {
    signing_input: &'a str,
    signature: &'a str,
    pub(super) header: Document<'static>,
    pub(super) claims: Claims,
}

impl<'a> Jwt<'a> {
    /// `None` for text that is no JWT at all.
    pub(super) fn decode(text: &'a [u8]) -> Option<Self> {
        let (signing_input, signature) = str::from_utf8(text).ok()?.rsplit_once('.')?;
        let (header, claims) = signing_input.split_once('.')?;
        Some(Self {
            signing_input,
            signature,
            header: parse_json_object(&from_base64(header)?)?,
            claims: Claims::parse(&from_base64(claims)?)?,
        })
    }

    /// `types` are those that its `typ` may have, if it has one.
    pub(super) fn parse(text: &'a [u8], types: &[&str]) -> Result<Self, Rejection> {
        let token = Self::decode(text).ok_or_else(|| {
            let dots = text.iter().filter(|byte| **byte == b'.').count();
            let detail = format!(
                "expected a signed JWT, and {} bytes with {dots} dots came",
                text.len()
            );
            Rejection::new(Cause::Malformed, detail)
        })?;
        let kind = token
            .header
            .root()
            .get("typ")
            .map(|kind| kind.text().unwrap_or_default());
        if !token
            .header("alg")
            .is_some_and(|algorithm| jwk::accepted().any(|known| known == algorithm))
        {
            Err(token.reject(
                Cause::Algorithm,
                "expected an RSA, PSS, EC or EdDSA signature",
            ))
        } else if token.header.root().get("crit").is_some() {
            Err(token.reject(Cause::Malformed, "the header has `crit`"))
        } else if kind
            .is_some_and(|kind| !types.iter().any(|known| known.eq_ignore_ascii_case(&kind)))
        {
            Err(token.reject(
                Cause::NotAccessToken,
                format!("expected `typ` to be {}", types.join(" or ")),
            ))
        } else {
            Ok(token)
        }
    }

    pub(super) fn header(&self, name: &str) -> Option<Cow<'_, str>> {
        self.header.root().get(name)?.text()
    }

    fn reject(&self, cause: Cause, detail: impl Into<String>) -> Rejection {
        let mut rejection = self.claims.reject(cause, detail);
        rejection.unverified.extend(
            ["alg", "typ", "kid"]
                .into_iter()
                .filter_map(|name| Some((name, display_value(self.header.root().get(name)?)))),
        );
        rejection
    }

    pub(super) fn issuer<'i>(&self, trusted: &'i [Arc<KeySet>]) -> Result<&'i KeySet, Rejection> {
        let text = |name| self.claims.get(name).and_then(Value::text);
        // A SPIFFE token need not name an issuer: its subject names the trust domain.
        let is_subject_of = |domain: &str| {
            domain.starts_with("spiffe://")
                && text("sub").is_some_and(|id| {
                    id.strip_prefix(domain)
                        .is_some_and(|path| path.starts_with('/'))
                })
        };
        let is_from = |name: &str| {
            if self.claims.get("iss").is_some() {
                text("iss").as_deref() == Some(name)
            } else {
                is_subject_of(name)
            }
        };
        trusted
            .iter()
            .find(|issuer| is_from(&issuer.config.name))
            .map(Arc::as_ref)
            .ok_or_else(|| {
                let names: Vec<_> = trusted
                    .iter()
                    .map(|issuer| issuer.config.name.as_str())
                    .collect();
                self.reject(
                    Cause::UnknownIssuer,
                    format!("expected `iss` to be {}", names.join(" or ")),
                )
            })
    }

    pub(super) fn is_signed_by(&self, key: &Jwk) -> bool {
        key.verifies(
            &self.header("alg").unwrap_or_default(),
            self.signing_input.as_bytes(),
            self.signature,
        )
    }

    pub(super) fn find_signing_key(&self, issuer: &KeySet) -> Result<Arc<Key>, Rejection> {
        let (id, keys) = (self.header("kid"), issuer.keys());
        let named = || {
            keys.iter().filter(|key| {
                id.is_none() || key.jwk.id.is_none() || key.jwk.id.as_deref() == id.as_deref()
            })
        };
        match named().find(|key| self.is_signed_by(&key.jwk)) {
            Some(key) => Ok(key.clone()),
            None if id.is_some() && named().any(|key| key.jwk.id.is_some()) => Err(self.reject(
                Cause::BadSignature,
                "the issuer's key with this `kid` did not make this signature",
            )),
            None => {
                let ids: Vec<_> = keys
                    .iter()
                    .filter_map(|key| key.jwk.id.as_deref())
                    .collect();
                let detail = format!(
                    "expected a signature by one of the issuer's keys: [{}]",
                    truncated(&ids.join(", "))
                );
                Err(self.reject(Cause::UnknownKey, detail))
            }
        }
    }
}

/// A URL's scheme and host have no case, and clients add or drop a final slash.
pub(super) fn same_audience(ours: &str, named: &str) -> bool {
    fn parts(url: &str) -> Option<(&str, &str)> {
        let rest = url.strip_suffix('/').unwrap_or(url);
        let start = rest.find("://")? + 3;
        rest.split_at_checked(
            rest.get(start..)?
                .find('/')
                .map_or(rest.len(), |at| start + at),
        )
    }
    match parts(ours).zip(parts(named)) {
        Some(((origin, path), (named_origin, named_path))) => {
            origin.eq_ignore_ascii_case(named_origin) && path == named_path
        }
        None => ours == named,
    }
}
