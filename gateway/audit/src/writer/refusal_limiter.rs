//! Refusals are recorded one by one only up to a rate, and then counted, so that no caller can fill
//! the disk with them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use compact_str::CompactString;
use foldhash::HashMap;
use mcp_pep_auth::caller::Owner;
use parking_lot::Mutex;

use crate::record::{Pairs, Summary, Verdict};

struct Rate {
    burst: u32,
    interval: Duration,
}

const WITHOUT_TOKEN: Rate = Rate {
    burst: 50,
    interval: Duration::from_secs(60),
};
const PER_CALLER: Rate = Rate {
    burst: 100,
    interval: Duration::from_secs(10),
};

/// Refusals that count as the same. Each kind has its own allowance, so that noise of one kind
/// cannot hide another. Nothing in it is chosen by the caller.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RefusalKind {
    /// `None` without a valid token.
    pub caller: Option<Owner>,
    pub cause: &'static str,
    pub rule: Option<CompactString>,
}

struct Bucket {
    /// When it is whole again.
    full_at: Instant,
    unrecorded: u64,
    /// The members that say whose refusals these are.
    template: Summary,
}

#[derive(Default)]
pub struct RefusalLimiter(Mutex<HashMap<RefusalKind, Bucket>>);

impl RefusalLimiter {
    /// Whether one more refusal of this kind gets a record of its own.
    pub fn allows(&self, kind: &RefusalKind) -> bool {
        let (rate, now) = (
            if kind.caller.is_some() {
                PER_CALLER
            } else {
                WITHOUT_TOKEN
            },
            Instant::now(),
        );
        let mut buckets = self.0.lock();
        let bucket = buckets.entry(kind.clone()).or_insert_with(Bucket::new);
        let full_at = bucket.full_at.max(now) + rate.interval;
        let has_room = full_at <= now + rate.interval * rate.burst;
        if has_room {
            bucket.full_at = full_at;
        }
        has_room
    }

    pub fn count(&self, kind: RefusalKind, records: u64, template: impl FnOnce() -> Summary) {
        let mut buckets = self.0.lock();
        let bucket = buckets.entry(kind).or_insert_with(Bucket::new);
        if bucket.unrecorded == 0 {
            bucket.template = template();
        }
        bucket.unrecorded += records;
    }

    /// One summary for each caller and kind, and one for all that had no caller.
    pub(super) fn take_summaries(&self) -> Vec<Summary> {
        let (mut summaries, mut without_caller) = (Vec::new(), BTreeMap::new());
        let now = Instant::now();
        let mut buckets = self.0.lock();
        buckets.retain(|kind, bucket| {
            match (std::mem::take(&mut bucket.unrecorded), kind.caller) {
                (0, _) => {}
                (count, None) => *without_caller.entry(kind.cause).or_default() += count,
                (count, Some(_)) => {
                    let mut template = std::mem::take(&mut bucket.template);
                    template.decision = Some(Verdict::Deny);
                    template.reason = Some(kind.cause.into());
                    template.rule = kind.rule.clone();
                    template.unrecorded = Pairs(vec![(kind.cause.into(), count)]);
                    summaries.push(template);
                }
            }
            now < bucket.full_at
        });
        buckets.shrink_to_fit();
        if !without_caller.is_empty() {
            let counts = without_caller
                .into_iter()
                .map(|(cause, count)| (cause.into(), count));
            summaries.push(Summary {
                unrecorded: Pairs(counts.collect()),
                ..Summary::default()
            });
        }
        summaries
    }
}

impl Bucket {
    fn new() -> Self {
        Self {
            full_at: Instant::now(),
            unrecorded: 0,
            template: Summary::default(),
        }
    }
}
