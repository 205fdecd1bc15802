//! The page on which a user is chosen, while the issuer is the development key.

use reqwest::Method;

use super::*;

/// A gateway with the development key, at its own address on loopback.
async fn serve_with_development_key() -> (TestEnv, GatewayProcess, Browser) {
    let policy = format!(
        "{POLICY}  - {{ name: lead, effect: allow, tools: [lead], when: {{ caller.roles: {{ contains: lead }} }} }}"
    );
    let mut env = TestEnv::new(&policy).await;
    env.write(
        "dev-key.pem",
        rcgen::KeyPair::generate().unwrap().serialize_pem(),
    );
    let changes = json!({
        "listen": format!("127.0.0.1:{}", free_port()),
        "public_url": null,
        "issuers": [{ "issuer": "development", "dev_key_file": "dev-key.pem" }],
        "sign_in": {},
    });
    env.config = merged(env.config.clone(), &changes);
    let gateway = env.start().await;
    let browser = Browser {
        url: format!("{}/console", gateway.origin),
        cookies: Default::default(),
    };
    (env, gateway, browser)
}

/// The path, below `/console`, to which a redirect leads.
fn next_path(response: &TestResponse) -> &str {
    response.location().split_once("/console").unwrap().1
}

#[tokio::test]
async fn a_client_signs_in_as_the_chosen_user_with_the_chosen_roles() {
    let (env, gateway, mut browser) = serve_with_development_key().await;
    let origin = &gateway.origin;
    let url = format!("{origin}/s/mcp");
    let client = OAuthClient::register(origin, &[REDIRECT_URI]).await;
    let path = client.authorize_path(json!({ "resource": url }));
    let allowed = browser
        .post_from(origin, &path, &[("answer", "allow")])
        .await;
    assert_says(
        &browser.text(next_path(&allowed)).await,
        &["Choose a user", "mcp-pep-admin"],
    );
    let fields = [
        ("user", " dana "),
        ("roles", "lead, other"),
        ("role:mcp-pep-admin", "on"),
    ];
    let chosen = browser
        .post_from(origin, next_path(&allowed), &fields)
        .await;
    let back = browser.open(chosen.location()).await;

    let first = client
        .redeem(&query_of(back.location())["code"], json!({}))
        .await
        .tokens();
    let second = client.refresh(&first, json!({})).await.tokens();
    let agent = Agent {
        url,
        token: second.access,
        http: http(),
    };
    for tool in ["write", "lead"] {
        assert_eq!(agent.call_reason(tool).await, "ok");
    }
    assert_eq!(last_decision(&env)["user"], "dana");
    assert_eq!(browser.get("/blocks").await.status, 200);
}

#[tokio::test]
async fn the_page_refuses_another_host_a_proxy_and_another_sites_form() {
    let (_env, gateway, mut browser) = serve_with_development_key().await;
    let begun = browser.get("/sign-in").await;
    let path = next_path(&begun);
    for (name, value) in [
        ("host", "rebound.test"),
        ("forwarded", "for=192.0.2.1"),
        ("x-forwarded-for", "192.0.2.1"),
        ("x-forwarded-host", "tunnel.test"),
        ("x-forwarded-proto", "https"),
        ("x-real-ip", "192.0.2.1"),
        ("via", "1.1 proxy"),
    ] {
        for method in [Method::GET, Method::POST] {
            let request = browser
                .request(method, path)
                .header("origin", &gateway.origin);
            let response = request
                .header(name, value)
                .form(&[("user", "dana")])
                .fetch()
                .await;
            assert_page(&response, 403, "only at the gateway's own address");
        }
    }
    let foreign = browser
        .post_from("https://other.test", path, &[("user", "dana")])
        .await;
    assert_page(&foreign, 403, "did not come from your console");
    for user in [" ", &"u".repeat(257)] {
        let response = browser
            .post_from(&gateway.origin, path, &[("user", user)])
            .await;
        assert_page(&response, 400, "1 to 256 bytes");
    }

    let chosen = browser
        .post_from(&gateway.origin, path, &[("user", "dana")])
        .await;
    browser.open(chosen.location()).await;
    assert!(browser.is_signed_in().await);
}

#[tokio::test]
async fn a_choice_holds_only_for_the_sign_in_that_it_was_made_in() {
    let (_env, gateway, mut first) = serve_with_development_key().await;
    let mut second = first.clone();
    let begun = first.get("/sign-in").await;
    let chosen = first
        .post_from(&gateway.origin, next_path(&begun), &[("user", "dana")])
        .await;
    let code = &query_of(chosen.location())["code"];
    let state = &query_of(second.get("/sign-in").await.location())["state"];
    let response = second
        .get(&format!("/callback?code={code}&state={state}"))
        .await;
    assert_page(&response, 502, "Signing in did not work");
}

#[tokio::test]
async fn with_a_real_provider_there_is_no_such_page() {
    let fixture = start().await;
    let mut browser = fixture.browser();
    assert_eq!(browser.get("/choose-user").await.status, 404);
    let response = browser
        .post_from(PUBLIC_URL, "/choose-user", &[("user", "alice")])
        .await;
    assert_eq!(response.status, 404);
}
