//! `check`, `test` and `explain`, none of which asks an authorizer.

use super::*;

#[tokio::test]
async fn mistakes_are_load_errors() {
    let (mut env, _authorizer) = env_with_authorizer(POLICY).await;
    for (policy, told) in [
        (POLICY.replace("pdp", "pbp"), "there is no authorizer `pbp`"),
        (
            POLICY.replace("    authorizer: pdp\n", ""),
            "`authorizer` is missing",
        ),
        (
            POLICY.replace("external_authz", "deny"),
            "`authorizer` has no meaning",
        ),
        (
            format!("{POLICY}    scopes: [pay]"),
            "`scopes` has no meaning",
        ),
        (
            allow_all_with("results: [{ name: r, tools: t, authorizer: x }]"),
            "there is no authorizer `x`",
        ),
        (
            format!(
                "{POLICY}  - {{ name: r, effect: external_authz, authorizer: pdp, tools: wrok }}"
            ),
            "no `allow` rule",
        ),
    ] {
        env.write("policy.yaml", policy);
        assert_says(&load_error(&env).await, &[told]);
    }
    env.write("policy.yaml", POLICY);
    for (changes, told) in [
        (json!({ "url": "http://pdp.test" }), "allow_http"),
        (json!({ "timeout": "0s" }), "zero"),
        (
            json!({ "context": { "agent": "x" } }),
            "sets `agent` itself",
        ),
        (
            json!({ "headers": { "Content-Type": "text/plain" } }),
            "sets `content-type` itself",
        ),
    ] {
        env.config["authorizers"]["pdp"] = merged(json!({ "url": "https://pdp.test" }), &changes);
        assert_says(&load_error(&env).await, &[told]);
    }
}

#[tokio::test]
async fn a_team_may_name_an_authorizer_but_not_define_one() {
    let (mut env, authorizer) = env_with_authorizer(ALLOW_ALL).await;
    std::fs::create_dir(env.path("teams")).unwrap();
    env.config["servers_dir"] = json!("teams");
    env.write("teams/t.policy.yaml", POLICY);
    let team = json!({ "url": format!("{}/team", env.upstream.origin), "policy": "t.policy.yaml" });
    env.write("teams/t.yaml", team.to_string());
    env.save();
    assert_says(
        &stdout_of(&env, &["check", "--grants"]).await,
        &["external_authz"],
    );

    let own = json!({ "authorizers": { "pdp": { "url": authorizer.origin } } });
    env.write("teams/t.yaml", merged(team, &own).to_string());
    assert_says(
        &stderr_of_failure(&env, &["check"]).await,
        &["t.yaml", "`authorizers`"],
    );
}

#[tokio::test]
async fn cases_and_explain_take_the_answer_as_stated() {
    let policy = format!("{POLICY}results: [{{ name: may-see, tools: pay, authorizer: pdp }}]");
    let (env, authorizer) = env_with_authorizer(&policy).await;
    env.save();
    env.write(
        "policy.test.yaml",
        "cases:
  - { tool: pay, expect: external_authz, rule: entitled }
  - { tool: pay, authorizers: { pdp: allow }, result: done, expect: allow, expect_result: done }
  - { tool: pay, authorizers: { pdp: deny }, expect: policy_denied, rule: entitled }
  - { tool: pay, authorizers: { pdp: unavailable }, expect: authorizer_unavailable }
  - { tool: pay, authorizers: { pdp: deny_result }, result: done, expect: result_denied, rule: may-see }
  - authorizers: { pdp: allow }
    calls: [{ tool: pay, expect: allow }, { tool: payroll, expect: deny }]",
    );
    let report = stdout_of(&env, &["test"]).await;
    assert_says(&report, &["6 passed, 0 failed"]);
    assert!(!report.contains("no case reached"), "{report}");
    for (case, told) in [
        ("{ tool: pay, expect: allow }", "its answer is not stated"),
        ("{ tool: pay, expect: deny }", "its answer is not stated"),
        (
            "{ tool: pay, authorizers: { pbp: deny }, expect: deny }",
            "no policy names the authorizer `pbp`",
        ),
    ] {
        env.write("policy.test.yaml", format!("cases: [{case}]"));
        let output = env.run(&["test"]).await;
        assert_ne!(output.code, Some(0));
        assert_says(&(output.stdout + &output.stderr), &[told]);
    }

    let unstated = stdout_of(&env, &["explain", "--tool", "pay"]).await;
    assert_says(
        &unstated,
        &[
            "external_authz entitled: true",
            "decision: external_authz, by entitled",
        ],
    );
    let denied = stdout_of(
        &env,
        &["explain", "--tool", "pay", "--authorizer", "pdp=deny"],
    )
    .await;
    assert_says(&denied, &["decision: policy_denied, by entitled"]);
    assert_eq!(authorizer.received_requests().len(), 0);
}
