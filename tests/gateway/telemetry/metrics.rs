//! Metrics and logs.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn operations_and_decisions_are_counted() {
    let (env, gateway) = serve(PAYMENTS).await;
    let agent = env.agent(&gateway, json!({}));
    for amount in [5, 6, 2_000_000] {
        agent
            .call("issue_payment", json!({ "amount": amount }))
            .await;
    }
    env.upstream.respond_with(|_| reply(401, "text/plain", ""));
    assert_eq!(
        agent
            .call("issue_payment", json!({ "amount": 7 }))
            .await
            .status,
        200
    );
    let scraped = scrape_metrics(&gateway).await;
    let tool = [
        ("server", "s"),
        ("mcp_method_name", "tools/call"),
        ("gen_ai_tool_name", "issue_payment"),
    ];
    let expected: [(_, &[_], _); 10] = [
        ("mcp_server_operation_duration_seconds_count", &tool, 4.0),
        ("mcp_client_operation_duration_seconds_count", &tool, 3.0),
        (
            "mcp_server_operation_duration_seconds_count",
            &[("error_type", "policy_denied")],
            1.0,
        ),
        (
            "mcp_server_operation_duration_seconds_count",
            &[("error_type", "upstream_auth_failed")],
            1.0,
        ),
        ("mcp_pep_overhead_seconds_count", &[("server", "s")], 3.0),
        (
            "mcp_pep_decisions_total",
            &[("server", "s"), ("decision", "allow"), ("rule", "pay")],
            3.0,
        ),
        (
            "mcp_pep_decisions_total",
            &[
                ("decision", "deny"),
                ("rule", "ceiling"),
                ("reason", "policy_denied"),
            ],
            1.0,
        ),
        (
            "mcp_pep_key_fetches_total",
            &[("issuer", env.issuer.url()), ("result", "ok")],
            1.0,
        ),
        ("mcp_pep_audit_healthy", &[], 1.0),
        ("mcp_pep_ready", &[], 1.0),
    ];
    for (name, labels, value) in expected {
        assert_eq!(
            metric(&scraped, name, labels),
            Some(value),
            "{name} {labels:?} in\n{scraped}"
        );
    }
    let buckets = scraped
        .lines()
        .filter(|line| line.starts_with("mcp_server_operation_duration_seconds_bucket"));
    let bounds = buckets.map(|line| {
        line.split("le=\"")
            .nth(1)
            .unwrap()
            .split('"')
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
    });
    let conventional = [
        0.01,
        0.02,
        0.05,
        0.1,
        0.2,
        0.5,
        1.0,
        2.0,
        5.0,
        10.0,
        30.0,
        60.0,
        120.0,
        300.0,
        f64::INFINITY,
    ];
    assert_eq!(bounds.take(15).collect::<Vec<_>>(), conventional);
    assert_eq!(
        http()
            .get(format!("{}/metrics", gateway.origin))
            .fetch()
            .await
            .status,
        404
    );
}

#[tokio::test]
async fn reloads_the_policy_digest_and_open_streams_are_shown() {
    let (env, gateway) = serve(PAYMENTS).await;
    for policy in [ALLOW_ALL, "rules: 5"] {
        env.write("policy.yaml", policy);
        gateway.reload().await.ok();
    }
    let _open = env.upstream.stream_next();
    let stream = env
        .agent(&gateway, json!({}))
        .modern("tools/call", json!({ "name": "work" }))
        .stream()
        .await;
    let scraped = scrape_metrics(&gateway).await;
    for result in ["ok", "error"] {
        assert_eq!(
            metric(&scraped, "mcp_pep_reloads_total", &[("result", result)]),
            Some(1.0)
        );
    }
    assert_eq!(metric(&scraped, "mcp_pep_last_reload_ok", &[]), Some(0.0));
    assert_eq!(
        metric(
            &scraped,
            "mcp_pep_policy",
            &[("digest", &hex(sha256(ALLOW_ALL)))]
        ),
        Some(1.0)
    );
    assert_eq!(
        metric(
            &scraped,
            "mcp_pep_policy",
            &[("digest", &hex(sha256(PAYMENTS)))]
        ),
        None
    );
    assert_eq!(metric(&scraped, "mcp_pep_open_streams", &[]), Some(1.0));
    drop(stream);
    let closed = async || {
        metric(&scrape_metrics(&gateway).await, "mcp_pep_open_streams", &[])
            .filter(|open| *open == 0.0)
    };
    eventually("the stream to close", closed).await;
}

#[tokio::test]
async fn callers_and_upstreams_cannot_grow_the_label_sets() {
    let policy = r#"rules: [{ name: some, effect: allow, tools: ["get_*"], prompts: ["*"], resources: ["*"], methods: ["acme/*"] }]"#;
    let (env, gateway) = serve(policy).await;
    let mut series = Vec::new();
    for n in 0..4 {
        let error =
            json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": 100 + n, "message": "no" } });
        env.upstream
            .respond_with(move |_| reply(200, "application/json", error.to_string()));
        let agent = env.agent(
            &gateway,
            json!({ "sub": format!("u{n}"), "client_id": format!("c{n}") }),
        );
        let requests = [
            agent.legacy("tools/call", json!({ "name": format!("get_{n}") })),
            agent.legacy("tools/call", json!({ "name": format!("put_{n}") })),
            agent.legacy("prompts/get", json!({ "name": format!("p{n}") })),
            agent.legacy("resources/read", json!({ "uri": format!("s{n}://r/{n}") })),
            agent.legacy(&format!("acme/{n}"), json!({})),
            agent.legacy(&format!("other/{n}"), json!({})),
            agent.legacy(
                "initialize",
                json!({ "protocolVersion": format!("2025-01-0{n}") }),
            ),
            agent.bare(format!("VERB{n}").parse().unwrap()),
            agent.http.post(format!("{}/path-{n}", gateway.origin)),
            env.agent(&gateway, json!({ "iss": format!("https://{n}.test") }))
                .legacy("ping", json!({})),
        ];
        for request in requests {
            request.fetch().await;
        }
        env.upstream
            .respond_with(move |_| reply(500 + n, "text/plain", ""));
        agent.call("get_status", json!({})).await;
        let scraped = scrape_metrics(&gateway).await;
        assert_eq!(
            metric(&scraped, "mcp_pep_decisions_total", &[]),
            Some(f64::from(n + 1) * 10.0)
        );
        series.push(scraped.lines().count());
    }
    assert_eq!(series, [series[0]; 4]);
}

#[tokio::test]
async fn the_log_is_json_has_no_line_for_a_call_and_obeys_its_level() {
    let (mut env, mut gateway) = serve(PAYMENTS).await;
    let agent = env.agent(&gateway, json!({}));
    for amount in [5, 2_000_000].repeat(10) {
        agent
            .call("issue_payment", json!({ "amount": amount }))
            .await;
    }
    env.config["log_level"] = json!("error");
    env.save();
    gateway.signal(rustix::process::Signal::HUP);
    wait_for_records(&env, &["--type", "reload"], 1).await;
    env.write("policy.yaml", "rules: 5");
    gateway.reload().await.unwrap_err();
    stop_cleanly(&mut gateway).await;
    let lines: Vec<Value> = gateway
        .log()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        lines
            .iter()
            .all(|line| line["timestamp"].is_string() && line["message"].is_string())
    );
    assert_eq!(
        lines
            .iter()
            .map(|line| line["level"].as_str().unwrap())
            .collect::<Vec<_>>(),
        ["INFO", "ERROR"]
    );
}
