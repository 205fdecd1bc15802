use serde_json::json;

use crate::support::*;

const POLICY: &str = r#"
rules:
  - { name: pay, effect: allow, tools: [pay], scopes: [write], when: { args.amount: { gt: 0 } } }
  - { name: notes, effect: allow, resources: ["note://{id}"], when: { args.id: { eq: { ref: claims.note } } } }
  - name: late-or-delegated
    effect: deny
    tools: [pay]
    when:
      any_of:
        - now.time: { gte: "22:00" }
        - not: { caller.delegation: { max_length: 0 } }
"#;

async fn explained(env: &TestEnv, words: &str) -> String {
    stdout_of(
        env,
        &[&["explain"], &words.split(' ').collect::<Vec<_>>()[..]].concat(),
    )
    .await
}

#[tokio::test]
async fn each_rule_and_condition_is_true_false_or_unknown() {
    let env = TestEnv::new(POLICY).await;
    env.save();
    let expected = r#"deny late-or-delegated: false
  false    any of
  false      now.time gte 22:00   (now.time is 12:00)
  false      not
  true         caller.delegation max_length 0   (caller.delegation is [])

allow pay: unknown
  held     scopes write
  unknown  args.amount gt 0   (args.amount is "5"; args.amount must be a number)

decision: invalid_arguments, by pay
          The argument `amount` must be a number.
"#;
    let noon = "--tool pay --time 2027-01-08T12:00:00Z";
    assert_eq!(
        explained(&env, &format!(r#"{noon} --scope write --arg amount="5""#)).await,
        expected
    );
    let cases = [
        (
            format!("{noon} --scope write --arg amount=5"),
            ["allow pay: true", "decision: allow, by pay"],
        ),
        (
            format!(r#"{noon} --args {{"amount":5}}"#),
            ["lacking  scopes write", "decision: insufficient_scope"],
        ),
        (
            format!("{noon} --delegated-by planner"),
            [r#"is ["planner"]"#, "policy_denied, by late-or-delegated"],
        ),
        (
            "--resource note://n1 --claim note=n1".into(),
            [r#"args.id is "n1""#, "decision: allow, by notes"],
        ),
        (
            "--resource note://n1/../n2".into(),
            ["decision: invalid_arguments", "`uri`"],
        ),
        (
            "--tool other".into(),
            ["No rule is about this call.", "decision: policy_denied"],
        ),
    ];
    for (words, parts) in cases {
        assert_says(&explained(&env, &words).await, &parts);
    }
    assert_says(
        &stderr_of_failure(&env, &["explain", "--tool", "pay", "--args", "[]"]).await,
        &["a JSON object"],
    );
}

#[tokio::test]
async fn it_agrees_with_a_running_gateway() {
    let (env, gateway) = serve(POLICY).await;
    let actors = json!({ "sub": "helper", "act": { "sub": "planner" } });
    let refusal = env
        .agent(&gateway, json!({ "act": actors }))
        .call("pay", json!({}))
        .await
        .refusal();
    let json = explained(
        &env,
        "--json --tool pay --agent helper --delegated-by planner",
    )
    .await;
    let told: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_has(
        &told,
        json!({ "decision": refusal["reason"], "rule": refusal["rule"] }),
    );
    assert_has(
        &told["rules"][0],
        json!({ "name": refusal["rule"], "is": "true" }),
    );
}
