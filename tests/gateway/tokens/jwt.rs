use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self as sig, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use aws_lc_rs::{hmac, rsa};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

fn jwt(header: Value, claims: &Value, sign: impl Fn(&[u8]) -> Vec<u8>) -> String {
    let signed = format!(
        "{}.{}",
        base64url(header.to_string()),
        base64url(claims.to_string())
    );
    format!("{signed}.{}", base64url(sign(signed.as_bytes())))
}

fn rsa_key() -> (RsaKeyPair, Value) {
    let pair = RsaKeyPair::generate(rsa::KeySize::Rsa2048).unwrap();
    let n = base64url(
        pair.public_key()
            .modulus()
            .big_endian_without_leading_zero(),
    );
    (
        pair,
        json!({ "kty": "RSA", "kid": "rsa", "n": n, "e": "AQAB" }),
    )
}

#[tokio::test]
async fn every_asymmetric_algorithm_verifies_and_hmac_does_not() {
    let env = TestEnv::new(ALLOW_ALL).await;
    let claims = env.claims(json!({}));
    let random = SystemRandom::new();
    let (rsa, rsa_jwk) = rsa_key();
    let mut keys = vec![rsa_jwk.clone()];
    let mut tokens = Vec::new();
    let paddings: [(&str, &'static dyn sig::RsaEncoding); 6] = [
        ("RS256", &sig::RSA_PKCS1_SHA256),
        ("RS384", &sig::RSA_PKCS1_SHA384),
        ("RS512", &sig::RSA_PKCS1_SHA512),
        ("PS256", &sig::RSA_PSS_SHA256),
        ("PS384", &sig::RSA_PSS_SHA384),
        ("PS512", &sig::RSA_PSS_SHA512),
    ];
    for (alg, padding) in paddings {
        let sign = |text: &[u8]| {
            let mut signature = vec![0; 256];
            rsa.sign(padding, &random, text, &mut signature).unwrap();
            signature
        };
        tokens.push((alg, jwt(json!({ "alg": alg, "kid": "rsa" }), &claims, sign)));
    }
    for (alg, curve, scheme) in [
        ("ES256", "P-256", &sig::ECDSA_P256_SHA256_FIXED_SIGNING),
        ("ES384", "P-384", &sig::ECDSA_P384_SHA384_FIXED_SIGNING),
        ("ES512", "P-521", &sig::ECDSA_P521_SHA512_FIXED_SIGNING),
    ] {
        let pair = EcdsaKeyPair::generate(scheme).unwrap();
        let point = &pair.public_key().as_ref()[1..];
        let (x, y) = point.split_at(point.len() / 2);
        keys.push(
            json!({ "kty": "EC", "crv": curve, "kid": alg, "x": base64url(x), "y": base64url(y) }),
        );
        let sign = |text: &[u8]| pair.sign(&random, text).unwrap().as_ref().to_vec();
        tokens.push((alg, jwt(json!({ "alg": alg, "kid": alg }), &claims, sign)));
    }
    let edwards = Ed25519KeyPair::generate().unwrap();
    keys.push(json!({ "kty": "OKP", "crv": "Ed25519", "kid": "ed", "x": base64url(edwards.public_key()) }));
    for alg in ["EdDSA", "Ed25519"] {
        tokens.push((
            alg,
            jwt(json!({ "alg": alg, "kid": "ed" }), &claims, |text| {
                edwards.sign(text).as_ref().to_vec()
            }),
        ));
    }
    keys.push(json!({ "kty": "oct", "kid": "shared", "k": base64url("a published secret") }));
    env.issuer.publish(keys);
    let gateway = env.start().await;
    let agent = |token| Agent {
        token,
        ..env.agent(&gateway, json!({}))
    };

    let other_claims = base64url(env.claims(json!({ "sub": "admin" })).to_string());
    for (alg, token) in tokens {
        let altered = token.replace(&base64url(claims.to_string()), &other_claims);
        assert_eq!(agent(token).call_reason("t").await, "ok", "{alg}");
        assert_eq!(
            agent(altered).call_reason("t").await,
            "unauthenticated",
            "{alg}"
        );
    }
    let modulus = rsa_jwk["n"].as_str().unwrap().as_bytes();
    for (kid, secret) in [
        ("rsa", rsa.public_key().as_ref()),
        ("rsa", modulus),
        ("shared", b"a published secret"),
    ] {
        let sign = |text: &[u8]| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), text)
                .as_ref()
                .to_vec()
        };
        let token = jwt(json!({ "alg": "HS256", "kid": kid }), &claims, sign);
        assert_eq!(
            agent(token).call_reason("t").await,
            "unauthenticated",
            "{kid}"
        );
    }
}

