//! Each way to connect, and to disconnect.

use base64::Engine;
use reqwest::Method;

use super::*;

#[tokio::test]
async fn the_gateway_discovers_and_registers_and_two_users_each_call_as_themselves() {
    let fixture = oauth_fixture().await;
    let link = fixture.link_for("alice").await;
    let mut alice = fixture.sign_in("alice").await;
    assert_says(&alice.open(&link).await.body, &["Connect s", "127.0.0.1"]);
    let authorization_url = alice
        .submit(page_of(&link), &[])
        .await
        .location()
        .to_owned();
    let redirect_uri = format!("{PUBLIC_URL}/console{CONNECT_PAGE}/callback");
    assert_has(
        &json!(query_of(&authorization_url)),
        json!({
            "response_type": "code",
            "client_id": "registered",
            "redirect_uri": redirect_uri,
            "code_challenge_method": "S256",
            "scope": "notes offline_access",
            "resource": format!("{}/mcp", fixture.deployment.env.upstream.origin),
        }),
    );
    assert_has(
        &fixture.service.requests_to("/register")[0].json(),
        json!({ "redirect_uris": [redirect_uri], "application_type": "web" }),
    );

    let callback = fixture.service.authorize(&authorization_url, "alice");
    let next = alice.open(&callback).await.location().to_owned();
    assert_says(&alice.open(&next).await.body, &["s is connected"]);
    assert_eq!(fixture.account_of("alice").await, "alice");
    assert_eq!(fixture.account_of("bob").await, "connect_required");
    fixture.connect("bob").await;
    assert_eq!(fixture.account_of("bob").await, "bob");

    let other_client = fixture
        .deployment
        .agent(json!({ "sub": "alice", "client_id": "other" }));
    assert_eq!(
        reached_account(&other_client.call("work", json!({})).await),
        "alice"
    );
}

#[tokio::test]
async fn a_given_application_is_used_and_nothing_is_registered() {
    let application =
        json!({ "client_id": "app", "client_secret": "app-secret", "scopes": ["repo"] });
    let fixture = ConnectFixture::start(json!({ "user_oauth": application })).await;
    let mut alice = fixture.sign_in("alice").await;
    let authorization_url = alice.submit(CONNECT_PAGE, &[]).await.location().to_owned();
    assert_has(
        &json!(query_of(&authorization_url)),
        json!({ "client_id": "app", "scope": "repo" }),
    );
    alice
        .open(&fixture.service.authorize(&authorization_url, "alice"))
        .await;

    assert_eq!(fixture.account_of("alice").await, "alice");
    assert!(fixture.service.requests_to("/register").is_empty());
    let basic = base64::prelude::BASE64_STANDARD.encode("app:app-secret");
    let request = &fixture.service.requests_to("/token")[0];
    assert_eq!(
        request.header("authorization").unwrap(),
        format!("Basic {basic}")
    );
    assert_eq!(request.header("accept"), Some("application/json"));
}

#[tokio::test]
async fn explicit_endpoints_need_no_metadata_and_get_no_resource() {
    let mut setup = oauth_setup().await;
    let issuer = setup.service.issuer();
    setup.env.config["servers"]["s"]["credential"] = json!({ "user_oauth": {
        "client_id": "app",
        "client_secret": "app-secret",
        "authorization_url": format!("{issuer}/authorize?team=t"),
        "token_url": format!("{issuer}/token"),
    } });
    let fixture = setup.start().await;
    fixture.connect("alice").await;
    assert_eq!(fixture.deployment.sent(), 0);
    let [request] = &fixture.service.authorization_server.received_requests()[..] else {
        panic!("more than the token endpoint was called");
    };
    assert_has(
        &form_fields(request),
        json!({ "client_id": "app", "client_secret": "app-secret", "resource": null }),
    );
    assert_eq!(fixture.account_of("alice").await, "alice");
}

#[tokio::test]
async fn an_empty_list_of_scopes_asks_for_none() {
    let fixture = ConnectFixture::start(json!({ "user_oauth": { "scopes": [] } })).await;
    let mut alice = fixture.sign_in("alice").await;
    let authorization_url = alice.submit(CONNECT_PAGE, &[]).await.location().to_owned();
    assert_eq!(query_of(&authorization_url).get("scope"), None);
}

#[tokio::test]
async fn a_pasted_key_goes_in_the_named_header_and_a_malformed_one_changes_nothing() {
    let settings = json!({ "header": "X-Api-Key", "help": "See <Settings>." });
    let fixture = ConnectFixture::start(json!({ "user_secret": settings })).await;
    let key = fixture.service.issue_key("alice");
    let mut alice = fixture.paste_key("alice", &format!(" {key}\r\n")).await;
    assert_says(
        &alice.get(CONNECT_PAGE).await.body,
        &["See &#60;Settings&#62;."],
    );
    for malformed in ["", " ", "two\nlines", "clé", &"k".repeat(4097)] {
        let response = alice.submit(CONNECT_PAGE, &[("secret", malformed)]).await;
        assert_eq!(response.status, 400, "{malformed:?}");
    }
    assert_eq!(fixture.account_of("alice").await, "alice");
    let request = fixture.deployment.env.upstream.last();
    assert_eq!(request.header("x-api-key"), Some(&*key));
    assert_eq!(request.header("authorization"), None);
    assert_eq!(fixture.account_of("bob").await, "connect_required");
}

