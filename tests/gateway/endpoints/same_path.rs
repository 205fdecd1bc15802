//! A call through an endpoint meets all that it would at the server's own address.

use super::*;

async fn own_client(fixture: &Fixture) -> Client {
    Client::connect(fixture.agent_at("a", json!({})), Stateless).await
}

#[tokio::test]
async fn the_members_policy_decides_and_the_record_names_the_endpoint() {
    for (client, members) in PAIRS {
        let ceiling =
            "  - { name: ceiling, effect: deny, tools: pay, when: { args.amount: { gt: 10 } } }";
        let fixture = Setup::new(members).await.policy("a", ceiling).start().await;
        let client = fixture.client(client).await;
        let refused = client.call("a__pay", json!({ "amount": 11 })).await;
        assert_eq!(refused.reason(), "policy_denied");
        assert_eq!(
            client
                .call("a__pay", json!({ "amount": 10 }))
                .await
                .reason(),
            "ok"
        );
        assert_eq!(
            client
                .call("b__pay", json!({ "amount": 11 }))
                .await
                .reason(),
            "ok"
        );
        assert_eq!(fixture.a.calls_run(), 1);

        let records = eventually("the record", async || {
            let mut records = fixture.deployment.records(&[]).await;
            records.retain(|record| record["call_id"] == refused.refusal()["call_id"]);
            (!records.is_empty()).then_some(records)
        })
        .await;
        assert_eq!(records.len(), 1);
        assert_has(
            &records[0],
            json!({ "server": "a", "endpoint": "all", "tool": "pay", "rule": "ceiling" }),
        );
    }
}

#[tokio::test]
async fn a_budget_and_a_rate_limit_are_shared_with_the_servers_own_path() {
    let limits = format!("{DAILY}\nrate_limits: [{{ name: twice, rate: 2/day, tools: work }}]");
    for revision in REVISIONS {
        let fixture = Setup::new(Stateless)
            .await
            .policy("a", &limits)
            .start()
            .await;
        let client = fixture.client(revision).await;
        let own = own_client(&fixture).await;
        let amount = json!({ "amount": 120_000 });
        assert_eq!(own.call("pay", amount.clone()).await.reason(), "ok");
        assert_eq!(client.call("a__pay", amount.clone()).await.reason(), "ok");
        assert_eq!(
            client.call("a__pay", amount).await.reason(),
            "budget_exhausted"
        );
        assert_eq!(fixture.deployment.spent().await, ["240000"]);

        assert_eq!(own.outcome("work").await, "a");
        assert_eq!(client.outcome("a__work").await, "a");
        assert_eq!(client.outcome("a__work").await, "rate_limited");
        assert_eq!(client.outcome("b__work").await, "b");
    }
}

#[tokio::test]
async fn an_approval_lets_one_call_run_at_one_member() {
    let rule = format!("  - {{ name: held, effect: require_approval, tools: pay, {MANAGERS} }}");
    for (client, members) in PAIRS {
        let fixture = Setup::new(members)
            .await
            .policy("a", &rule)
            .policy("b", &rule)
            .start()
            .await;
        let client = fixture.client(client).await;
        let id = pending_approval_id(client.call("a__pay", json!({})).await);
        fixture.deployment.manager().approve(&id).await;
        assert_eq!(client.outcome("b__pay").await, "approval_pending");
        assert_eq!(client.outcome("a__pay").await, "a");
        assert_eq!(client.outcome("a__pay").await, "approval_pending");
    }
}

#[tokio::test]
async fn a_label_from_one_member_holds_at_another_and_at_its_own_path() {
    let rule = "  - { name: no-pay, effect: deny, tools: pay, when: { caller.labels: { contains: untrusted } } }";
    let setup = Setup::new(Stateless).await.policy("a", rule);
    let fixture = setup
        .policy("b", "labels: [{ name: untrusted, tools: work }]")
        .start()
        .await;
    let client = fixture.client(Sessions).await;
    assert_eq!(client.outcome("a__pay").await, "a");
    assert_eq!(client.outcome("b__work").await, "b");
    assert_eq!(client.outcome("a__pay").await, "policy_denied");
    assert_eq!(
        own_client(&fixture).await.outcome("pay").await,
        "policy_denied"
    );
}

