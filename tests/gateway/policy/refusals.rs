//! The shape of each refusal, and what is kept of a decision.

use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::support::*;

const POLICY: &str = "
rules:
  - { name: open, effect: allow, tools: [pay, scarce, t], prompts: [pay], methods: [acme/status] }
  - { name: scoped, effect: allow, tools: [scoped], scopes: [more] }
  - { name: ceiling, effect: deny, tools: [pay], prompts: [pay], when: { args.amount: { gt: 100 } }, message: Too much. }
rate_limits: [{ name: once, rate: 1/day, tools: [scarce] }]";

fn assert_refusal(response: &TestResponse, status: u16, code: i32, data: Value) {
    let message = response.json();
    assert_eq!(
        (response.status, &message["error"]["code"]),
        (status, &json!(code)),
        "{response:?}"
    );
    assert_eq!(
        (&message["jsonrpc"], &message["id"]),
        (&json!("2.0"), &json!(1))
    );
    assert_eq!(response.header("content-type"), Some("application/json"));
    assert!(response.refusal_text().ends_with('.'), "{response:?}");
    assert!(response.refusal()["call_id"].is_string());
    assert_eq!(merged(response.refusal(), &data), response.refusal());
}

#[tokio::test]
async fn the_policys_refusals() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    assert_eq!(agent.call_reason("scarce").await, "ok");
    for ask in [Agent::modern, Agent::legacy] {
        let call = |method, name, amount: Value| {
            ask(
                &agent,
                method,
                json!({ "name": name, "arguments": { "amount": amount } }),
            )
            .fetch()
        };
        let denied = call("tools/call", "pay", json!(101)).await;
        assert_refusal(
            &denied,
            200,
            -31403,
            json!({ "reason": "policy_denied", "action": "stop", "rule": "ceiling" }),
        );
        assert_eq!(denied.refusal_text(), "Too much.");
        let ungranted = call("tools/call", "unnamed", json!(1)).await;
        assert_refusal(
            &ungranted,
            200,
            -31403,
            json!({ "reason": "policy_denied", "rule": null }),
        );
        let lacking = call("tools/call", "scoped", json!(1)).await;
        assert_refusal(
            &lacking,
            403,
            -31401,
            json!({ "reason": "insufficient_scope", "action": "step_up" }),
        );

        let limited = call("tools/call", "scarce", json!(1)).await;
        assert_refusal(
            &limited,
            200,
            -31429,
            json!({ "reason": "rate_limited", "action": "retry", "rule": "once" }),
        );
        let seconds: u64 = limited.header("retry-after").unwrap().parse().unwrap();
        assert!((80_000..=86_400).contains(&seconds));
        assert!(
            limited.refusal()["retry_after_ms"]
                .as_u64()
                .unwrap()
                .abs_diff(seconds * 1000)
                <= 1000
        );

        let invalid = json!({ "reason": "invalid_arguments", "action": "fix_arguments", "argument": "amount" });
        assert_refusal(
            &call("prompts/get", "pay", json!("101")).await,
            200,
            -32602,
            invalid.clone(),
        );
        let tool = call("tools/call", "pay", json!("101")).await;
        assert_eq!(
            (tool.status, &tool.json()["result"]["isError"]),
            (200, &json!(true))
        );
        assert!(tool.refusal_text().contains("number"));
        assert_eq!(
            merged(tool.refusal(), &invalid),
            tool.json()["result"]["_meta"]["mcp-pep/refusal"]
        );
    }
    assert_eq!(
        agent.call("pay", json!({})).await.json()["result"]["resultType"],
        "complete"
    );
    assert_eq!(env.upstream.received_requests().len(), 1);
}

#[tokio::test]
async fn an_unknown_method_is_404_only_where_that_ends_no_session() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    for method in ["acme/other", "Tools/Call", "tools/execute"] {
        assert_refusal(
            &agent.modern(method, json!({})).fetch().await,
            404,
            -32601,
            json!({}),
        );
        assert_refusal(
            &agent.legacy(method, json!({})).fetch().await,
            200,
            -32601,
            json!({}),
        );
        assert_eq!(agent.notify(method, json!({})).fetch().await.status, 400);
    }
    assert_eq!(agent.bare(reqwest::Method::PUT).fetch().await.status, 405);
    assert_eq!(env.upstream.received_requests().len(), 0);
    assert_eq!(
        agent
            .modern("acme/status", json!({}))
            .fetch()
            .await
            .reason(),
        "ok"
    );
}

