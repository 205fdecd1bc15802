//! Clients whose id is the URL of a metadata document.

use tokio::net::TcpListener;

use super::*;

/// A gateway that lists the https mock on which the documents are.
struct DocumentFixture {
    sign_in: SignInFixture,
    host: MockServer,
    origin: String,
}

impl DocumentFixture {
    async fn start() -> Self {
        let mut env = TestEnv::new(POLICY).await;
        let provider = enable_sign_in(&mut env);
        let host = MockServer::start().await;
        let authority = CertificateAuthority::new("documents");
        authority.install(&env);
        let origin = authority.tls_proxy(&host, "127.0.0.1", false).await;
        env.config["sign_in"]["client_hosts"] = json!([origin.strip_prefix("https://")]);
        env.save();
        let mut command = env.command(&["run"]);
        command.env("SSL_CERT_FILE", env.path("ca.pem"));
        let gateway = GatewayProcess::start(command).await;
        let deployment = Deployment {
            gateway,
            env,
            redis: None,
        };
        Self {
            sign_in: SignInFixture::of(deployment, provider).await,
            host,
            origin,
        }
    }

    fn client_at(&self, path: &str) -> OAuthClient {
        OAuthClient {
            id: format!("{}{path}", self.origin),
            ..self.sign_in.client.clone()
        }
    }

    /// Makes the host answer every request with this client's document.
    fn publish(&self, path: &str, changes: Value) -> OAuthClient {
        let client = self.client_at(path);
        let usual = json!({ "client_id": client.id, "client_name": "Published client", "redirect_uris": [REDIRECT_URI] });
        let document = merged(usual, &changes);
        self.host
            .respond_with(move |_| json_reply(200, document.clone()));
        client
    }

    async fn consent_page(&self, client: &OAuthClient) -> TestResponse {
        self.sign_in
            .browser()
            .get(&client.authorize_path(json!({})))
            .await
    }
}

/// The parameters with which `client` authenticates by `private_key_jwt`.
fn assertion(client: &OAuthClient, key: &TestKey, jti: &str, changes: Value) -> Value {
    let claims = json!({ "iss": client.id, "sub": client.id, "aud": PUBLIC_URL, "exp": now() + 300, "jti": jti });
    json!({
        "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        "client_assertion": key.sign_with_header(&json!({ "typ": "JWT" }), &merged(claims, &changes)),
    })
}

#[tokio::test]
async fn a_document_with_an_unknown_grant_and_a_query_in_its_url_is_accepted() {
    let documents = DocumentFixture::start().await;
    let fixture = &documents.sign_in;
    let metadata = fixture
        .deployment
        .gateway
        .get("/.well-known/oauth-authorization-server")
        .await;
    assert_eq!(
        metadata.json()["client_id_metadata_document_supported"],
        true
    );
    let grants = json!({ "grant_types": ["authorization_code", "urn:example:unknown"] });
    let client = documents.publish("/client.json?tenant=a&v=2", grants);
    let publisher = format!(
        "is published by {}",
        documents.origin.strip_prefix("https://").unwrap()
    );
    assert_page(&documents.consent_page(&client).await, 200, &publisher);

    let code = fixture.code_for(&client, "alice", json!({})).await;
    let tokens = client.redeem(&code, json!({})).await.tokens();
    assert_eq!(fixture.call(&tokens, "read").await, "ok");
    assert_eq!(last_decision(&fixture.deployment.env)["client"], client.id);
    client.refresh(&tokens, json!({})).await.tokens();
    assert_eq!(documents.host.received_requests().len(), 1);
    assert_eq!(documents.host.last().path, "/client.json?tenant=a&v=2");
}

