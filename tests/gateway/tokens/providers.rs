//! Each recipe in the manual, against synthetic tokens and key sets in its provider's shapes.

use std::sync::LazyLock;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::doc_examples::{IDENTITY, example};
use crate::support::*;

const AUDIENCE: &str = "https://mcp.example.com/finance/mcp";
/// Entra and Cognito refuse a sign-in unless its `resource` is the identifier of the API, and each
/// of its scopes is that identifier, a slash and a name.
const RESOURCE_PREFIX: &str = "https://mcp.example.com/finance/mcp/";
const POLICY: &str = r#"rules:
  - { name: by-scope, effect: allow, tools: [t], scopes: [read] }
  - { name: wider, effect: allow, tools: [write], scopes: [write] }
  - { name: by-role, effect: allow, tools: [clerks], when: { caller.roles: { contains: clerk } } }
  - { name: open, effect: allow, tools: [not_role, not_group] }
  - { name: role, effect: deny, tools: [not_role], when: { caller.roles: { contains: barred, default: [] } } }
  - { name: group, effect: deny, tools: [not_group], when: { claims.groups: { contains: barred, optional: true } } }
  - name: by-namespace
    effect: allow
    tools: [billing]
    when: { 'claims["kubernetes.io"].namespace': { eq: billing } }
  - { name: by-id, effect: allow, tools: [billing], when: { caller.agent: { eq: "spiffe://example.org/billing" } } }
"#;

static RSA: LazyLock<RsaKeyPair> =
    LazyLock::new(|| RsaKeyPair::generate(KeySize::Rsa2048).unwrap());

fn rsa_jwk(changes: Value) -> Value {
    let n = base64url(RSA.public_key().modulus().big_endian_without_leading_zero());
    merged(
        json!({ "kty": "RSA", "use": "sig", "alg": "RS256", "kid": "k", "n": n, "e": "AQAB" }),
        &changes,
    )
}

struct Provider {
    gateway: GatewayProcess,
    env: TestEnv,
    issuer: String,
}

impl Provider {
    /// Serves discovery under the issuer's path, and `keys` at `keys_path`.
    async fn start(recipe: &str, issuer_path: &str, keys_path: &str, keys: Vec<Value>) -> Self {
        let env = TestEnv::new(POLICY).await;
        let origin = env.issuer.url().to_owned();
        let issuer = format!("{origin}{issuer_path}");
        let keys_path = keys_path.to_owned();
        let discovery_path = format!(
            "{}/.well-known/openid-configuration",
            issuer_path.trim_end_matches('/')
        );
        let discovery = json!({ "issuer": issuer, "jwks_uri": format!("{origin}{keys_path}") });
        env.issuer
            .mock
            .respond_with(move |received| match &received.path {
                path if *path == discovery_path => json_reply(200, discovery.clone()),
                path if *path == keys_path => json_reply(200, json!({ "keys": keys })),
                _ => reply(404, "text/plain", ""),
            });
        Self::run(env, recipe, &origin, issuer).await
    }

    /// Runs the recipe with each of the provider's hosts replaced by `origin`.
    async fn run(env: TestEnv, recipe: &str, origin: &str, issuer: String) -> Self {
        let hosts =
            regex::Regex::new(r"(issuer|jwks_url|token_url| url): https://[^/\s]+").unwrap();
        let config = hosts.replace_all(example(recipe), format!("$1: {origin}"));
        let config = config.replace("http://finance.internal:8000", &env.upstream.origin);
        let config = config.replace("/var/run/secrets/kubernetes.io/serviceaccount/", "");
        assert!(
            !config.contains("/var/"),
            "a file is outside the test's folder"
        );
        env.write(
            "gateway.yaml",
            format!("listen: 127.0.0.1:0\nadmin: {{ listen: '127.0.0.1:0' }}\n{config}"),
        );
        env.write("finance.yaml", POLICY);
        let mut command = env.command(&["run"]);
        command.env("CLIENT_SECRET", "synthetic");
        Self {
            gateway: GatewayProcess::start(command).await,
            env,
            issuer,
        }
    }

    fn agent_with_token(&self, token: String) -> Agent {
        Agent {
            url: format!("{}/finance/mcp", self.gateway.origin),
            token,
            http: http(),
        }
    }

    fn agent(&self, header: Value, claims: &Value) -> Agent {
        let header = merged(json!({ "alg": "RS256", "kid": "k" }), &header);
        let claims = merged(
            json!({ "iss": self.issuer, "iat": now(), "exp": now() + 3600 }),
            claims,
        );
        let signed = format!(
            "{}.{}",
            base64url(header.to_string()),
            base64url(claims.to_string())
        );
        let mut signature = [0; 256];
        RSA.sign(
            &RSA_PKCS1_SHA256,
            &SystemRandom::new(),
            signed.as_bytes(),
            &mut signature,
        )
        .unwrap();
        self.agent_with_token(format!("{signed}.{}", base64url(signature)))
    }

    fn jwt(&self, claims: &Value, changes: Value) -> Agent {
        self.agent(json!({ "typ": "JWT" }), &merged(claims.clone(), &changes))
    }

