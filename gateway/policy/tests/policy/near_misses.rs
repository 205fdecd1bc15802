//! Why a call was refused.

use mcp_pep_policy::{Policy, Target};
use proptest::prelude::*;

use crate::support::*;

/// Explains the refusal of the tool `t`, with a line for each rule.
fn why(policy: &Policy, claims: &str, arguments: &str) -> Option<Vec<String>> {
    let caller = caller(claims);
    let context = context(&caller);
    let arguments = json(arguments);
    let selection = policy.select(Target::Tool("t"), Some(arguments.root()));
    let denial = selection.decide(&context).err()?;
    let misses = selection.near_misses(&context, &denial)?;
    let lines = misses
        .iter()
        .map(|miss| format!("{}: {}", miss.rule, miss.reasons.join("; ")));
    Some(lines.collect())
}

#[test]
fn the_allow_that_is_meant_for_the_caller_comes_first() {
    let policy = rules(&[
        "name: a, effect: allow, tools: t, when: { caller.roles: { contains: admin } }",
        "name: b, effect: allow, tools: t, scopes: [pay], only_args: [x], when: { caller.roles: { contains: clerk }, args.x: { lte: 5 } }",
        "name: c, effect: allow, tools: other",
    ]);
    assert_eq!(
        why(&policy, r#""roles":["clerk"]"#, r#"{"x":6,"y":1}"#).unwrap(),
        [
            "b: the token lacks the scope pay; `args.x lte 5` is false; `only_args [x]` is false",
            r#"a: `caller.roles contains "admin"` is false"#,
        ]
    );
}

#[test]
fn only_the_tests_that_count_against_the_caller_are_named() {
    let policy = allow_when(
        "any_of: [{ args.a: { eq: 1 } }, { args.b: { eq: 1 } }], not: { args.c: { gt: 1 } }, args.d: { lt: 1 }",
    );
    assert_eq!(
        why(&policy, "", r#"{"a":0,"b":1,"c":2,"d":"0"}"#).unwrap(),
        ["a: `args.c gt 1` is true; `args.d lt 1` is unknown: args.d must be a number"]
    );
}

#[test]
fn a_deny_is_named_without_the_allow_that_held() {
    assert_eq!(
        why(&deny_when("args.x: { gt: 9 }"), "", r#"{"x":10}"#).unwrap(),
        ["d: `args.x gt 9` is true"]
    );
}

#[test]
fn a_target_that_no_allow_names_has_no_nearest_rule() {
    let policy = rules(&["name: a, effect: allow, tools: other"]);
    assert_eq!(why(&policy, "", "{}"), Some(Vec::new()));
}

#[test]
fn many_rules_and_long_lists_leave_the_explanation_short() {
    let list = format!("{:?}", (0..500).collect::<Vec<_>>());
    let tests: Vec<_> = (0..9)
        .map(|number| format!("args.x{number}: {{ in: {list}, default: -1 }}"))
        .collect();
    let allow = |number| {
        let when = tests.join(", ");
        format!("name: r{number}, effect: allow, tools: t, when: {{ {when} }}")
    };
    let policy = policy(&rules_text(&(0..5).map(allow).collect::<Vec<_>>()));
    let lines = why(&policy, "", "{}").unwrap();
    assert_eq!(lines.len(), 3);
    assert_eq!(
        lines[0],
        "r0: `args.x0 in …` is false; `args.x1 in …` is false; `args.x2 in …` is false"
    );
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn no_value_is_told_even_where_the_policy_spells_it(
        value in "[a-z]{12}",
        operator in prop::sample::select(vec!["eq", "ne", "in", "not_in", "prefix", "suffix", "contains", "matches", "glob"]),
        root in prop::sample::select(vec!["args", "claims"]),
        is_negated: bool,
        is_deny: bool,
    ) {
        let operand = if operator.ends_with("in") { format!("[{value}]") } else { value.clone() };
        let mut when = format!("{root}.x: {{ {operator}: {operand} }}");
        if is_negated {
            when = format!("not: {{ {when} }}");
        }
        let policy = if is_deny { deny_when(&when) } else { allow_when(&when) };
        let member = format!(r#""x":"{value}""#);
        if let Some(lines) = why(&policy, &member, &format!("{{{member}}}")) {
            prop_assert!(lines[0].contains(&format!("{root}.x {operator} …")), "{lines:?}");
            prop_assert!(!lines.concat().contains(&value), "{lines:?}");
        }
    }
}
