//! The manual's recipes for OAuth providers, against synthetic tokens and key sets in their shapes.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::doc_examples::IDENTITY;
use super::recipe::{AUDIENCE, POLICY, Provider, rsa_jwk};
use crate::support::*;

/// Entra and Cognito refuse a sign-in unless its `resource` is the identifier of the API, and each
/// of its scopes is that identifier, a slash and a name.
const RESOURCE_PREFIX: &str = "https://mcp.example.com/finance/mcp/";

#[tokio::test]
async fn keycloak() {
    let keys = vec![
        rsa_jwk(json!({ "kid": "enc", "use": "enc", "alg": "RSA-OAEP" })),
        json!({ "kid": "pq", "kty": "AKP", "alg": "ML-DSA-65", "use": "sig", "pub": "AAAA" }),
        rsa_jwk(json!({ "x5c": ["AAAA"], "x5t": "AAAA", "x5t#S256": "AAAA" })),
    ];
    let realm = Provider::start(
        "Keycloak",
        "/realms/acme",
        "/realms/acme/protocol/openid-connect/certs",
        keys,
    )
    .await;
    let usual = json!({ "aud": [AUDIENCE, "account"], "sub": "u", "typ": "Bearer", "azp": "app",
        "scope": "openid read", "realm_access": { "roles": ["offline_access", "clerk"] } });
    realm
        .assert_recognises(&realm.jwt(&usual, json!({})), "u", "")
        .await;
    for (client, expected) in [("finance", "ok"), ("another", "policy_denied")] {
        let roles =
            json!({ "realm_access": null, "resource_access": { client: { "roles": ["clerk"] } } });
        assert_eq!(
            realm.jwt(&usual, roles).call_reason("clerks").await,
            expected
        );
    }
    for (changes, cause) in [
        (json!({ "aud": "account" }), "wrong_audience"),
        (json!({ "sub": null }), "bad_claims"),
        (json!({ "typ": "ID" }), "not_access_token"),
        (json!({ "typ": "Offline" }), "not_access_token"),
    ] {
        assert_eq!(realm.auth_outcome(realm.jwt(&usual, changes)).await, cause);
    }
    assert_eq!(
        realm
            .auth_outcome(realm.agent(json!({ "kid": "enc" }), &usual))
            .await,
        "unknown_key"
    );
}

/// The value that the recipe gives to this field of an audience mapper.
fn mapped_audience(field: &str) -> &'static str {
    let (_, rest) = IDENTITY.split_once(&format!("| {field} | `")).unwrap();
    rest.split_once('`').unwrap().0
}

#[tokio::test]
async fn keycloak_introspects_and_exchanges_a_token_that_names_the_gateways_client() {
    let env = TestEnv::new(POLICY).await;
    let origin = env.issuer.url().to_owned();
    let issuer = format!("{origin}/realms/acme");
    let claims = json!({ "iss": issuer, "sub": "u", "typ": "Bearer", "azp": "app", "scope": "read", "exp": now() + 3600 });
    let issued = claims.clone();
    env.issuer.mock.respond_with(move |received| {
        let form = form_fields(received);
        let token = string_of(form.get("token").unwrap_or(&form["subject_token"]));
        let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap());
        let audiences = &serde_json::from_slice::<Value>(&payload.unwrap()).unwrap()["aud"];
        let names_requester = audiences.as_array().unwrap().iter().any(|client| {
            let basic = BASE64_STANDARD.encode(format!("{}:synthetic", string_of(client)));
            received.header("authorization") == Some(&format!("Basic {basic}"))
        });
        match received
            .path
            .strip_prefix("/realms/acme/protocol/openid-connect")
        {
            Some("/token/introspect") if names_requester => json_reply(
                200,
                merged(issued.clone(), &json!({ "active": true, "aud": audiences })),
            ),
            Some("/token/introspect") => json_reply(200, json!({ "active": false })),
            Some("/token") if names_requester && form["audience"] == "finance" => {
                bearer_reply("exchanged", 300)
            }
            _ => json_reply(403, json!({ "error": "access_denied" })),
        }
    });
    let recipe = "Keycloak with exchange or introspection";
    let realm = Provider::run(env, recipe, &origin, issuer).await;
    let server = mapped_audience("Included Custom Audience");
    let gateway = mapped_audience("Included Client Audience");
    for (audiences, expected) in [
        (json!([server, gateway]), "ok"),
        (json!([server]), "inactive"),
        (json!([gateway]), "wrong_audience"),
    ] {
        let agent = realm.jwt(&claims, json!({ "aud": audiences }));
        assert_eq!(realm.auth_outcome(agent).await, expected);
    }
    assert_eq!(last_token(&realm.env.upstream), "exchanged");
}

