//! How allows, denies and scopes combine into a decision.

use std::time::Duration;

use mcp_pep_policy::{Denial, Target};

use crate::support::{call, caller, context, decide, rules};

const PAY: &str =
    "name: pay, effect: allow, tools: t, scopes: [read, write], when: { args.n: { gt: 0 } }";
const CEILING: &str = "name: ceiling, effect: deny, tools: t, when: { args.size: { gt: 9 } }";
const SCOPED: &str = r#""scope":"read write""#;

#[test]
fn each_step_comes_before_the_next() {
    let policy = rules(&[PAY, CEILING]);
    for (claims, arguments, expected) in [
        ("", r#"{"size":10}"#, "denied by ceiling"),
        (SCOPED, r#"{"n":1,"size":10}"#, "denied by ceiling"),
        (r#""scope":"read""#, r#"{"n":1}"#, "needs read write"),
        ("", r#"{"n":"1"}"#, "needs read write"),
        ("", r#"{"n":0}"#, "not granted"),
        (SCOPED, r#"{"n":"1"}"#, "n must be a number"),
        (SCOPED, r#"{"n":0}"#, "not granted"),
        (SCOPED, r#"{"n":1}"#, "size must be a number"),
        (SCOPED, r#"{"n":1,"size":9}"#, "allowed by pay"),
    ] {
        assert_eq!(
            call(&policy, claims, arguments),
            expected,
            "{claims} {arguments}"
        );
    }
}

#[test]
fn only_an_allow_grants() {
    assert_eq!(call(&rules(&[]), "", "{}"), "not granted");
    assert_eq!(call(&rules(&[CEILING]), "", r#"{"size":1}"#), "not granted");
}

#[test]
fn a_true_deny_comes_before_an_unknown_one_and_carries_its_message() {
    let policy = rules(&[
        PAY,
        CEILING,
        "name: z, effect: deny, tools: t, message: ' Ask treasury. '",
    ]);
    let denial = policy
        .select(Target::Tool("t"), None)
        .decide(&context(&caller(SCOPED)))
        .unwrap_err();
    assert_eq!(
        denial,
        Denial::Denied {
            rule: Some("z".into()),
            message: Some("Ask treasury.".into())
        }
    );
}

#[test]
fn a_missing_claim_is_told_before_a_bad_argument() {
    let policy = rules(&[
        PAY,
        CEILING,
        "name: z, effect: deny, tools: t, when: { claims.risk: { gt: 5 } }",
    ]);
    assert_eq!(call(&policy, SCOPED, r#"{"n":1}"#), "lacks claims.risk");
}

#[test]
fn a_step_up_names_the_rule_that_lacks_fewest_then_the_first_by_name() {
    let policy = rules(&[
        "name: c, effect: allow, tools: t, scopes: [x, y, z]",
        "name: b, effect: allow, tools: t, scopes: [p, q]",
        "name: a, effect: allow, tools: t, when: { args.n: { gt: 0 } }",
    ]);
    for (granted, expected) in [
        ("", "needs p q"),
        ("x", "needs p q"),
        ("x y", "needs x y z"),
        ("x y z", "allowed by c"),
    ] {
        assert_eq!(
            call(&policy, &format!(r#""scope":"{granted}""#), "{}"),
            expected
        );
    }
    assert_eq!(call(&policy, "", r#"{"n":1}"#), "allowed by a");
}

#[test]
fn a_scope_named_twice_counts_once() {
    let policy = rules(&[
        "name: a, effect: allow, tools: t, scopes: [x, x, x]",
        "name: b, effect: allow, tools: t, scopes: [p, q]",
    ]);
    assert_eq!(call(&policy, "", "{}"), "needs x");
    assert_eq!(policy.scopes(), ["p", "q", "x"]);
}

#[test]
fn the_shortest_timeout_of_the_granting_rules_applies() {
    let policy = rules(&[
        "name: a, effect: allow, tools: t",
        "name: b, effect: allow, tools: t, timeout: 1.5s",
        "name: c, effect: allow, tools: t, timeout: 1m",
        "name: d, effect: allow, tools: t, timeout: 1ms, scopes: x",
    ]);
    let grant = policy
        .select(Target::Tool("t"), None)
        .decide(&context(&caller("")))
        .unwrap();
    assert_eq!(
        (grant.rule, grant.timeout),
        ("a", Some(Duration::from_millis(1500)))
    );
}

#[test]
fn a_deny_matches_names_in_any_case_and_an_allow_in_one() {
    let policy = rules(&[
        "name: a, effect: allow, tools: ['get_*', 'v?'], prompts: p",
        "name: d, effect: deny, tools: '*_keys'",
    ]);
    for (target, expected) in [
        (Target::Tool("get_a/b"), "allowed by a"),
        (Target::Tool("Get_a"), "not granted"),
        (Target::Tool("get_\u{212a}EYſ"), "denied by d"),
        (Target::Tool("vé"), "allowed by a"),
        (Target::Tool("v"), "not granted"),
        (Target::Tool("p"), "not granted"),
        (Target::Prompt("p"), "allowed by a"),
    ] {
        assert_eq!(decide(&policy, "", target, "{}"), expected, "{target:?}");
    }
}

#[test]
fn no_glob_grants_a_spelling_of_mcps_own_methods() {
    let policy = rules(&["name: a, effect: allow, methods: '*'"]);
    assert_eq!(
        decide(&policy, "", Target::Method("acme/export"), "{}"),
        "allowed by a"
    );
    for method in ["Tools/Call", "/tools/call", "resources/read/", "tools/new"] {
        assert_eq!(
            decide(&policy, "", Target::Method(method), "{}"),
            "not granted",
            "{method}"
        );
    }
}
