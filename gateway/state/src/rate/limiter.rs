//! The in-memory buckets of one rate, on top of the `governor` crate.

use std::cell::RefCell;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use governor::clock::MonotonicClock;
use governor::middleware::NoOpMiddleware;
use governor::nanos::Nanos;
use governor::state::StateStore;
use governor::{Quota, RateLimiter};
use mcp_pep_auth::caller::Owner;
use parking_lot::{Mutex, ReentrantMutex};
use smallvec::SmallVec;

use super::key::MAX_TOOL_BUCKETS;
use crate::error::LimitError;
use crate::store::Mode;

/// How many buckets that are not full a limiter keeps. Past this, it refuses new callers.
const MAX_BUCKETS: usize = 1_000_000;
/// The state of a bucket that is never full again. It leaves room for governor's additions.
const NEVER_FULL: u64 = u64::MAX >> 2;

/// When each bucket will be full again, in nanoseconds after its limiter was made. The lock is
/// reentrant, since `take_from_all` keeps it while governor locks it again.
#[derive(Clone, Default)]
struct BucketStates(Arc<ReentrantMutex<RefCell<HashMap<u64, u64>>>>);

/// A request for one call from a bucket.
#[derive(Clone, PartialEq, Eq, Hash)]
struct BucketRequest {
    bucket: u64,
    /// Whether the call is taken, or the bucket is only checked.
    consume: bool,
}

impl StateStore for BucketStates {
    type Key = BucketRequest;

    fn measure_and_replace<T, F, E>(&self, request: &BucketRequest, decide: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        let guard = self.0.lock();
        let mut states = guard.borrow_mut();
        let full_at = match states.get(&request.bucket) {
            Some(full_at) => Some(*full_at),
            None if states.len() >= MAX_BUCKETS => Some(NEVER_FULL),
            None => None,
        };
        let (outcome, next_full_at) = decide(full_at.map(Nanos::new))?;
        if request.consume {
            states.insert(request.bucket, next_full_at.as_u64());
        }
        Ok(outcome)
    }
}

/// A set of buckets that all have one rate and one burst.
pub(super) struct Limiter {
    name: String,
    quota: Quota,
    created_at: Instant,
    states: BucketStates,
    governor: RateLimiter<BucketRequest, BucketStates, MonotonicClock, NoOpMiddleware<Instant>>,
    /// The buckets that each caller has used under `per: [tool]`, and that are not full again.
    tool_buckets: Mutex<HashMap<Owner, HashSet<u64>>>,
}

impl Limiter {
    /// Makes a limiter, or reuses `previous` if it has the same quota. If the quota has changed,
    /// each bucket starts with as many calls used as it had, so that a reload refills nothing.
    pub(super) fn new(
        name: &str,
        interval: Duration,
        burst: NonZeroU32,
        previous: Option<&Arc<Self>>,
    ) -> Arc<Self> {
        let quota = Quota::with_period(interval)
            .unwrap_or(Quota::per_second(burst))
            .allow_burst(burst);
        let states = BucketStates::default();
        let mut tool_buckets = HashMap::default();
        if let Some(previous) = previous {
            if previous.quota == quota {
                return previous.clone();
            }
            let rescaled = previous.rescaled_states(interval, burst);
            states.0.lock().replace(rescaled);
            tool_buckets = previous.tool_buckets.lock().clone();
        }
        let governor = RateLimiter::new(quota, states.clone(), MonotonicClock);
        Arc::new(Self {
            name: name.to_owned(),
            quota,
            created_at: Instant::now(),
            states,
            governor,
            tool_buckets: Mutex::new(tool_buckets),
        })
    }

