use base64::Engine;
use serde_json::json;

use super::browser::*;
use crate::support::*;

fn token_requests(console: &ConsoleFixture) -> Vec<ReceivedRequest> {
    console
        .env
        .issuer
        .mock
        .received_requests()
        .into_iter()
        .filter(|received| received.path == "/token")
        .collect()
}

fn session_cookie(response: &TestResponse) -> (&str, &str) {
    let mut lines = response
        .headers
        .get_all("set-cookie")
        .iter()
        .map(|line| line.to_str().unwrap());
    let (name, rest) = lines
        .find(|line| line.contains("mcp-pep-session="))
        .unwrap()
        .split_once('=')
        .unwrap();
    (name, rest.split_once("; ").unwrap().1)
}

#[tokio::test]
async fn an_agents_link_leads_through_sign_in_and_back() {
    let console = ConsoleFixture::start().await;
    let mut browser = console.browser();
    let page = console
        .request_approval(json!({ "supplier": "unseen" }))
        .await;
    let sign_in_page = browser.get(&page).await;
    assert!(!sign_in_page.body.contains("unseen"));
    let query = sign_in_page
        .body
        .split_once(&format!("{}/sign-in", console.base()))
        .unwrap()
        .1
        .split('"')
        .next()
        .unwrap();

    let attempt = browser.begin(query).await;
    let callback = format!("{}/callback", console.base());
    for (name, expected) in [
        ("tenant", "t"),
        ("response_type", "code"),
        ("client_id", CLIENT),
        ("scope", "openid profile"),
        ("redirect_uri", &callback),
        ("code_challenge_method", "S256"),
    ] {
        assert_eq!(attempt[name], expected);
    }
    console.grant(&attempt, json!({ "roles": [MANAGER] }), "opaque");
    let response = browser.finish(&attempt).await;
    assert_eq!(
        response.header("location").unwrap(),
        format!("{}{page}", console.base())
    );
    assert_eq!(
        session_cookie(&response),
        (
            "__Host-mcp-pep-session",
            "Max-Age=1800; Path=/; Secure; HttpOnly; SameSite=Lax"
        )
    );
    assert_eq!(browser.cookies.len(), 1);
    assert!(browser.text(&page).await.contains("unseen"));

    let sent = parameters(&token_requests(&console)[0].body);
    assert_eq!(
        sha256_base64url(&sent["code_verifier"]),
        attempt["code_challenge"]
    );
    assert_eq!(
        [&sent["code"], &sent["client_id"], &sent["redirect_uri"]],
        ["the-code", CLIENT, &callback]
    );
    let next = console.browser().begin("").await;
    assert!(
        ["state", "nonce", "code_challenge"]
            .iter()
            .all(|name| next[*name] != attempt[*name])
    );
}

#[tokio::test]
async fn a_secret_is_sent_as_the_issuer_wants_it() {
    let console_config =
        json!({ "client_id": CLIENT, "client_secret": "a b:c", "scopes": ["groups"] });
    let console = ConsoleFixture::with(|config| config["console"] = console_config).await;
    console.as_role(MANAGER).await;
    let basic = base64::prelude::BASE64_STANDARD.encode(format!("{CLIENT}:a+b%3Ac"));
    assert_eq!(
        token_requests(&console)[0].header("authorization").unwrap(),
        format!("Basic {basic}")
    );
    assert!(!token_requests(&console)[0].body.contains("client_secret"));

    serve_openid_provider(
        &console.env,
        json!({ "token_endpoint_auth_methods_supported": ["client_secret_post"] }),
        json!({}),
    );
    console.gateway.reload().await.unwrap();
    assert_eq!(console.browser().begin("").await["scope"], "openid groups");
    console.as_role(MANAGER).await;
    let received = &token_requests(&console)[1];
    assert_eq!(
        (
            received.header("authorization"),
            parameters(&received.body)["client_secret"].as_str()
        ),
        (None, "a b:c")
    );
}