#[tokio::test]
async fn a_server_that_cannot_be_reached_is_safe_to_retry() {
    // Bound but not listening, so the port refuses connections and no other test can take it.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let mut env = TestEnv::new(POLICY).await;
    env.config["servers"]["s"]["url"] =
        json!(format!("http://{}/mcp", closed.local_addr().unwrap()));
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    let data = json!({ "reason": "upstream_unavailable", "action": "retry", "sent": false });
    assert_refusal(&agent.call("t", json!({})).await, 200, -31502, data);
    for request in [
        agent.initialize(LEGACY),
        agent.modern("server/discover", json!({})),
        agent.notify("notifications/initialized", json!({})),
        agent.bare(reqwest::Method::GET),
    ] {
        assert_eq!(request.fetch().await.status, 502);
    }
}

#[tokio::test]
async fn the_upstreams_challenge_stays_behind_and_its_other_errors_pass() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    for status in [401, 403] {
        env.upstream.respond_with(move |_| {
            with_header(
                reply(status, "text/plain", "inner"),
                "www-authenticate",
                "Bearer realm=inner",
            )
        });
        let response = agent.call("t", json!({})).await;
        assert_refusal(
            &response,
            200,
            -31502,
            json!({ "reason": "upstream_auth_failed", "action": "stop" }),
        );
        assert!(!format!("{response:?}").contains("inner"));
        assert_eq!(agent.initialize(LEGACY).fetch().await.status, 502);
    }
    let error = r#"{ "jsonrpc":"2.0", "id":1, "error":{"code":-32602,"message":"Unknown tool"} }"#;
    for (status, kind, body) in [
        (200, "application/json", error),
        (429, "application/json", error),
        (500, "application/json", error),
    ] {
        env.upstream
            .respond_with(move |_| reply(status, kind, body));
        for response in [
            agent.call("t", json!({})).await,
            agent.modern("tools/list", json!({})).fetch().await,
        ] {
            assert_eq!(
                (
                    response.status,
                    response.header("content-type"),
                    &*response.body
                ),
                (status, Some(kind), body)
            );
        }
    }
}

#[tokio::test]
async fn each_decision_is_one_line_with_no_token_or_argument_value() {
    let mut env = TestEnv::new(POLICY).await;
    env.config["log_level"] = json!("debug");
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    let expired = env.agent(&gateway, json!({ "exp": 1 }));
    for (agent, tool) in [
        (&agent, "t"),
        (&agent, "pay"),
        (&agent, "unnamed"),
        (&expired, "t"),
    ] {
        agent.call(tool, json!({ "amount": "private-value" })).await;
    }
    let trail = env.trail_text();
    assert_eq!(
        trail
            .lines()
            .filter(|line| line.contains(r#""decision":"#))
            .count(),
        4
    );
    let minted = env.upstream.last();
    let kept = trail + &gateway.log();
    for secret in [
        "private-value",
        &agent.token,
        &expired.token,
        minted.header("authorization").unwrap(),
    ] {
        assert!(
            !kept.contains(secret.rsplit('.').next().unwrap()),
            "{secret}"
        );
    }
}

#[tokio::test]
async fn an_allows_message_is_a_tool_error_that_a_model_can_act_on() {
    let policy =
        "rules: [{ name: mail, effect: allow, tools: t, only_args: to, message: Send only `to`. }]";
    let (env, gateway) = serve(policy).await;
    let agent = env.agent(&gateway, json!({}));
    let call = json!({ "name": "t", "arguments": { "to": "a", "bcc": "b" } });
    let response = agent.modern("tools/call", call).fetch().await;
    let result = &response.json()["result"];
    assert_eq!(result["isError"], true);
    assert!(
        result["content"][0]["text"]
            .as_str()
            .unwrap()
            .starts_with("Send only `to`.")
    );
    let expected =
        json!({ "reason": "invalid_arguments", "action": "fix_arguments", "rule": "mail" });
    assert_eq!(merged(response.refusal(), &expected), response.refusal());
}
