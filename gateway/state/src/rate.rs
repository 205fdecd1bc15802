//! The buckets behind a policy's `rate_limits`.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::num::NonZeroU32;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use governor::clock::MonotonicClock;
use governor::middleware::NoOpMiddleware;
use governor::nanos::Nanos;
use governor::state::StateStore;
use governor::{Quota, RateLimiter};
use mcp_pep_auth::caller::Owner;
use mcp_pep_common::encoding::{base64, sha256};
use mcp_pep_policy::{Context, Denial, Policy, RateLimit, Target};
use mcp_pep_wire::Method;
use mcp_pep_wire::json::write_quoted;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::error::LimitError;
use crate::store::{Bucket, BucketGroup, Redis};

/// Past this many buckets that are not full, one limit refuses callers that it has not seen.
const MAX_BUCKETS: usize = 1_000_000;
/// A caller chooses the names in `per: [tool]`, so it may draw on only this many of one limit's buckets.
const MAX_TOOL_BUCKETS: usize = 1000;
/// A strict limit on calls must still let a client connect a few times.
const MIN_CONTROL_BURST: NonZeroU32 = NonZeroU32::MIN.saturating_add(9);
/// A server may ask a client several things in one call, and the client reports progress on each.
const REPLIES_PER_CALL: NonZeroU32 = NonZeroU32::MIN.saturating_add(19);
/// Keyed in secret, so that nobody can choose a name that lands in another's bucket.
static BUCKET_HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// How a message counts against a rate limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    /// It asks the server for work or data.
    Call,
    /// It opens, keeps up or closes a session, or polls a task. Each method has a bucket of its own
    /// for each caller, so that spent calls break no handshake, and pings spend no calls.
    Upkeep,
    /// It follows up on a request that is under way.
    Reply,
}

impl Traffic {
    /// `None` stands for a GET or a DELETE.
    pub fn of(method: Option<Method>) -> Self {
        let Some(method) = method else {
            return Self::Upkeep;
        };
        match method {
            Method::CallTool
            | Method::GetPrompt
            | Method::ReadResource
            | Method::Complete
            | Method::Subscribe
            | Method::Listen
            | Method::Extension
            | Method::ListTools
            | Method::ListPrompts
            | Method::ListResources
            | Method::ListTemplates
            | Method::ListTasks => Self::Call,
            Method::Initialize
            | Method::Initialized
            | Method::Discover
            | Method::Ping
            | Method::SetLogLevel
            | Method::Unsubscribe
            | Method::RootsChanged
            | Method::GetTask
            | Method::CancelTask
            | Method::UpdateTask
            | Method::TaskResult => Self::Upkeep,
            Method::Reply | Method::Cancelled | Method::Progress | Method::TaskStatus => {
                Self::Reply
            }
        }
    }
}

/// For each bucket, when it will be full again: nanoseconds after its limiter was made.
#[derive(Clone, Default)]
struct BucketStates(Arc<Mutex<HashMap<u64, u64>>>);

/// Governor gives no refunds, so a call that several limits count asks them all before it spends.
#[derive(Clone, PartialEq, Eq, Hash)]
struct BucketRequest {
    bucket: u64,
    consume: bool,
}

impl StateStore for BucketStates {
    type Key = BucketRequest;

    fn measure_and_replace<T, F, E>(&self, request: &BucketRequest, decide: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        let mut states = self.0.lock();
        let full_at = states
            .get(&request.bucket)
            .copied()
            .or((states.len() >= MAX_BUCKETS).then_some(u64::MAX >> 2));
        let (outcome, full_at) = decide(full_at.map(Nanos::new))?;
        if request.consume {
            states.insert(request.bucket, full_at.as_u64());
        }
        Ok(outcome)
    }
}

struct Limiter {
    name: String,
    quota: Quota,
    created_at: Instant,
    states: BucketStates,
    governor: RateLimiter<BucketRequest, BucketStates, MonotonicClock, NoOpMiddleware<Instant>>,
    /// Under `per: [tool]`, the buckets that each caller has drawn on and that are not full again.
    tool_buckets: Mutex<HashMap<Owner, HashSet<u64>>>,
}