#[tokio::test]
async fn only_the_callers_own_user_can_finish_a_connect_link() {
    for credential in ["user_oauth", "user_secret"] {
        let fixture = ConnectFixture::start(json!(credential)).await;
        let link = fixture.link_for("alice").await;
        assert!(!link.contains("alice"), "{link}");
        let key = fixture.service.issue_key("bob");
        let mut bob = fixture.sign_in("bob").await;
        for response in [
            bob.open(&link).await,
            bob.submit(page_of(&link), &[("secret", &key)]).await,
        ] {
            assert_eq!(response.status, 403);
            assert_says(&response.body, &["made for another user"]);
        }
        assert_eq!(fixture.account_of("alice").await, "connect_required");
        assert_eq!(fixture.account_of("bob").await, "connect_required");
        assert_eq!(fixture.sign_in("alice").await.open(&link).await.status, 200);
    }
}

#[tokio::test]
async fn a_clients_sign_in_finishes_only_once_the_upstreams_token_is_stored() {
    let fixture = oauth_fixture().await;
    let client = OAuthClient::register(&fixture.deployment.gateway.origin, &[REDIRECT_URI]).await;
    let mut alice = fixture.stranger();
    let to_provider = alice.allow(&client.authorize_path(json!({}))).await;
    let back = alice
        .open(&fixture.provider.sign_in(to_provider.location(), "alice"))
        .await;
    let offer = back.location();
    let page = format!("{CONNECT_PAGE}?next={}", page_of(offer));
    assert_says(&alice.open(offer).await.body, &[&page]);
    let callback = fixture.consent(&mut alice, &page, "alice").await;

    let delay = fixture.service.delay_token_answers().await;
    let returning = spawn_request(alice.request(Method::GET, page_of(&callback)));
    eventually("the code's redemption", async || {
        fixture.service.requests_to("/token").pop()
    })
    .await;
    assert_eq!(alice.open(offer).await.status, 200);
    assert!(!returning.is_finished());
    drop(delay);
    assert_eq!(returning.await.unwrap().location(), offer);

    let code = &query_of(alice.open(offer).await.location())["code"];
    let agent = Agent {
        token: client.redeem(code, json!({})).await.tokens().access,
        ..fixture.agent("alice")
    };
    assert_eq!(
        reached_account(&agent.call("work", json!({})).await),
        "alice"
    );
}

#[tokio::test]
async fn a_person_who_declines_at_the_service_is_told_so() {
    let fixture = oauth_fixture().await;
    let mut alice = fixture.sign_in("alice").await;
    let callback = fixture.consent(&mut alice, CONNECT_PAGE, "alice").await;
    let page = alice.open(&format!("{callback}&error=access_denied")).await;
    assert_eq!(page.status, 403);
    assert_says(&page.body, &["did not connect your account: access_denied"]);
    assert!(fixture.service.requests_to("/token").is_empty());
}

async fn disconnecting_reaches_every_replica_revokes_the_token_and_is_audited(store: Store) {
    let fixture = oauth_setup().await.start_on(store).await;
    let deployment = &fixture.deployment;
    let mut alice = fixture.connect("alice").await;
    let refresh_token = fixture
        .service
        .state()
        .refresh_tokens
        .keys()
        .next()
        .cloned();
    fixture.connect("bob").await;
    let replica = deployment.replica().await;
    let at_replica = deployment.env.agent(&replica, json!({ "sub": "alice" }));
    assert_eq!(at_replica.call_reason("work").await, "ok");

    alice.disconnect().await;
    alice.disconnect().await;
    at_replica.until_reason("work", "connect_required").await;
    assert_eq!(fixture.account_of("bob").await, "bob");
    assert_says(&alice.get(CONNECTIONS_PAGE).await.body, &["Not connected"]);
    let [revocation] = &fixture.service.requests_to("/revoke")[..] else {
        panic!("there was not exactly one revocation");
    };
    assert_eq!(form_fields(revocation)["token"], json!(refresh_token));

    let connections = wait_for_records(&deployment.env, &["--type", "connection"], 2).await;
    let expected = json!({ "issuer": deployment.env.issuer.url(), "server": "s", "scopes": ["notes", "offline_access"] });
    assert_has(
        &connections[0],
        merged(expected.clone(), &json!({ "user": "alice" })),
    );
    let ends = wait_for_records(&deployment.env, &["--type", "revocation"], 1).await;
    assert_has(
        &ends[0],
        merged(expected, &json!({ "user": "alice", "cause": "user" })),
    );
}

on_both_stores!(disconnecting_reaches_every_replica_revokes_the_token_and_is_audited);