#[tokio::test]
async fn a_callback_that_this_browser_did_not_ask_for_redeems_no_code() {
    let console = ConsoleFixture::start().await;
    let mut first = console.browser();
    let mut second = console.browser();
    let attempt = first.begin("").await;
    second.begin("").await;
    console.grant(&attempt, json!({}), "opaque");
    assert_eq!(console.browser().finish(&attempt).await.status, 400);
    assert_eq!(second.finish(&attempt).await.status, 400);
    assert_eq!(first.get("/callback?code=c").await.status, 400);
    let state = &attempt["state"];
    assert_eq!(
        first
            .get(&format!("/callback?code=c&state={state}&iss=another"))
            .await
            .status,
        502
    );
    let refused = first
        .get(&format!("/callback?error=access_denied&state={state}"))
        .await;
    assert_eq!(
        (refused.status, refused.text().contains("access_denied")),
        (403, true)
    );
    assert!(token_requests(&console).is_empty());
    assert_eq!(first.finish(&attempt).await.status, 303);
}

#[tokio::test]
async fn a_wrong_id_token_signs_nobody_in_and_the_log_says_why() {
    let console = ConsoleFixture::start().await;
    let mut browser = console.browser();
    let attempt = browser.begin("").await;
    for (changes, cause) in [
        (json!({ "nonce": "another" }), "`nonce`"),
        (json!({ "nonce": null }), "`nonce`"),
        (json!({ "aud": console.base() }), "expected `aud`"),
        (json!({ "aud": [CLIENT, "other"], "azp": "other" }), "`azp`"),
        (json!({ "iss": "another" }), "expected `iss`"),
        (json!({ "exp": now() - 1 }), "expired"),
    ] {
        console.grant(&attempt, changes, "opaque");
        assert_eq!(browser.finish(&attempt).await.status, 502, "{cause}");
        console.gateway.wait_for_log(cause).await;
    }
    let forged = TestKey::new("first").sign(&console.id_claims(&attempt, json!({})));
    for (tokens, cause) in [
        (json!({ "id_token": forged }), "did not make this signature"),
        (json!({ "access_token": "opaque" }), "no `id_token`"),
        (json!({ "error": "invalid_client" }), "invalid_client"),
    ] {
        serve_openid_provider(&console.env, json!({}), tokens);
        assert_eq!(browser.finish(&attempt).await.status, 502, "{cause}");
        console.gateway.wait_for_log(cause).await;
    }
    console.grant(&attempt, json!({ "act": { "sub": "agent-1" } }), "opaque");
    assert_eq!(browser.finish(&attempt).await.status, 403);
    assert!(!browser.is_signed_in().await);
}

#[tokio::test]
async fn an_id_token_does_not_open_the_api_and_neither_does_a_cookie() {
    let console = ConsoleFixture::start().await;
    let mut browser = console.as_role(ADMIN).await;
    assert_eq!(browser.get("/api/policy").await.status, 401);
    let id_token = console.env.issuer.key.sign(
        &console
            .env
            .claims(json!({ "aud": CLIENT, "roles": [ADMIN] })),
    );
    assert_eq!(
        browser
            .request(reqwest::Method::GET, "/api/policy")
            .bearer_auth(id_token)
            .fetch()
            .await
            .status,
        401
    );
}

#[tokio::test]
async fn roles_also_come_from_this_persons_verified_access_token() {
    let console = ConsoleFixture::with(|config| {
        config["issuers"][0]["claims"] = json!({ "roles": "realm_access.roles" })
    })
    .await;
    let key = &console.env.issuer.key;
    let forger = TestKey::new("first");
    let claims = console.env.claims(
        json!({ "sub": "person-1", "aud": ["account"], "client_id": CLIENT, "realm_access": { "roles": [AUDITOR] } }),
    );
    for (signer, changes, status) in [
        (key, json!({}), 200),
        (&forger, json!({}), 403),
        (key, json!({ "client_id": "other" }), 403),
        (key, json!({ "act": { "sub": "agent-1" } }), 403),
        (key, json!({ "exp": now() - 1 }), 403),
    ] {
        let mut browser = console.browser();
        let attempt = browser.begin("").await;
        console.grant(
            &attempt,
            json!({}),
            &signer.sign(&merged(claims.clone(), &changes)),
        );
        assert_eq!(browser.finish(&attempt).await.status, 303);
        assert_eq!(browser.get("/policy").await.status, status, "{changes}");
    }
}