#[tokio::test]
async fn results_are_edited() {
    for (client, members) in PAIRS {
        let results = "results: [{ name: no-ssn, tools: work, remove: [result..ssn] }]";
        let fixture = Setup::new(members).await.policy("a", results).start().await;
        fixture.a.answer_with(
            "tools/call",
            json!({ "content": [], "structuredContent": { "ssn": "synthetic", "age": 40 } }),
        );
        let result = fixture
            .client(client)
            .await
            .result("tools/call", json!({ "name": "a__work" }))
            .await;
        assert_eq!(result["structuredContent"], json!({ "age": 40 }));
    }
}

#[tokio::test]
async fn a_tool_that_differs_from_its_pin_costs_only_itself_and_clients_are_told() {
    for (client, members) in PAIRS {
        let setup = Setup::new(members)
            .await
            .server("a", json!({ "pins": "a.lock.json" }));
        setup.env.save();
        stdout_of(
            &setup.env,
            &[
                "pin",
                "--server",
                "a",
                "--yes",
                "--by",
                "synthetic-reviewer",
            ],
        )
        .await;
        let fixture = setup.start().await;
        let client = fixture.client(client).await;
        assert_eq!(client.outcome("a__pay").await, "a");
        let mut stream = client.listen().await;

        fixture.a.set_tools(json!([
            tool("work"),
            merged(tool("pay"), &json!({ "description": "Changed." }))
        ]));
        assert_eq!(client.tools().await, ["a__work", "b__work", "b__pay"]);
        stream.until(TOOLS_CHANGED).await;
        assert_eq!(client.outcome("a__pay").await, "definition_changed");
        assert_eq!(client.outcome("a__work").await, "a");
    }
}

#[tokio::test]
async fn a_block_refuses_calls_and_lists_and_ends_the_stream() {
    for revision in REVISIONS {
        let fixture = Fixture::start(Sessions).await;
        let client = fixture.client(revision).await;
        let mut stream = client.listen().await;
        add_block(&fixture.deployment, "user", "user-1").await;
        while stream.next().await.is_some() {}
        assert_eq!(client.outcome("a__work").await, "policy_denied");
        assert_eq!(
            client
                .request("tools/list", json!({}))
                .fetch()
                .await
                .reason(),
            "policy_denied"
        );
        assert_eq!(
            fixture
                .other_client(revision)
                .await
                .outcome("a__work")
                .await,
            "a"
        );
    }
}

#[tokio::test]
async fn a_step_up_names_the_endpoints_metadata_and_keeps_the_session() {
    for (client, members) in PAIRS {
        let setup = Setup::new(members).await;
        setup.env.write(
            "a.yaml",
            "rules: [{ name: pay, effect: allow, tools: pay, scopes: [write] }]",
        );
        let fixture = setup.start().await;
        let client = fixture.client(client).await;
        let refused = client.call("a__pay", json!({})).await;
        assert_eq!(
            (refused.status, refused.reason().as_str()),
            (403, "insufficient_scope")
        );
        assert_says(
            refused.header("www-authenticate").unwrap(),
            &["write", "oauth-protected-resource/all/mcp"],
        );
        let stepped_up = client.with_agent(fixture.agent_at("all", json!({ "scope": "write" })));
        assert_eq!(stepped_up.outcome("a__pay").await, "a");
    }
}

#[tokio::test]
async fn a_call_that_is_given_up_during_a_members_handshake_has_a_record() {
    let fixture = Fixture::start(Sessions).await;
    fixture.a.set_hung(true);
    let client = fixture.client(Stateless).await;
    let call = client.request("tools/call", json!({ "name": "a__work" }));
    let given_up = call.timeout(std::time::Duration::from_secs(1)).send().await;
    assert!(given_up.is_err());
    let record = eventually("the call's record", async || {
        let records = fixture.deployment.records(&[]).await;
        records
            .into_iter()
            .find(|record| record["method"] == "tools/call")
    })
    .await;
    assert_eq!(record["reason"], "hang_up");
    assert_eq!(fixture.a.calls_run(), 0);
}
