//! A gateway whose console has sign-in.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::*;

pub const CLIENT: &str = "console-client";
pub const MANAGER: &str = "manager";
pub const AUDITOR: &str = "mcp-pep-auditor";
pub const ADMIN: &str = "mcp-pep-admin";
pub const POLICY: &str = "
# <b>A comment</b>
rules:
  - { name: all, effect: allow, tools: ['*'] }
  - { name: never, effect: deny, tools: [forbidden] }
  - { name: ask, effect: require_approval, tools: [pay], approvers: { roles: [manager] } }
budgets:
  - { name: calls, tools: [spend], max: 2, window: 24h, per: [user] }
";

pub struct ConsoleFixture {
    pub env: TestEnv,
    pub gateway: GatewayProcess,
}

impl ConsoleFixture {
    pub async fn start() -> Self {
        Self::with(|_| {}).await
    }

    pub async fn with(change: impl FnOnce(&mut Value)) -> Self {
        let mut env = TestEnv::new(POLICY).await;
        env.config["console"] = json!({ "client_id": CLIENT });
        change(&mut env.config);
        serve_openid_provider(&env, json!({}), json!({}));
        Self {
            gateway: env.start().await,
            env,
        }
    }

    pub fn base(&self) -> String {
        format!(
            "{}/console",
            self.env.config["public_url"].as_str().unwrap()
        )
    }

    pub fn browser(&self) -> Browser {
        Browser {
            url: format!("{}/console", self.gateway.origin),
            cookies: BTreeMap::new(),
        }
    }

    pub fn agent(&self) -> Agent {
        self.env.agent(&self.gateway, json!({}))
    }

    /// The path of the page for a new held call.
    pub async fn request_approval(&self, arguments: Value) -> String {
        self.page_of(&self.agent().call("pay", arguments).await)
    }

    pub fn page_of(&self, held: &TestResponse) -> String {
        held.refusal()["approval_url"]
            .as_str()
            .unwrap()
            .strip_prefix(&self.base())
            .unwrap()
            .to_owned()
    }

    /// The claims of a good ID token for `attempt`, with `changes`.
    pub fn id_claims(&self, attempt: &Attempt, changes: Value) -> Value {
        let issuer = self.env.issuer.url();
        let claims = json!({ "iss": issuer, "aud": CLIENT, "sub": "person-1", "nonce": attempt["nonce"], "exp": now() + 300 });
        merged(claims, &changes)
    }

    /// Makes the token endpoint answer with a good ID token, but for `changes`.
    pub fn grant(&self, attempt: &Attempt, changes: Value, access_token: &str) {
        let id_token = self
            .env
            .issuer
            .key
            .sign_with_header(&json!({ "typ": "JWT" }), &self.id_claims(attempt, changes));
        serve_openid_provider(
            &self.env,
            json!({}),
            json!({ "id_token": id_token, "access_token": access_token }),
        );
    }

    pub async fn sign_in(&self, claims: Value) -> Browser {
        let mut browser = self.browser();
        let attempt = browser.begin("").await;
        self.grant(&attempt, claims, "opaque");
        let response = browser.finish(&attempt).await;
        assert_eq!(response.status, 303, "{response:?}");
        browser
    }

    pub async fn as_role(&self, role: &str) -> Browser {
        self.sign_in(json!({ "roles": [role] })).await
    }

    pub async fn api(&self, role: &str, path: &str) -> TestResponse {
        let token = self.env.issuer.key.sign(
            &self
                .env
                .claims(json!({ "aud": self.base(), "roles": [role] })),
        );
        http()
            .get(format!("{}/console/api{path}", self.gateway.origin))
            .bearer_auth(token)
            .fetch()
            .await
    }
}

/// Makes the environment's issuer an OpenID provider, with `changes` to its discovery document.
pub fn serve_openid_provider(env: &TestEnv, changes: Value, tokens: Value) {
    let url = env.issuer.url();
    let keys = json!({ "keys": [env.issuer.key.jwk()] });
    let discovery = json!({
        "issuer": url,
        "jwks_uri": format!("{url}/keys"),
        "authorization_endpoint": format!("{url}/authorize?tenant=t"),
        "token_endpoint": format!("{url}/token"),
    });
    let discovery = merged(discovery, &changes);
    env.issuer
        .mock
        .respond_with(move |received| match received.path.as_str() {
            "/.well-known/openid-configuration" => {
                reply(200, "application/json", discovery.to_string())
            }
            "/keys" => reply(200, "application/json", keys.to_string()),
            "/token" => reply(
                if tokens.get("error").is_some() {
                    400
                } else {
                    200
                },
                "application/json",
                tokens.to_string(),
            ),
            _ => reply(404, "text/plain", ""),
        });
}
