//! `test` and `explain`, with results and history.

use serde_json::json;

use super::*;

const WEB: &str = "rules: [{ name: fetch, effect: allow, tools: fetch }]
labels: [{ name: untrusted, tools: fetch }]";
const BANK: &str = "rules:
  - { name: all, effect: allow, tools: '*' }
  - name: no-strangers
    effect: deny
    tools: pay
    when: { caller.labels: { contains: untrusted }, not: { args.to: { known: payees } } }
known: [{ name: payees, tools: list, values: [result..to] }]
";

async fn two_servers() -> TestEnv {
    let mut env = TestEnv::new(&format!("{BANK}{CHARTS}")).await;
    env.write("web.yaml", WEB);
    env.config["servers"]["web"] = json!({ "url": "http://127.0.0.1:1/mcp", "policy": "web.yaml" });
    env.save();
    env
}

const CASES: &str = "cases:
  - { tool: chart, args: { id: 1 }, result: { id: 1, ssn: x }, expect: allow, expect_result: { id: 1 } }
  - { tool: chart, args: { id: 1 }, result: { id: 2 }, expect: result_denied, rule: right-chart }
  - { tool: pay, args: { to: a }, labels: untrusted, expect: deny }
  - { tool: pay, args: { to: a }, labels: untrusted, known: { payees: [a] }, expect: allow }
  - name: a stranger is refused after a fetch
    calls:
      - { tool: list, result: [{ to: a }], expect: allow, expect_labels: [] }
      - { server: web, tool: fetch, expect: allow, expect_labels: [untrusted] }
      - { tool: pay, args: { to: a }, expect: allow }
      - { tool: pay, args: { to: b }, expect: policy_denied }
";

#[tokio::test]
async fn cases_take_results_and_history_and_can_be_sequences() {
    let env = two_servers().await;
    env.write("policy.test.yaml", CASES);
    assert_says(&stdout_of(&env, &["test"]).await, &["5 passed, 0 failed"]);

    for (from, to, says) in [
        (
            "expect_result: { id: 1 }",
            "expect_result: { id: 1, ssn: x }",
            r#"policy.test.yaml:2: chart
    expected the result {"id":1,"ssn":"x"}, got {"id":1}"#,
        ),
        (
            "[{ to: a }]",
            "[{ to: c }]",
            "policy.test.yaml:10: a stranger is refused after a fetch
    expected allow, got policy_denied",
        ),
        (
            "expect_labels: []",
            "expect_labels: [untrusted]",
            "expected the labels [untrusted], got []",
        ),
        (
            "labels: untrusted, expect",
            "labels: untrustde, expect",
            "nothing gives the label `untrustde`",
        ),
    ] {
        env.write("policy.test.yaml", CASES.replace(from, to));
        let output = env.run(&["test"]).await;
        assert_eq!(output.code, Some(1));
        assert_says(&(output.stdout + &output.stderr), &[says]);
    }
}

#[tokio::test]
async fn explain_takes_a_result_labels_and_known_values() {
    let env = two_servers().await;
    let explain = async |more: &[&str]| {
        stdout_of(&env, &[&["explain", "--server", "s"], more].concat()).await
    };
    let pay = ["--tool", "pay", "--arg", "to=a", "--label", "untrusted"];
    assert_says(
        &explain(&pay).await,
        &[
            r#"caller.labels is ["untrusted"]"#,
            "decision: policy_denied, by no-strangers",
        ],
    );
    assert_says(
        &explain(&[&pay[..], &["--known", "payees=a"]].concat()).await,
        &["decision: allow"],
    );

    env.write(
        "result.json",
        format!("\u{feff}{}\r\n", chart("p-1")["structuredContent"]),
    );
    let shown = explain(&[
        "--tool",
        "chart",
        "--arg",
        "id=p-1",
        "--result",
        "@result.json",
    ])
    .await;
    assert_says(
        &shown,
        &[
            r#"result:   {"id":"p-1","mail":"[REDACTED:email]"}"#,
            "no-ssn: remove (1)",
        ],
    );
    assert_says(
        &explain(&["--tool", "list", "--result", r#"{"to":"a"}"#]).await,
        &[r#"known:    payees has "a""#],
    );
}