impl Limiter {
    /// A limit whose rate changed starts with each bucket owing as many calls as it did.
    fn new(
        name: &str,
        interval: Duration,
        burst: NonZeroU32,
        previous: Option<&Arc<Self>>,
    ) -> Arc<Self> {
        let quota = Quota::with_period(interval)
            .unwrap_or(Quota::per_second(burst))
            .allow_burst(burst);
        let (states, tool_buckets) = (BucketStates::default(), Mutex::default());
        if let Some(previous) = previous {
            if previous.quota == quota {
                return previous.clone();
            }
            let (now, old_interval) = (
                previous.elapsed_nanos(),
                previous.quota.replenish_interval().as_nanos() as f64,
            );
            let used_calls = |full_at: u64| {
                (full_at.saturating_sub(now) as f64 / old_interval).min(burst.get().into())
            };
            let rescale = |(bucket, full_at): (&u64, &u64)| {
                (
                    *bucket,
                    (used_calls(*full_at) * interval.as_nanos() as f64) as u64,
                )
            };
            *states.0.lock() = previous.states.0.lock().iter().map(rescale).collect();
            *tool_buckets.lock() = previous.tool_buckets.lock().clone();
        }
        let governor = RateLimiter::new(quota, states.clone(), MonotonicClock);
        Arc::new(Self {
            name: name.to_owned(),
            quota,
            created_at: Instant::now(),
            states,
            governor,
            tool_buckets,
        })
    }

    fn elapsed_nanos(&self) -> u64 {
        self.created_at.elapsed().as_nanos() as u64
    }

    fn retry_after(&self, request: BucketRequest) -> Option<Duration> {
        let refused = self.governor.check_key(&request).err()?;
        Some(
            refused
                .wait_time_from(Instant::now())
                .min(self.quota.replenish_interval()),
        )
    }

    fn track_tool_bucket(&self, caller: &Owner, bucket: u64) -> Result<(), LimitError> {
        let mut tool_buckets = self.tool_buckets.lock();
        let buckets = tool_buckets.entry(*caller).or_default();
        if buckets.len() >= MAX_TOOL_BUCKETS && !buckets.contains(&bucket) {
            let retry_after = self.quota.replenish_interval();
            return Err(LimitError::RateLimited {
                limit: self.name.clone(),
                retry_after,
            });
        }
        buckets.insert(bucket);
        Ok(())
    }

    /// Forgets the buckets that are full again.
    fn sweep(&self) {
        let (now, mut states) = (self.elapsed_nanos(), self.states.0.lock());
        states.retain(|_, full_at| *full_at > now);
        let capacity = states.len() * 2;
        states.shrink_to(capacity);
        self.tool_buckets.lock().retain(|_, buckets| {
            buckets.retain(|bucket| states.contains_key(bucket));
            !buckets.is_empty()
        });
    }
}

/// The limiters of one of a policy's limits, one for each kind of traffic.
struct TrafficLimiters {
    calls: Arc<Limiter>,
    control: Arc<Limiter>,
    replies: Arc<Limiter>,
    /// A limit that names targets counts only calls.
    counts_everything: bool,
    is_per_tool: bool,
}

impl TrafficLimiters {
    fn new(limit: &RateLimit, previous: Option<&Self>) -> Self {
        let RateLimit {
            name,
            interval,
            burst,
            ..
        } = limit;
        let control_burst = MIN_CONTROL_BURST.max(*burst);
        Self {
            calls: Limiter::new(
                name,
                *interval,
                *burst,
                previous.map(|previous| &previous.calls),
            ),
            control: Limiter::new(
                name,
                *interval,
                control_burst,
                previous.map(|previous| &previous.control),
            ),
            replies: Limiter::new(
                name,
                *interval / REPLIES_PER_CALL.get(),
                control_burst.saturating_mul(REPLIES_PER_CALL),
                previous.map(|previous| &previous.replies),
            ),
            counts_everything: limit.counts(None),
            is_per_tool: is_per_tool(limit),
        }
    }
}

fn is_per_tool(limit: &RateLimit) -> bool {
    limit.per.names().any(|name| name == "tool")
}

/// One server's limiters, in the order of its policy's limits.
pub struct RateLimiters(Vec<TrafficLimiters>);