#[tokio::test]
async fn each_bad_token_gets_401_with_invalid_token() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let key = &env.issuer.key;
    let good = env.claims(json!({}));
    let mut tokens = vec![
        "opaque".to_owned(),
        "a.b.c".into(),
        "..".into(),
        key.sign(&json!([good])),
    ];
    tokens
        .extend(["none", "None", ""].map(|alg| jwt(json!({ "alg": alg }), &good, |_| Vec::new())));
    tokens.extend(["first", "other"].map(|kid| TestKey::new(kid).sign(&good)));
    tokens.extend([
        format!("{}.x", key.sign(&good)),
        format!("{0} {0}", key.sign(&good)),
    ]);
    let headers = [
        json!({ "typ": "oauth-id-jag+jwt" }),
        json!({ "typ": "application/OAuth-ID-JAG+JWT" }),
        json!({ "typ": "dpop+jwt" }),
        json!({ "typ": "logout+jwt" }),
        json!({ "typ": ["oauth-id-jag+jwt"] }),
        json!({ "alg": "ES384" }),
        json!({ "alg": null }),
        json!({ "crit": ["unheard-of"] }),
    ];
    tokens.extend(headers.map(|header| key.sign_with_header(&header, &good)));
    let claims = [
        json!({ "aud": null }),
        json!({ "aud": [] }),
        json!({ "aud": PUBLIC_URL }),
        json!({ "aud": format!("{PUBLIC_URL}/s/mcp2") }),
        json!({ "aud": format!("{PUBLIC_URL}/S/mcp") }),
        json!({ "aud": format!("{}/s/mcp", gateway.origin) }),
        json!({ "exp": null }),
        json!({ "exp": now() - 1 }),
        json!({ "exp": "9999999999" }),
        json!({ "nbf": now() + 600 }),
        json!({ "iss": null }),
        json!({ "iss": format!("{}/", env.issuer.url()) }),
        json!({ "sub": null }),
        json!({ "sub": "" }),
        json!({ "cnf": { "jkt": "a-key" } }),
    ];
    tokens.extend(claims.map(|changes| key.sign(&env.claims(changes))));
    for (row, token) in tokens.into_iter().enumerate() {
        let response = Agent {
            token,
            ..env.agent(&gateway, json!({}))
        }
        .call("t", json!({}))
        .await;
        assert_eq!(response.status, 401, "row {row}: {response:?}");
        let challenge = response.header("www-authenticate").unwrap();
        assert!(
            challenge.starts_with(r#"Bearer error="invalid_token""#),
            "row {row}: {challenge}"
        );
        assert!(
            challenge.contains("resource_metadata="),
            "row {row}: {challenge}"
        );
    }
    assert_eq!(env.upstream.received_requests().len(), 0);
}

#[tokio::test]
async fn the_shapes_that_real_issuers_use_are_accepted() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    for (header, claims) in [
        (
            json!({ "typ": "JWT" }),
            json!({ "aud": ["account", format!("{PUBLIC_URL}/s/mcp")] }),
        ),
        (
            json!({ "typ": null }),
            json!({ "aud": "HTTPS://Gateway.test/s/mcp/" }),
        ),
        (
            json!({ "kid": null }),
            json!({ "nbf": now(), "exp": now() as f64 + 3600.5 }),
        ),
        (
            json!({}),
            json!({ "client_id": null, "groups": "g".repeat(20_000) }),
        ),
    ] {
        let token = env
            .issuer
            .key
            .sign_with_header(&header, &env.claims(claims));
        assert_eq!(
            Agent {
                token,
                ..env.agent(&gateway, json!({}))
            }
            .call_reason("t")
            .await,
            "ok",
            "{header}"
        );
    }
}

