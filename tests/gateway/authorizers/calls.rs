//! What an authorizer is asked about a call, and what follows from its answer.

use super::*;

#[tokio::test]
async fn the_request_has_the_caller_and_the_very_arguments() {
    let (mut env, authorizer) = env_with_authorizer(POLICY).await;
    env.config["authorizers"]["pdp"]["headers"] = json!({ "Authorization": "Bearer synthetic" });
    env.config["authorizers"]["pdp"]["context"] = json!({ "tenant": "acme" });
    let gateway = env.start().await;
    let claims = json!({ "roles": ["clerk"], "scope": "pay read", "team": "north", "act": { "sub": "bot" } });
    let agent = env.agent(&gateway, claims);
    let arguments = r#"{ "amount": 1.10e2, "id": 12345678901234567890123, "to": "\u0061\"}" }"#;
    assert_eq!(pay_raw(&agent, arguments).await.reason(), "ok");

    let asked = authorizer.last();
    assert_says(&asked.body, &[arguments]);
    assert_says(&env.upstream.last().body, &[arguments]);
    assert!(!format!("{asked:?}").contains(&agent.token));
    assert_eq!(
        [&asked.method, &asked.path],
        ["POST", "/access/v1/evaluation"]
    );
    assert_eq!(asked.header("content-type"), Some("application/json"));
    assert_eq!(asked.header("authorization"), Some("Bearer synthetic"));
    let request = asked.json();
    assert_has(
        &request["subject"],
        json!({ "type": "identity", "id": "user-1" }),
    );
    let properties = &request["subject"]["properties"];
    assert_has(
        properties,
        json!({ "issuer": env.issuer.url(), "client": "client-1", "roles": ["clerk"], "scopes": ["pay", "read"] }),
    );
    assert_eq!(properties["claims"]["team"], "north");
    assert_eq!(request["action"], json!({ "name": "tools/call" }));
    assert_has(&request["resource"], json!({ "type": "tool", "id": "pay" }));
    assert_eq!(request["resource"]["properties"]["server"], "s");
    assert_has(
        &request["context"],
        json!({ "agent": "bot", "tenant": "acme" }),
    );

    let record = decisions(&env).await.remove(0);
    assert_eq!(asked.header("x-request-id"), record["call_id"].as_str());
    assert_eq!(
        record["authorizers"],
        json!([{ "name": "pdp", "answer": "allow" }])
    );
}

#[tokio::test]
async fn every_kind_of_call_is_asked_about() {
    let (deployment, authorizer) = start(POLICY).await;
    let agent = deployment.default_agent();
    let named = json!({ "name": "pay", "arguments": { "id": "p-1" } });
    let chart = json!({ "uri": "chart://ward/p-1" });
    for (method, params, kind, id) in [
        ("tools/call", &named, "tool", "pay"),
        ("prompts/get", &named, "prompt", "pay"),
        ("resources/read", &chart, "resource", "chart://ward/p-1"),
        (
            "resources/subscribe",
            &chart,
            "resource",
            "chart://ward/p-1",
        ),
        ("x/run", &json!({ "id": "p-1" }), "method", "x/run"),
    ] {
        let sent_before = deployment.sent();
        for (permits, reason) in [(false, "policy_denied"), (true, "ok")] {
            authorizer.decide_by(move |_| permits);
            let response = agent.legacy(method, params.clone()).fetch().await;
            assert_eq!(response.reason(), reason, "{method}");
        }
        assert_eq!(deployment.sent(), sent_before + 1);
        let request = authorizer.last().json();
        let properties = json!({ "server": "s", "arguments": { "id": "p-1" } });
        assert_eq!(request["action"]["name"], method);
        assert_eq!(
            request["resource"],
            json!({ "type": kind, "id": id, "properties": properties })
        );
    }
}

#[tokio::test]
async fn it_grants_nothing_and_hears_only_of_its_own_calls() {
    let policy = format!("{POLICY}    when: {{ args.amount: {{ gt: 10 }} }}\n")
        .replace("    resources: [\"chart://ward/{id}\"]\n", "");
    let (deployment, authorizer) = start(&policy).await;
    let agent = deployment.default_agent();
    assert_eq!(
        agent
            .call("payroll", json!({ "amount": 20 }))
            .await
            .reason(),
        "policy_denied"
    );
    assert_eq!(agent.call_reason("work").await, "ok");
    assert_eq!(pay(&agent, 5).await.reason(), "ok");
    assert_eq!(agent.call_reason("pay").await, "invalid_arguments");
    assert_eq!(authorizer.received_requests().len(), 0);
}

#[tokio::test]
async fn each_authorizer_must_permit_and_is_asked_once() {
    let policy = format!(
        "{POLICY}  - {{ name: again, effect: external_authz, authorizer: pdp, tools: pay }}
  - {{ name: second, effect: external_authz, authorizer: other, tools: pay, message: Ask treasury. }}"
    );
    let (mut env, first) = env_with_authorizer(&policy).await;
    let second = MockServer::start().await;
    second.decide_by(|_| false);
    env.config["authorizers"]["other"] =
        json!({ "url": format!("{}/own/path", second.origin), "timeout": "60s" });
    let gateway = env.start().await;
    let refused = pay(&env.agent(&gateway, json!({})), 5).await;
    assert_has(
        &refused.refusal(),
        json!({ "reason": "policy_denied", "rule": "second" }),
    );
    assert_says(&refused.body, &["Ask treasury."]);
    assert_eq!(first.received_requests().len(), 1);
    assert_eq!(second.last().path, "/own/path");
}

