//! Each incident is caused, and then answered from the commands and the exported spans alone.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_large_payment_is_traced_to_its_people_its_rule_and_its_result() {
    let env = TestEnv::new(PAYMENTS).await;
    let (collector, mut gateway) = Collector::start_with_gateway(&env).await;
    let agent = env.agent(
        &gateway,
        json!({ "sub": "clerk-7", "client_id": "erp", "act": { "sub": "payables-agent" } }),
    );
    for amount in [250_000, 25_000] {
        assert_eq!(
            agent
                .call(
                    "issue_payment",
                    json!({ "amount": amount, "supplier": "s-9" })
                )
                .await
                .reason(),
            "ok"
        );
    }
    let (span, _) = collector.call(0).await;
    // The policy has changed by the time that anyone asks.
    env.write("policy.yaml", ALLOW_ALL);
    gateway.reload().await.unwrap();
    stop_cleanly(&mut gateway).await;

    let found = wait_for_records(
        &env,
        &[
            "--since",
            "1h",
            "--tool",
            "issue_payment",
            "--arg",
            "amount=250000",
        ],
        2,
    )
    .await;
    let call_id = found[0]["call_id"].as_str().unwrap();
    assert_eq!(attributes(&span.attributes)["mcp_pep.call_id"], call_id);
    let story = shown_fields(&stdout_of(&env, &["audit", "show", call_id]).await);
    assert_has(
        &story,
        json!({
            "User": "clerk-7", "Client": "erp", "Agent": "payables-agent", "Issuer": env.issuer.url(),
            "Decision": "allow", "Rule": "pay", "Trace": hex(&span.trace_id), "Policy": hex(sha256(PAYMENTS)),
        }),
    );
    assert!(
        story["Outcome"].as_str().unwrap().starts_with("result in "),
        "{story}"
    );
    assert_eq!(
        std::fs::read_to_string(env.path(story["Its text"].as_str().unwrap())).unwrap(),
        PAYMENTS
    );
    verify_trail(&env).await;
}

/// The lines of `audit show`, by their labels.
fn shown_fields(shown: &str) -> Value {
    shown
        .lines()
        .filter_map(|line| line.split_once("  "))
        .map(|(label, text)| (label, text.trim()))
        .collect()
}

#[tokio::test]
async fn a_token_at_the_wrong_server_names_its_audience_and_issuer() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let elsewhere = "https://gateway.test/other/mcp";
    let response = env
        .agent(&gateway, json!({ "aud": elsewhere }))
        .call("work", json!({}))
        .await;
    assert_eq!(response.status, 401);
    env.agent(&gateway, json!({ "iss": "https://staging.test" }))
        .call("work", json!({}))
        .await;

    let table = stdout_of(&env, &["audit", "search", "--decision", "unauthenticated"]).await;
    let rows: Vec<_> = table.lines().collect();
    assert_says(
        rows[1],
        &["wrong_audience", "unverified", elsewhere, env.issuer.url()],
    );
    assert_says(
        rows[2],
        &["unknown_issuer", "unverified", "iss=https://staging.test"],
    );
    let story = shown_fields(
        &stdout_of(
            &env,
            &[
                "audit",
                "show",
                response.refusal()["call_id"].as_str().unwrap(),
            ],
        )
        .await,
    );
    assert_says(
        story["Detail"].as_str().unwrap(),
        &["https://gateway.test/s/mcp"],
    );
    assert_says(story["Unverified"].as_str().unwrap(), &[elsewhere]);
    assert_eq!(story["User"], Value::Null);
}