async fn entra(recipe: &str, issuer_path: &str, keys_path: &str, usual: Value) -> Provider {
    let key = rsa_jwk(json!({ "alg": null, "x5t": "k", "x5c": ["AAAA"], "issuer": "any" }));
    let tenant = Provider::start(recipe, issuer_path, keys_path, vec![key]).await;
    let usual = merged(
        usual,
        &json!({ "sub": "pairwise", "oid": "u", "scp": "read", "groups": ["clerk"] }),
    );
    tenant
        .assert_recognises(&tenant.jwt(&usual, json!({})), "u", RESOURCE_PREFIX)
        .await;

    let application = |role| {
        tenant.jwt(
            &usual,
            json!({ "scp": null, "groups": null, "roles": [role] }),
        )
    };
    assert_eq!(application("write").call_reason("write").await, "ok");
    assert_eq!(
        application("never write").call_reason("write").await,
        "insufficient_scope"
    );

    let overage = json!({ "groups": null, "roles": ["clerk"], "_claim_names": { "groups": "src1" },
        "_claim_sources": { "src1": { "endpoint": format!("{}/graph", tenant.env.issuer.url()) } } });
    let in_many = tenant.jwt(&usual, overage);
    let in_none = tenant.jwt(&usual, json!({ "groups": null }));
    for tool in ["not_role", "not_group"] {
        assert_eq!(
            [
                in_none.call_reason(tool).await,
                in_many.call_reason(tool).await
            ],
            ["ok", "policy_denied"],
            "{tool}"
        );
    }
    assert_eq!(
        [
            in_many.call_reason("t").await,
            in_many.call_reason("clerks").await
        ],
        ["ok", "policy_denied"]
    );
    assert!(
        tenant
            .env
            .issuer
            .mock
            .received_requests()
            .iter()
            .all(|received| received.path != "/graph")
    );

    let other_tenant = json!({ "iss": tenant.issuer.replace("TENANT_ID", "ANOTHER") });
    assert_eq!(
        tenant.auth_outcome(tenant.jwt(&usual, other_tenant)).await,
        "unknown_issuer"
    );
    assert_eq!(
        tenant
            .auth_outcome(tenant.jwt(&usual, json!({ "aud": "app" })))
            .await,
        "wrong_audience"
    );
    tenant
}

#[tokio::test]
async fn entra_v1() {
    for audience in [AUDIENCE, "API_CLIENT_ID"] {
        let claims = json!({ "aud": audience, "appid": "app", "ver": "1.0" });
        let tenant = entra(
            "Entra ID v1",
            "/TENANT_ID/",
            "/TENANT_ID/discovery/keys",
            claims,
        )
        .await;
        assert!(
            tenant
                .env
                .issuer
                .mock
                .received_requests()
                .iter()
                .all(|received| received.path.ends_with("/keys"))
        );
    }
}

#[tokio::test]
async fn entra_v2() {
    let claims = json!({ "aud": "API_CLIENT_ID", "azp": "app", "ver": "2.0" });
    entra(
        "Entra ID v2",
        "/TENANT_ID/v2.0",
        "/TENANT_ID/discovery/v2.0/keys",
        claims,
    )
    .await;
}

#[tokio::test]
async fn auth0() {
    let keys = vec![rsa_jwk(json!({ "x5c": ["AAAA"] }))];
    let tenant = Provider::start("Auth0", "/", "/.well-known/jwks.json", keys).await;
    let usual = json!({ "aud": [AUDIENCE, format!("{}userinfo", tenant.issuer)], "sub": "auth0|u", "azp": "app",
        "scope": "openid read", "permissions": ["write"], "https://example.com/roles": ["clerk"] });
    tenant
        .assert_recognises(&tenant.jwt(&usual, json!({})), "auth0|u", "")
        .await;
    let machine = json!({ "aud": AUDIENCE, "sub": "app@clients", "azp": null, "client_id": "app" });
    tenant
        .assert_recognises(
            &tenant.agent(json!({ "typ": "at+jwt" }), &merged(usual, &machine)),
            "app@clients",
            "",
        )
        .await;
}

#[tokio::test]
async fn okta() {
    let server = Provider::start(
        "Okta",
        "/oauth2/SERVER_ID",
        "/oauth2/SERVER_ID/v1/keys",
        vec![rsa_jwk(json!({}))],
    )
    .await;
    let claims = json!({ "ver": 1, "aud": AUDIENCE, "sub": "u@example.test", "uid": "00u1", "cid": "app",
        "scp": ["openid", "read"], "groups": ["Everyone", "clerk"] });
    server
        .assert_recognises(&server.agent(json!({}), &claims), "00u1", "")
        .await;
}

#[tokio::test]
async fn cognito() {
    let keys = vec![rsa_jwk(json!({ "kid": "id" })), rsa_jwk(json!({}))];
    let pool = Provider::start(
        "Cognito",
        "/POOL_ID",
        "/POOL_ID/.well-known/jwks.json",
        keys,
    )
    .await;
    let usual = json!({ "sub": "u", "client_id": "APP_CLIENT_ID", "token_use": "access",
        "scope": format!("{RESOURCE_PREFIX}read https://mcp.example.com/other/mcp/write"), "cognito:groups": ["clerk"] });
    let agent = |changes| pool.agent(json!({}), &merged(usual.clone(), &changes));
    pool.assert_recognises(
        &agent(json!({ "client_id": "app", "aud": AUDIENCE })),
        "u",
        RESOURCE_PREFIX,
    )
    .await;
    for (changes, expected) in [
        (json!({}), "ok"),
        (json!({ "aud": [] }), "ok"),
        (json!({ "client_id": "another" }), "wrong_audience"),
        (json!({ "aud": "https://another.test" }), "wrong_audience"),
        (
            json!({ "token_use": "id", "aud": "APP_CLIENT_ID", "client_id": null }),
            "wrong_audience",
        ),
        (json!({ "token_use": "id" }), "not_access_token"),
    ] {
        assert_eq!(
            pool.auth_outcome(agent(changes.clone())).await,
            expected,
            "{changes}"
        );
    }
}
