//! What `mcp-pep check` finds with the help of pins.

use serde_json::json;

use super::catalogue::*;
use crate::audit::trail::{assert_says, printed};

fn paying(when: &str) -> String {
    format!("rules: [{{ name: r, effect: allow, tools: [pay], when: {{ {when} }} }}]")
}

const MISSPELLED: &str = "rules: [{ name: d, effect: deny, tools: [pays] }]";

#[tokio::test]
async fn a_rule_that_cannot_match_is_an_error_with_a_suggestion() {
    let pinned = Pinned::new("rules: []").await;
    let budget = "budgets: [{ name: b, tools: [pay], sum: args.amout, max: 1, window: 1h }]";
    let cases = [
        (
            MISSPELLED.into(),
            ["`pays` matches no pinned tool", "did you mean `pay`?"],
        ),
        (
            MISSPELLED.replace("pays", "'x*'"),
            [
                "`x*` matches no pinned tool",
                "one of `look`, `pay`, `work`",
            ],
        ),
        (
            MISSPELLED.replace("tools: [pays", "prompts: [great"),
            ["no pinned prompt", "did you mean `greet`?"],
        ),
        (
            paying("args.amout: { gt: 0 }"),
            ["has no `args.amout`", "did you mean `amount`?"],
        ),
        (
            paying("args.amount: { gt: { ref: args.mem } }"),
            ["has no `args.mem`", "did you mean `memo`?"],
        ),
        (
            budget.into(),
            ["has no `args.amout`", "did you mean `amount`?"],
        ),
        (
            paying("args.amount: { prefix: a }"),
            ["has the type number, and this needs string", "hint:"],
        ),
        (
            paying("args.memo: { gt: 5 }"),
            ["has the type string, and this needs number", "`as: number`"],
        ),
    ];
    for (policy, parts) in cases {
        pinned.world.write("policy.yaml", policy);
        let said = failure(&pinned.world, &["check"]).await;
        assert_says(
            &said,
            &[&parts[..], &["error: ", "--> policy.yaml:1:", "1 error\n"]].concat(),
        );
    }
}

#[tokio::test]
async fn a_doubtful_rule_is_a_warning() {
    let pinned = Pinned::new("rules: []").await;
    let eclipsed = "rules: [{ name: a, effect: allow, tools: [pay] }, { name: d, effect: deny, tools: ['p*'] }]";
    let cases = [
        (
            paying("args.memo: { eq: rent }"),
            Some("`args.memo` is optional in `pay`"),
        ),
        (
            paying("args.amount: { gt: 9, lt: 3 }"),
            Some("can never be true"),
        ),
        (
            eclipsed.into(),
            Some("`a` can never apply, because `d` always denies"),
        ),
        (
            "rules: [{ name: a, effect: allow, annotations: { idempotentHint: true } }]".into(),
            Some("no pinned tool"),
        ),
        (paying("args.memo: { eq: rent, default: rent }"), None),
        (
            paying("args.memo: { gt: 5, as: number, optional: true }"),
            None,
        ),
        (paying("args.amount: { gte: 3, lte: 3 }"), None),
    ];
    for (policy, warning) in cases {
        pinned.world.write("policy.yaml", &policy);
        let ran = pinned.world.run(&["check"]).await;
        assert_eq!(ran.code, Some(0), "{ran:?}");
        match warning {
            Some(text) => assert_says(
                &(ran.stderr + &ran.stdout),
                &["warning: ", text, "with 1 warning"],
            ),
            None => assert_eq!(ran.stderr, "", "{policy}"),
        }
    }
}

#[tokio::test]
async fn a_shadow_policy_is_checked_too_and_a_baseline_only_warns() {
    let mut world = Pinned::new("rules: []").await.world;
    world.write("other.yaml", MISSPELLED);
    world.config["baseline"] = json!("other.yaml");
    world.save();
    assert_says(&printed(&world, &["check"]).await, &["with 1 warning"]);
    world.config.as_object_mut().unwrap().remove("baseline");
    world.config["servers"]["s"]["shadow_policy"] = json!("other.yaml");
    world.save();
    assert_says(
        &failure(&world, &["check"]).await,
        &["matches no pinned tool", "--> other.yaml"],
    );
}

#[tokio::test]
async fn a_shared_policy_must_fit_one_of_the_pinned_servers() {
    let pinned = Pinned::new(MISSPELLED).await;
    let renamed = pinned.lock_text().replace("\"pay\"", "\"pays\"");
    let mut world = pinned.world;
    world.config["servers"]["t"] = json!({ "url": world.upstream.origin, "policy": "policy.yaml" });
    world.save();
    assert_says(
        &failure(&world, &["check"]).await,
        &["matches no pinned tool"],
    );
    world.write("t.lock.json", renamed);
    world.config["servers"]["t"]["pins"] = json!("t.lock.json");
    world.save();
    assert_says(&printed(&world, &["check"]).await, &["is valid\n"]);
}

#[tokio::test]
async fn grants_are_printed_with_globs_and_annotations_expanded() {
    let policy = r#"
rules:
  - { name: all, effect: allow, tools: ["*k"], scopes: [a, b] }
  - { name: reading, effect: allow, annotations: { readOnlyHint: true } }
  - { name: ceiling, effect: deny, tools: ["p*"], when: { args.amount: { gt: 10 } } }
"#;
    let pinned = Pinned::new(policy).await;
    let table = printed(&pinned.world, &["check", "--grants"]).await;
    let expected = "\
SERVER  TARGET     EFFECT  RULE     SCOPES  WHEN
s       tool look  allow   all      a b
s       tool look  allow   reading
s       tool pay   deny    ceiling          args.amount gt 10
s       tool work  allow   all      a b
";
    assert_says(&table, &[expected]);
    let lines = pinned
        .world
        .run(&["check", "--grants", "--json"])
        .await
        .json_lines();
    let first = json!({ "server": "s", "tool": "look", "effect": "allow", "rule": "all", "scopes": ["a", "b"], "when": "" });
    assert_eq!((lines.len(), &lines[0]), (4, &first));
}
