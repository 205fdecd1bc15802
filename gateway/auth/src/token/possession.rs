//! Checking that the sender of a bound token has its key (DPoP, RFC 9449) or its client
//! certificate (RFC 8705).

use std::time::Duration;

use http::HeaderMap;
use jiff::Timestamp;
use mcp_pep_common::encoding::{base64, sha256};
use mcp_pep_common::text::truncated;

use super::dpop::{MAX_PROOF_AGE, ProofTarget, verify_proof};
use super::{Identity, Rejection, RejectionCause};

/// A valid DPoP proof. The request may go on only if no replica has seen the proof before.
#[derive(Debug)]
pub struct SingleUseProof {
    /// A hash of the proof's key and `jti`, by which a replay is recognised.
    pub name: String,
    /// How long to remember the name. By then, the proof is too old by every replica's clock.
    pub ttl: Duration,
    /// The first time at which the proof could be accepted.
    pub valid_from: Timestamp,
}

/// The scheme of an `Authorization` header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Bearer,
    Dpop,
}

/// The request that a token came with.
pub struct Presentation<'a> {
    pub scheme: Scheme,
    pub method: &'a http::Method,
    pub url: &'a str,
    pub headers: &'a HeaderMap,
    /// The thumbprint of the connection's client certificate.
    pub certificate: Option<&'a str>,
    pub requires_dpop: bool,
}

impl Identity {
    /// Whether the token is bound to a key or to a certificate.
    pub fn is_bound(&self) -> bool {
        !self.binding.is_empty()
    }

    /// Whether the token needs a DPoP proof.
    pub fn is_bound_to_key(&self) -> bool {
        self.binding.has_key()
    }

    /// Checks that the sender has what the token is bound to. For DPoP it returns the proof, which
    /// must still be checked for replay.
    pub fn check_possession(
        &self,
        request: &Presentation<'_>,
        now: Timestamp,
    ) -> Result<Option<SingleUseProof>, Rejection> {
        self.check_certificate(request.certificate)?;
        match (request.scheme, &self.binding.key) {
            (Scheme::Bearer, None) if !request.requires_dpop => Ok(None),
            (Scheme::Bearer, Some(_)) => {
                let detail = "the token is bound to a key, and came as a bearer token";
                Err(self.reject(RejectionCause::Bound, detail))
            }
            (_, None) => {
                let detail = "expected a DPoP token, but got one with no `cnf.jkt`";
                Err(self.reject(RejectionCause::Unbound, detail))
            }
            (Scheme::Dpop, Some(key)) => self.check_proof(key, request, now).map(Some),
        }
    }

    fn check_certificate(&self, presented: Option<&str>) -> Result<(), Rejection> {
        let Some(bound) = self.binding.certificate.as_deref() else {
            return Ok(());
        };
        if presented == Some(bound) {
            return Ok(());
        }
        let expected = truncated(bound);
        let actual = presented.unwrap_or("none");
        let detail = format!("expected the client certificate {expected}, but got {actual}");
        Err(self.reject(RejectionCause::Bound, detail))
    }

    fn check_proof(
        &self,
        bound_key: &str,
        request: &Presentation<'_>,
        now: Timestamp,
    ) -> Result<SingleUseProof, Rejection> {
        let target = ProofTarget {
            method: request.method,
            url: request.url,
            access_token: &self.token,
        };
        let proof = verify_proof(request.headers, &target, now)
            .map_err(|detail| self.reject(RejectionCause::BadProof, detail))?;
        // A valid proof by another key is the token's fault, so the client is told to get another
        // token (RFC 9449, 7.1).
        if proof.key_thumbprint != bound_key {
            let expected = truncated(bound_key);
            let actual = proof.key_thumbprint;
            let detail = format!("expected a proof by the key {expected}, but got {actual}");
            return Err(self.reject(RejectionCause::Bound, detail));
        }
        Ok(SingleUseProof {
            name: base64(sha256(format!("{bound_key} {}", proof.jti))),
            ttl: MAX_PROOF_AGE * 2,
            valid_from: proof.valid_from,
        })
    }
}
