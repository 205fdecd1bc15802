//! What `mcp-pep check` finds with the help of pins.

use serde_json::json;

use crate::support::*;

fn paying(when: &str) -> String {
    format!("rules: [{{ name: r, effect: allow, tools: [pay], when: {{ {when} }} }}]")
}

const MISSPELLED: &str = "rules: [{ name: d, effect: deny, tools: [pays] }]";

#[tokio::test]
async fn a_rule_that_cannot_match_is_an_error_with_a_suggestion() {
    let pinned = PinnedEnv::new("rules: []").await;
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
        pinned.env.write("policy.yaml", policy);
        let said = stderr_of_failure(&pinned.env, &["check"]).await;
        assert_says(
            &said,
            &[&parts[..], &["error: ", "--> policy.yaml:1:", "1 error\n"]].concat(),
        );
    }
}

#[tokio::test]
async fn a_doubtful_rule_is_a_warning() {
    let pinned = PinnedEnv::new("rules: []").await;
    let overridden = "rules: [{ name: a, effect: allow, tools: [pay] }, { name: d, effect: deny, tools: ['p*'] }]";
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
            overridden.into(),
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
        pinned.env.write("policy.yaml", &policy);
        let output = pinned.env.run(&["check"]).await;
        assert_eq!(output.code, Some(0), "{output:?}");
        match warning {
            Some(text) => assert_says(
                &(output.stderr + &output.stdout),
                &["warning: ", text, "with 1 warning"],
            ),
            None => assert_eq!(output.stderr, "", "{policy}"),
        }
    }
}

#[tokio::test]
async fn a_shadow_policy_is_checked_too_and_a_baseline_only_warns() {
    let mut env = PinnedEnv::new("rules: []").await.env;
    env.write("other.yaml", MISSPELLED);
    env.config["baseline"] = json!("other.yaml");
    env.save();
    assert_says(&stdout_of(&env, &["check"]).await, &["with 1 warning"]);
    env.config.as_object_mut().unwrap().remove("baseline");
    env.config["servers"]["s"]["shadow_policy"] = json!("other.yaml");
    env.save();
    assert_says(
        &stderr_of_failure(&env, &["check"]).await,
        &["matches no pinned tool", "--> other.yaml"],
    );
}

#[tokio::test]
async fn a_shared_policy_must_fit_one_of_the_pinned_servers() {
    let pinned = PinnedEnv::new(MISSPELLED).await;
    let renamed = pinned.lock_text().replace("\"pay\"", "\"pays\"");
    let mut env = pinned.env;
    env.config["servers"]["t"] = json!({ "url": env.upstream.origin, "policy": "policy.yaml" });
    env.save();
    assert_says(
        &stderr_of_failure(&env, &["check"]).await,
        &["matches no pinned tool"],
    );
    env.write("t.lock.json", renamed);
    env.config["servers"]["t"]["pins"] = json!("t.lock.json");
    env.save();
    assert_says(&stdout_of(&env, &["check"]).await, &["is valid\n"]);
}

#[tokio::test]
async fn grants_are_printed_with_globs_and_annotations_expanded() {
    let policy = r#"
rules:
  - { name: all, effect: allow, tools: ["*k"], scopes: [a, b] }
  - { name: reading, effect: allow, annotations: { readOnlyHint: true } }
  - { name: ceiling, effect: deny, tools: ["p*"], when: { args.amount: { gt: 10 } } }
"#;
    let pinned = PinnedEnv::new(policy).await;
    let table = stdout_of(&pinned.env, &["check", "--grants"]).await;
    let expected = "\
SERVER  TARGET     EFFECT  RULE     SCOPES  WHEN
s       tool look  allow   all      a b
s       tool look  allow   reading
s       tool pay   deny    ceiling          args.amount gt 10
s       tool work  allow   all      a b
";
    assert_says(&table, &[expected]);
    let lines = pinned
        .env
        .run(&["check", "--grants", "--json"])
        .await
        .json_lines();
    let first = json!({ "server": "s", "tool": "look", "effect": "allow", "rule": "all", "scopes": ["a", "b"], "when": "" });
    assert_eq!((lines.len(), &lines[0]), (4, &first));
}