impl RateLimiters {
    pub fn new(policy: &Policy, previous: Option<&Self>) -> Self {
        let find_previous = |limit: &RateLimit| {
            previous?
                .0
                .iter()
                .find(|limiters| limiters.calls.name == limit.name)
        };
        Self(
            policy
                .rate_limits()
                .iter()
                .map(|limit| TrafficLimiters::new(limit, find_previous(limit)))
                .collect(),
        )
    }

    pub fn count(
        &self,
        policy: &Policy,
        context: &Context<'_>,
        target: Option<Target<'_>>,
        caller: &Owner,
    ) -> Result<(), LimitError> {
        let mut buckets = SmallVec::<[_; 4]>::new();
        for (limit, limiters) in policy
            .rate_limits()
            .iter()
            .zip(&self.0)
            .filter(|(limit, _)| limit.counts(target))
        {
            let mut key = BUCKET_HASHER.build_hasher();
            visit_key_parts(limit, context, target, |part| part.hash(&mut key))?;
            let bucket = key.finish();
            if limiters.is_per_tool {
                limiters.calls.track_tool_bucket(caller, bucket)?;
            }
            buckets.push((&*limiters.calls, bucket));
        }
        take_from_all(&buckets)
    }

    /// Counts a message that is no call. These buckets are in memory with either store, so that a
    /// handshake or a cancellation never depends on Redis.
    pub fn count_overhead(
        &self,
        traffic: Traffic,
        method: &str,
        caller: &Owner,
    ) -> Result<(), LimitError> {
        if traffic == Traffic::Call {
            return Ok(());
        }
        let bucket = BUCKET_HASHER.hash_one((caller, method));
        let counting = self.0.iter().filter(|limiters| limiters.counts_everything);
        let buckets: SmallVec<[_; 4]> = counting
            .map(|limiters| {
                if traffic == Traffic::Reply {
                    &*limiters.replies
                } else {
                    &*limiters.control
                }
            })
            .map(|limiter| (limiter, bucket))
            .collect();
        take_from_all(&buckets)
    }

    pub fn sweep(&self) {
        for limiters in &self.0 {
            for limiter in [&limiters.calls, &limiters.control, &limiters.replies] {
                limiter.sweep();
            }
        }
    }
}

fn take_from_all(buckets: &[(&Limiter, u64)]) -> Result<(), LimitError> {
    let check_all = |consume| {
        let waits = buckets.iter().filter_map(|&(limiter, bucket)| {
            Some((
                limiter.retry_after(BucketRequest { bucket, consume })?,
                limiter,
            ))
        });
        match waits.max_by_key(|(retry_after, _)| *retry_after) {
            Some((retry_after, limiter)) => Err(LimitError::RateLimited {
                limit: limiter.name.clone(),
                retry_after,
            }),
            None => Ok(()),
        }
    };
    if buckets.len() > 1 {
        check_all(false)?;
    }
    check_all(true)
}

fn visit_key_parts(
    limit: &RateLimit,
    context: &Context<'_>,
    target: Option<Target<'_>>,
    part: impl FnMut(&str),
) -> Result<(), Denial> {
    let missing = |path: &mcp_pep_policy::Path| Denial::MissingClaim {
        rule: limit.name.clone(),
        claim: path.as_str().to_owned(),
    };
    limit.per.key(context, target, part).map_err(missing)
}

/// Counts a call in buckets that all replicas share, in one round trip.
pub async fn count_shared(
    store: &Redis,
    server: &str,
    policy: &Policy,
    context: &Context<'_>,
    target: Option<Target<'_>>,
    caller: &Owner,
) -> Result<(), LimitError> {
    let limits: Vec<_> = policy
        .rate_limits()
        .iter()
        .filter(|limit| limit.counts(target))
        .collect();
    let bucket = |limit: &&RateLimit| {
        let mut key = String::new();
        [server, &limit.name]
            .into_iter()
            .for_each(|part| write_quoted(&mut key, part));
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
    };
    let buckets: Vec<_> = limits.iter().map(bucket).collect::<Result<_, Denial>>()?;
    let empty = if buckets.is_empty() {
        None
    } else {
        store.take(&buckets).await?
    };
    let refusal = |(index, retry_after)| LimitError::RateLimited {
        limit: limits
            .get(index)
            .map(|limit: &&RateLimit| limit.name.clone())
            .unwrap_or_default(),
        retry_after,
    };
    empty.map(refusal).map_or(Ok(()), Err)
}
