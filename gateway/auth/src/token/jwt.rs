//! Parsing a signed JWT, which is an access token or a DPoP proof, and finding who signed it.

use std::borrow::Cow;
use std::sync::Arc;

use mcp_pep_common::encoding::from_base64;
use mcp_pep_common::text::truncated;
use mcp_pep_wire::json::Document;

use super::claims::{Claims, parse_json_object};
use super::{Rejection, RejectionCause};
use crate::issuer::{Key, KeySet};
use crate::jwk::{self, Jwk};

/// The values that an access token's `typ` header may have.
pub(super) const ACCESS_TOKEN_TYPES: &[&str] = &[
    "at+jwt",
    "JWT",
    "JOSE",
    "application/at+jwt",
    "application/jwt",
];

/// A decoded JWT. Nothing in it can be trusted until its signature is verified.
pub(super) struct Jwt<'a> {
    signing_input: &'a str,
    signature: &'a str,
    pub(super) header: Document<'static>,
    pub(super) claims: Claims,
}

impl<'a> Jwt<'a> {
    /// Decodes a JWT without checking it. Returns `None` for text that is no JWT at all.
    pub(super) fn decode(text: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?;
        let (signing_input, signature) = text.rsplit_once('.')?;
        let (header, claims) = signing_input.split_once('.')?;
        Some(Self {
            signing_input,
            signature,
            header: parse_json_object(&from_base64(header)?)?,
            claims: Claims::parse(&from_base64(claims)?)?,
        })
    }

    /// Decodes a JWT and checks its header. Its `typ`, if it has one, must be one of `types`.
    pub(super) fn parse(text: &'a [u8], types: &[&str]) -> Result<Self, Rejection> {
        let Some(jwt) = Self::decode(text) else {
            let length = text.len();
            let dots = text.iter().filter(|byte| **byte == b'.').count();
            let detail = format!("expected a signed JWT, but got {length} bytes with {dots} dots");
            return Err(Rejection::new(RejectionCause::Malformed, detail));
        };
        jwt.check_header(types)?;
        Ok(jwt)
    }

    fn check_header(&self, types: &[&str]) -> Result<(), Rejection> {
        let algorithm = self.header("alg").unwrap_or_default();
        if !jwk::accepted().any(|accepted| accepted == algorithm) {
            let detail = "expected an RSA, PSS, EC or EdDSA signature";
            return Err(self.reject(RejectionCause::Algorithm, detail));
        }
        if self.header.root().get("crit").is_some() {
            return Err(self.reject(RejectionCause::Malformed, "the header has `crit`"));
        }
        if let Some(typ) = self.header.root().get("typ") {
            let typ = typ.text().unwrap_or_default();
            if !types.iter().any(|known| known.eq_ignore_ascii_case(&typ)) {
                let detail = format!("expected `typ` to be {}", types.join(" or "));
                return Err(self.reject(RejectionCause::NotAccessToken, detail));
            }
        }
        Ok(())
    }

    /// Returns a header parameter if it is a string.
    pub(super) fn header(&self, name: &str) -> Option<Cow<'_, str>> {
        self.header.root().get(name)?.text()
    }

    fn reject(&self, cause: RejectionCause, detail: impl Into<String>) -> Rejection {
        let rejection = self.claims.reject(cause, detail);
        rejection.with_header(self.header.root())
    }

    /// Finds the trusted issuer that the token claims to be from.
    pub(super) fn issuer<'i>(&self, trusted: &'i [Arc<KeySet>]) -> Result<&'i KeySet, Rejection> {
        for issuer in trusted {
            if self.claims_to_be_from(&issuer.config.name) {
                return Ok(issuer);
            }
        }
        let names: Vec<_> = trusted
            .iter()
            .map(|issuer| issuer.config.name.as_str())
            .collect();
        let detail = format!("expected `iss` to be {}", names.join(" or "));
        Err(self.reject(RejectionCause::UnknownIssuer, detail))
    }

    fn claims_to_be_from(&self, issuer: &str) -> bool {
        if let Some(iss) = self.claims.get("iss") {
            return iss.text().as_deref() == Some(issuer);
        }
        // A SPIFFE token need not name an issuer: its subject names the trust domain.
        if !issuer.starts_with("spiffe://") {
            return false;
        }
        let subject = self.claims.text("sub").unwrap_or_default();
        let path = subject.strip_prefix(issuer);
        path.is_some_and(|path| path.starts_with('/'))
    }

    pub(super) fn is_signed_by(&self, key: &Jwk) -> bool {
        let algorithm = self.header("alg").unwrap_or_default();
        key.verifies(&algorithm, self.signing_input.as_bytes(), self.signature)
    }

    /// Finds the issuer's key that signed the token. A key is skipped only if both it and the
    /// token have a `kid`, and the two differ.
    pub(super) fn find_signing_key(&self, issuer: &KeySet) -> Result<Arc<Key>, Rejection> {
        let token_kid = self.header("kid");
        let keys = issuer.keys();
        let mut is_kid_known = false;
        for key in keys.iter() {
            if let Some(token_kid) = token_kid.as_deref()
                && let Some(key_kid) = key.jwk.id.as_deref()
            {
                if token_kid != key_kid {
                    continue;
                }
                is_kid_known = true;
            }
            if self.is_signed_by(&key.jwk) {
                return Ok(key.clone());
            }
        }

        if is_kid_known {
            let detail = "the issuer's key with this `kid` did not make this signature";
            return Err(self.reject(RejectionCause::BadSignature, detail));
        }
        let ids: Vec<_> = keys
            .iter()
            .filter_map(|key| key.jwk.id.as_deref())
            .collect();
        let detail = format!(
            "expected a signature by one of the issuer's keys: [{}]",
            truncated(&ids.join(", "))
        );
        Err(self.reject(RejectionCause::UnknownKey, detail))
    }
}
