//! Keeping a user's token fresh, and what happens once it is dead.

use futures_util::future::join_all;

use super::*;

async fn until_refreshes(fixture: &ConnectFixture, count: usize) {
    eventually("a refresh", async || {
        (fixture.service.refreshes().len() >= count).then_some(())
    })
    .await;
}

async fn fifty_racing_calls_make_one_refresh_of_a_rotating_token(store: Store) {
    let fixture = oauth_setup().await.start_on(store).await;
    let deployment = &fixture.deployment;
    let replica = match store {
        Store::Redis => Some(deployment.replica().await),
        Store::Sqlite => None,
    };
    let gateways = [
        &deployment.gateway,
        replica.as_ref().unwrap_or(&deployment.gateway),
    ];
    connect_and_expire(&fixture).await;

    let delay = fixture.service.delay_token_answers().await;
    let mut calls = Vec::new();
    for index in 0..50 {
        // Calls with one token would wait for each other in memory, and never meet in the store.
        let claims = json!({ "sub": "alice", "client_id": format!("client-{index}") });
        let agent = deployment.env.agent(gateways[index % 2], claims);
        calls.push(spawn_request(
            agent.modern("tools/call", json!({ "name": "work" })),
        ));
    }
    until_refreshes(&fixture, 1).await;
    // This only widens the race. The result must be the same without it.
    tokio::time::sleep(Duration::from_millis(500)).await;
    drop(delay);
    for response in join_all(calls).await {
        assert_eq!(reached_account(&response.unwrap()), "alice");
    }
    assert_eq!(fixture.service.refreshes().len(), 1);
}

async fn a_kill_after_connecting_or_after_a_refresh_loses_no_connection(store: Store) {
    let mut fixture = oauth_setup().await.start_on(store).await;
    fixture.service.state().first_answer = short_lived();
    fixture.service.state().refresh_answer = short_lived();
    fixture.connect("alice").await;
    for _ in 0..2 {
        fixture.deployment.crash().await;
        tokio::time::sleep(SHORT_LIFETIME).await;
        let before = fixture.service.refreshes().len();
        assert_eq!(fixture.account_of("alice").await, "alice");
        assert!(fixture.service.refreshes().len() > before);
    }
}

async fn the_lease_of_a_gateway_that_is_killed_during_a_refresh_runs_out(store: Store) {
    let mut fixture = oauth_setup().await.start_on(store).await;
    fixture.service.state().refresh_answer = json!({ "refresh_token": null });
    connect_and_expire(&fixture).await;
    let delay = fixture.service.delay_token_answers().await;
    let call = fixture
        .agent("alice")
        .modern("tools/call", json!({ "name": "work" }));
    let cut_off = tokio::spawn(call.send());
    until_refreshes(&fixture, 1).await;
    fixture.deployment.crash().await;
    drop(delay);
    assert!(cut_off.await.unwrap().is_err());
    assert_eq!(fixture.account_of("alice").await, "alice");
    assert_eq!(fixture.service.refreshes().len(), 2);
}

on_both_stores!(
    the_lease_of_a_gateway_that_is_killed_during_a_refresh_runs_out,
    fifty_racing_calls_make_one_refresh_of_a_rotating_token,
    a_kill_after_connecting_or_after_a_refresh_loses_no_connection,
);

#[tokio::test]
async fn a_rotated_token_is_stored_even_if_the_caller_hangs_up_during_the_refresh() {
    let fixture = oauth_fixture().await;
    connect_and_expire(&fixture).await;
    let delay = fixture.service.delay_token_answers().await;
    let call = spawn_request(
        fixture
            .agent("alice")
            .modern("tools/call", json!({ "name": "work" })),
    );
    until_refreshes(&fixture, 1).await;
    call.abort();
    wait_for_records(&fixture.deployment.env, &["--tool", "work"], 1).await;
    drop(delay);
    assert_eq!(fixture.account_of("alice").await, "alice");
    assert_eq!(fixture.service.refreshes().len(), 1);
}

#[tokio::test]
async fn a_refresh_under_way_does_not_undo_a_disconnection() {
    let fixture = oauth_fixture().await;
    let mut alice = connect_and_expire(&fixture).await;
    let delay = fixture.service.delay_token_answers().await;
    let call = spawn_request(
        fixture
            .agent("alice")
            .modern("tools/call", json!({ "name": "work" })),
    );
    until_refreshes(&fixture, 1).await;
    alice.disconnect().await;
    drop(delay);
    assert_eq!(call.await.unwrap().reason(), "connect_required");
    assert_eq!(fixture.account_of("alice").await, "connect_required");
}