    /// The caller has the scope `read`, the role `clerk` and the client `app`, and is asked for `write`.
    async fn knows(&self, agent: &Agent, user: &str, prefix: &str) {
        assert_eq!(
            [
                agent.call_reason("clerks").await,
                agent.call_reason("t").await
            ],
            ["ok", "ok"]
        );
        let record = last_decision(&self.env);
        assert_eq!([&record["user"], &record["client"]], [user, "app"]);
        let response = agent.call("write", json!({})).await;
        let challenge = response.header("www-authenticate").unwrap();
        assert!(
            response.status == 403 && challenge.contains(&format!(r#"scope="{prefix}write""#)),
            "{response:?}"
        );
        let metadata = self
            .gateway
            .get("/.well-known/oauth-protected-resource/finance/mcp")
            .await
            .json();
        assert_eq!(
            metadata["scopes_supported"],
            json!([format!("{prefix}read"), format!("{prefix}write")])
        );
        assert_eq!(metadata["resource"], AUDIENCE);
        assert_eq!(metadata["authorization_servers"], json!([self.issuer]));
    }

    async fn auth_outcome(&self, agent: Agent) -> String {
        auth_outcome(&self.env, &agent).await
    }
}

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
    realm.knows(&realm.jwt(&usual, json!({})), "u", "").await;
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
        .knows(&tenant.jwt(&usual, json!({})), "u", RESOURCE_PREFIX)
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
        .knows(&tenant.jwt(&usual, json!({})), "auth0|u", "")
        .await;
    let machine = json!({ "aud": AUDIENCE, "sub": "app@clients", "azp": null, "client_id": "app" });
    tenant
        .knows(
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
        .knows(&server.agent(json!({}), &claims), "00u1", "")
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
    pool.knows(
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

#[tokio::test]
async fn kubernetes() {
    let env = TestEnv::new(POLICY).await;
    let authority = CertificateAuthority::new("cluster");
    env.write("ca.crt", authority.0.pem());
    env.write("token", "expired");
    env.issuer.mock.respond_with(|received| {
        match (
            &*received.path,
            received.header("authorization"),
            received.header("accept"),
        ) {
            (_, _, Some("application/json")) => reply(406, "text/plain", ""),
            ("/openid/v1/jwks", Some("Bearer renewed"), _) => reply(
                200,
                "application/jwk-set+json",
                json!({ "keys": [rsa_jwk(json!({}))] }).to_string(),
            ),
            _ => reply(401, "text/plain", ""),
        }
    });
    let origin = authority
        .tls_proxy(&env.issuer.mock, "127.0.0.1", false)
        .await;
    let cluster = Provider::run(env, "Kubernetes", &origin, origin.clone()).await;
    let pod = |namespace: &str, audience: &str| {
        let claims = json!({ "aud": [audience], "sub": format!("system:serviceaccount:{namespace}:bot"), "nbf": now(),
            "kubernetes.io": { "namespace": namespace, "serviceaccount": { "name": "bot" } } });
        cluster.agent(json!({}), &claims)
    };
    cluster.gateway.wait_for_log("answered 401").await;
    assert_eq!(
        pod("billing", AUDIENCE)
            .call("billing", json!({}))
            .await
            .status,
        503
    );
    cluster.env.write("token", "renewed");
    pod("billing", AUDIENCE).until_reason("billing", "ok").await;
    assert_eq!(
        last_decision(&cluster.env)["agent"],
        "system:serviceaccount:billing:bot"
    );
    assert_eq!(
        pod("other", AUDIENCE).call_reason("billing").await,
        "policy_denied"
    );
    assert_eq!(
        cluster.auth_outcome(pod("billing", &origin)).await,
        "wrong_audience"
    );
}

#[tokio::test]
async fn spiffe() {
    let env = TestEnv::new(POLICY).await;
    let key = TestKey::new("k");
    let for_x509 = TestKey::new("x");
    let keys = [
        merged(
            for_x509.jwk(),
            &json!({ "use": "x509-svid", "kid": null, "x5c": ["AAAA"] }),
        ),
        merged(key.jwk(), &json!({ "use": "jwt-svid" })),
    ];
    env.write(
        "jwks.json",
        json!({ "keys": keys, "spiffe_sequence": 1, "spiffe_refresh_hint": 300 }).to_string(),
    );
    let domain = Provider::run(env, "SPIFFE", "", String::new()).await;
    let svid = |key: &TestKey, header: Value, id: &str| {
        domain.agent_with_token(key.sign_with_header(
            &header,
            &json!({ "sub": id, "aud": [AUDIENCE], "exp": now() + 300 }),
        ))
    };
    let bare = json!({ "typ": null, "kid": null });
    let billing = "spiffe://example.org/billing";
    for header in [
        json!({ "typ": "JWT" }),
        json!({ "typ": "JOSE" }),
        bare.clone(),
    ] {
        assert_eq!(
            svid(&key, header, billing).call_reason("billing").await,
            "ok"
        );
    }
    assert_eq!(
        svid(&key, bare.clone(), "spiffe://example.org/other")
            .call_reason("billing")
            .await,
        "policy_denied"
    );
    assert_eq!(
        domain
            .auth_outcome(svid(&key, bare.clone(), "spiffe://example.org.test/a"))
            .await,
        "unknown_issuer"
    );
    assert_eq!(
        domain.auth_outcome(svid(&for_x509, bare, billing)).await,
        "unknown_key"
    );
}
