//! Firewalls and load balancers, which answer in the server's place.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

const PAGE: &str = "<html><body>Request blocked: reference 7731</body></html>";

#[tokio::test]
async fn the_gateway_names_itself_to_servers_and_issuers() {
    let (mut env, gateway) = serve(ALLOW_ALL).await;
    env.upstream
        .respond_with(|received| match received.header("user-agent") {
            Some(_) => respond_from_catalog(&default_catalog(), received),
            None => reply(403, "text/html", PAGE),
        });
    let call = async |env: &TestEnv| {
        let request = env
            .agent(&gateway, json!({}))
            .modern("tools/call", json!({ "name": "work" }));
        let response = request.header("user-agent", "client/1").fetch().await;
        assert_eq!(response.reason(), "ok");
        env.upstream.last().header("user-agent").unwrap().to_owned()
    };
    let own = format!("mcp-pep/{}", env!("CARGO_PKG_VERSION"));
    assert_eq!(call(&env).await, own);
    assert_eq!(env.issuer.mock.last().header("user-agent"), Some(&*own));
    let url = format!("{}/mcp", env.upstream.origin);
    stdout_of(&env, &["init", "--upstream", &url, "--dir", "new"]).await;

    for (key, value, expected) in [
        ("pass_headers", json!(["User-Agent"]), "client/1"),
        ("headers", json!({ "User-Agent": "acme/2" }), "acme/2"),
    ] {
        env.config["servers"]["s"][key] = value;
        env.save();
        gateway.reload().await.unwrap();
        assert_eq!(call(&env).await, expected);
    }
}

#[tokio::test]
async fn only_a_compressed_answer_is_refused_for_its_content_encoding() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    for (coding, is_compressed) in [
        ("Identity", false),
        ("UTF-8", false),
        ("", false),
        ("GZIP", true),
        ("identity, br", true),
    ] {
        env.upstream.respond_with(move |received| {
            let response = respond_from_catalog(&default_catalog(), received);
            with_header(response, "content-encoding", coding)
        });
        let response = agent.call("work", json!({})).await;
        if is_compressed {
            assert_says(&response.body, &["turn compression off"]);
        } else {
            assert_eq!(response.reason(), "ok", "{coding}");
        }
    }
}

#[tokio::test]
async fn an_answer_that_is_not_mcp_is_a_refusal_with_its_cause() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    let long_page = PAGE.repeat(4000);
    let api_error = r#"{"error":{"code":403,"message":"reference 7731"}}"#;
    for (status, kind, body, cause) in [
        (403, "text/html", PAGE, "an HTML page"),
        (200, "Text/HTML; charset=utf-8", PAGE, "an HTML page"),
        (406, "text/html", PAGE, "an HTML page"),
        (503, "text/html", &long_page, "an HTML page"),
        (200, "text/html", &long_page, "an HTML page"),
        (502, "text/plain", "reference 7731", "no MCP message"),
        (504, "text/plain", "", "no MCP message"),
        (403, "application/json", api_error, "no MCP message"),
        (200, "application/json", r#"{"up":7731}"#, "no MCP message"),
        (302, "text/html", PAGE, "a redirect"),
    ] {
        let body = body.to_owned();
        env.upstream.respond_with(move |_| {
            with_header(reply(status, kind, body.clone()), "server", "shield")
        });
        for (request, expected_status) in [
            (agent.modern("tools/call", json!({ "name": "t" })), 200),
            (agent.legacy("tools/list", json!({})), 200),
            (agent.modern("server/discover", json!({})), 502),
            (agent.initialize(LEGACY), 502),
        ] {
            let response = request.fetch().await;
            assert_has(
                &response.refusal(),
                json!({ "reason": "upstream_unavailable", "status": status }),
            );
            assert_eq!(response.status, expected_status);
            let message = string_of(&response.json()["error"]["message"]);
            assert_says(&message, &[&format!("HTTP {status}"), cause]);
            assert!(!message.contains("7731") && response.header("server").is_none());
        }
        let line = gateway.wait_for_log(&format!("HTTP {status}")).await;
        assert_says(&line, &["not MCP", r#""answered_by":"shield""#]);
    }
    assert!(!gateway.log().contains("reference"));
}

#[tokio::test]
async fn a_page_is_no_stream_and_accepts_no_notification() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    env.upstream.respond_with(|_| {
        let chunks = futures_util::stream::iter([Ok::<_, std::io::Error>(PAGE)]);
        reply(200, "text/html", axum::body::Body::from_stream(chunks))
    });
    let subscription = json!({ "notifications": { "toolsListChanged": true } });
    for request in [
        agent.bare(Method::GET),
        agent.notify("notifications/initialized", json!({})),
        agent.modern("subscriptions/listen", subscription),
    ] {
        assert_eq!(request.fetch().await.reason(), "upstream_unavailable");
    }
}

#[tokio::test]
async fn a_balancers_retry_after_reaches_the_caller() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    env.upstream
        .respond_with(|_| with_header(reply(429, "text/html", PAGE), "retry-after", "7"));
    let response = env.agent(&gateway, json!({})).call("t", json!({})).await;
    assert_eq!(response.header("retry-after"), Some("7"));
    assert_has(
        &response.refusal(),
        json!({ "status": 429, "retry_after_ms": 7000 }),
    );
}