#[tokio::test]
async fn the_old_refresh_token_is_kept_when_no_new_one_comes() {
    let fixture = oauth_fixture().await;
    let mut answer = short_lived();
    answer["refresh_token"] = Value::Null;
    fixture.service.state().refresh_answer = answer;
    connect_and_expire(&fixture).await;
    assert_eq!(fixture.account_of("alice").await, "alice");
    tokio::time::sleep(SHORT_LIFETIME).await;
    assert_eq!(fixture.account_of("alice").await, "alice");
    let refreshes = fixture.service.refreshes();
    assert_eq!(refreshes[0]["refresh_token"], refreshes[1]["refresh_token"]);
}

#[tokio::test]
async fn a_token_that_never_expires_is_used_and_not_refreshed() {
    let fixture = oauth_fixture().await;
    for (user, answer) in [
        ("alice", json!({ "expires_in": null })),
        ("bob", json!({ "expires_in": null, "refresh_token": null })),
        ("carol", json!({ "expires_in": u64::MAX })),
        ("dave", json!({ "expires_in": 0, "refresh_token": null })),
    ] {
        fixture.service.state().first_answer = answer;
        fixture.connect(user).await;
        assert_eq!(fixture.account_of(user).await, user);
    }
    assert!(fixture.service.refreshes().is_empty());
}

#[tokio::test]
async fn a_refresh_names_the_scope_and_the_resource_so_that_it_is_not_narrowed() {
    let fixture = oauth_fixture().await;
    connect_and_expire(&fixture).await;
    assert_eq!(fixture.account_of("alice").await, "alice");
    let resource = format!("{}/mcp", fixture.deployment.env.upstream.origin);
    assert_has(
        &fixture.service.refreshes()[0],
        json!({ "scope": "notes offline_access", "resource": resource }),
    );
}

#[tokio::test]
async fn a_dead_upstream_token_leads_to_a_new_connect_link() {
    let fixture = oauth_fixture().await;
    fixture.connect("alice").await;
    fixture.service.state().first_answer = json!({ "refresh_token": null });
    fixture.connect("bob").await;
    fixture.service.state().access_tokens.clear();
    fixture.service.state().refresh_tokens.clear();
    for user in ["alice", "bob"] {
        let link = fixture.link_for(user).await;
        let mut browser = fixture.sign_in(user).await;
        let callback = fixture.consent(&mut browser, page_of(&link), user).await;
        browser.open(&callback).await.location();
        assert_eq!(fixture.account_of(user).await, user);
    }
    let ends = wait_for_records(&fixture.deployment.env, &["--type", "revocation"], 1).await;
    assert_has(
        &ends[0],
        json!({ "user": "alice", "cause": "refresh_refused" }),
    );
}

#[tokio::test]
async fn a_key_that_the_server_refuses_gives_a_link_and_is_not_thrown_away() {
    let fixture = ConnectFixture::start(json!("user_secret")).await;
    fixture
        .paste_key("alice", &fixture.service.issue_key("alice"))
        .await;
    let keys = std::mem::take(&mut fixture.service.state().access_tokens);
    fixture.link_for("alice").await;
    fixture.service.state().access_tokens = keys;
    assert_eq!(fixture.account_of("alice").await, "alice");
}

#[tokio::test]
async fn a_token_that_the_server_refuses_early_is_refreshed_for_the_next_call() {
    let fixture = oauth_fixture().await;
    fixture.connect("alice").await;
    fixture.service.state().access_tokens.clear();
    let refused = fixture.agent("alice").call("work", json!({})).await;
    assert_says(&refused.refusal_text(), &["repeat the call"]);
    assert_eq!(fixture.account_of("alice").await, "alice");

    // A server that refuses every token must not cause a refresh for each call.
    fixture.service.state().access_tokens.clear();
    fixture.link_for("alice").await;
    assert_eq!(fixture.service.refreshes().len(), 1);
}

#[tokio::test]
async fn an_outage_or_a_wrong_application_secret_ends_no_connection() {
    let application = json!({ "client_id": "app", "client_secret": "app-secret" });
    let fixture = ConnectFixture::start(json!({ "user_oauth": application })).await;
    connect_and_expire(&fixture).await;
    let agent = fixture.agent("alice");
    for (failure, reason) in [
        (Some((503, "invalid_grant")), "gateway_unavailable"),
        (Some((401, "invalid_client")), "upstream_auth_failed"),
        (None, "ok"),
    ] {
        fixture.service.state().refresh_failure = failure;
        agent.until_reason("work", reason).await;
    }
}
