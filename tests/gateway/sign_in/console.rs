//! Signing in to the console with the application of `sign_in`, and its page of connections.

use super::*;

#[tokio::test]
async fn sign_ins_in_several_tabs_each_end_where_they_should() {
    let fixture = start().await;
    let mut browser = fixture.browser();
    let first = browser.get("/sign-in?next=/connections").await;
    let second = browser
        .allow(&fixture.client.authorize_path(json!({})))
        .await;
    let third = browser.get("/sign-in?next=/labels").await;
    for (tab, destination) in [
        (first, "https://gateway.test/console/connections"),
        (third, "https://gateway.test/console/labels"),
        (second, REDIRECT_URI),
    ] {
        let back = browser
            .open(&fixture.provider.sign_in(tab.location(), "alice"))
            .await;
        assert!(back.location().starts_with(destination), "{back:?}");
    }
    assert_eq!(
        Vec::from_iter(browser.cookies.keys()),
        ["__Host-mcp-pep-session"]
    );
}

#[tokio::test]
async fn a_cancelled_sign_in_offers_another_try_for_the_same_page() {
    let fixture = start().await;
    let mut browser = fixture.browser();
    let to_provider = browser.get("/sign-in?next=/connections").await;
    let state = &query_of(to_provider.location())["state"];
    let page = browser
        .get(&format!("/callback?error=access_denied&state={state}"))
        .await;
    assert_page(&page, 403, "did not sign you in: access_denied");
    assert_says(
        &page.body,
        &[r#"href="https://gateway.test/console/connections""#],
    );
    assert!(!browser.is_signed_in().await);

    // The browser's "Back" leads to the provider's page again.
    let back = browser
        .open(&fixture.provider.sign_in(to_provider.location(), "alice"))
        .await;
    assert_eq!(back.location(), "https://gateway.test/console/connections");
}

#[tokio::test]
async fn a_person_sees_and_revokes_only_their_own_clients() {
    let fixture = start().await;
    let revoked = fixture.sign_in("alice", json!({})).await;
    let mut alice = fixture.browser_of("alice").await;
    let page = alice.get("/connections").await;
    assert_says(
        &page.text(),
        &["Test client", "http://localhost", RESOURCE, "tools:write"],
    );
    let grant = page.field("grant");
    let kept = fixture.sign_in("alice", json!({})).await;

    let mut bob = fixture.browser_of("bob").await;
    assert_says(
        &bob.text("/connections").await,
        &["No client has signed in"],
    );
    bob.submit("/connections/revoke", &[("grant", &grant)])
        .await;
    let revoked = fixture.refresh(&revoked).await.tokens();

    for _ in 0..2 {
        let response = alice
            .submit("/connections/revoke", &[("grant", &grant)])
            .await;
        assert_eq!(
            response.location(),
            "https://gateway.test/console/connections"
        );
    }
    fixture.until_refused(&revoked).await;
    assert_error(&fixture.refresh(&revoked).await, 400, "invalid_grant");
    assert_eq!(fixture.call(&kept, "read").await, "ok");
    assert_eq!(fixture.revocation_causes().await, ["user"]);
}
