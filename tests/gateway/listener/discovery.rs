//! The gateway's discovery document, for servers that verify its tokens and for old clients.

use serde_json::{Value, json};

use crate::support::*;

const OPENID: &str = "/.well-known/openid-configuration";
const OAUTH: &str = "/.well-known/oauth-authorization-server";

/// Makes the issuer one at which clients can sign in.
fn offer_sign_in(issuer: &Issuer) {
    let url = issuer.url();
    let discovery = json!({
        "issuer": url,
        "jwks_uri": format!("{url}/keys"),
        "authorization_endpoint": format!("{url}/authorize"),
        "token_endpoint": format!("{url}/token"),
        "registration_endpoint": format!("{url}/register"),
        "code_challenge_methods_supported": ["S256"],
    });
    let keys = json!({ "keys": [issuer.key.jwk()] });
    issuer
        .mock
        .respond_with(move |received| match received.path.as_str() {
            OPENID => json_reply(200, discovery.clone()),
            _ => json_reply(200, keys.clone()),
        });
}

async fn document_once_ready(gateway: &GatewayProcess, path: &str) -> Value {
    eventually("the issuers' keys", async || {
        (gateway.get_admin("/readyz").await.status == 200).then_some(())
    })
    .await;
    gateway.get(path).await.json()
}

#[tokio::test]
async fn a_server_verifies_a_minted_token_from_its_issuer_alone() {
    for (prefix, algorithm) in [("", "ES256"), ("/ai/gateway", "EdDSA")] {
        let mut env = TestEnv::new(ALLOW_ALL).await;
        offer_sign_in(&env.issuer);
        let public_url = format!("{PUBLIC_URL}{prefix}");
        env.config["public_url"] = json!(format!("{public_url}/"));
        env.config["servers"]["s"]["credential"] = json!({ "mint": { "alg": algorithm } });
        let gateway = env.start().await;
        let agent = env.agent(&gateway, json!({ "aud": format!("{public_url}/s/mcp") }));
        assert_eq!(agent.call_reason("t").await, "ok");
        let received = env.upstream.last();
        let token = &received.header("authorization").unwrap()["Bearer ".len()..];
        let header = jsonwebtoken::decode_header(token).unwrap();

        // The last two are what an ingress that strips the prefix asks for.
        for path in [
            &format!("{prefix}{OPENID}"),
            &format!("{OAUTH}{prefix}"),
            &format!("{OPENID}{prefix}"),
            &format!("{prefix}{OAUTH}"),
            OPENID,
            OAUTH,
        ] {
            let document = gateway.get(path).await.json();
            assert_eq!(document["issuer"], received.claims()["iss"], "{path}");
            let algorithms = &document["id_token_signing_alg_values_supported"];
            assert!(algorithms.as_array().unwrap().contains(&json!(algorithm)));

            let keys_url = string_of(&document["jwks_uri"]);
            let keys = gateway.get(keys_url.strip_prefix(PUBLIC_URL).unwrap());
            let keys: jsonwebtoken::jwk::JwkSet = serde_json::from_str(&keys.await.body).unwrap();
            let key = keys.find(header.kid.as_ref().unwrap()).unwrap();
            let key = jsonwebtoken::DecodingKey::from_jwk(key).unwrap();
            let mut validation = jsonwebtoken::Validation::new(header.alg);
            validation.set_audience(&[format!("{}/mcp", env.upstream.origin)]);
            jsonwebtoken::decode::<Value>(token, &key, &validation).unwrap();
        }
    }
}

#[tokio::test]
async fn a_client_of_2025_03_26_finds_where_to_sign_in_at_the_root() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    offer_sign_in(&env.issuer);
    env.config["servers"]["other"] = env.config["servers"]["s"].clone();
    let gateway = env.start().await;
    let issuer = env.issuer.url();
    let expected = json!({
        "issuer": PUBLIC_URL,
        "jwks_uri": format!("{PUBLIC_URL}/.well-known/jwks.json"),
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": format!("{issuer}/token"),
        "registration_endpoint": format!("{issuer}/register"),
        "response_types_supported": ["code"],
        "code_challenge_methods_supported": ["S256"],
    });
    let document = document_once_ready(&gateway, OAUTH).await;
    assert_has(&document, expected.clone());

    env.issuer
        .mock
        .respond_with(|_| reply(503, "text/plain", ""));
    gateway.reload().await.unwrap();
    assert_has(&gateway.get(OAUTH).await.json(), expected);
}

#[tokio::test]
async fn with_two_issuers_the_root_leads_to_neither() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    let second = Issuer::start().await;
    offer_sign_in(&env.issuer);
    offer_sign_in(&second);
    env.config["issuers"] = json!([{ "issuer": env.issuer.url() }, { "issuer": second.url() }]);
    env.config["servers"]["s"]["issuers"] = json!([env.issuer.url(), second.url()]);
    let gateway = env.start().await;
    let document = document_once_ready(&gateway, OAUTH).await;
    assert_has(
        &document,
        json!({ "issuer": PUBLIC_URL, "authorization_endpoint": null, "token_endpoint": null }),
    );
}