#[tokio::test]
async fn failures_after_an_upgrade_name_the_protocol_and_the_client() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["s"]["protocol_versions"] = json!([MODERN, LEGACY]);
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({ "client_id": "desk" }));
    make_calls(&agent, 1).await;
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "old-desk", "version": "0.9" } });
    assert_eq!(
        agent.legacy("initialize", hello).fetch().await.reason(),
        "unsupported_version"
    );
    let table = stdout_of(
        &env,
        &["audit", "search", "--decision", "unsupported_version"],
    )
    .await;
    assert_says(
        &table,
        &[
            "protocol=2025-06-18",
            "client=desk",
            "client_name=old-desk",
            "client_version=0.9",
        ],
    );

    // Where the server itself turns a version down, the call was allowed and its outcome is the failure.
    let error =
        json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": -32022, "message": "unsupported" } });
    env.upstream
        .respond_with(move |_| reply(400, "application/json", error.to_string()));
    let meta =
        json!({ "io.modelcontextprotocol/clientInfo": { "name": "new-desk", "version": "2.0" } });
    agent
        .modern("tools/call", json!({ "name": "work", "_meta": meta }))
        .fetch()
        .await;
    let failed = wait_for_records(&env, &["--outcome", "error"], 2).await;
    assert_has(
        &failed[0],
        json!({ "protocol": MODERN, "client": "desk", "client_name": "new-desk", "client_version": "2.0" }),
    );
    assert_eq!(failed[1]["code"], -32022);
}

#[tokio::test]
async fn a_slow_tool_is_slow_in_the_upstreams_span() {
    const DELAY: Duration = Duration::from_millis(200);
    let env = TestEnv::new(ALLOW_ALL).await;
    let (collector, gateway) = Collector::start_with_gateway(&env).await;
    let agent = env.agent(&gateway, json!({}));
    make_calls(&agent, 1).await;
    env.upstream.respond_with_async(|received| async move {
        tokio::time::sleep(DELAY).await;
        default_response(&received)
    });
    agent.call("slow", json!({})).await;

    // The delay is a floor that the upstream itself sets, so no load on the machine can undercut it.
    let (server, client) = collector.call(1).await;
    let client = client.unwrap();
    assert!(client.end_time_unix_nano - client.start_time_unix_nano >= DELAY.as_nanos() as u64);
    assert!(server.start_time_unix_nano <= client.start_time_unix_nano);
    assert!(client.end_time_unix_nano <= server.end_time_unix_nano);
    let outcome = &wait_for_records(&env, &["--trace", &hex(&server.trace_id)], 2).await[1];
    let micros = |key: &str| u128::from(outcome[key].as_u64().unwrap());
    assert!(
        DELAY.as_micros() <= micros("upstream_us") && micros("upstream_us") < micros("duration_us")
    );
}

#[tokio::test]
async fn a_wait_in_the_gateway_is_not_in_the_upstreams_span() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["issuers"] =
        json!([{ "issuer": env.issuer.url(), "jwks_url": format!("{}/keys", env.issuer.url()) }]);
    let (release, released) = tokio::sync::watch::channel(false);
    let key_set = json!({ "keys": [env.issuer.key.jwk()] }).to_string();
    env.issuer.mock.respond_with_async(move |_| {
        let mut released = released.clone();
        let key_set = key_set.clone();
        async move {
            released.wait_for(|released| *released).await.ok();
            reply(200, "application/json", key_set)
        }
    });
    let (collector, gateway) = Collector::start_with_gateway(&env).await;
    let waiting = env.agent(&gateway, json!({}));
    let (response, released_at) = tokio::join!(waiting.call("work", json!({})), async {
        let is_connected = async || {
            metric(
                &scrape_metrics(&gateway).await,
                "mcp_pep_open_connections",
                &[],
            )
            .filter(|open| *open > 0.0)
        };
        eventually("the call to arrive", is_connected).await;
        let now = jiff::Timestamp::now().as_nanosecond() as u64;
        release.send_replace(true);
        now
    });
    assert_eq!(response.reason(), "ok");

    let (_, client) = collector.call(0).await;
    assert!(
        client.unwrap().start_time_unix_nano >= released_at,
        "the wait for keys is not the upstream's"
    );
}