#[tokio::test]
async fn what_tells_a_client_of_the_revision_or_the_session_passes() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    let error = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"No."}}"#;
    for (status, kind, body) in [
        (400, "text/plain", "Missing session ID"),
        (400, "text/html", PAGE),
        (404, "text/html", PAGE),
        (404, "text/plain", ""),
        (405, "text/html", PAGE),
        (422, "text/plain", "Expected an initialize request"),
        (403, "application/json", error),
    ] {
        env.upstream
            .respond_with(move |_| reply(status, kind, body));
        for request in [
            agent.modern("server/discover", json!({})),
            agent.bare(Method::DELETE),
        ] {
            let response = request.fetch().await;
            assert_eq!((response.status, &*response.body), (status, body));
        }
        let call = agent.legacy("tools/call", json!({ "name": "t" }));
        let response = call.fetch().await;
        let servers_text = response.body.split("\n\nmcp-pep: ").next().unwrap();
        assert_eq!((response.status, servers_text), (status, body));
    }
}

#[tokio::test]
async fn a_rejected_call_that_named_no_session_is_told_how_to_open_one() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    let params = json!({ "name": "t" });
    for (status, body) in [(400, "Bad Request"), (400, ""), (422, "Unexpected message")] {
        env.upstream
            .respond_with(move |_| reply(status, "text/plain", body));
        for (request, advice) in [
            (
                agent.legacy("tools/call", params.clone()),
                "Send `initialize` first",
            ),
            (agent.modern("tools/call", params.clone()), "`endpoints`"),
        ] {
            let response = request.fetch().await;
            assert_eq!(response.status, status);
            assert!(response.body.starts_with(body), "{response:?}");
            assert_says(&response.body, &[advice, "(Call id: "]);
        }
    }
}

#[tokio::test]
async fn a_json_rpc_error_and_a_rejection_in_a_session_get_no_advice() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    let call = || agent.legacy("tools/call", json!({ "name": "t" }));
    let error = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"No session."}}"#;
    for kind in ["application/json", "text/plain"] {
        env.upstream.respond_with(move |_| reply(400, kind, error));
        assert_eq!(call().fetch().await.body, error);
    }

    env.upstream.respond_with(|received| {
        with_header(default_response(received), "mcp-session-id", "inner")
    });
    let opened = agent.initialize(LEGACY).fetch().await;
    env.upstream
        .respond_with(|_| reply(400, "text/plain", "Bad Request"));
    let in_session = call().header("mcp-session-id", opened.header("mcp-session-id").unwrap());
    assert_eq!(in_session.fetch().await.body, "Bad Request");
}

#[tokio::test]
async fn init_says_that_it_met_a_page() {
    let env = TestEnv::new(ALLOW_ALL).await;
    env.upstream.respond_with(|_| reply(403, "text/html", PAGE));
    let url = format!("{}/mcp", env.upstream.origin);
    assert_says(
        &stderr_of_failure(&env, &["init", "--upstream", &url]).await,
        &["403", "an HTML page"],
    );
}
