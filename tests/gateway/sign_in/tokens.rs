//! What an issued token stands for, and where it is and is not taken.

use super::*;

#[tokio::test]
async fn rules_and_servers_see_the_providers_person() {
    let policy = "rules: [{ name: own, effect: allow, tools: [read], when: { caller.roles: { contains: engineer }, claims.team: { eq: core } } }]";
    let fixture = SignInFixture::start(Store::Sqlite, policy, |_| {}).await;
    let set_team =
        |team| fixture.provider.state().people.get_mut("alice").unwrap()["team"] = json!(team);
    set_team("core");
    let tokens = fixture.sign_in("alice", json!({})).await;
    assert_eq!(fixture.call(&tokens, "read").await, "ok");
    let env = &fixture.deployment.env;
    assert_has(
        &last_decision(env),
        json!({ "issuer": env.issuer.url(), "user": "alice" }),
    );
    assert_eq!(env.upstream.last().claims()["sub"], "alice");

    set_team("sales");
    let renewed = fixture.refresh(&tokens).await.tokens();
    assert_eq!(fixture.call(&renewed, "read").await, "policy_denied");
}

#[tokio::test]
async fn only_an_access_token_opens_an_endpoint_and_the_issuers_own_still_do() {
    let fixture = start().await;
    let code = fixture.code_for(&fixture.client, "alice", json!({})).await;
    let tokens = fixture.client.redeem(&code, json!({})).await.tokens();
    assert_eq!(fixture.call(&tokens, "open").await, "ok");
    let refresh = tokens.refresh.clone().unwrap();
    let id_token = string_of(&fixture.provider.state().answers[0]["id_token"]);
    for token in [
        last_token(&fixture.deployment.env.upstream),
        refresh.replace("_rt_", "_at_"),
        refresh,
        format!("mcp_pep_at_{code}"),
        format!("mcp_pep_at_{}", fixture.client.id),
        id_token,
    ] {
        let agent = Agent {
            token,
            ..fixture.agent(&tokens)
        };
        assert_eq!(
            agent.call("open", json!({})).await.status,
            401,
            "{}",
            agent.token
        );
    }
    assert_eq!(
        fixture.deployment.default_agent().call_reason("open").await,
        "ok"
    );
}

#[tokio::test]
async fn the_consoles_api_takes_no_issued_token_even_of_an_admin() {
    let fixture = start().await;
    fixture
        .provider
        .set_roles("alice", &["engineer", "mcp-pep-admin"]);
    let tokens = fixture.sign_in("alice", json!({})).await;
    assert_eq!(fixture.deployment.admin().get("blocks").await.status, 200);
    for token in [tokens.access, tokens.refresh.unwrap()] {
        let user = ConsoleUser {
            token,
            ..fixture.deployment.admin()
        };
        assert_eq!(user.get("blocks").await.status, 401);
    }
    let path = fixture
        .client
        .authorize_path(json!({ "resource": format!("{PUBLIC_URL}/console") }));
    assert_redirected_error(&fixture.browser().get(&path).await, "invalid_target");
}

#[tokio::test]
async fn a_token_for_an_endpoint_of_several_servers_opens_only_that() {
    let fixture =
        start_with(|config| config["endpoints"] = json!({ "all": { "servers": ["s"] } })).await;
    let tools = ["read", "write"].map(|name| tool_definition(name, json!({})));
    let catalog = merged(default_catalog(), &json!({ "tools": tools }));
    let upstream = &fixture.deployment.env.upstream;
    upstream.respond_with(move |received| respond_from_catalog(&catalog, received));
    let resource = json!({ "resource": format!("{PUBLIC_URL}/all/mcp") });
    let tokens = fixture.sign_in("bob", resource).await;
    let agent = Agent {
        url: format!("{}/all/mcp", fixture.client.origin),
        ..fixture.agent(&tokens)
    };
    assert_eq!(agent.call_reason("s__read").await, "ok");
    assert_eq!(agent.call_reason("s__write").await, "insufficient_scope");
    let at_member = auth_outcome(&fixture.deployment.env, &fixture.agent(&tokens)).await;
    assert_eq!(at_member, "wrong_audience");
}

#[tokio::test]
async fn a_gateway_at_another_url_takes_nothing_though_it_shares_keys_and_store() {
    let fixture = start().await;
    let tokens = fixture.sign_in("alice", json!({})).await;
    let other = fixture
        .deployment
        .replica_with(json!({ "public_url": "https://other.test" }))
        .await;
    let agent = Agent {
        url: format!("{}/s/mcp", other.origin),
        ..fixture.agent(&tokens)
    };
    assert_eq!(agent.call("open", json!({})).await.status, 401);
    let client = OAuthClient {
        origin: other.origin.clone(),
        ..fixture.client.clone()
    };
    assert_error(
        &client.refresh(&tokens, json!({})).await,
        400,
        "invalid_grant",
    );
}

#[tokio::test]
async fn an_exchange_sends_the_providers_latest_access_token_and_never_the_gateways() {
    let exchange = MockServer::start().await;
    exchange.respond_with(|_| bearer_reply("exchanged", 600));
    let fixture = start_with(|config| {
        config["servers"]["s"]["credential"] = json!({ "exchange": {
            "token_url": format!("{}/token", exchange.origin),
            "client_id": APPLICATION,
            "client_secret": "secret",
            "resource": "https://server.test/mcp",
        } });
    })
    .await;
    let first = fixture.sign_in("alice", json!({})).await;
    assert_eq!(fixture.call(&first, "read").await, "ok");
    assert_eq!(last_token(&fixture.deployment.env.upstream), "exchanged");
    let second = fixture.refresh(&first).await.tokens();
    assert_eq!(fixture.call(&second, "read").await, "ok");

    // With no token of the provider's there is nothing to exchange.
    fixture.provider.state().answer_changes = Some(json!({ "access_token": null }));
    let third = fixture.sign_in("alice", json!({})).await;
    assert_ne!(fixture.call(&third, "read").await, "ok");
    let subjects: Vec<_> = exchange
        .received_requests()
        .iter()
        .map(|request| form_fields(request)["subject_token"].clone())
        .collect();
    assert_eq!(subjects, ["provider-access-0", "provider-access-1"]);
}
