//! The metadata that leads a client from a bare URL to the gateway's own sign-in.

use reqwest::Method;

use super::*;

#[tokio::test]
async fn a_challenge_leads_to_metadata_that_names_the_gateway_first() {
    let fixture = start().await;
    let gateway = &fixture.deployment.gateway;
    let refused = http()
        .post(format!("{}/s/mcp", gateway.origin))
        .fetch()
        .await;
    let path = "/.well-known/oauth-protected-resource/s/mcp";
    assert_says(
        refused.header("www-authenticate").unwrap(),
        &[&format!("{PUBLIC_URL}{path}")],
    );
    assert_eq!(
        gateway.get(path).await.json()["authorization_servers"][0],
        PUBLIC_URL
    );

    for name in ["oauth-authorization-server", "openid-configuration"] {
        assert_has(
            &gateway.get(&format!("/.well-known/{name}")).await.json(),
            json!({
                "issuer": PUBLIC_URL,
                "authorization_endpoint": "https://gateway.test/console/authorize",
                "token_endpoint": "https://gateway.test/oauth/token",
                "registration_endpoint": "https://gateway.test/oauth/register",
                "revocation_endpoint": "https://gateway.test/oauth/revoke",
                "jwks_uri": "https://gateway.test/.well-known/jwks.json",
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
                "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
                "authorization_response_iss_parameter_supported": true,
                "client_id_metadata_document_supported": false,
            }),
        );
    }
}

#[tokio::test]
async fn without_sign_in_there_are_no_oauth_endpoints() {
    let mut fixture = start().await;
    let tokens = fixture.sign_in("alice", json!({})).await;
    assert_eq!(fixture.call(&tokens, "read").await, "ok");
    fixture
        .reconfigure(|config| {
            config.as_object_mut().unwrap().remove("sign_in");
            config["console"] = json!({ "client_id": APPLICATION });
        })
        .await;
    assert_eq!(fixture.refresh(&tokens).await.status, 404);
    let path = fixture.client.authorize_path(json!({}));
    assert_eq!(fixture.browser().get(&path).await.status, 404);
    let outcome = auth_outcome(&fixture.deployment.env, &fixture.agent(&tokens)).await;
    assert_eq!(outcome, "unknown_issuer");
}

#[tokio::test]
async fn an_endpoint_that_requires_dpop_offers_no_sign_in() {
    let fixture = start_with(|config| {
        add_other_server(config);
        config["servers"]["other"]["dpop"] = json!("required");
    })
    .await;
    let path = "/.well-known/oauth-protected-resource/other/mcp";
    let metadata = fixture.deployment.gateway.get(path).await.json();
    assert_eq!(
        metadata["authorization_servers"],
        json!([fixture.deployment.env.issuer.url()])
    );
    let path = fixture
        .client
        .authorize_path(json!({ "resource": OTHER_RESOURCE }));
    assert_redirected_error(&fixture.browser().get(&path).await, "invalid_target");
}

#[tokio::test]
async fn any_web_page_may_call_the_oauth_endpoints_and_only_by_post() {
    let fixture = start().await;
    for endpoint in ["token", "register", "revoke"] {
        for (method, status) in [
            (Method::OPTIONS, 204),
            (Method::GET, 405),
            (Method::POST, 400),
        ] {
            let request = http().request(
                method,
                format!("{}/oauth/{endpoint}", fixture.client.origin),
            );
            let response = request
                .header("origin", "https://client.test")
                .fetch()
                .await;
            assert_eq!(response.status, status, "{response:?}");
            assert_eq!(response.header("access-control-allow-origin"), Some("*"));
        }
    }
}

#[tokio::test]
async fn sign_in_works_under_a_path_whether_or_not_the_ingress_strips_it() {
    let public_url = "https://gateway.test/tools/pep";
    let fixture = start_with(|config| config["public_url"] = json!(public_url)).await;
    let gateway = &fixture.deployment.gateway;
    for path in [
        "/.well-known/oauth-authorization-server/tools/pep",
        "/tools/pep/.well-known/openid-configuration",
    ] {
        assert_has(
            &gateway.get(path).await.json(),
            json!({ "issuer": public_url, "token_endpoint": format!("{public_url}/oauth/token") }),
        );
    }
    for prefix in ["/tools/pep", ""] {
        let origin = format!("{}{prefix}", gateway.origin);
        let client = OAuthClient::register(&origin, &[REDIRECT_URI]).await;
        let mut browser = Browser {
            url: format!("{origin}/console"),
            ..fixture.browser()
        };
        let path = client.authorize_path(json!({ "resource": format!("{public_url}/s/mcp") }));
        let action = format!(r#"action="{public_url}/console/authorize?"#);
        assert_says(&browser.get(&path).await.body, &[&action]);
        let answer = query_of(
            fixture
                .authorize(&mut browser, &path, "alice")
                .await
                .location(),
        );
        assert_eq!(answer["iss"], public_url);
        let tokens = client.redeem(&answer["code"], json!({})).await.tokens();
        assert_eq!(fixture.call(&tokens, "read").await, "ok");
    }
}
