use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_servers_word_on_versions_passes_unchanged() {
    let (world, gateway) = serve(ALLOW_ALL).await;
    let agent = world.agent(&gateway, json!({}));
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
            r#"{"jsonrpc":"2.0","id":1,"result":{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"cacheScope":"public"}}"#,
        ),
    ] {
        world
            .upstream
            .answer(move |_| reply(status, "application/json", body));
        let answer = agent.modern("server/discover", json!({})).answer().await;
        assert_eq!((answer.status, &*answer.body), (status, body));
    }
    world.upstream.answer(usual_answer);
    for version in [
        "2024-11-05",
        "2025-03-26",
        "2025-06-18",
        LEGACY,
        "2099-01-01",
    ] {
        assert_eq!(
            agent.initialize(version).answer().await.reason(),
            "ok",
            "{version}"
        );
    }
}

#[tokio::test]
async fn a_server_can_be_restricted_to_some_versions() {
    for allowed in [MODERN, LEGACY] {
        let mut world = World::new(ALLOW_ALL).await;
        world.config["servers"]["s"]["protocol_versions"] = json!([allowed]);
        let gateway = world.start().await;
        let agent = world.agent(&gateway, json!({}));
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
            let answer = request.answer().await;
            let error = &answer.json()["error"];
            let told = json!([
                answer.status,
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
        assert_eq!(world.upstream.seen().len(), 2);
    }
}

/// A client takes any answer to its probe but a result, a 401, a 403 or a 5xx for an older server.
#[tokio::test]
async fn no_refusal_of_a_handshake_looks_like_an_older_server() {
    let policy =
        format!("{ALLOW_ALL}\nrate_limits: [{{ name: l, rate: 1/day, per: [claims.tenant] }}]");
    let mut world = World::new(&policy).await;
    world.config["limits"] = json!({ "calls_per_caller": 1 });
    let gateway = world.start().await;
    let statuses = async |agent: Agent| {
        let discovery = agent.modern("server/discover", json!({})).answer().await;
        [
            discovery.status,
            agent.initialize(LEGACY).answer().await.status,
        ]
    };
    let (busy, _gate) = (
        world.agent(&gateway, json!({ "tenant": "t" })),
        world.upstream.stall_slow_calls(),
    );
    world.upstream.receive_slow_call(&busy, json!({})).await;
    assert_eq!(statuses(busy).await, [503; 2]);
    assert_eq!(
        statuses(world.agent(&gateway, json!({ "exp": 1 }))).await,
        [401; 2]
    );
    assert_eq!(
        statuses(world.agent(&gateway, json!({ "sub": "has-no-tenant" }))).await,
        [200; 2]
    );
    assert_eq!(world.upstream.seen().len(), 3);
}
