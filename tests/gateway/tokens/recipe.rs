//! A gateway that runs one of the manual's recipes, and synthetic tokens from that recipe's provider.

use std::sync::LazyLock;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use serde_json::{Value, json};

use super::doc_examples::example;
use crate::support::*;

pub const AUDIENCE: &str = "https://mcp.example.com/finance/mcp";
pub const POLICY: &str = r#"rules:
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

pub fn rsa_jwk(changes: Value) -> Value {
    let n = base64url(RSA.public_key().modulus().big_endian_without_leading_zero());
    merged(
        json!({ "kty": "RSA", "use": "sig", "alg": "RS256", "kid": "k", "n": n, "e": "AQAB" }),
        &changes,
    )
}

pub struct Provider {
    pub gateway: GatewayProcess,
    pub env: TestEnv,
    pub issuer: String,
}

impl Provider {
    /// Serves discovery under the issuer's path, and `keys` at `keys_path`.
    pub async fn start(recipe: &str, issuer_path: &str, keys_path: &str, keys: Vec<Value>) -> Self {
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
    pub async fn run(env: TestEnv, recipe: &str, origin: &str, issuer: String) -> Self {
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

    pub fn agent_with_token(&self, token: String) -> Agent {
        Agent {
            url: format!("{}/finance/mcp", self.gateway.origin),
            token,
            http: http(),
        }
    }

    pub fn agent(&self, header: Value, claims: &Value) -> Agent {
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

    pub fn jwt(&self, claims: &Value, changes: Value) -> Agent {
        self.agent(json!({ "typ": "JWT" }), &merged(claims.clone(), &changes))
    }

    /// Asserts that the caller is `user`, with the scope `read`, the role `clerk` and the client `app`,
    /// and that it is asked for the scope `write`.
    pub async fn assert_recognises(&self, agent: &Agent, user: &str, prefix: &str) {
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

    pub async fn auth_outcome(&self, agent: Agent) -> String {
        auth_outcome(&self.env, &agent).await
    }
}
