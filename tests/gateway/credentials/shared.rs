//! Credentials that every caller of a server shares.

use std::sync::atomic::{AtomicU32, Ordering};

use aws_lc_rs::encoding::{AsDer, Pkcs8V1Der};
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{KeyPair, RsaKeyPair};
use base64::prelude::*;
use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

/// The token endpoint issues `token-1`, `token-2` and so on, each for `seconds`.
async fn with_client(settings: Value, seconds: u32) -> (TestEnv, MockServer) {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    let endpoint = MockServer::start().await;
    let usual = json!({ "token_url": format!("{}/token", endpoint.origin), "client_id": "gateway", "client_secret": "secret" });
    env.config["servers"]["s"]["credential"] =
        json!({ "client_credentials": merged(usual, &settings) });
    let issued = AtomicU32::new(1);
    endpoint.respond_with(move |_| {
        bearer_reply(
            &format!("token-{}", issued.fetch_add(1, Ordering::Relaxed)),
            seconds,
        )
    });
    (env, endpoint)
}

async fn until_sent(env: &TestEnv, agent: &Agent, name: &str, value: &str) {
    let is_sent = async || {
        agent.call_reason("t").await == "ok" && env.upstream.last().header(name) == Some(value)
    };
    eventually(value, async || is_sent().await.then_some(())).await;
}

#[tokio::test]
async fn one_token_is_fetched_for_all_callers() {
    let (env, endpoint) = with_client(
        json!({ "client_secret": "a:b +é", "scopes": ["x", "y"] }),
        3600,
    )
    .await;
    let gateway = env.start().await;
    let agents: Vec<_> = (0..20)
        .map(|user| env.agent(&gateway, json!({ "sub": user.to_string() })))
        .collect();
    assert_eq!(
        join_all(agents.iter().map(|agent| agent.call_reason("t"))).await,
        ["ok"; 20]
    );
    assert_eq!(
        (
            endpoint.received_requests().len(),
            &*last_token(&env.upstream)
        ),
        (1, "token-1")
    );
    assert_eq!(
        form_fields(&endpoint.last()),
        json!({ "grant_type": "client_credentials", "scope": "x y" })
    );
    // RFC 6749, 2.3.1: each half is form-encoded first.
    let basic = format!(
        "Basic {}",
        BASE64_STANDARD.encode("gateway:a%3Ab+%2B%C3%A9")
    );
    assert_eq!(endpoint.last().header("authorization"), Some(&*basic));
}

#[tokio::test]
async fn a_token_is_replaced_when_it_runs_out_and_never_used_after() {
    let (env, endpoint) = with_client(json!({ "client_auth": "client_secret_post" }), 1).await;
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    until_sent(&env, &agent, "authorization", "Bearer token-2").await;
    assert_eq!(
        (
            &form_fields(&endpoint.last())["client_secret"],
            endpoint.last().header("authorization")
        ),
        (&json!("secret"), None)
    );
    endpoint.respond_with(|_| reply(500, "text/plain", ""));
    agent.until_reason("t", "gateway_unavailable").await;
    assert!(env.upstream.received_requests().iter().all(|received| {
        received
            .header("authorization")
            .unwrap()
            .starts_with("Bearer token-")
    }));
}

