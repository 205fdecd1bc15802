//! Counting one server's messages against its rate limits, in this process's memory.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::num::NonZeroU32;
use std::sync::{Arc, LazyLock};

use mcp_pep_auth::caller::Owner;
use mcp_pep_policy::{Context, Policy, RateLimit, Target};
use smallvec::SmallVec;

use super::key::{is_per_tool, visit_key_parts};
use super::limiter::{Limiter, take_from_all};
use super::traffic::Traffic;
use crate::error::LimitError;

/// The smallest burst of control messages, 10. A strict limit on calls must still let a client
/// connect a few times.
const MIN_CONTROL_BURST: NonZeroU32 = NonZeroU32::MIN.saturating_add(9);
/// How many replies a limit allows for each call, 20. A server may ask a client several things in
/// one call, and the client reports progress on each.
const REPLIES_PER_CALL: NonZeroU32 = NonZeroU32::MIN.saturating_add(19);
/// The hash that turns a key into a bucket. It has a secret key, so that nobody can choose a name
/// that lands in another caller's bucket.
static BUCKET_HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// The buckets that one message counts against. Up to four need no allocation.
type Buckets<'a> = SmallVec<[(&'a Limiter, u64); 4]>;

/// One server's limiters, in the order of its policy's limits.
pub struct RateLimiters(Vec<TrafficLimiters>);

impl RateLimiters {
    /// Makes a policy's limiters. A limit that `previous` has under the same name keeps its counts.
    pub fn new(policy: &Policy, previous: Option<&Self>) -> Self {
        let mut limiters = Vec::new();
        for limit in policy.rate_limits() {
            let same_name = previous.and_then(|previous| previous.find(&limit.name));
            limiters.push(TrafficLimiters::new(limit, same_name));
        }
        Self(limiters)
    }

    fn find(&self, name: &str) -> Option<&TrafficLimiters> {
        self.0.iter().find(|limiters| limiters.calls.name() == name)
    }

    /// Counts a call. `policy` must be the one that these limiters were made for.
    pub fn count(
        &self,
        policy: &Policy,
        context: &Context<'_>,
        target: Option<Target<'_>>,
        caller: &Owner,
    ) -> Result<(), LimitError> {
        let mut buckets = Buckets::new();
        let mut tool_buckets = Buckets::new();
        for (limit, limiters) in policy.rate_limits().iter().zip(&self.0) {
            if !limit.counts(target) {
                continue;
            }
            let mut hasher = BUCKET_HASHER.build_hasher();
            visit_key_parts(limit, context, target, |part| part.hash(&mut hasher))?;
            let bucket = hasher.finish();
            if limiters.is_per_tool {
                limiters.calls.check_tool_bucket(caller, bucket)?;
                tool_buckets.push((&limiters.calls, bucket));
            }
            buckets.push((&limiters.calls, bucket));
        }
        take_from_all(&buckets)?;
        for (limiter, bucket) in tool_buckets {
            limiter.track_tool_bucket(caller, bucket);
        }
        Ok(())
    }

    /// Counts a message that is no call. These buckets are in memory with either store, so that a
    /// handshake or a cancellation never depends on Redis.
    pub fn count_non_call(
        &self,
        traffic: Traffic,
        method: &str,
        caller: &Owner,
    ) -> Result<(), LimitError> {
        if traffic == Traffic::Call {
            return Ok(());
        }
        let bucket = BUCKET_HASHER.hash_one((caller, method));
        let mut buckets = Buckets::new();
        for limiters in &self.0 {
            if limiters.counts_everything {
                buckets.push((limiters.for_traffic(traffic), bucket));
            }
        }
        take_from_all(&buckets)
    }

    /// Frees the memory of the buckets that are full again.
    pub fn sweep(&self) {
        for limiters in &self.0 {
            limiters.calls.sweep();
            limiters.control.sweep();
            limiters.replies.sweep();
        }
    }
}

/// The limiters of one of a policy's limits, one for each kind of traffic.
struct TrafficLimiters {
    calls: Arc<Limiter>,
    control: Arc<Limiter>,
    replies: Arc<Limiter>,
    /// Whether the limit counts every kind of traffic. One that names targets counts only calls.
    counts_everything: bool,
    is_per_tool: bool,
}

impl TrafficLimiters {
    fn new(limit: &RateLimit, previous: Option<&Self>) -> Self {
        let name = &limit.name;
        let previous_calls = previous.map(|previous| &previous.calls);
        let previous_control = previous.map(|previous| &previous.control);
        let previous_replies = previous.map(|previous| &previous.replies);
        let control_burst = MIN_CONTROL_BURST.max(limit.burst);
        let reply_burst = control_burst.saturating_mul(REPLIES_PER_CALL);
        let reply_interval = limit.interval / REPLIES_PER_CALL.get();
        Self {
            calls: Limiter::new(name, limit.interval, limit.burst, previous_calls),
            control: Limiter::new(name, limit.interval, control_burst, previous_control),
            replies: Limiter::new(name, reply_interval, reply_burst, previous_replies),
            counts_everything: limit.counts(None),
            is_per_tool: is_per_tool(limit),
        }
    }

    fn for_traffic(&self, traffic: Traffic) -> &Limiter {
        match traffic {
            Traffic::Call => &self.calls,
            Traffic::Control => &self.control,
            Traffic::Reply => &self.replies,
        }
    }
}
