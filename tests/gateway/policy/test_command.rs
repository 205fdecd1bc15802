//! `mcp-pep test`, and the examples' own cases.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;

use crate::support::*;

const POLICY: &str = r#"
rules:
  - { name: pay, effect: allow, tools: [pay], scopes: [write] }
  - { name: weekends, effect: deny, tools: [pay], when: { now.weekday: { in: [sat, sun] } } }
  - { name: unused, effect: allow, tools: [work] }
"#;
const CASES: &str = r#"callers: { clerk: { scopes: [write] } }
cases:
  - { caller: clerk, tool: pay, args: { amount: 1 }, expect: allow, rule: pay }
  - { caller: clerk, tool: pay, time: "2027-01-09T12:00:00Z", expect: deny, rule: weekends }
  - { caller: clerk, tool: pay, args: { amount: one }, expect: invalid_arguments }
"#;

#[tokio::test]
async fn cases_run_offline_with_the_pins_and_unreached_rules_are_listed() {
    let env = PinnedEnv::new(POLICY).await.env;
    let requests = env.upstream.received_requests().len();
    assert_says(
        &stderr_of_failure(&env, &["test"]).await,
        &["there are no cases"],
    );
    env.write("policy.test.yaml", CASES);
    assert_eq!(
        stdout_of(&env, &["test"]).await,
        "s: 3 cases\n  no case reached: unused\n\n3 passed, 0 failed\n"
    );
    let lines = env.run(&["test", "--json"]).await.json_lines();
    assert_has(
        &lines[1],
        json!({ "line": 4, "passed": true, "decision": "policy_denied", "rule": "weekends" }),
    );
    assert_eq!(lines[3], json!({ "server": "s", "unreached": "unused" }));
    assert_eq!(
        (
            env.upstream.received_requests().len(),
            env.issuer.mock.received_requests().len()
        ),
        (requests, 0)
    );
}

#[tokio::test]
async fn a_wrong_decision_or_rule_fails_with_its_line_also_in_junit() {
    let env = PinnedEnv::new(POLICY).await.env;
    let wrong = "  - { name: 'a <b> & \"c\"', tool: pay, expect: allow }\n  - { tool: work, expect: allow, rule: pay }\n";
    env.write("policy.test.yaml", format!("{CASES}{wrong}"));
    let output = env.run(&["test", "--junit", "out.xml"]).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    assert_says(
        &output.stdout,
        &[
            "FAILED policy.test.yaml:6: a <b> & \"c\"\n    expected allow, got insufficient_scope by `pay`: This call needs",
            "FAILED policy.test.yaml:7: work\n    expected allow by `pay`, got allow by `unused`\n",
            "3 passed, 2 failed",
        ],
    );
    let xml = env.read("out.xml");
    assert_says(
        &xml,
        &[
            r#"<testsuite name="s" tests="5" failures="2">"#,
            r#"name="a &lt;b&gt; &amp; &quot;c&quot;" file="policy.test.yaml" line="6"><failure message="expected allow"#,
        ],
    );
    assert_eq!(
        (
            xml.matches("<testcase ").count(),
            xml.matches("<failure ").count()
        ),
        (5, 2)
    );
}

#[tokio::test]
async fn a_mistake_in_a_case_is_an_error_with_its_place() {
    let env = TestEnv::new(POLICY).await;
    env.save();
    let mistakes = [
        (
            "caller: clerk, tool",
            "caller: clerc, tool",
            "did you mean `clerk`?",
        ),
        ("expect: allow", "expect: alow", "did you mean `allow`?"),
        ("tool: pay, time", "time", "exactly one of"),
        ("T12:00:00Z", "", "a time with an offset"),
    ];
    for (right, wrong, said) in mistakes {
        env.write("policy.test.yaml", CASES.replacen(right, wrong, 1));
        assert_says(
            &stderr_of_failure(&env, &["test"]).await,
            &[said, "--> policy.test.yaml:"],
        );
    }
}

#[tokio::test]
async fn an_inline_policy_has_its_cases_under_its_servers_name() {
    let mut env = TestEnv::new("").await;
    for name in ["s", "t"] {
        let policy = json!({ "rules": [{ "name": name, "effect": "allow", "tools": [name] }] });
        env.config["servers"][name] = json!({ "url": env.upstream.origin, "policy": policy });
        env.write(
            &format!("{name}.test.yaml"),
            format!("cases: [{{ tool: {name}, expect: allow }}]"),
        );
    }
    env.save();
    assert_eq!(
        stdout_of(&env, &["test"]).await,
        "s: 1 case\nt: 1 case\n\n2 passed, 0 failed\n"
    );
    assert_eq!(
        stdout_of(&env, &["test", "--server", "t"]).await,
        "t: 1 case\n\n1 passed, 0 failed\n"
    );
}

#[tokio::test]
async fn every_example_checks_and_has_cases_that_pass_and_reach_every_rule() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("policies");
    let names = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let is_config = |name: &String| {
        std::fs::read_to_string(folder.join(name))
            .unwrap()
            .contains("\nissuers:")
    };
    let (configs, policies): (BTreeSet<_>, BTreeSet<_>) = names
        .filter(|name| name.ends_with(".yaml") && !name.ends_with(".test.yaml"))
        .partition(is_config);
    let mut tested = BTreeSet::new();
    for config in &configs {
        let run = async |name| {
            let mut command = mcp_pep(&folder);
            command.args([name, "--json", "--config", config]);
            CommandOutput::of(command).await
        };
        let checked = run("check").await;
        // An example's server need not be installed here.
        let mut findings: Vec<_> = checked.stderr.lines().collect();
        findings.retain(|line| !line.is_empty() && !line.contains("`command` was not found"));
        assert_eq!((checked.code, findings), (Some(0), vec![]), "{config}");
        for line in run("test").await.json_lines() {
            assert_eq!(line["passed"], true, "{line}");
            tested.insert(
                line["file"]
                    .as_str()
                    .unwrap()
                    .replace(".test.yaml", ".yaml"),
            );
        }
    }
    assert!(policies.contains("github.yaml"));
    assert_eq!(tested, policies);
}

#[tokio::test]
async fn a_case_covers_the_rules_of_the_server_that_it_calls() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    let url = format!("{}/other", env.upstream.origin);
    env.config["servers"]["other"] = json!({ "url": url, "policy": "other.yaml" });
    env.write("other.yaml", POLICY);
    env.write(
        "policy.test.yaml",
        "cases: [{ server: other, tool: work, expect: allow }]",
    );
    env.save();
    assert_says(
        &stdout_of(&env, &["test"]).await,
        &["other: 0 cases\n  no case reached: pay, weekends\n"],
    );
}
