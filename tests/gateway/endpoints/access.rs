//! Which tokens open an endpoint, and which of its members they then reach.

use super::*;

fn audience(name: &str) -> Value {
    json!({ "aud": format!("{PUBLIC_URL}/{name}/mcp") })
}

#[tokio::test]
async fn a_token_opens_only_the_place_that_it_is_for() {
    let fixture = Fixture::start(Stateless).await;
    assert_eq!(
        fixture
            .agent_at("all", audience("a"))
            .call_reason("a__work")
            .await,
        "unauthenticated"
    );
    assert_eq!(
        fixture
            .agent_at("a", audience("all"))
            .call_reason("work")
            .await,
        "unauthenticated"
    );
    assert!(fixture.a.mock.received_requests().is_empty());

    let claims = merged(audience("all"), &json!({ "roles": ["mcp-pep-admin"] }));
    assert_eq!(
        fixture
            .deployment
            .console_user_with(claims)
            .get("budgets")
            .await
            .status,
        401
    );
    assert_eq!(fixture.deployment.admin().get("budgets").await.status, 200);
}

#[tokio::test]
async fn a_server_without_a_path_is_reached_only_through_the_endpoint() {
    let fixture = Setup::new(Stateless)
        .await
        .server("a", json!({ "path": false }))
        .start()
        .await;
    assert_eq!(
        fixture
            .agent_at("a", json!({}))
            .call("work", json!({}))
            .await
            .status,
        404
    );
    assert_eq!(
        fixture.client(Stateless).await.outcome("a__work").await,
        "a"
    );
    for (name, status) in [("a", 404), ("b", 200), ("all", 200)] {
        let path = format!("/.well-known/oauth-protected-resource/{name}/mcp");
        assert_eq!(
            fixture.deployment.gateway.get(&path).await.status,
            status,
            "{name}"
        );
    }
}

async fn assert_a_is_out_of_reach(fixture: &Fixture) {
    for revision in REVISIONS {
        let client = fixture.client(revision).await;
        assert_eq!(client.tools().await, TOOLS_OF_B);
        assert_eq!(client.outcome("a__work").await, "policy_denied");
        let read = client.request("resources/read", json!({ "uri": "ui://a/page" }));
        assert_eq!(read.fetch().await.reason(), "policy_denied");
    }
    assert!(fixture.a.mock.received_requests().is_empty());
}

#[tokio::test]
async fn a_members_own_issuers_hold() {
    let other = Issuer::start().await;
    let mut setup = Setup::new(Sessions).await;
    let usual = setup.env.issuer.url().to_owned();
    setup.env.config["issuers"] = json!([{ "issuer": usual }, { "issuer": other.url() }]);
    let both = json!({ "issuers": [usual, other.url()] });
    let setup = setup
        .server("a", json!({ "issuers": [other.url()] }))
        .server("b", both.clone());
    let fixture = setup.endpoint(both).start().await;
    assert_a_is_out_of_reach(&fixture).await;

    let claims = fixture
        .deployment
        .env
        .claims(merged(audience("all"), &json!({ "iss": other.url() })));
    let agent = Agent {
        token: other.key.sign(&claims),
        ..fixture.agent("user-1")
    };
    assert_eq!(agent.call_reason("a__work").await, "ok");
}

#[tokio::test]
async fn a_members_own_dpop_holds_and_one_proof_serves_all_members() {
    let fixture = Setup::new(Sessions)
        .await
        .server("a", json!({ "dpop": "required" }))
        .start()
        .await;
    assert_a_is_out_of_reach(&fixture).await;

    let key = TestKey::new("client");
    let jwk = key.jwk();
    let thumbprint = sha256_base64url(format!(
        r#"{{"crv":"P-256","kty":"EC","x":{},"y":{}}}"#,
        jwk["x"], jwk["y"]
    ));
    let agent = fixture.agent_at("all", json!({ "cnf": { "jkt": thumbprint } }));
    let proof = key.sign_with_header(
        &json!({ "typ": "dpop+jwt", "kid": null, "jwk": jwk }),
        &json!({ "jti": "1", "htm": "POST", "htu": format!("{PUBLIC_URL}/all/mcp"), "iat": now(), "ath": sha256_base64url(&agent.token) }),
    );
    let mut headers = reqwest::header::HeaderMap::new();
    headers.insert(
        "authorization",
        format!("DPoP {}", agent.token).parse().unwrap(),
    );
    headers.insert("dpop", proof.parse().unwrap());
    let list = || {
        agent
            .modern("tools/list", json!({}))
            .headers(headers.clone())
            .fetch()
    };
    assert_eq!(
        strings_at(&list().await.json()["result"]["tools"], "name"),
        ALL_TOOLS
    );
    assert_eq!(list().await.status, 401, "a proof is good only once");
    assert!(!fixture.a.received_text().contains(&proof));
}
