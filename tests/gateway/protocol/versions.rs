use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_servers_word_on_versions_passes_unchanged() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    for (status, body) in [
        (
            400,
            r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32022,"message":"No.","data":{"supported":["2027-01-01"],"requested":"2026-07-28"}}}"#,
        ),
        (
            400,
            r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Server not initialized"}}"#,
        ),
        (
            200,
            r#"{"jsonrpc":"2.0","id":1,"result":{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{"listChanged":true}},"cacheScope":"public"}}"#,
        ),
    ] {
        env.upstream
            .respond_with(move |_| reply(status, "application/json", body));
        let response = agent.modern("server/discover", json!({})).fetch().await;
        assert_eq!((response.status, &*response.body), (status, body));
    }
    env.upstream.respond_with(default_response);
    for version in [
        "2024-11-05",
        "2025-03-26",
        "2025-06-18",
        LEGACY,
        "2099-01-01",
    ] {
        assert_eq!(
            agent.initialize(version).fetch().await.reason(),
            "ok",
            "{version}"
        );
    }
}

#[tokio::test]
async fn a_server_can_be_restricted_to_some_versions() {
    for allowed in [MODERN, LEGACY] {
        let mut env = TestEnv::new(ALLOW_ALL).await;
        env.config["servers"]["s"]["protocol_versions"] = json!([allowed]);
        let gateway = env.start().await;
        let agent = env.agent(&gateway, json!({}));
        for (version, request) in [
            (MODERN, agent.modern("server/discover", json!({}))),
            (MODERN, agent.modern("tools/call", json!({ "name": "t" }))),
            (LEGACY, agent.initialize(LEGACY)),
            (LEGACY, agent.legacy("tools/call", json!({ "name": "t" }))),
            ("2025-03-26", agent.initialize("2025-03-26")),
            (
                "2025-03-26",
                agent.raw(r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#),
            ),
            ("2025-03-26", agent.bare(reqwest::Method::GET)),
        ] {
            let response = request.fetch().await;
            let error = &response.json()["error"];
            let told = json!([
                response.status,
                error["code"],
                error["data"]["supported"],
                error["data"]["requested"]
            ]);
            let expected = if version == allowed {
                json!([200, null, null, null])
            } else {
                json!([400, -32022, [allowed], version])
            };
            assert_eq!(told, expected);
        }
        assert_eq!(env.upstream.received_requests().len(), 2);
    }
}

async fn serve_versions(allowed: &[&str]) -> (TestEnv, GatewayProcess) {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["s"]["protocol_versions"] = json!(allowed);
    let gateway = env.start().await;
    (env, gateway)
}

#[tokio::test]
async fn a_newer_proposal_is_lowered_to_an_allowed_version() {
    let (env, gateway) = serve_versions(&["2025-03-26", "2025-06-18"]).await;
    env.upstream.respond_with(|received| {
        received.result(json!({ "protocolVersion": received.json()["params"]["protocolVersion"] }))
    });
    let agent = env.agent(&gateway, json!({}));
    for (proposed, agreed) in [
        (LEGACY, "2025-06-18"),
        ("2099-01-01", "2025-06-18"),
        ("2025-04-01", "2025-03-26"),
        ("2025-03-26", "2025-03-26"),
    ] {
        let request = agent
            .initialize(proposed)
            .header("mcp-protocol-version", proposed);
        assert_eq!(
            request.fetch().await.json()["result"]["protocolVersion"],
            agreed
        );
        assert_eq!(
            env.upstream.last().header("mcp-protocol-version"),
            Some(agreed)
        );
    }
}

#[tokio::test]
async fn a_server_that_chooses_the_oldest_version_works_if_that_is_listed_and_is_named_if_not() {
    const OLDEST: &str = "2024-11-05";
    let handshake = async |allowed: &[&str]| {
        let (env, gateway) = serve_versions(allowed).await;
        env.upstream
            .respond_with(|received| received.result(json!({ "protocolVersion": OLDEST })));
        let response = env
            .agent(&gateway, json!({}))
            .initialize(LEGACY)
            .fetch()
            .await;
        (env, gateway, response)
    };
    let (_env, gateway, response) = handshake(&[LEGACY]).await;
    assert_eq!(response.reason(), "unsupported_version");
    assert_says(&response.body, &[OLDEST, "`protocol_versions`"]);
    gateway.wait_for_log(OLDEST).await;

    let (env, gateway, response) = handshake(&[OLDEST]).await;
    assert_eq!(response.reason(), "ok");
    let ping = || {
        env.agent(&gateway, json!({}))
            .raw(r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#)
    };
    for request in [ping(), ping().header("mcp-protocol-version", OLDEST)] {
        assert_eq!(request.fetch().await.reason(), "ok");
    }
}

#[tokio::test]
async fn a_session_may_omit_its_version_and_discovery_offers_only_allowed_ones() {
    let (env, gateway) = serve_versions(&[LEGACY, MODERN]).await;
    env.upstream.respond_with(|received| {
        let result = json!({ "supportedVersions": ["2099-01-01", MODERN] });
        with_header(received.result(result), "mcp-session-id", "one")
    });
    let agent = env.agent(&gateway, json!({}));
    let discovery = agent
        .modern("server/discover", json!({}))
        .fetch()
        .await
        .json();
    assert_eq!(discovery["result"]["supportedVersions"], json!([MODERN]));
    let session = Session::from(&agent, &agent.initialize(LEGACY).fetch().await);
    let ping = session.send(json!({ "id": 1, "method": "ping" }));
    assert_eq!(ping.fetch().await.reason(), "ok");
}

/// A client takes any answer to its probe but a result, a 401, a 403 or a 5xx for an older server.
#[tokio::test]
async fn no_refusal_of_a_handshake_looks_like_an_older_server() {
    let policy =
        format!("{ALLOW_ALL}\nrate_limits: [{{ name: l, rate: 1/day, per: [claims.tenant] }}]");
    let mut env = TestEnv::new(&policy).await;
    env.config["limits"] = json!({ "calls_per_caller": 1 });
    let gateway = env.start().await;
    let statuses = async |agent: Agent| {
        let discovery = agent.modern("server/discover", json!({})).fetch().await;
        [
            discovery.status,
            agent.initialize(LEGACY).fetch().await.status,
        ]
    };
    let busy = env.agent(&gateway, json!({ "tenant": "t" }));
    let _gate = env.upstream.stall_slow_calls();
    env.upstream.receive_slow_call(&busy, json!({})).await;
    assert_eq!(statuses(busy).await, [503; 2]);
    assert_eq!(
        statuses(env.agent(&gateway, json!({ "exp": 1 }))).await,
        [401; 2]
    );
    assert_eq!(
        statuses(env.agent(&gateway, json!({ "sub": "has-no-tenant" }))).await,
        [200; 2]
    );
    assert_eq!(env.upstream.received_requests().len(), 3);
}