#[tokio::test]
async fn hundreds_of_groups_still_fit_in_the_cookie() {
    let console = ConsoleFixture::start().await;
    let roles: Vec<_> = (0..500)
        .map(|number| format!("group-number-{number}"))
        .chain([AUDITOR.into()])
        .collect();
    assert_eq!(
        console
            .sign_in(json!({ "roles": roles }))
            .await
            .get("/policy")
            .await
            .status,
        200
    );
}

#[tokio::test]
async fn sign_in_never_ends_outside_the_console() {
    let console = ConsoleFixture::start().await;
    for next in [
        "https://other.test/",
        ".other.test",
        "@other.test",
        "/../x",
        "/%252e%252e/x",
        "/..%5Cx",
        "/.%09./x",
    ] {
        let mut browser = console.browser();
        let attempt = browser.begin(&format!("?next={next}")).await;
        console.grant(&attempt, json!({}), "opaque");
        assert_eq!(
            browser.finish(&attempt).await.header("location").unwrap(),
            console.base(),
            "{next}"
        );
    }
}

#[tokio::test]
async fn an_endpoint_that_is_not_https_is_refused() {
    let console = ConsoleFixture::start().await;
    serve_openid_provider(
        &console.env,
        json!({ "authorization_endpoint": "http://login.test/authorize" }),
        json!({}),
    );
    assert_eq!(console.browser().get("/sign-in").await.status, 502);
    console.gateway.wait_for_log("not served over https").await;
}

#[tokio::test]
async fn strangers_cannot_make_the_gateway_flood_its_issuer() {
    let console = ConsoleFixture::start().await;
    console.as_role(MANAGER).await;
    let before = console.env.issuer.mock.received_requests().len();
    for _ in 0..5 {
        console.browser().begin("").await;
    }
    assert_eq!(console.env.issuer.mock.received_requests().len(), before);
}

#[tokio::test]
async fn the_console_works_under_a_path_whether_or_not_the_ingress_strips_it() {
    let console = ConsoleFixture::with(|config| {
        config["public_url"] = json!(format!("{PUBLIC_URL}/tools/pep"))
    })
    .await;
    for path in ["/tools/pep/console", "/console"] {
        let mut browser = Browser {
            url: format!("{}{path}", console.gateway.origin),
            ..console.browser()
        };
        let attempt = browser.begin("?next=/blocks").await;
        assert_eq!(
            attempt["redirect_uri"],
            "https://gateway.test/tools/pep/console/callback"
        );
        console.grant(&attempt, json!({ "roles": [ADMIN] }), "opaque");
        let response = browser.finish(&attempt).await;
        assert_eq!(
            response.header("location"),
            Some("https://gateway.test/tools/pep/console/blocks")
        );
        let attributes = "Max-Age=1800; Path=/tools/pep/console; Secure; HttpOnly; SameSite=Lax";
        assert_eq!(
            session_cookie(&response),
            ("__Secure-mcp-pep-session", attributes)
        );
        assert_eq!(
            browser
                .submit("/blocks", &[("kind", "agent"), ("name", "a")])
                .await
                .status,
            303
        );
        let page = browser.get("/blocks").await.body;
        let links: Vec<_> = [" href=\"", " action=\""]
            .iter()
            .flat_map(|start| page.split(start).skip(1))
            .collect();
        assert!(
            links.len() > 5
                && links
                    .iter()
                    .all(|link| link.starts_with(&console.base()) || link.starts_with("data:"))
        );
    }
}

