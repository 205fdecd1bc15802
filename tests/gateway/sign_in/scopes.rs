//! Which scopes a token gets.

use super::*;

#[tokio::test]
async fn a_token_gets_what_its_client_asks_for_and_a_role_gives() {
    let fixture = start().await;
    for (user, asked, granted) in [
        ("alice", json!(null), "tools:read tools:write"),
        (
            "alice",
            json!("openid offline_access"),
            "tools:read tools:write",
        ),
        ("alice", json!("tools:write admin"), "tools:write"),
        ("alice", json!("* tools:*"), ""),
        ("bob", json!(null), "tools:read"),
        ("bob", json!("tools:write"), ""),
    ] {
        let tokens = fixture.sign_in(user, json!({ "scope": asked })).await;
        assert_eq!(tokens.scope, granted, "{user} asks for {asked}");
        let can_write = fixture.call(&tokens, "write").await == "ok";
        assert_eq!(can_write, granted.contains("tools:write"));
    }
}

#[tokio::test]
async fn a_person_with_no_entry_cannot_sign_in_unless_everybody_has_one() {
    let mut fixture = start().await;
    let claims = json!({ "roles": ["guest"], "scope": "tools:write", "scp": ["tools:write"] });
    fixture
        .provider
        .state()
        .people
        .insert("carol".into(), claims);
    let mut browser = fixture.browser();
    let path = fixture.client.authorize_path(json!({}));
    assert_redirected_error(
        &fixture.authorize(&mut browser, &path, "carol").await,
        "access_denied",
    );
    assert!(browser.cookies.is_empty());

    fixture
        .reconfigure(|config| config["sign_in"]["scopes"]["*"] = json!([]))
        .await;
    let tokens = fixture.sign_in("carol", json!({})).await;
    assert_eq!(fixture.call(&tokens, "open").await, "ok");
    assert_eq!(fixture.call(&tokens, "write").await, "insufficient_scope");
}

#[tokio::test]
async fn a_client_steps_up_with_the_scopes_of_the_challenge() {
    for prefix in ["", "api://gateway/"] {
        let fixture = start_with(|config| {
            if !prefix.is_empty() {
                config["servers"]["s"]["scope_prefix"] = json!(prefix);
            }
        })
        .await;
        let read = format!("{prefix}tools:read");
        let narrow = fixture.sign_in("alice", json!({ "scope": read })).await;
        assert_eq!(narrow.scope, read);
        let refused = fixture.agent(&narrow).call("write", json!({})).await;
        assert_eq!(refused.status, 403);
        let challenge = refused.header("www-authenticate").unwrap();
        let needed = challenge
            .split(" scope=\"")
            .nth(1)
            .unwrap()
            .split('"')
            .next()
            .unwrap();

        let wide = fixture
            .sign_in("alice", json!({ "scope": format!("{read} {needed}") }))
            .await;
        assert_eq!(wide.scope, format!("{read} {prefix}tools:write"));
        assert_eq!(fixture.call(&wide, "write").await, "ok");
        assert_eq!(fixture.call(&narrow, "write").await, "insufficient_scope");
    }
}

#[tokio::test]
async fn a_refresh_can_narrow_one_token_and_never_widens_the_grant() {
    let fixture = start().await;
    let wide = fixture.sign_in("alice", json!({})).await;
    let narrowed = fixture
        .client
        .refresh(&wide, json!({ "scope": "tools:read" }))
        .await
        .tokens();
    assert_eq!(fixture.call(&narrowed, "write").await, "insufficient_scope");
    assert_eq!(fixture.refresh(&narrowed).await.tokens().scope, wide.scope);

    let viewer = fixture.sign_in("bob", json!({})).await;
    fixture.provider.set_roles("bob", &["engineer"]);
    let renewed = fixture
        .client
        .refresh(&viewer, json!({ "scope": wide.scope }))
        .await
        .tokens();
    assert_eq!(renewed.scope, "tools:read");
}
