//! How a credential is kept, and where it may go.

use super::*;

async fn a_credential_is_in_no_page_log_trail_or_store_in_clear(store: Store) {
    let fixture = oauth_setup().await.start_on(store).await;
    let deployment = &fixture.deployment;
    let mut alice = connect_and_expire(&fixture).await;
    let agent = fixture.agent("alice");
    let served = agent.call("work", json!({})).await;
    assert_eq!(served.reason(), "ok");
    assert!(last_token(&deployment.env.upstream).starts_with(SECRET_PREFIX));
    let mut seen = vec![deployment.stored().await, format!("{served:?}")];
    for page in [CONNECTIONS_PAGE, CONNECT_PAGE] {
        seen.push(format!("{:?}", alice.get(page).await));
    }
    seen.push(format!("{:?}", alice.submit(CONNECT_PAGE, &[]).await));
    fixture.service.state().access_tokens.clear();
    seen.push(format!("{:?}", agent.call("work", json!({})).await));
    alice.disconnect().await;
    seen.push(deployment.gateway.get_admin("/metrics").await.body);
    seen.push(deployment.gateway.log());
    seen.push(deployment.env.trail_text());

    assert_says(&seen[0], &["connections-1"]);
    // Base64 spells a text in one of three ways, by how many bytes come before it.
    let encodings = (0..3).map(|skipped| base64url(&SECRET_PREFIX[skipped..skipped + 12]));
    for secret in encodings.chain([SECRET_PREFIX.to_owned()]) {
        for text in &seen {
            assert!(!text.contains(&secret), "{secret} is in {text}");
        }
    }
}

on_both_stores!(a_credential_is_in_no_page_log_trail_or_store_in_clear);

fn open_store(fixture: &ConnectFixture) -> rusqlite::Connection {
    rusqlite::Connection::open(fixture.deployment.env.path("state/store.sqlite")).unwrap()
}

fn ciphertexts(fixture: &ConnectFixture) -> Vec<String> {
    let store = open_store(fixture);
    let query = "SELECT value FROM entries WHERE space LIKE 'connections-1:%'";
    let mut statement = store.prepare(query).unwrap();
    let rows = statement.query_map([], |row| row.get(0)).unwrap();
    rows.map(Result::unwrap).collect()
}

#[tokio::test]
async fn equal_secrets_give_ciphertexts_with_nothing_in_common() {
    let fixture = ConnectFixture::start(json!("user_secret")).await;
    let mut stored = Vec::new();
    for _ in 0..2 {
        fixture.paste_key("alice", &"k".repeat(200)).await;
        stored.extend(ciphertexts(&fixture));
    }
    let [first, second] = &stored[..] else {
        panic!("{stored:?}");
    };
    assert!(first.len() > 200);
    for start in 0..first.len() - 16 {
        assert!(!second.contains(&first[start..start + 16]), "{stored:?}");
    }
}

#[tokio::test]
async fn an_entry_that_is_copied_to_another_user_does_not_open() {
    let fixture = oauth_fixture().await;
    fixture.connect("alice").await;
    let alices = ciphertexts(&fixture).remove(0);
    fixture.connect("bob").await;
    let copy = "UPDATE entries SET value = ?1 WHERE space LIKE 'connections-1:%'";
    assert_eq!(open_store(&fixture).execute(copy, [alices]).unwrap(), 2);
    assert_eq!(fixture.account_of("bob").await, "connect_required");
    assert_eq!(fixture.account_of("alice").await, "alice");
}

#[tokio::test]
async fn a_changed_url_does_not_get_the_credential() {
    let mut fixture = oauth_fixture().await;
    let mut alice = fixture.connect("alice").await;
    let begun_before = fixture.consent(&mut alice, CONNECT_PAGE, "alice").await;
    assert_eq!(fixture.account_of("alice").await, "alice");
    let elsewhere = MockServer::start().await;
    let own = fixture.deployment.env.upstream.origin.clone();
    let sent_before = fixture.deployment.sent();
    let mut move_to = async |url: String| {
        fixture.deployment.env.config["servers"]["s"]["url"] = json!(url);
        fixture.deployment.env.save();
        fixture.deployment.gateway.reload().await.unwrap();
        (
            fixture.account_of("alice").await,
            fixture.deployment.sent() - sent_before,
        )
    };
    for url in [format!("{}/mcp", elsewhere.origin), format!("{own}/other")] {
        assert_eq!(move_to(url).await, ("connect_required".into(), 0));
    }
    assert!(elsewhere.received_requests().is_empty());
    assert_eq!(alice.open(&begun_before).await.status, 409);
    assert_says(
        &alice.get(CONNECTIONS_PAGE).await.body,
        &["No longer works"],
    );
    assert_eq!(move_to(format!("{own}/mcp")).await, ("alice".into(), 1));
}

#[tokio::test]
async fn a_connection_that_was_used_after_a_rotation_outlives_the_old_secret() {
    let fixture = oauth_fixture().await;
    fixture.connect("alice").await;
    fixture.connect("bob").await;
    let Deployment { env, gateway, .. } = &fixture.deployment;
    rotate_secret(env, gateway).await;
    assert_eq!(fixture.account_of("alice").await, "alice");
    drop_old_secrets(env, gateway).await;

    // A new token has nothing in the gateway's memory.
    let new_client = fixture
        .deployment
        .agent(json!({ "sub": "alice", "client_id": "new" }));
    assert_eq!(
        reached_account(&new_client.call("work", json!({})).await),
        "alice"
    );
    assert_eq!(fixture.account_of("bob").await, "connect_required");
    fixture.connect("bob").await;
    assert_eq!(fixture.account_of("bob").await, "bob");
}