#[tokio::test]
async fn a_token_that_the_upstream_refuses_is_replaced() {
    let (env, _endpoint) = with_client(json!({}), 3600).await;
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    for (method, refused) in [
        (Method::DELETE, "Bearer token-1"),
        (Method::GET, "Bearer token-2"),
    ] {
        env.upstream
            .respond_with(move |received| match received.header("authorization") {
                Some(shown) if shown == refused => reply(401, "text/plain", ""),
                _ => reply(405, "text/plain", ""),
            });
        let attempt = async || agent.bare(method.clone()).fetch().await;
        assert_eq!(attempt().await.reason(), "upstream_auth_failed");
        eventually("a new token", async || {
            (attempt().await.status == 405).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn an_assertion_is_as_smart_backend_services_asks() {
    let rsa = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
    let ec = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
    let der = BASE64_STANDARD.encode(AsDer::<Pkcs8V1Der<'_>>::as_der(&rsa).unwrap().as_ref());
    let n = base64url(rsa.public_key().modulus().big_endian_without_leading_zero());
    let point = ec.public_key_raw();
    for (alg, pem, jwk) in [
        (
            "RS384",
            format!("-----BEGIN PRIVATE KEY-----\n{der}\n-----END PRIVATE KEY-----\n"),
            json!({ "kty": "RSA", "kid": "k1", "n": n, "e": "AQAB" }),
        ),
        (
            "ES384",
            ec.serialize_pem(),
            json!({ "kty": "EC", "kid": "k1", "crv": "P-384", "x": base64url(&point[1..49]), "y": base64url(&point[49..]) }),
        ),
    ] {
        let settings = json!({ "client_secret": null, "private_key_file": "key.pem", "alg": alg, "key_id": "k1" });
        let (env, endpoint) = with_client(settings, 0).await;
        env.write("key.pem", pem);
        let gateway = env.start().await;
        let mut ids = Vec::new();
        for _ in 0..2 {
            assert_eq!(env.agent(&gateway, json!({})).call_reason("t").await, "ok");
            let sent = form_fields(&endpoint.last());
            assert_eq!(
                sent["client_assertion_type"],
                "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
            );
            let (header, claims) = verify_jwt(
                sent["client_assertion"].as_str().unwrap(),
                json!({ "keys": [jwk] }),
            );
            assert_eq!(
                (json!(header.alg), header.typ.as_deref()),
                (json!(alg), Some("JWT"))
            );
            let url = format!("{}/token", endpoint.origin);
            assert_eq!(
                [&claims["iss"], &claims["sub"], &claims["aud"]],
                ["gateway", "gateway", &url]
            );
            assert!(claims["exp"].as_i64().unwrap() <= now() + 300);
            ids.push(claims["jti"].clone());
        }
        assert_ne!(ids[0], ids[1]);
    }
}

#[tokio::test]
async fn settings_that_cannot_work_do_not_load() {
    for (settings, error) in [
        (
            json!({ "client_secret": null }),
            "either `client_secret` or `private_key_file`",
        ),
        (
            json!({ "key_id": "k1" }),
            "no effect without `private_key_file`",
        ),
        (
            json!({ "client_secret": null, "private_key_file": "key.pem", "alg": "RS384" }),
            "for that `alg`",
        ),
        (
            json!({ "client_secret": null, "private_key_file": "key.pem", "assertion_audience": "issuer" }),
            "issuer identifier",
        ),
        (json!({ "on_behalf_of": true }), "belongs under `exchange`"),
        (json!({ "token_url": "http://login.test/token" }), "https"),
    ] {
        let (env, _) = with_client(settings, 0).await;
        env.write(
            "key.pem",
            rcgen::KeyPair::generate().unwrap().serialize_pem(),
        );
        let said = load_error(&env).await;
        assert!(said.contains(error), "{said}");
    }
}

#[tokio::test]
async fn a_header_follows_its_file_and_nothing_stands_in_for_it() {
    for (settings, name, prefix) in [
        (json!({ "file": "secret" }), "authorization", "Bearer "),
        (
            json!({ "file": "secret", "prefix": "Token " }),
            "authorization",
            "Token ",
        ),
        (
            json!({ "file": "secret", "name": "X-Api-Key" }),
            "x-api-key",
            "",
        ),
    ] {
        let mut env = TestEnv::new(ALLOW_ALL).await;
        env.config["servers"]["s"]["credential"] = json!({ "header": settings });
        env.write("secret", "first\n");
        let gateway = env.start().await;
        let agent = env.agent(&gateway, json!({}));
        until_sent(&env, &agent, name, &format!("{prefix}first")).await;
        env.write("secret", "");
        agent.until_reason("t", "gateway_unavailable").await;
        env.write("secret", "second\r\n");
        until_sent(&env, &agent, name, &format!("{prefix}second")).await;
        assert!(!format!("{:?}", env.upstream.received_requests()).contains(&agent.token));
        assert_eq!(gateway.logged("\"reloaded\"").len(), 0);
    }
}

#[tokio::test]
async fn none_sends_nothing() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["s"]["credential"] = json!("none");
    let gateway = env.start().await;
    let request = env
        .agent(&gateway, json!({}))
        .legacy("ping", json!({}))
        .header("cookie", "a=b");
    assert_eq!(request.fetch().await.reason(), "ok");
    assert_eq!(
        ["authorization", "cookie"].map(|name| env.upstream.last().header(name).is_some()),
        [false; 2]
    );
}

#[tokio::test]
async fn an_assertion_names_the_issuer_where_that_is_set() {
    let issuer = "https://login.test";
    let client = json!({ "client_secret": null, "private_key_file": "key.pem", "assertion_audience": issuer });
    let (mut env, endpoint) = with_client(client.clone(), 0).await;
    let key = rcgen::KeyPair::generate().unwrap();
    env.write("key.pem", key.serialize_pem());
    let introspection = MockServer::start().await;
    let answer = env.claims(json!({ "active": true }));
    introspection.respond_with(move |_| json_reply(200, answer.clone()));
    let settings = json!({ "url": introspection.origin, "client_id": "gateway" });
    env.config["issuers"][0]["introspection"] = merged(settings, &client);
    let gateway = env.start().await;
    let mut agent = env.agent(&gateway, json!({}));
    agent.token = "opaque".to_owned();
    assert_eq!(agent.call_reason("t").await, "ok");

    let point = key.public_key_raw();
    for request in [endpoint.last(), introspection.last()] {
        let assertion = string_of(&form_fields(&request)["client_assertion"]);
        let kid = jsonwebtoken::decode_header(&assertion).unwrap().kid;
        let jwk = json!({ "kty": "EC", "kid": kid, "crv": "P-256", "x": base64url(&point[1..33]), "y": base64url(&point[33..]) });
        let (header, claims) = verify_jwt(&assertion, json!({ "keys": [jwk] }));
        assert_eq!(header.typ.as_deref(), Some("client-authentication+jwt"));
        assert_eq!(claims["aud"], issuer);
    }
}
