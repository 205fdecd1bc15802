//! Which refusals get a record of their own, and how the rest are summed.

use mcp_pep_audit::record::{Pairs, Record, Summary, Verdict};
use mcp_pep_audit::writer::{RefusalKind, RefusalLimiter};
use mcp_pep_auth::caller::Owner;

use crate::support::{TestEnv, close};

fn without_token(cause: &'static str) -> RefusalKind {
    RefusalKind {
        caller: None,
        cause,
        rule: None,
    }
}

fn of_caller(id: u8, rule: &str) -> RefusalKind {
    RefusalKind {
        caller: Some(Owner([id; 32])),
        cause: "denied",
        rule: Some(rule.into()),
    }
}

#[test]
fn each_kind_has_its_own_burst() {
    let limiter = RefusalLimiter::default();
    let allowed = |kind: RefusalKind| (0..200).filter(|_| limiter.allows(&kind)).count();
    assert_eq!(allowed(without_token("expired")), 50);
    assert_eq!(allowed(without_token("expired")), 0);
    assert_eq!(allowed(without_token("no_token")), 50);
    assert_eq!(allowed(of_caller(1, "a")), 100);
    assert_eq!(allowed(of_caller(1, "b")), 100);
    assert_eq!(allowed(of_caller(2, "a")), 100);
}

#[test]
fn the_counts_are_written_at_shutdown() {
    let env = TestEnv::new();
    let trail = env.open();
    let limiter = &trail.refusal_limiter;
    let at_server = || Summary {
        server: Some("s".into()),
        ..Summary::default()
    };
    limiter.count(of_caller(1, "a"), 1, Some("pay"), at_server);
    limiter.count(of_caller(1, "a"), 2, Some("pay"), || {
        panic!("the members are built once")
    });
    limiter.count(without_token("no_token"), 4, None, Summary::default);
    limiter.count(without_token("expired"), 5, None, Summary::default);
    // A kind with nothing counted gets no summary.
    assert!(limiter.allows(&of_caller(2, "a")));
    close(trail);

    let with_caller = Summary {
        decision: Some(Verdict::Deny),
        reason: Some("denied".into()),
        rule: Some("a".into()),
        tool: Some("pay".into()),
        unrecorded: Pairs(vec![("denied".into(), 3)]),
        ..at_server()
    };
    let without_caller = Summary {
        unrecorded: Pairs(vec![("expired".into(), 5), ("no_token".into(), 4)]),
        ..Summary::default()
    };
    assert_eq!(
        env.records(),
        [with_caller, without_caller].map(Record::Summary)
    );
}

#[test]
fn only_the_first_few_tools_are_counted_by_name() {
    let env = TestEnv::new();
    let trail = env.open();
    for tool in ["a", "b", "c", "d", "e", "f", "g", "a"] {
        let limiter = &trail.refusal_limiter;
        limiter.count(of_caller(1, "a"), 1, Some(tool), Summary::default);
    }
    close(trail);
    let mut counts = Vec::new();
    for record in env.records() {
        if let Record::Summary(summary) = record {
            let tool = summary.tool.unwrap_or("other".into());
            counts.push(format!("{tool} {}", summary.unrecorded.0[0].1));
        }
    }
    assert_eq!(counts, ["other 3", "a 2", "b 1", "c 1", "d 1"]);
}
