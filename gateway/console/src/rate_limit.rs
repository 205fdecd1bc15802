//! Rate limits on what can be asked with no access token. Their memory is fixed, however many ask.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http::StatusCode;
use http::request::Parts;
use mcp_pep_common::net::Peer;

use crate::error::ConsoleError;

/// How many buckets a limit has. Keys that hash to one bucket share its allowance.
const BUCKETS: usize = 1024;

/// One limit for each kind of request, so that a flood of one kind does not stop the others.
pub(crate) struct RateLimits {
    // The next three limits are for each address.
    pub(crate) registrations: RateLimit,
    pub(crate) authorizations: RateLimit,
    pub(crate) unproven_token_requests: RateLimit,
    // The next two are for each address too, and are lower, since each request calls another host.
    pub(crate) callbacks: RateLimit,
    pub(crate) document_fetches: RateLimit,
    // The last two are for each person, so that strangers behind the same balancer cannot keep
    // a client from refreshing.
    pub(crate) token_requests: RateLimit,
    pub(crate) connections: RateLimit,
}

impl RateLimits {
    pub(crate) fn new() -> Self {
        Self {
            registrations: RateLimit::new(100, 500),
            authorizations: RateLimit::new(100, 500),
            unproven_token_requests: RateLimit::new(100, 500),
            callbacks: RateLimit::new(20, 200),
            document_fetches: RateLimit::new(2, 20),
            token_requests: RateLimit::new(2, 200),
            connections: RateLimit::new(1, 50),
        }
    }
}

pub(crate) struct RateLimit {
    quota: Quota,
    hasher: RandomState,
    buckets: OnceLock<Vec<DefaultDirectRateLimiter>>,
}

impl RateLimit {
    fn new(per_second: u32, burst: u32) -> Self {
        let at_least_one = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
        Self {
            quota: Quota::per_second(at_least_one(per_second)).allow_burst(at_least_one(burst)),
            hasher: RandomState::new(),
            buckets: OnceLock::new(),
        }
    }

    /// Counts one request of `key`, which is an address or a user.
    pub(crate) fn check(&self, key: &str) -> Result<(), ConsoleError> {
        let new_buckets = || {
            (0..BUCKETS)
                .map(|_| RateLimiter::direct(self.quota))
                .collect()
        };
        let index = self.hasher.hash_one(key) as usize % BUCKETS;
        match self.buckets.get_or_init(new_buckets).get(index) {
            Some(bucket) if bucket.check().is_ok() => Ok(()),
            _ => Err(ConsoleError::new(
                StatusCode::TOO_MANY_REQUESTS,
                "There have been too many such requests. Try again in a moment.",
            )),
        }
    }
}

/// The IP address from which a request came.
pub(crate) fn address_of(head: &Parts) -> &str {
    let peer = head.extensions.get::<Arc<Peer>>();
    peer.map_or("", |peer| &peer.address)
}
