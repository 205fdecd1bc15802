//! Refusals are recorded one by one only up to a rate, and then counted, so that no caller can fill
//! the disk with them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use compact_str::CompactString;
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::keys::Owner;
use mcp_pep_wire::json::ObjectWriter;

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
pub(crate) struct RefusalKind {
    /// `None` without a valid token.
    pub(crate) caller: Option<Owner>,
    pub(crate) cause: &'static str,
    pub(crate) rule: Option<CompactString>,
}

struct Allowance {
    /// When it is whole again.
    full_at: Instant,
    unrecorded: u64,
    /// The members that say whose refusals these are.
    subject: ObjectWriter,
}

#[derive(Default)]
pub(crate) struct RefusalLimiter(Mutex<HashMap<RefusalKind, Allowance>>);

impl RefusalLimiter {
    /// Whether one more refusal of this kind gets a record of its own.
    pub(crate) fn allows(&self, kind: &RefusalKind) -> bool {
        let (rate, now) = (
            if kind.caller.is_some() {
                PER_CALLER
            } else {
                WITHOUT_TOKEN
            },
            Instant::now(),
        );
        let mut allowances = self.0.lock();
        let allowance = allowances
            .entry(kind.clone())
            .or_insert_with(Allowance::new);
        let full_at = allowance.full_at.max(now) + rate.interval;
        let has_room = full_at <= now + rate.interval * rate.burst;
        if has_room {
            allowance.full_at = full_at;
        }
        has_room
    }

    pub(crate) fn count(
        &self,
        kind: RefusalKind,
        records: u64,
        subject: impl FnOnce() -> ObjectWriter,
    ) {
        let mut allowances = self.0.lock();
        let allowance = allowances.entry(kind).or_insert_with(Allowance::new);
        if allowance.unrecorded == 0 {
            allowance.subject = subject();
        }
        allowance.unrecorded += records;
    }

    /// One summary for each caller and kind, and one for all that had no caller.
    pub(super) fn take_summaries(&self) -> Vec<ObjectWriter> {
        let (mut summaries, mut without_caller) = (Vec::new(), BTreeMap::new());
        let now = Instant::now();
        let mut allowances = self.0.lock();
        allowances.retain(|kind, allowance| {
            match (std::mem::take(&mut allowance.unrecorded), kind.caller) {
                (0, _) => {}
                (count, None) => *without_caller.entry(kind.cause).or_default() += count,
                (count, Some(_)) => {
                    let mut subject = std::mem::take(&mut allowance.subject);
                    subject.word("decision", "deny").text("reason", kind.cause);
                    subject.optional_text("rule", kind.rule.as_deref());
                    summaries.push(summary(subject, [(kind.cause, count)]));
                }
            }
            now < allowance.full_at
        });
        allowances.shrink_to_fit();
        if !without_caller.is_empty() {
            summaries.push(summary(ObjectWriter::default(), without_caller));
        }
        summaries
    }
}

impl Allowance {
    fn new() -> Self {
        Self {
            full_at: Instant::now(),
            unrecorded: 0,
            subject: ObjectWriter::default(),
        }
    }
}

fn summary(
    mut subject: ObjectWriter,
    counts: impl IntoIterator<Item = (&'static str, u64)>,
) -> ObjectWriter {
    let mut by_cause = ObjectWriter::default();
    for (cause, count) in counts {
        by_cause.number(cause, count);
    }
    subject.object("unrecorded", by_cause);
    subject
}
