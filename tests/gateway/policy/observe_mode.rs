//! `mode: observe`: what is only recorded, and what is still enforced.

use serde_json::{Value, json};

use crate::support::*;

async fn observing(policy: &str) -> TestEnv {
    let mut env = TestEnv::new(policy).await;
    env.config["servers"]["s"]["mode"] = json!("observe");
    env
}

#[tokio::test]
async fn rules_are_decided_and_recorded_but_not_enforced() {
    let env = observing(
        r#"
rules:
  - { name: some, effect: allow, tools: [pay, work] }
  - { name: scoped, effect: allow, tools: [export], scopes: [export] }
  - { name: ceiling, effect: deny, tools: [pay], when: { args.amount: { gt: 10 } } }
  - { name: held, effect: require_approval, tools: [work], approvers: { roles: [lead] } }
"#,
    )
    .await;
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({ "roles": ["clerk"] }));
    let calls = [
        ("pay", 5, "allow", json!("some")),
        ("pay", 50, "policy_denied", json!("ceiling")),
        ("work", 0, "require_approval", json!("held")),
        ("export", 0, "insufficient_scope", json!("scoped")),
        ("other", 0, "policy_denied", Value::Null),
    ];
    for (tool, amount, ..) in &calls {
        let response = agent.call(tool, json!({ "amount": amount })).await;
        assert_eq!(response.reason(), "ok", "{tool}");
    }

    let records = wait_for_records(&env, &["--type", "decision"], calls.len()).await;
    for (record, (_, _, decision, rule)) in records.iter().zip(&calls) {
        assert_has(record, json!({ "mode": "observe", "decision": "allow" }));
        assert_has(
            &record["observed"],
            json!({ "decision": decision, "rule": rule, "roles": ["clerk"] }),
        );
    }
    assert_eq!(records[0]["observed"].get("granted_by"), None);
    assert_eq!(records[2]["observed"]["granted_by"], "some");
    let story = stdout_of(&env, &["audit", "show", &string_of(&records[1]["call_id"])]).await;
    assert_says(
        &story,
        &[
            "If enforced   policy_denied, by ceiling",
            "deny ceiling: `args.amount gt 10` is true",
        ],
    );
    let labels = [("decision", "policy_denied"), ("rule", "ceiling")];
    let scraped = scrape_metrics(&gateway).await;
    assert_eq!(
        metric(&scraped, "mcp_pep_observed_decisions_total", &labels),
        Some(1.0)
    );
}

#[tokio::test]
async fn it_is_loud_until_a_reload_ends_it() {
    let mut env = observing("rules: []").await;
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    let gauge = async || {
        let scraped = scrape_metrics(&gateway).await;
        metric(&scraped, "mcp_pep_observing", &[("server", "s")])
    };
    assert_eq!(agent.call_reason("work").await, "ok");
    assert_says(&gateway.wait_for_log("NOT enforced").await, &["WARN"]);
    assert_eq!(gauge().await, Some(1.0));
    let checked = env.run(&["check"]).await;
    assert_eq!(checked.code, Some(0));
    assert_says(&checked.stderr, &["warning: `s` is in `mode: observe`"]);
    assert_says(&checked.stdout, &["OBSERVING"]);
    let explained = stdout_of(&env, &["explain", "--tool", "work"]).await;
    assert_says(&explained, &["decision: policy_denied"]);

    env.config["servers"]["s"]["mode"] = json!("enforce");
    env.save();
    gateway.reload().await.unwrap();
    assert_eq!(agent.call_reason("work").await, "policy_denied");
    assert_eq!(gauge().await, None);
    let refused = wait_for_records(&env, &["--decision", "deny"], 1).await;
    assert_eq!(refused[0].get("mode"), None);
}

#[tokio::test]
async fn tokens_blocks_limits_budgets_results_and_the_baseline_still_hold() {
    let mut env = observing(
        r#"
rate_limits: [{ name: once, rate: 1/day, tools: [limited] }]
budgets: [{ name: one, tools: [counted], max: 1, window: 1d }]
results: [{ name: no-mail, tools: [look], redact: [email] }]
"#,
    )
    .await;
    env.config["baseline"] = json!({ "rules": [
        { "name": "no-shell", "effect": "deny", "tools": ["exec*"] },
        { "name": "held", "effect": "require_approval", "tools": ["wipe"], "approvers": { "roles": ["lead"] } },
    ] });
    env.upstream.respond_with(|received| {
        received.result(json!({ "content": [{ "type": "text", "text": "ask a@example.com" }] }))
    });
    let deployment = Deployment::of(Store::Sqlite, env).await;
    let agent = deployment.default_agent();
    for (tool, reason) in [
        ("limited", "ok"),
        ("limited", "rate_limited"),
        ("counted", "ok"),
        ("counted", "budget_exhausted"),
        ("exec_shell", "policy_denied"),
        ("wipe", "approval_pending"),
    ] {
        assert_eq!(agent.call_reason(tool).await, reason, "{tool}");
    }
    let looked = agent.call("look", json!({})).await.json();
    assert_eq!(
        looked["result"]["content"][0]["text"],
        "ask [REDACTED:email]"
    );
    for (method, params, reason) in [
        ("vendor/run", json!({}), "unknown_method"),
        (
            "resources/read",
            json!({ "uri": "file:///a/../b" }),
            "invalid_arguments",
        ),
    ] {
        assert_eq!(agent.modern(method, params).fetch().await.reason(), reason);
    }
    let expired = deployment.agent(json!({ "exp": 1 }));
    assert_eq!(expired.call_reason("look").await, "unauthenticated");
    add_block(&deployment, "user", "user-1").await;
    assert_eq!(agent.call_reason("look").await, "policy_denied");
    assert_eq!(deployment.sent(), 3);
}

#[tokio::test]
async fn lists_show_all_that_the_pins_and_the_baseline_leave() {
    let mut pinned = PinnedEnv::new("rules: []").await;
    pinned.env.config["servers"]["s"]["mode"] = json!("observe");
    pinned.env.config["baseline"] =
        json!({ "rules": [{ "name": "no-look", "effect": "deny", "tools": ["look"] }] });
    pinned.add("tools", tool_definition("added", json!({})));
    let (_gateway, agent) = pinned.serve().await;
    assert_eq!(
        listed_names(&agent, "tools/list", "tools").await,
        ["pay", "work"]
    );
    assert_eq!(agent.call_reason("work").await, "ok");
    assert_eq!(agent.call_reason("added").await, "definition_changed");
    assert_eq!(agent.call_reason("pay").await, "invalid_arguments");
}