    /// This limiter's bucket states, converted for a new limiter with another rate.
    fn rescaled_states(&self, interval: Duration, burst: NonZeroU32) -> HashMap<u64, u64> {
        let now = self.elapsed_nanos();
        let old_interval = self.quota.replenish_interval().as_nanos() as f64;
        let new_interval = interval.as_nanos() as f64;
        let max_calls = f64::from(burst.get());
        let mut states = self.states.0.lock().borrow().clone();
        for full_at in states.values_mut() {
            let used_calls = full_at.saturating_sub(now) as f64 / old_interval;
            *full_at = (used_calls.min(max_calls) * new_interval) as u64;
        }
        states
    }

    /// The name of the policy's limit.
    pub(super) fn name(&self) -> &str {
        &self.name
    }

    fn elapsed_nanos(&self) -> u64 {
        self.created_at.elapsed().as_nanos() as u64
    }

    /// Returns how long the caller must wait, or `None` if the request is granted.
    fn retry_after(&self, request: BucketRequest) -> Option<Duration> {
        let refusal = self.governor.check_key(&request).err()?;
        let wait = refusal.wait_time_from(Instant::now());
        Some(wait.min(self.quota.replenish_interval()))
    }

    fn error(&self, retry_after: Duration) -> LimitError {
        LimitError::RateLimited {
            limit: self.name.clone(),
            retry_after,
        }
    }

    /// Fails if this bucket is new to the caller, who has too many others.
    pub(super) fn check_tool_bucket(&self, caller: &Owner, bucket: u64) -> Result<(), LimitError> {
        match self.tool_buckets.lock().get(caller) {
            Some(buckets) if buckets.len() >= MAX_TOOL_BUCKETS && !buckets.contains(&bucket) => {
                Err(self.error(self.quota.replenish_interval()))
            }
            _ => Ok(()),
        }
    }

    /// Records that the caller has taken a call from this bucket.
    pub(super) fn track_tool_bucket(&self, caller: &Owner, bucket: u64) {
        let mut tool_buckets = self.tool_buckets.lock();
        tool_buckets.entry(*caller).or_default().insert(bucket);
    }

    /// Forgets the buckets that are full again.
    pub(super) fn sweep(&self) {
        let now = self.elapsed_nanos();
        let guard = self.states.0.lock();
        let mut states = guard.borrow_mut();
        states.retain(|_, full_at| *full_at > now);
        let capacity = states.len() * 2;
        states.shrink_to(capacity);
        self.tool_buckets.lock().retain(|_, buckets| {
            buckets.retain(|bucket| states.contains_key(bucket));
            !buckets.is_empty()
        });
    }
}

/// Takes one call from each bucket, or from none. Governor gives no refunds, so several buckets
/// are locked together, and are all checked before a call is taken from any.
pub(super) fn take_from_all(buckets: &[(&Limiter, u64)]) -> Result<(), LimitError> {
    if buckets.len() <= 1 {
        return request_from_all(buckets, Mode::Commit);
    }
    // The locks are taken in the order of their addresses, since a reload may reorder the limits.
    let mut locks: SmallVec<[_; 4]> = buckets
        .iter()
        .map(|(limiter, _)| &limiter.states.0)
        .collect();
    locks.sort_unstable_by_key(|lock| Arc::as_ptr(lock));
    let _guards: SmallVec<[_; 4]> = locks.iter().map(|lock| lock.lock()).collect();
    request_from_all(buckets, Mode::Try)?;
    request_from_all(buckets, Mode::Commit)
}

/// Makes a request of each bucket. The error names the limit with the longest wait.
fn request_from_all(buckets: &[(&Limiter, u64)], mode: Mode) -> Result<(), LimitError> {
    let consume = mode == Mode::Commit;
    let mut longest: Option<(Duration, &Limiter)> = None;
    for &(limiter, bucket) in buckets {
        let Some(wait) = limiter.retry_after(BucketRequest { bucket, consume }) else {
            continue;
        };
        if longest.is_none_or(|(longest_wait, _)| wait >= longest_wait) {
            longest = Some((wait, limiter));
        }
    }
    match longest {
        Some((wait, limiter)) => Err(limiter.error(wait)),
        None => Ok(()),
    }
}
