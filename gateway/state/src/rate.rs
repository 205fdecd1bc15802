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
const MIN_UPKEEP_BURST: NonZeroU32 = NonZeroU32::MIN.saturating_add(9);
/// A server may ask a client several things in one call, and the client reports progress on each.
const REPLIES_PER_CALL: NonZeroU32 = NonZeroU32::MIN.saturating_add(19);
/// Keyed in secret, so that nobody can choose a name that lands in another's bucket.
static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);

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
struct Levels(Arc<Mutex<HashMap<u64, u64>>>);

/// Governor gives no refunds, so a call that several limits count asks them all before it spends.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Ask {
    bucket: u64,
    spend: bool,
}

impl StateStore for Levels {
    type Key = Ask;

    fn measure_and_replace<T, F, E>(&self, ask: &Ask, decide: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        let mut levels = self.0.lock();
        let level = levels
            .get(&ask.bucket)
            .copied()
            .or((levels.len() >= MAX_BUCKETS).then_some(u64::MAX >> 2));
        let (outcome, level) = decide(level.map(Nanos::new))?;
        if ask.spend {
            levels.insert(ask.bucket, level.as_u64());
        }
        Ok(outcome)
    }
}

struct Limiter {
    name: String,
    quota: Quota,
    born: Instant,
    levels: Levels,
    governor: RateLimiter<Ask, Levels, MonotonicClock, NoOpMiddleware<Instant>>,
    /// Under `per: [tool]`, the buckets that each caller has drawn on and that are not full again.
    drawn: Mutex<HashMap<Owner, HashSet<u64>>>,
}

impl Limiter {
    /// A limit whose rate changed starts with each bucket owing as many calls as it did.
    fn new(
        name: &str,
        interval: Duration,
        burst: NonZeroU32,
        earlier: Option<&Arc<Self>>,
    ) -> Arc<Self> {
        let quota = Quota::with_period(interval)
            .unwrap_or(Quota::per_second(burst))
            .allow_burst(burst);
        let (levels, drawn) = (Levels::default(), Mutex::default());
        if let Some(earlier) = earlier {
            if earlier.quota == quota {
                return earlier.clone();
            }
            let (now, old_interval) = (
                earlier.age(),
                earlier.quota.replenish_interval().as_nanos() as f64,
            );
            let owed = |full_at: u64| {
                (full_at.saturating_sub(now) as f64 / old_interval).min(burst.get().into())
            };
            let carried = |(bucket, full_at): (&u64, &u64)| {
                (
                    *bucket,
                    (owed(*full_at) * interval.as_nanos() as f64) as u64,
                )
            };
            *levels.0.lock() = earlier.levels.0.lock().iter().map(carried).collect();
            *drawn.lock() = earlier.drawn.lock().clone();
        }
        let governor = RateLimiter::new(quota, levels.clone(), MonotonicClock);
        Arc::new(Self {
            name: name.to_owned(),
            quota,
            born: Instant::now(),
            levels,
            governor,
            drawn,
        })
    }

    fn age(&self) -> u64 {
        self.born.elapsed().as_nanos() as u64
    }

    fn wait(&self, ask: Ask) -> Option<Duration> {
        let refused = self.governor.check_key(&ask).err()?;
        Some(
            refused
                .wait_time_from(Instant::now())
                .min(self.quota.replenish_interval()),
        )
    }

    fn note_drawn(&self, caller: &Owner, bucket: u64) -> Result<(), LimitError> {
        let mut drawn = self.drawn.lock();
        let buckets = drawn.entry(*caller).or_default();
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
        let (now, mut levels) = (self.age(), self.levels.0.lock());
        levels.retain(|_, full_at| *full_at > now);
        let room = levels.len() * 2;
        levels.shrink_to(room);
        self.drawn.lock().retain(|_, buckets| {
            buckets.retain(|bucket| levels.contains_key(bucket));
            !buckets.is_empty()
        });
    }
}

/// The limiters of one of a policy's limits, one for each kind of traffic.
struct Limiters {
    calls: Arc<Limiter>,
    upkeep: Arc<Limiter>,
    replies: Arc<Limiter>,
    /// A limit that names targets counts only calls.
    counts_everything: bool,
    is_per_tool: bool,
}

impl Limiters {
    fn new(limit: &RateLimit, earlier: Option<&Self>) -> Self {
        let RateLimit {
            name,
            interval,
            burst,
            ..
        } = limit;
        let upkeep_burst = MIN_UPKEEP_BURST.max(*burst);
        Self {
            calls: Limiter::new(
                name,
                *interval,
                *burst,
                earlier.map(|earlier| &earlier.calls),
            ),
            upkeep: Limiter::new(
                name,
                *interval,
                upkeep_burst,
                earlier.map(|earlier| &earlier.upkeep),
            ),
            replies: Limiter::new(
                name,
                *interval / REPLIES_PER_CALL.get(),
                upkeep_burst.saturating_mul(REPLIES_PER_CALL),
                earlier.map(|earlier| &earlier.replies),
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
pub struct RateLimiters(Vec<Limiters>);

impl RateLimiters {
    pub fn new(policy: &Policy, earlier: Option<&Self>) -> Self {
        let previous = |limit: &RateLimit| {
            earlier?
                .0
                .iter()
                .find(|limiters| limiters.calls.name == limit.name)
        };
        Self(
            policy
                .rate_limits()
                .iter()
                .map(|limit| Limiters::new(limit, previous(limit)))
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
            let mut key = KEYS.build_hasher();
            key_of(limit, context, target, |part| part.hash(&mut key))?;
            let bucket = key.finish();
            if limiters.is_per_tool {
                limiters.calls.note_drawn(caller, bucket)?;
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
        let bucket = KEYS.hash_one((caller, method));
        let counting = self.0.iter().filter(|limiters| limiters.counts_everything);
        let buckets: SmallVec<[_; 4]> = counting
            .map(|limiters| {
                if traffic == Traffic::Reply {
                    &*limiters.replies
                } else {
                    &*limiters.upkeep
                }
            })
            .map(|limiter| (limiter, bucket))
            .collect();
        take_from_all(&buckets)
    }

    pub fn sweep(&self) {
        for limiters in &self.0 {
            for limiter in [&limiters.calls, &limiters.upkeep, &limiters.replies] {
                limiter.sweep();
            }
        }
    }
}

fn take_from_all(buckets: &[(&Limiter, u64)]) -> Result<(), LimitError> {
    let ask_all = |spend| {
        let waits = buckets
            .iter()
            .filter_map(|&(limiter, bucket)| Some((limiter.wait(Ask { bucket, spend })?, limiter)));
        match waits.max_by_key(|(wait, _)| *wait) {
            Some((retry_after, limiter)) => Err(LimitError::RateLimited {
                limit: limiter.name.clone(),
                retry_after,
            }),
            None => Ok(()),
        }
    };
    if buckets.len() > 1 {
        ask_all(false)?;
    }
    ask_all(true)
}

fn key_of(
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
        key_of(limit, context, target, |part| write_quoted(&mut key, part))?;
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
    let refusal = |(place, retry_after)| LimitError::RateLimited {
        limit: limits
            .get(place)
            .map(|limit: &&RateLimit| limit.name.clone())
            .unwrap_or_default(),
        retry_after,
    };
    empty.map(refusal).map_or(Ok(()), Err)
}