#[tokio::test]
async fn a_listed_name_that_resolves_to_a_private_address_is_not_fetched() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = format!("localhost:{}", listener.local_addr().unwrap().port());
    let fixture = start_with(|config| config["sign_in"]["client_hosts"] = json!([host])).await;
    let path = fixture
        .client
        .authorize_path(json!({ "client_id": format!("https://{host}/client.json") }));
    let page = fixture.browser().get(&path).await;
    assert_page(&page, 503, "cannot fetch this client's metadata");
    assert!(!page.body.contains("private address"));
    fixture
        .deployment
        .gateway
        .wait_for_log("its host has a private address")
        .await;
    let connection = listener.into_std().unwrap().accept();
    assert_eq!(
        connection.unwrap_err().kind(),
        std::io::ErrorKind::WouldBlock
    );
}

#[tokio::test]
async fn only_a_plain_https_url_on_a_listed_host_is_fetched_and_no_redirect_is_followed() {
    let documents = DocumentFixture::start().await;
    let unlisted = MockServer::start().await;
    let origin = &documents.origin;
    for (id, text) in [
        (
            format!("{}/client.json", unlisted.origin.replace("http:", "https:")),
            "may not sign in",
        ),
        (
            format!("{}/client.json", documents.host.origin),
            "is not registered here",
        ),
        (
            format!("{}/client.json", origin.replace("//", "//user@")),
            "no user name or fragment",
        ),
        (
            format!("{origin}/client.json#fragment"),
            "no user name or fragment",
        ),
        (format!("{origin}/{}", "x".repeat(256)), "at most 256 bytes"),
        (format!("{origin}/a/../client.json"), "plain form"),
        (format!("{origin}/"), "with a path"),
    ] {
        let client = OAuthClient {
            id,
            ..documents.sign_in.client.clone()
        };
        assert_page(&documents.consent_page(&client).await, 400, text);
    }
    assert!(documents.host.received_requests().is_empty());

    let target = unlisted.origin.clone();
    documents
        .host
        .respond_with(move |_| with_header(reply(302, "text/plain", ""), "location", &target));
    let page = documents
        .consent_page(&documents.client_at("/moved.json"))
        .await;
    assert_page(&page, 503, "cannot fetch");
    assert_eq!(documents.host.received_requests().len(), 1);
    assert!(unlisted.received_requests().is_empty());
}

#[tokio::test]
async fn a_document_that_cannot_work_is_refused_before_the_person_signs_in() {
    let documents = DocumentFixture::start().await;
    let unlisted = MockServer::start().await;
    let cases = [
        (
            json!({ "client_id": format!("{}/another.json", documents.origin) }),
            "is not that document's URL",
        ),
        (
            json!({ "redirect_uris": ["http://127.0.0.1/other"] }),
            "has not registered",
        ),
        (json!({ "redirect_uris": null }), "has not registered"),
        (json!({ "client_name": null }), "has no `client_name`"),
        (
            json!({ "token_endpoint_auth_method": "client_secret_basic" }),
            "needs `private_key_jwt`",
        ),
        (
            json!({ "token_endpoint_auth_method": "private_key_jwt", "jwks_uri": unlisted.origin }),
            "on a listed host",
        ),
    ];
    for (number, (changes, text)) in cases.into_iter().enumerate() {
        let client = documents.publish(&format!("/{number}.json"), changes);
        assert_page(&documents.consent_page(&client).await, 400, text);
    }
    assert!(unlisted.received_requests().is_empty());

    let client = documents.publish("/web.json", json!({ "redirect_uris": [WEB_REDIRECT_URI] }));
    let path = client.authorize_path(json!({ "redirect_uri": WEB_REDIRECT_URI }));
    assert_page(
        &documents.sign_in.browser().get(&path).await,
        400,
        "is not allowed. An operator can add",
    );
}

