//! Counting calls against rate limits that all replicas share through Redis.

use mcp_pep_auth::caller::Owner;
use mcp_pep_common::encoding::{base64, sha256};
use mcp_pep_policy::{Context, Denial, Policy, RateLimit, Target};
use mcp_pep_wire::json::write_quoted;

use super::key::{MAX_TOOL_BUCKETS, is_per_tool, visit_key_parts};
use crate::error::LimitError;
use crate::store::{Bucket, BucketGroup, Redis};

/// Counts a call in buckets that all replicas share, in one round trip.
pub async fn count_shared(
    store: &Redis,
    server: &str,
    policy: &Policy,
    context: &Context<'_>,
    target: Option<Target<'_>>,
    caller: &Owner,
) -> Result<(), LimitError> {
    let mut limits = Vec::new();
    let mut buckets = Vec::new();
    for limit in policy.rate_limits() {
        if limit.counts(target) {
            limits.push(limit);
            buckets.push(shared_bucket(server, limit, context, target, caller)?);
        }
    }
    if buckets.is_empty() {
        return Ok(());
    }
    let Some((index, retry_after)) = store.take(&buckets).await? else {
        return Ok(());
    };
    let name = limits.get(index).map(|limit| limit.name.clone());
    Err(LimitError::RateLimited {
        limit: name.unwrap_or_default(),
        retry_after,
    })
}

/// The bucket of `limit` that a call counts against. Every replica must derive the same names.
fn shared_bucket(
    server: &str,
    limit: &RateLimit,
    context: &Context<'_>,
    target: Option<Target<'_>>,
    caller: &Owner,
) -> Result<Bucket, Denial> {
    let mut key = String::new();
    write_quoted(&mut key, server);
    write_quoted(&mut key, &limit.name);
    let group = is_per_tool(limit).then(|| BucketGroup {
        name: base64(sha256([key.as_bytes(), &caller.0].concat())),
        max_buckets: MAX_TOOL_BUCKETS,
    });
    visit_key_parts(limit, context, target, |part| write_quoted(&mut key, part))?;
    Ok(Bucket {
        name: base64(sha256(key)),
        interval: limit.interval,
        burst: limit.burst.get(),
        group,
    })
}
