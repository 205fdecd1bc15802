//! Rate limits in memory. Every rate here is so low that no bucket refills during a test.

use std::sync::atomic::{AtomicUsize, Ordering};

use mcp_pep_policy::{Denial, Policy, Target};
use mcp_pep_state::error::LimitError;
use mcp_pep_state::rate::{RateLimiters, Traffic};
use mcp_pep_wire::Method;

use crate::support::{context, owner, policy, user};

struct Limits {
    policy: Policy,
    limiters: RateLimiters,
}

impl Limits {
    fn new(limits: &str) -> Self {
        Self::load(limits, None)
    }

    fn reload(&self, limits: &str) -> Self {
        Self::load(limits, Some(&self.limiters))
    }

    fn load(limits: &str, previous: Option<&RateLimiters>) -> Self {
        let rules = "rules: [{ name: all, effect: allow, tools: '*' }]";
        let policy = policy(&format!("{rules}\nrate_limits: [{limits}]"));
        let limiters = RateLimiters::new(&policy, previous);
        Self { policy, limiters }
    }

    fn call(&self, name: &str, tool: &str) -> Result<(), LimitError> {
        let caller = user(name);
        let target = Some(Target::Tool(tool));
        self.limiters
            .count(&self.policy, &context(&caller), target, &owner(name))
    }

    /// Calls a tool until a limit refuses, and returns how many calls passed.
    fn drain(&self, name: &str, tool: &str) -> usize {
        count_passes(|| self.call(name, tool))
    }

    fn drain_overhead(&self, method: Method, method_name: &str) -> usize {
        let traffic = Traffic::of(Some(method));
        let ann = owner("ann");
        count_passes(|| self.limiters.count_non_call(traffic, method_name, &ann))
    }
}

/// What `count_passes` returns if nothing is refused.
const UNLIMITED: usize = 500;

fn count_passes(send: impl Fn() -> Result<(), LimitError>) -> usize {
    (0..UNLIMITED).take_while(|_| send().is_ok()).count()
}

fn refusing_limit(outcome: Result<(), LimitError>) -> String {
    match outcome {
        Err(LimitError::RateLimited { limit, .. }) => limit,
        other => panic!("{other:?}"),
    }
}

#[test]
fn each_caller_has_its_own_burst_which_a_sweep_does_not_refill() {
    let limits = Limits::new("{ name: l, rate: 1/day, burst: 3 }");
    assert_eq!(limits.drain("ann", "t"), 3);
    assert_eq!(limits.drain("bob", "t"), 3);

    limits.limiters.sweep();
    assert_eq!(refusing_limit(limits.call("ann", "t")), "l");
}

#[test]
fn a_call_that_one_limit_refuses_takes_nothing_from_another() {
    let limits = Limits::new("{ name: all, rate: 5/day }, { name: one, rate: 1/day, tools: t }");
    assert_eq!(limits.drain("ann", "t"), 1);
    assert_eq!(refusing_limit(limits.call("ann", "t")), "one");
    assert_eq!(limits.drain("ann", "other"), 4);
}

#[test]
fn the_refusal_names_the_limit_with_the_longest_wait() {
    let limits = Limits::new(
        "{ name: a, rate: 1/day }, { name: weekly, rate: 1/w }, { name: b, rate: 1/day }",
    );
    limits.call("ann", "t").unwrap();
    assert_eq!(refusing_limit(limits.call("ann", "t")), "weekly");
}

#[test]
fn a_reload_keeps_the_calls_made_unless_the_limit_is_renamed() {
    let limits = Limits::new("{ name: l, rate: 3/day }");
    assert_eq!(limits.drain("ann", "t"), 3);
    for (reloaded, expected) in [
        ("{ name: l, rate: 3/day }", 0),
        ("{ name: l, rate: 2/day }", 0),
        ("{ name: l, rate: 10/day }", 7),
        ("{ name: renamed, rate: 3/day }", 3),
    ] {
        let passes = limits.reload(reloaded).drain("ann", "t");
        assert_eq!(passes, expected, "{reloaded}");
    }
}

#[test]
fn a_caller_has_at_most_a_thousand_tool_buckets() {
    let limits = Limits::new("{ name: l, rate: 2/day, per: [tool] }");
    for index in 0..1000 {
        limits.call("ann", &format!("t{index}")).unwrap();
    }
    assert_eq!(refusing_limit(limits.call("ann", "new")), "l");
    assert_eq!(limits.drain("ann", "t0"), 1);
    assert_eq!(limits.drain("bob", "new"), 2);
}

#[test]
fn a_token_without_the_claim_in_the_key_is_denied() {
    let limits = Limits::new("{ name: l, rate: 1/day, per: [claims.tenant] }");
    let outcome = limits.call("ann", "t");
    let Err(LimitError::Denied(Denial::MissingClaim { rule, claim })) = outcome else {
        panic!("{outcome:?}");
    };
    assert_eq!(rule, "l");
    assert_eq!(claim, "claims.tenant");
}

#[test]
fn other_messages_have_buckets_apart_from_calls() {
    let limits = Limits::new("{ name: l, rate: 1/day }");
    assert_eq!(limits.drain_overhead(Method::Ping, "ping"), 10);
    assert_eq!(limits.drain("ann", "t"), 1);
    assert_eq!(limits.drain_overhead(Method::Initialize, "initialize"), 10);
    assert_eq!(limits.drain_overhead(Method::Progress, "progress"), 200);

    let targeted = Limits::new("{ name: l, rate: 1/day, tools: t }");
    assert_eq!(targeted.drain_overhead(Method::Ping, "ping"), UNLIMITED);
}

#[test]
fn calls_that_race_for_one_limit_take_nothing_from_another() {
    const USERS: usize = 5000;
    let limits = Limits::new("{ name: all, rate: 9/day }, { name: one, rate: 1/day, tools: t }");
    let callers: Vec<_> = (0..USERS)
        .map(|index| (user(&index.to_string()), owner(&index.to_string())))
        .collect();
    // Every thread calls as the same user, until that user's one call has passed.
    let current = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                while let Some((caller, owner)) = callers.get(current.load(Ordering::SeqCst)) {
                    let target = Some(Target::Tool("t"));
                    let limiters = &limits.limiters;
                    let outcome = limiters.count(&limits.policy, &context(caller), target, owner);
                    if outcome.is_ok() {
                        current.fetch_add(1, Ordering::SeqCst);
                    }
                }
            });
        }
    });
    for index in 0..USERS {
        assert_eq!(limits.drain(&index.to_string(), "other"), 8, "{index}");
    }
}

#[test]
fn a_refused_call_uses_up_none_of_its_callers_tool_buckets() {
    let limits = Limits::new(
        "{ name: each, rate: 1/day, per: [tool] }, { name: few, rate: 1/day, tools: 't*' }",
    );
    limits.call("ann", "t").unwrap();
    for index in 0..1000 {
        limits.call("ann", &format!("t{index}")).unwrap_err();
    }
    assert_eq!(limits.drain("ann", "other"), 1);
}