#[tokio::test]
async fn a_client_that_demands_private_key_jwt_must_prove_its_key_each_time() {
    let documents = DocumentFixture::start().await;
    let key = TestKey::new("client");
    // The host has one answer, which is both the document and the key set.
    let client = documents.publish(
        "/client.json",
        json!({ "token_endpoint_auth_method": "private_key_jwt", "jwks_uri": format!("{}/keys", documents.origin), "keys": [key.jwk()] }),
    );
    let code = documents
        .sign_in
        .code_for(&client, "alice", json!({}))
        .await;
    assert_eq!(documents.host.last().path, "/keys");
    let signed = |jti, changes| assertion(&client, &key, jti, changes);
    for wrong in [
        json!({}),
        assertion(&client, &TestKey::new("client"), "1", json!({})),
        signed("1", json!({ "aud": "https://other.test" })),
        signed("1", json!({ "aud": [PUBLIC_URL, "https://other.test"] })),
        signed("1", json!({ "iss": "another" })),
        signed("1", json!({ "sub": "another" })),
        signed("1", json!({ "exp": now() - 1 })),
        signed("1", json!({ "exp": now() + 86_400 })),
        signed("1", json!({ "jti": null })),
        merged(
            signed("1", json!({})),
            &json!({ "client_assertion_type": null }),
        ),
    ] {
        assert_error(&client.redeem(&code, wrong).await, 401, "invalid_client");
    }
    let proof = signed("1", json!({}));
    let tokens = client.redeem(&code, proof.clone()).await.tokens();
    for wrong in [json!({}), proof] {
        assert_error(&client.refresh(&tokens, wrong).await, 401, "invalid_client");
    }
    // The assertion names the client, so the form need not.
    let mut proof = signed("2", json!({ "aud": format!("{PUBLIC_URL}/oauth/token") }));
    proof["client_id"] = Value::Null;
    client.refresh(&tokens, proof).await.tokens();
}

#[tokio::test]
async fn a_client_that_may_be_public_keeps_to_its_key_once_it_has_used_it() {
    let documents = DocumentFixture::start().await;
    let key = TestKey::new("client");
    let client = documents.publish(
        "/client.json",
        json!({
            "token_endpoint_auth_method": "private_key_jwt",
            "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
            "jwks": { "keys": [key.jwk()] },
        }),
    );
    let code = documents
        .sign_in
        .code_for(&client, "alice", json!({}))
        .await;
    let public = client.redeem(&code, json!({})).await.tokens();
    client.refresh(&public, json!({})).await.tokens();

    let code = documents
        .sign_in
        .code_for(&client, "alice", json!({}))
        .await;
    let proven = client
        .redeem(&code, assertion(&client, &key, "1", json!({})))
        .await
        .tokens();
    assert_error(
        &client.refresh(&proven, json!({})).await,
        401,
        "invalid_client",
    );
    client
        .refresh(&proven, assertion(&client, &key, "2", json!({})))
        .await
        .tokens();
}

#[tokio::test]
async fn a_client_whose_host_is_no_longer_listed_cannot_refresh() {
    let mut documents = DocumentFixture::start().await;
    let client = documents.publish("/client.json", json!({}));
    let code = documents
        .sign_in
        .code_for(&client, "alice", json!({}))
        .await;
    let tokens = client.redeem(&code, json!({})).await.tokens();
    documents
        .sign_in
        .reconfigure(|config| config["sign_in"]["client_hosts"] = json!([]))
        .await;
    assert_error(
        &client.refresh(&tokens, json!({})).await,
        401,
        "invalid_client",
    );
}

#[tokio::test]
async fn a_visitor_cannot_make_the_gateway_flood_a_listed_host() {
    let documents = DocumentFixture::start().await;
    documents
        .host
        .respond_with(|_| reply(404, "text/plain", ""));
    let missing = documents.client_at("/missing.json");
    assert_error(
        &missing.redeem("made-up", json!({})).await,
        400,
        "invalid_grant",
    );
    assert!(documents.host.received_requests().is_empty());

    let mut fetches = 0;
    while documents.consent_page(&missing).await.status != 429 {
        fetches += 1;
        assert!(fetches < 1000);
    }
    assert_eq!(documents.host.received_requests().len(), fetches);
}