#[tokio::test]
async fn a_token_counts_only_as_the_one_bearer_header() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    let url = &agent.url;
    let token = &agent.token;
    for request in [
        http().delete(format!("{url}?access_token={token}")),
        http()
            .delete(url)
            .header("cookie", format!("access_token={token}")),
        http()
            .delete(url)
            .header("authorization", format!("Basic {token}")),
        agent.bare(Method::DELETE).bearer_auth(token),
    ] {
        assert_eq!(request.fetch().await.status, 401);
    }
    assert_eq!(
        http()
            .delete(url)
            .header("authorization", format!("bearer {token}"))
            .fetch()
            .await
            .status,
        202
    );
}

#[tokio::test]
async fn a_remembered_token_is_refused_once_it_expires() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let (agent, expiry) = env
        .with_expiring_token(&gateway, async |agent| {
            (agent.call_reason("t").await == "ok").then_some(agent)
        })
        .await;
    eventually("the expiry", async || (now() >= expiry).then_some(())).await;
    assert_eq!(agent.call_reason("t").await, "unauthenticated");
}

#[tokio::test]
async fn an_issuer_opens_only_the_servers_that_name_it_and_only_with_its_own_keys() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    let other = Issuer::start().await;
    env.config["issuers"] = json!([{ "issuer": env.issuer.url() }, { "issuer": other.url() }]);
    env.config["servers"]["both"] = env.config["servers"]["s"].clone();
    env.config["servers"]["s"]["issuers"] = json!([env.issuer.url()]);
    env.config["servers"]["both"]["issuers"] = json!([env.issuer.url(), other.url()]);
    let gateway = env.start().await;
    let mut users = Vec::new();
    for (server, named, signer, expected) in [
        ("s", &other, &other, "unauthenticated"),
        ("both", &env.issuer, &other, "unauthenticated"),
        ("both", &other, &other, "ok"),
        ("both", &env.issuer, &env.issuer, "ok"),
    ] {
        let claims =
            env.claims(json!({ "iss": named.url(), "aud": format!("{PUBLIC_URL}/{server}/mcp") }));
        let url = format!("{}/{server}/mcp", gateway.origin);
        assert_eq!(
            Agent {
                url,
                token: signer.key.sign(&claims),
                http: http()
            }
            .call_reason("t")
            .await,
            expected
        );
        users = env
            .upstream
            .received_requests()
            .iter()
            .map(|received| received.claims()["sub"].clone())
            .collect();
    }
    assert_ne!(
        users[0], users[1],
        "namesakes at two issuers are two users upstream"
    );
}

#[tokio::test]
async fn the_caller_is_read_from_the_usual_claims_or_the_configured_ones() {
    let policy = "rules: [{ name: r, effect: allow, tools: [t], scopes: [use], when: {
        caller.client: { eq: app }, caller.agent: { eq: bot }, caller.roles: { contains: clerk } } }]";
    let mut env = TestEnv::new(policy).await;
    env.config["issuers"][0]["claims"] = json!({ "roles": "realm_access.roles" });
    let gateway = env.start().await;
    let usual = json!({ "act": { "sub": "bot" }, "realm_access": { "roles": ["clerk"] } });
    for (changes, expected) in [
        (json!({ "client_id": "app", "scope": "other use" }), "ok"),
        (json!({ "azp": "app", "scp": ["use"] }), "ok"),
        (json!({ "cid": "app", "scp": "use" }), "ok"),
        (json!({ "appid": "app", "scope": ["use"] }), "ok"),
        (
            json!({ "azp": "app", "scope": "use", "act": null }),
            "policy_denied",
        ),
        (
            json!({ "azp": "app", "scope": "use", "realm_access": null, "roles": ["clerk"] }),
            "policy_denied",
        ),
    ] {
        let claims = merged(
            merged(env.claims(json!({ "client_id": null })), &usual),
            &changes,
        );
        let agent = Agent {
            token: env.issuer.key.sign(&claims),
            ..env.agent(&gateway, json!({}))
        };
        assert_eq!(agent.call_reason("t").await, expected, "{changes}");
    }
}

#[tokio::test]
async fn a_list_of_clients_is_for_one_issuer() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    let names = [
        env.issuer.url().to_owned(),
        format!("{}/other", env.issuer.url()),
    ];
    env.config["issuers"] = json!([{ "issuer": names[0] }, { "issuer": names[1] }]);
    env.config["servers"]["s"]["issuers"] = json!(names);
    env.config["servers"]["s"]["clients"] = json!(["app"]);
    assert!(load_error(&env).await.contains("a client of the same name"));
}
