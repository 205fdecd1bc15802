//! The buckets behind a policy's `rate_limits`.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use governor::clock::MonotonicClock;
use governor::middleware::NoOpMiddleware;
use governor::nanos::Nanos;
use governor::state::StateStore;
use governor::{Quota, RateLimiter};
use mcp_pep_policy::{Context, Denial, Policy, RateLimit, Target};
use mcp_pep_wire::json::write_quoted;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::encoding::{base64, sha256};
use crate::refusal::Refusal;
use crate::store::{Bucket, Shared};

/// Past this many buckets that are not full, one limit refuses callers that it has not seen.
const MOST_BUCKETS: usize = 1_000_000;
/// Keyed in secret, so that nobody can choose a name that lands in another's bucket.
static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);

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
        let level =
            levels.get(&ask.bucket).copied().or((levels.len() >= MOST_BUCKETS).then_some(u64::MAX >> 2));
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
}

impl Limiter {
    /// A limit whose rate changed starts with each bucket owing as many calls as it did.
    fn new(limit: &RateLimit, earlier: Option<&Arc<Self>>) -> Arc<Self> {
        let quota = Quota::with_period(limit.interval)
            .unwrap_or(Quota::per_second(limit.burst))
            .allow_burst(limit.burst);
        let levels = Levels::default();
        if let Some(earlier) = earlier {
            if earlier.quota == quota {
                return earlier.clone();
            }
            let (now, interval) = (earlier.age(), earlier.quota.replenish_interval().as_nanos() as f64);
            let owed =
                |full_at: u64| (full_at.saturating_sub(now) as f64 / interval).min(limit.burst.get().into());
            let carried = |(bucket, full_at): (&u64, &u64)| {
                (*bucket, (owed(*full_at) * limit.interval.as_nanos() as f64) as u64)
            };
            *levels.0.lock() = earlier.levels.0.lock().iter().map(carried).collect();
        }
        let governor = RateLimiter::new(quota, levels.clone(), MonotonicClock);
        Arc::new(Self { name: limit.name.clone(), quota, born: Instant::now(), levels, governor })
    }

    fn age(&self) -> u64 {
        self.born.elapsed().as_nanos() as u64
    }

    fn wait(&self, ask: Ask) -> Option<Duration> {
        let refused = self.governor.check_key(&ask).err()?;
        Some(refused.wait_time_from(Instant::now()).min(self.quota.replenish_interval()))
    }
}

/// One server's limiters, in the order of its policy's limits.
pub(crate) struct RateLimiters(Vec<Arc<Limiter>>);

impl RateLimiters {
    pub(crate) fn new(policy: &Policy, earlier: Option<&Self>) -> Self {
        let namesake = |limit: &RateLimit| earlier?.0.iter().find(|limiter| limiter.name == limit.name);
        Self(policy.rate_limits().iter().map(|limit| Limiter::new(limit, namesake(limit))).collect())
    }

    pub(crate) fn count(
        &self,
        policy: &Policy,
        context: &Context<'_>,
        target: Option<Target<'_>>,
    ) -> Result<(), Refusal> {
        let mut buckets = SmallVec::<[_; 4]>::new();
        for (limit, limiter) in
            policy.rate_limits().iter().zip(&self.0).filter(|(limit, _)| limit.counts(target))
        {
            let mut key = KEYS.build_hasher();
            key_of(limit, context, target, |part| part.hash(&mut key))?;
            buckets.push((limiter, key.finish()));
        }
        for spend in [false, true].into_iter().skip(usize::from(buckets.len() < 2)) {
            let waits = buckets
                .iter()
                .filter_map(|&(limiter, bucket)| Some((limiter.wait(Ask { bucket, spend })?, limiter)));
            if let Some((retry_after, limiter)) = waits.max_by_key(|(wait, _)| *wait) {
                return Err(Refusal::RateLimited { limit: limiter.name.clone(), retry_after });
            }
        }
        Ok(())
    }

    /// Forgets the buckets that are full again.
    pub(crate) fn sweep(&self) {
        for limiter in &self.0 {
            let (now, mut levels) = (limiter.age(), limiter.levels.0.lock());
            levels.retain(|_, full_at| *full_at > now);
            let room = levels.len() * 2;
            levels.shrink_to(room);
        }
    }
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
pub(crate) async fn count_shared(
    store: &Shared,
    server: &str,
    policy: &Policy,
    context: &Context<'_>,
    target: Option<Target<'_>>,
) -> Result<(), Refusal> {
    let limits: Vec<_> = policy.rate_limits().iter().filter(|limit| limit.counts(target)).collect();
    let bucket = |limit: &&RateLimit| {
        let mut key = String::new();
        [server, &limit.name].into_iter().for_each(|part| write_quoted(&mut key, part));
        key_of(limit, context, target, |part| write_quoted(&mut key, part))?;
        Ok(Bucket { name: base64(sha256(key)), interval: limit.interval, burst: limit.burst.get() })
    };
    let buckets: Vec<_> = limits.iter().map(bucket).collect::<Result<_, Denial>>()?;
    let empty = if buckets.is_empty() { None } else { store.take(&buckets).await? };
    let refusal = |(place, retry_after)| Refusal::RateLimited {
        limit: limits.get(place).map(|limit: &&RateLimit| limit.name.clone()).unwrap_or_default(),
        retry_after,
    };
    empty.map(refusal).map_or(Ok(()), Err)
}