#[tokio::test]
async fn the_reason_is_for_the_trail_alone_and_is_bounded() {
    let (deployment, authorizer) = start(POLICY).await;
    let long = "é".repeat(5000);
    for (context, recorded) in [
        (
            json!({ "reason": "not in payables" }),
            "not in payables".to_owned(),
        ),
        (
            json!({ "reason_admin": { "403": "payables" } }),
            r#"{"reason_admin":{"403":"payables"}}"#.to_owned(),
        ),
        (json!({ "reason": long }), "é".repeat(512) + "…"),
    ] {
        authorizer.respond_with(move |_| {
            json_reply(200, json!({ "decision": false, "context": context }))
        });
        let refused = pay(&deployment.default_agent(), 5).await;
        assert!(!refused.body.contains("payables"));
        let answer = json!({ "name": "pdp", "answer": "deny", "reason": recorded });
        assert_has(
            &record_of(&deployment.env, &refused).await,
            json!({ "reason": "policy_denied", "rule": "entitled", "authorizers": [answer] }),
        );
    }
    let scraped = scrape_metrics(&deployment.gateway).await;
    let labels = [("authorizer", "pdp"), ("answer", "deny")];
    assert_eq!(
        metric(
            &scraped,
            "mcp_pep_authorizer_duration_seconds_count",
            &labels
        ),
        Some(3.0)
    );
}

fn with_approval(settings: &str) -> String {
    format!(
        "{POLICY}  - {{ name: held, effect: require_approval, tools: pay, {MANAGERS}, {settings} }}\n{DAILY}"
    )
}

#[tokio::test]
async fn a_refused_call_asks_no_approver_and_spends_nothing() {
    let (deployment, authorizer) = start(&with_approval("expires: 1h")).await;
    let agent = deployment.default_agent();
    authorizer.decide_by(|_| false);
    assert_eq!(pay(&agent, 5).await.reason(), "policy_denied");
    assert_eq!(deployment.manager().list("approvals").await.len(), 0);

    authorizer.decide_by(|_| true);
    let id = pending_approval_id(pay(&agent, 5).await);
    deployment.manager().approve(&id).await;
    authorizer.decide_by(|_| false);
    assert_eq!(pay(&agent, 5).await.reason(), "policy_denied");
    assert_eq!(deployment.spent().await.len(), 0);

    authorizer.decide_by(|_| true);
    assert_eq!(pay(&agent, 5).await.reason(), "ok");
    assert_eq!(deployment.spent().await, ["5"]);
}

#[tokio::test]
async fn a_call_that_waited_for_its_approval_is_asked_about_again() {
    let (deployment, authorizer) = start(&with_approval("wait: 50s")).await;
    let agent = deployment.default_agent();
    let waiting = tokio::spawn(async move { pay(&agent, 5).await });
    let manager = deployment.manager();
    let request = eventually("the request", async || {
        manager.list("approvals").await.pop()
    })
    .await;
    authorizer.decide_by(|_| false);
    manager.approve(request["id"].as_str().unwrap()).await;
    assert_eq!(waiting.await.unwrap().reason(), "policy_denied");
    assert_eq!(deployment.sent(), 0);
}

#[tokio::test]
async fn completions_suggest_nothing_that_an_authorizer_would_judge() {
    let (deployment, _authorizer) = start(POLICY).await;
    let params = json!({ "ref": { "type": "ref/prompt", "name": "chart" }, "argument": { "name": "id", "value": "p" } });
    let response = deployment
        .default_agent()
        .legacy("completion/complete", params)
        .fetch()
        .await;
    assert_eq!(response.json()["result"]["completion"]["values"], json!([]));
    assert_eq!(deployment.sent(), 0);
}

#[tokio::test]
async fn a_shadow_policy_asks_but_refuses_nothing() {
    let (mut env, authorizer) = env_with_authorizer(ALLOW_ALL).await;
    env.write("next.yaml", POLICY);
    env.config["servers"]["s"]["shadow_policy"] = json!("next.yaml");
    let deployment = Deployment::of(Store::Sqlite, env).await;
    let agent = deployment.default_agent();
    authorizer.decide_by(|_| false);
    assert_eq!(pay(&agent, 5).await.reason(), "ok");
    authorizer.respond_with(|_| reply(500, "text/plain", ""));
    assert_eq!(pay(&agent, 5).await.reason(), "ok");
    let records = decisions(&deployment.env).await;
    assert_eq!(records.len(), 2);
    for (record, decision) in records
        .iter()
        .zip(["policy_denied", "authorizer_unavailable"])
    {
        assert_has(
            &record["shadow"],
            json!({ "live": "allow", "decision": decision, "rule": "entitled" }),
        );
    }

    deployment.set_policy(POLICY).await;
    authorizer.decide_by(|_| false);
    let record = record_of(&deployment.env, &pay(&agent, 5).await).await;
    assert_has(
        &record["shadow"],
        json!({ "live": "policy_denied", "decision": "policy_denied" }),
    );
    assert_eq!(
        authorizer.received_requests().len(),
        3,
        "both policies share one answer"
    );
}
