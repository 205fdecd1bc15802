//! Approvals, budgets and handles: what a policy asks of a call that it grants.

use std::time::Duration;

use mcp_pep_policy::{Policy, Target};

use crate::support::{brief, caller, compile, context, json, load_error, policy};

const ALLOW: &str = "{ name: a, effect: allow, tools: [t, u] }";

fn with_approval(settings: &str) -> String {
    format!("rules: [{ALLOW}, {{ name: h, effect: require_approval, {settings} }}]")
}

fn budgets(entries: &[&str]) -> String {
    let entries: Vec<_> = entries
        .iter()
        .map(|entry| format!("{{ name: b, window: 1d, {entry} }}"))
        .collect();
    format!("rules: [{ALLOW}]\nbudgets: [{}]", entries.join(", "))
}

fn handle(settings: &str) -> String {
    format!(
        "rules: [{ALLOW}]\nhandles: [{{ name: h, issued_by: u, used_by: t, result: job.id, {settings} }}]"
    )
}

/// The duties of a call of `t`, or its denial.
fn obligations(policy: &Policy, arguments: &str) -> String {
    let arguments = json(arguments);
    let caller = caller(r#""azp":"c""#);
    let obligations = match policy
        .select(Target::Tool("t"), Some(arguments.root()))
        .decide(&context(&caller))
    {
        Ok(grant) => grant.obligations,
        denied => return brief(denied),
    };
    let approvals = obligations
        .approvals
        .iter()
        .map(|approval| format!("ask {}", approval.rule));
    let charges = obligations
        .charges
        .iter()
        .map(|charge| format!("charge {}", charge.amount));
    let handles = obligations
        .handles_used
        .iter()
        .map(|(_, value)| format!("own {value}"));
    Vec::from_iter(approvals.chain(charges).chain(handles)).join(", ")
}

#[test]
fn an_approval_holds_back_what_is_granted_and_refuses_what_it_cannot_judge() {
    let policy = policy(&with_approval(
        "tools: [T, '*'], when: { args.n: { gt: 5 } }, approvers: { roles: r }",
    ));
    for (arguments, expected) in [
        (r#"{"n":5}"#, ""),
        (r#"{"n":6}"#, "ask h"),
        (r#"{"n":"6"}"#, "n must be a number"),
        ("{}", "n must be a number"),
    ] {
        assert_eq!(obligations(&policy, arguments), expected, "{arguments}");
    }
    let caller = caller("");
    assert!(policy.lists(&context(&caller), Target::Tool("t")));
    assert_eq!(
        brief(
            policy
                .select(Target::Tool("v"), Some(json(r#"{"n":6}"#).root()))
                .decide(&context(&caller))
        ),
        "not granted"
    );
}

#[test]
fn approvals_add_up_across_files_and_a_deny_still_wins() {
    let more = "rules: [{ name: g, effect: require_approval, tools: t, approvers: { users: x } },
        { name: z, effect: deny, tools: t, when: { args.no: { exists: true } } }]";
    let policy = compile(&[more, &with_approval("tools: t, approvers: { roles: r }")]).unwrap();
    assert_eq!(obligations(&policy, "{}"), "ask g, ask h");
    assert_eq!(obligations(&policy, r#"{"no":1}"#), "denied by z");
    let usual = policy.approvals().next().unwrap();
    assert_eq!(
        (
            usual.count,
            usual.allow_self,
            usual.expires.as_secs(),
            usual.wait
        ),
        (1, false, 3600, Duration::ZERO)
    );
}

#[test]
fn a_charge_is_exact_and_counts_each_argument_once() {
    let n = "max: 9, tools: t, sum: args.n";
    let m = "max: 9, tools: t, sum: args.m";
    let each = "max: 9, tools: t, sum: 'args.l[*]'";
    let unreadable = "must be a number from 0 to 10^18, with at most 18 decimals";
    for (entries, arguments, expected) in [
        (&["max: 9"][..], "{}", "charge 1"),
        (&["max: 9, tools: [T, '*']"], "{}", "charge 1"),
        (&["max: 9, tools: u"], "{}", ""),
        (&["max: 9, when: { args.n: { gt: 1 } }"], r#"{"n":1}"#, ""),
        (
            &["max: 9, when: { args.n: { gt: 1 } }"],
            "{}",
            "n must be a number",
        ),
        (&["max: 9, per: claims.tenant"], "{}", "lacks claims.tenant"),
        (&[n, n], r#"{"n":1.5e2}"#, "charge 150"),
        (&[n, m], r#"{"n":0.1,"m":0.2}"#, "charge 0.3"),
        (&[n], r#"{"n":-0}"#, "charge 0"),
        (&[n], r#"{"n":"2"}"#, &format!("n {unreadable}")),
        (
            &[&format!("{n}, as: number")],
            r#"{"n":"2.50"}"#,
            "charge 2.5",
        ),
        (&[each], r#"{"l":[1,2.25]}"#, "charge 3.25"),
        (&[each], r#"{"l":[9,-8]}"#, &format!("l[*] {unreadable}")),
        (&[each], r#"{"l":[]}"#, &format!("l[*] {unreadable}")),
    ] {
        assert_eq!(
            obligations(&policy(&budgets(entries)), arguments),
            expected,
            "{entries:?} {arguments}"
        );
    }
}

#[test]
fn every_handle_in_the_arguments_must_be_owned() {
    for (settings, arguments, expected) in [
        ("argument: args.id", r#"{"id":"x"}"#, "own x"),
        ("argument: args.id", r#"{"id":7.0}"#, "own 7"),
        (
            "argument: 'args.ids[*]'",
            r#"{"ids":["x","y"]}"#,
            "own x, own y",
        ),
        ("argument: args.id", "{}", "id must be a string or a number"),
        ("argument: args.id, optional: true", "{}", ""),
        (
            "argument: args.id, optional: true",
            r#"{"ID":"x"}"#,
            "id must be a string or a number",
        ),
    ] {
        assert_eq!(
            obligations(&policy(&handle(settings)), arguments),
            expected,
            "{settings} {arguments}"
        );
    }
}

#[test]
fn a_handle_is_read_from_structured_content_and_then_from_text() {
    let policy = policy(&handle("argument: args.id"));
    let caller = caller("");
    let handle = policy
        .select(Target::Tool("u"), None)
        .decide(&context(&caller))
        .unwrap()
        .obligations
        .handles_issued
        .remove(0);
    let text = r#""content":[{"text":"prose"},{"text":"{\"job\":{\"id\":\"t\"}}"}]"#;
    for (members, expected) in [
        (
            &*format!(r#""structuredContent":{{"job":{{"id":"s"}}}},{text}"#),
            Some("s"),
        ),
        (text, Some("t")),
        (r#""structuredContent":{"job":{"id":["s"]}}"#, None),
    ] {
        assert_eq!(
            handle
                .find_in(json(&format!("{{{members}}}")).root())
                .as_deref(),
            expected,
            "{members}"
        );
    }
}

#[test]
fn an_obligation_that_cannot_work_is_an_error() {
    for (text, expected) in [
        (
            with_approval("tools: v, approvers: { roles: r }"),
            "`h` can never apply, because no `allow` rule matches any of its targets",
        ),
        (
            with_approval("tools: t"),
            "`approvers` is missing, so nobody could approve these calls",
        ),
        (
            with_approval("tools: t, approvers: { count: 1 }"),
            "too few people could approve this",
        ),
        (
            with_approval("tools: t, approvers: { users: [x, x], count: 2 }"),
            "too few people could approve this",
        ),
        (
            with_approval("tools: t, approvers: { roles: r }, scopes: s"),
            "`scopes` has no meaning with this effect",
        ),
        (
            budgets(&["max: -1"]),
            "expected a number from 0 to 10^18, with at most 18 decimals",
        ),
        (
            budgets(&["max: 1", "max: 2"]),
            "entries of one name share a total, so their `max`, `window` and `per` must agree",
        ),
        (
            budgets(&["max: 1, sum: args.n"]),
            "a budget with a `sum` must say which calls have that argument",
        ),
        (
            budgets(&["max: 1, tools: t, sum: claims.n"]),
            "expected a path that starts with `args.`",
        ),
        (
            budgets(&["max: 1, as: number"]),
            "`as` has no meaning without `sum`",
        ),
        (
            handle("argument: claims.id"),
            "expected a path that starts with `args.`",
        ),
    ] {
        assert_eq!(load_error(&text), expected, "{text}");
    }
}

#[test]
fn self_stands_alone_and_same_names_one_claim() {
    for (approvers, expected) in [
        ("self: true, roles: r", "nobody else approves"),
        ("self: true, count: 2", "nobody else approves"),
        ("self: true, same: claims.team", "nobody else approves"),
        ("roles: r, in_client: true", "only its own user"),
        ("self: false", "too few people"),
        ("same: claims.team", "too few people"),
        ("roles: r, same: team", "one claim"),
        ("roles: r, same: args.team", "one claim"),
        ("roles: r, same: 'claims.teams[*]'", "one claim"),
    ] {
        let error = load_error(&with_approval(&format!(
            "tools: t, approvers: {{ {approvers} }}"
        )));
        assert!(error.contains(expected), "{approvers}: {error}");
    }
}
