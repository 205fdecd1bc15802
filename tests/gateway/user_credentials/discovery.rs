//! What a server's metadata, and its authorization server's answers, may make the gateway do.

use super::*;

/// Presses "Connect", which must fail with `cause` in the log and not on the page.
async fn assert_cannot_begin(fixture: &ConnectFixture, cause: &str) {
    let mut alice = fixture.sign_in("alice").await;
    let page = alice.submit(CONNECT_PAGE, &[]).await;
    assert_eq!(page.status, 502, "{page:?}");
    assert!(!page.body.contains(cause));
    fixture.deployment.gateway.wait_for_log(cause).await;
}

#[tokio::test]
async fn metadata_for_another_resource_is_refused() {
    let fixture = oauth_fixture().await;
    let own = &fixture.deployment.env.upstream.origin;
    for resource in [
        format!("{}/mcp", fixture.service.issuer()),
        format!("{own}/other"),
        format!("{own}/mc"),
    ] {
        fixture.service.state().resource_metadata["resource"] = json!(resource);
        assert_cannot_begin(&fixture, &format!("another resource, {resource}")).await;
    }
    assert!(
        fixture
            .service
            .authorization_server
            .received_requests()
            .is_empty()
    );
    fixture.service.state().resource_metadata["resource"] = json!(own);
    fixture.connect("alice").await;
}

#[tokio::test]
async fn an_authorization_server_with_unfit_metadata_is_refused() {
    let fixture = oauth_fixture().await;
    let good = fixture.service.state().metadata.clone();
    let other = &fixture.deployment.env.upstream.origin;
    for (changes, cause) in [
        (json!({ "issuer": other }), "is for another issuer"),
        (
            json!({ "code_challenge_methods_supported": ["plain"] }),
            "does not offer PKCE",
        ),
        (
            json!({ "authorization_endpoint": "javascript:void(0)" }),
            "not served over https",
        ),
        (json!({ "token_endpoint": null }), "has no `token_endpoint`"),
        (
            json!({ "registration_endpoint": null }),
            "/console/connect/s/callback, and set `client_id`",
        ),
    ] {
        fixture.service.state().metadata = merged(good.clone(), &changes);
        assert_cannot_begin(&fixture, cause).await;
    }
    assert!(fixture.service.requests_to("/register").is_empty());
}

#[tokio::test]
async fn the_metadata_is_taken_from_where_the_challenge_says_and_so_is_the_scope() {
    let fixture = oauth_fixture().await;
    let upstream = &fixture.deployment.env.upstream;
    let metadata = fixture.service.state().resource_metadata.clone();
    // The description's text is no parameter.
    let challenge = format!(
        r#"Bearer error_description="needs \"a\", scope=admin", resource_metadata="{}/about", scope="read""#,
        upstream.origin
    );
    upstream.respond_with(move |received| match received.path.as_str() {
        "/about" => json_reply(200, metadata.clone()),
        _ => with_header(reply(401, "text/plain", ""), "www-authenticate", &challenge),
    });
    let mut alice = fixture.sign_in("alice").await;
    let authorization_url = alice.submit(CONNECT_PAGE, &[]).await.location().to_owned();
    assert_eq!(query_of(&authorization_url)["scope"], "read offline_access");
}

#[tokio::test]
async fn a_server_cannot_lead_the_gateway_to_a_private_address_that_is_not_configured() {
    let fixture = oauth_fixture().await;
    let private = std::net::TcpListener::bind("127.0.0.2:0").unwrap();
    private.set_nonblocking(true).unwrap();
    let url = format!("http://{}", private.local_addr().unwrap());
    fixture.service.state().resource_metadata["authorization_servers"] = json!([url]);
    assert_cannot_begin(&fixture, "its host has a private address").await;
    assert!(private.accept().is_err());
}

#[tokio::test]
async fn an_application_is_not_taken_to_a_changed_issuer_until_the_operator_names_it() {
    let application = json!({ "client_id": "app", "client_secret": "app-secret" });
    let mut fixture = ConnectFixture::start(json!({ "user_oauth": application })).await;
    connect_and_expire(&fixture).await;
    let other = AccountService::start(&MockServer::start().await).await;
    fixture.service.state().resource_metadata["authorization_servers"] = json!([other.issuer()]);
    assert_cannot_begin(&fixture, "was first used at").await;
    assert_eq!(fixture.account_of("alice").await, "alice");
    assert!(other.requests_to("/token").is_empty());

    let env = &mut fixture.deployment.env;
    env.config["servers"]["s"]["credential"]["user_oauth"]["issuer"] = json!(other.issuer());
    env.save();
    fixture.deployment.gateway.reload().await.unwrap();
    let link = fixture.link_for("alice").await;
    let response = fixture
        .sign_in("alice")
        .await
        .submit(page_of(&link), &[])
        .await;
    assert!(response.location().starts_with(other.issuer()));
}

#[tokio::test]
async fn an_answer_with_a_wrong_or_missing_iss_is_refused_before_its_code_or_error_is_used() {
    let fixture = oauth_fixture().await;
    let mut alice = fixture.sign_in("alice").await;
    let callback = fixture.consent(&mut alice, CONNECT_PAGE, "alice").await;
    let (without_iss, _) = callback.split_once("&iss=").unwrap();
    let other = &fixture.deployment.env.upstream.origin;
    for altered in [
        without_iss.to_owned(),
        format!("{callback}/"),
        format!("{without_iss}&iss={other}"),
        format!("{without_iss}&iss={other}&error=call_this_number"),
    ] {
        let page = alice.open(&altered).await;
        assert_eq!(page.status, 502, "{altered}");
        assert!(!page.body.contains("call_this_number"));
    }
    assert!(fixture.service.requests_to("/token").is_empty());
    alice.open(&callback).await.location();
}
