//! Refusals are recorded one by one only up to a rate, and then counted, so that no caller can
//! fill the disk with them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use compact_str::CompactString;
use foldhash::HashMap;
use mcp_pep_auth::caller::Owner;
use parking_lot::Mutex;

use crate::record::{Pairs, Summary, Verdict};

/// A token bucket's size, and the time in which it gains one token.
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

/// The most tools that one kind of refusal is counted for by name, since the caller chooses them.
const MAX_NAMED_TOOLS: usize = 4;

/// The key under which refusals count as the same. Each kind has its own bucket, so that noise of
/// one kind cannot hide another. The caller chooses nothing in it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RefusalKind {
    /// This is `None` if there was no valid token.
    pub caller: Option<Owner>,
    pub cause: &'static str,
    pub rule: Option<CompactString>,
}

/// The token bucket of one kind of refusal, and the count of those that did not fit.
struct Bucket {
    /// The time at which the bucket has all of its tokens again.
    full_at: Instant,
    /// The counts by tool. `None` stands for all other tools, and for requests that call none.
    unrecorded: BTreeMap<Option<CompactString>, u64>,
    /// The members of the next summary that say whose refusals these are.
    template: Summary,
}

/// Decides which refusals get a record of their own, and counts the rest.
#[derive(Default)]
pub struct RefusalLimiter(Mutex<HashMap<RefusalKind, Bucket>>);

impl RefusalLimiter {
    /// Returns whether one more refusal of this kind gets a record of its own, and takes a token
    /// if so.
    pub fn allows(&self, kind: &RefusalKind) -> bool {
        let rate = match kind.caller {
            Some(_) => PER_CALLER,
            None => WITHOUT_TOKEN,
        };
        let now = Instant::now();
        let mut buckets = self.0.lock();
        let bucket = buckets.entry(kind.clone()).or_insert_with(Bucket::new);
        let full_at = bucket.full_at.max(now) + rate.interval;
        let has_room = full_at <= now + rate.interval * rate.burst;
        if has_room {
            bucket.full_at = full_at;
        }
        has_room
    }

    /// Adds `records` to the next summary's count. `template` supplies that summary's server and
    /// caller, and is called only for its first count.
    pub fn count(
        &self,
        kind: RefusalKind,
        records: u64,
        tool: Option<&str>,
        template: impl FnOnce() -> Summary,
    ) {
        let mut buckets = self.0.lock();
        let bucket = buckets.entry(kind).or_insert_with(Bucket::new);
        if bucket.unrecorded.is_empty() {
            bucket.template = template();
        }
        let mut tool = tool.map(CompactString::from);
        let named_tools = bucket.unrecorded.keys().flatten().count();
        if named_tools == MAX_NAMED_TOOLS && !bucket.unrecorded.contains_key(&tool) {
            tool = None;
        }
        *bucket.unrecorded.entry(tool).or_default() += records;
    }

    /// Resets the counts. Returns a summary for each tool of each kind that has a caller, and one for
    /// all the other kinds.
    pub(super) fn take_summaries(&self) -> Vec<Summary> {
        let mut summaries = Vec::new();
        let mut without_caller = BTreeMap::new();
        let now = Instant::now();
        let mut buckets = self.0.lock();
        for (kind, bucket) in buckets.iter_mut() {
            let template = std::mem::take(&mut bucket.template);
            for (tool, count) in std::mem::take(&mut bucket.unrecorded) {
                if kind.caller.is_some() {
                    summaries.push(caller_summary(kind, tool, count, template.clone()));
                } else {
                    *without_caller.entry(kind.cause.into()).or_default() += count;
                }
            }
        }
        // A full bucket is the same as a new one, so it need not be kept.
        buckets.retain(|_, bucket| now < bucket.full_at);
        buckets.shrink_to_fit();
        drop(buckets);

        if !without_caller.is_empty() {
            summaries.push(Summary {
                unrecorded: Pairs(without_caller.into_iter().collect()),
                ..Summary::default()
            });
        }
        summaries
    }
}

fn caller_summary(
    kind: &RefusalKind,
    tool: Option<CompactString>,
    count: u64,
    template: Summary,
) -> Summary {
    Summary {
        decision: Some(Verdict::Deny),
        reason: Some(kind.cause.into()),
        rule: kind.rule.clone(),
        tool,
        unrecorded: Pairs(vec![(kind.cause.into(), count)]),
        ..template
    }
}

impl Bucket {
    fn new() -> Self {
        Self {
            full_at: Instant::now(),
            unrecorded: BTreeMap::new(),
            template: Summary::default(),
        }
    }
}