#[tokio::test]
async fn without_a_client_the_pages_say_what_to_do() {
    let console = ConsoleFixture::with(|config| config["console"] = json!({})).await;
    let page = console.request_approval(json!({})).await;
    let text = console.browser().text(&page).await;
    let command = format!(
        "mcp-pep approvals approve {}",
        page.rsplit('/').next().unwrap()
    );
    for expected in [
        "client_id:",
        &format!("{}/callback", console.base()),
        "MCP_PEP_TOKEN",
        &command,
    ] {
        assert!(text.contains(expected), "{expected} in {text}");
    }
    assert!(
        console
            .browser()
            .text("/approvals/a;reboot")
            .await
            .contains("approve ID\n")
    );
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused_at_load() {
    let mut env = TestEnv::new(POLICY).await;
    let named = json!([{ "issuer": "a-name", "jwks_url": format!("{}/keys", env.issuer.url()) }]);
    let asked = json!({ "url": format!("{}/introspect", env.issuer.url()), "client_id": "c", "client_secret": "s" });
    let keyless = json!([{ "issuer": env.issuer.url(), "introspection": asked }]);
    for (changes, message) in [
        (
            json!({ "console": { "client_secret": "s" } }),
            "needs `client_id`",
        ),
        (
            json!({ "console": { "client_id": CLIENT }, "issuers": named }),
            "must be an https URL",
        ),
        (json!({ "issuers": keyless }), "this issuer has no keys"),
    ] {
        env.config = merged(env.config, &changes);
        env.save();
        let output = env.run(&["check"]).await;
        assert!(
            output.code == Some(1) && output.stderr.contains(message),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn a_sign_in_whose_two_tokens_name_different_users_is_refused_with_the_remedy() {
    // As at Okta: the access token's `sub` is the login, and the ID token's is its `uid`.
    for (user, status) in [(json!("sub"), 403), (json!(["uid", "sub"]), 303)] {
        let console =
            ConsoleFixture::with(|config| config["issuers"][0]["claims"] = json!({ "user": user }))
                .await;
        let claims = json!({ "sub": "login@example.test", "uid": "person-1", "client_id": CLIENT });
        let mut browser = console.browser();
        let attempt = browser.begin("").await;
        console.grant(
            &attempt,
            json!({ "roles": [MANAGER] }),
            &console
                .env
                .issuer
                .key
                .sign(&console.env.claims(claims.clone())),
        );
        let response = browser.finish(&attempt).await;
        assert_eq!(response.status, status);
        if status == 403 {
            assert!(
                response.body.contains("claims.user") && !browser.is_signed_in().await,
                "{response:?}"
            );
            continue;
        }
        let own = console.page_of(
            &console
                .env
                .agent(&console.gateway, claims)
                .call("pay", json!({}))
                .await,
        );
        assert_eq!(
            browser.submit(&format!("{own}/approve"), &[]).await.status,
            403
        );
    }
}

#[tokio::test]
async fn a_session_keeps_the_claims_that_rules_compare() {
    let console = ConsoleFixture::start().await;
    let policy = approval_policy("approvers: { roles: [lead], same: claims.team }");
    console.env.write("policy.yaml", policy);
    console.gateway.reload().await.unwrap();
    let agent = console.env.agent(&console.gateway, json!({ "team": "a" }));
    let page = console.page_of(&pay(&agent, 20_000).await);

    // The team is in the ID token, in the access token, or in both.
    for (in_id_token, in_access_token, status) in [
        (Some("a"), None, 200),
        (None, Some("a"), 200),
        (Some("b"), None, 403),
        (Some("a"), Some("b"), 403),
        (None, None, 403),
    ] {
        let mut browser = console.browser();
        let attempt = browser.begin("").await;
        let holder = json!({ "sub": "person-1", "client_id": CLIENT, "team": in_access_token });
        let access_token = console.env.issuer.key.sign(&console.env.claims(holder));
        let person = json!({ "roles": ["lead"], "team": in_id_token });
        console.grant(&attempt, person, &access_token);
        browser.finish(&attempt).await;
        assert_eq!(browser.get(&page).await.status, status);
    }
}
