//! What holds of every policy.

use mcp_pep_policy::{Policy, Target, Uri};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::support::{caller, compile, context, json, policy, rules_text, seeded};

const TESTS: &[&str] = &[
    "args.n: { gt: 5 }",
    "args.n: { lte: 5, default: 0 }",
    "args.n: { gt: 5, as: number, optional: true }",
    "args.n: { exists: false }",
    "args.id: { eq: { ref: claims.id } }",
    "args.id: { ne: { ref: claims.id }, optional: true }",
    "args.id: { exists: true, eq: { ref: claims.id } }",
    "claims.id: { eq: { ref: args.id }, default: me }",
    "'args.ids[*]': { any: { eq: { ref: claims.id } } }",
    "'args.ids[*]': { all: { eq: me } }",
    "'args.ids[*]': { all: { eq: { ref: claims.id } }, if_empty: true }",
    "'args.ids[*]': { all: { ne: { ref: claims.id } }, if_empty: false }",
    "claims.id: { eq: me }",
    "caller.roles: { contains: admin }",
];
const CLAIMS: &[&str] = &[
    "",
    r#""scope":"x y""#,
    r#""scope":"x","id":"me","roles":[]"#,
    r#""id":"you","roles":["admin"]"#,
];
const ARGUMENTS: &[&str] = &[
    "{}",
    r#"{"ids":[]}"#,
    r#"{"n":9,"id":"me","ids":["me"]}"#,
    r#"{"n":1,"id":"you","ids":["me",1]}"#,
    r#"{"n":"9","ID":"me"}"#,
];

/// An approval loads only if some allow is about its targets. This one is, and is never true.
const OVERLAP: &str =
    "name: overlap, effect: allow, tools: '*', when: { caller.user: { eq: nobody } }";

fn condition() -> impl Strategy<Value = String> {
    select(TESTS)
        .prop_map(|test| format!("{{ {test} }}"))
        .prop_recursive(2, 5, 2, |inner| {
            let group = (select(&["any_of", "all_of"][..]), vec(inner.clone(), 2));
            prop_oneof![
                inner.prop_map(|part| format!("{{ not: {part} }}")),
                group.prop_map(|(word, parts)| format!("{{ {word}: [{}] }}", parts.join(", "))),
            ]
        })
}

/// A rule without its name.
fn rule(effect: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let tools = select(&["t", "T", "'*'", "[u, '?']"][..]);
    let resources = select(
        &[
            "a://{id}/{n}",
            "a://{id}/9",
            "a://*",
            "a://me/*",
            "A://ME/{n}",
        ][..],
    );
    (
        effect,
        tools,
        resources,
        proptest::option::weighted(0.85, condition()),
    )
        .prop_map(|(effect, tools, resources, when)| {
            let when = when.map_or(String::new(), |when| format!(", when: {when}"));
            format!("effect: {effect}, tools: {tools}, resources: '{resources}'{when}")
        })
}

fn named_rules() -> impl Strategy<Value = Vec<String>> {
    let allow = (subsequence(&["x", "y"][..], 0..=2), 1..9).prop_map(|(scopes, timeout)| {
        format!(
            "allow, timeout: {timeout}s, scopes: [{}]",
            scopes.join(", ")
        )
    });
    vec(rule(prop_oneof![3 => allow, 2 => taking_away()]), 1..6).prop_map(|rules| {
        let named = rules
            .iter()
            .enumerate()
            .map(|(at, rule)| format!("name: r{at}, {rule}"));
        named.chain([OVERLAP.to_owned()]).collect()
    })
}

fn taking_away() -> impl Strategy<Value = String> {
    select(&["deny", "require_approval, approvers: { roles: boss }"][..]).prop_map(str::to_owned)
}

struct Outcome {
    decision: String,
    allowed: bool,
    /// Allowed with no approval.
    at_once: bool,
    listed: bool,
}

/// What each caller gets for each call and each read.
fn outcomes(policy: &Policy) -> Vec<Outcome> {
    let uris = ["a://me/9", "a://you/1", "a://ME/9"].map(|uri| Uri::parse(uri).unwrap());
    let mut outcomes = Vec::new();
    for caller in CLAIMS.iter().map(|claims| caller(claims)) {
        let context = context(&caller);
        let calls = ARGUMENTS
            .iter()
            .map(|arguments| (Target::Tool("t"), *arguments));
        for (target, arguments) in calls.chain(uris.iter().map(|uri| (Target::Resource(uri), "{}")))
        {
            let arguments = json(arguments);
            let decision = policy
                .select(target, Some(arguments.root()))
                .decide(&context);
            let listed = policy.lists(&context, target)
                && (matches!(target, Target::Tool(_))
                    || policy.lists_template(&context, "a://{who}/{what}"));
            let at_once = decision
                .as_ref()
                .is_ok_and(|grant| grant.obligations.approvals.is_empty());
            outcomes.push(Outcome {
                decision: format!("{decision:?}"),
                allowed: decision.is_ok(),
                at_once,
                listed,
            });
        }
    }
    outcomes
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn order_and_files_change_nothing(
        (rules, shuffled) in named_rules().prop_flat_map(|rules| (Just(rules.clone()), Just(rules).prop_shuffle())),
    ) {
        let (first, second) = shuffled.split_at(shuffled.len() / 2);
        let moved = compile(&[&rules_text(first), &rules_text(second)]).unwrap();
        for (before, after) in outcomes(&policy(&rules_text(&rules))).into_iter().zip(outcomes(&moved)) {
            prop_assert_eq!((before.decision, before.listed), (after.decision, after.listed));
        }
    }

    #[test]
    fn adding_a_deny_or_an_approval_never_allows_more(mut rules in named_rules(), added in rule(taking_away()), name in "[az]") {
        let before = outcomes(&policy(&rules_text(&rules)));
        rules.push(format!("name: {name}, {added}"));
        for (before, after) in before.into_iter().zip(outcomes(&policy(&rules_text(&rules)))) {
            prop_assert!((before.allowed || !after.allowed) && (before.listed || !after.listed));
            prop_assert!(before.at_once || !after.at_once);
        }
    }

    #[test]
    fn whatever_can_be_called_is_listed(rules in named_rules(), listing in "listing: (usable|granted)") {
        for outcome in outcomes(&compile(&[&rules_text(&rules), &listing]).unwrap()) {
            prop_assert!(outcome.listed || !outcome.allowed, "{}", outcome.decision);
        }
    }
}
