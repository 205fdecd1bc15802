//! Verifying an access token of the gateway's own sign-in, by its grant in the store.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use mcp_pep_auth::token::{AuthError, Identity, IssuerUnavailable, Rejection, RejectionCause};
use mcp_pep_state::access::{PersonAccess, TokenCodec};

use super::Endpoint;
use crate::services::Services;

/// A grant is read again after this long, so a revocation takes no longer to reach every replica.
const GRANT_CACHE: SignedDuration = SignedDuration::from_secs(2);

impl Endpoint {
    pub(super) async fn identify_issued(
        &self,
        services: &Services,
        text: &[u8],
        now: Timestamp,
    ) -> Result<Arc<Identity>, AuthError> {
        let reject = |cause, detail: &str| AuthError::from(Rejection::new(cause, detail));
        let Some(issuer) = self.common.sign_in_issuer_for(&self.settings) else {
            let detail =
                "the token is from the gateway's `sign_in`, which this endpoint does not use";
            return Err(reject(RejectionCause::UnknownIssuer, detail));
        };
        let codec = TokenCodec::new(&services.keys, &self.common.public_url, issuer);
        let Some(token) = codec.read_access_token(text) else {
            let detail =
                "the token was not made with this gateway's keys, `public_url` and provider";
            return Err(reject(RejectionCause::BadSignature, detail));
        };
        if token.expires <= now.as_millisecond() {
            return Err(reject(
                RejectionCause::Expired,
                "the gateway's own token has expired",
            ));
        }
        let person = PersonAccess::new(&services.state, issuer, &token.user);
        let described = person.describe_token(&token).await;
        let Some(described) = described.map_err(|_| IssuerUnavailable::Grant)? else {
            return Err(reject(
                RejectionCause::Inactive,
                "the token's grant has ended",
            ));
        };
        if described.resource != self.metadata.resource {
            let detail = format!("the token is for {}", described.resource);
            return Err(reject(RejectionCause::WrongAudience, &detail));
        }
        let stale_at = now.checked_add(GRANT_CACHE).unwrap_or(now);
        Ok(self
            .authenticator
            .accept_issued(text, issuer, described, stale_at)?)
    }
}
