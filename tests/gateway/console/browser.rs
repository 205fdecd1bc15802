//! A gateway with sign-in, and just enough of a browser to use it.

use std::collections::BTreeMap;

use reqwest::{Method, RequestBuilder, Url};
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

/// The parameters that the browser would take to the issuer.
pub type Attempt = BTreeMap<String, String>;

pub fn parameters(query: &str) -> Attempt {
    Url::parse(&format!("query:?{query}"))
        .unwrap()
        .query_pairs()
        .into_owned()
        .collect()
}

#[derive(Clone)]
pub struct Browser {
    pub url: String,
    pub cookies: BTreeMap<String, String>,
}

impl Browser {
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let cookies: Vec<_> = self
            .cookies
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        http()
            .request(method, format!("{}{path}", self.url))
            .header("cookie", format!("other=1; {}", cookies.join("; ")))
    }

    async fn send(&mut self, request: RequestBuilder) -> TestResponse {
        let response = request.fetch().await;
        for line in response.headers.get_all("set-cookie") {
            match line
                .to_str()
                .unwrap()
                .split(';')
                .next()
                .unwrap()
                .split_once('=')
                .unwrap()
            {
                (name, "") => self.cookies.remove(name),
                (name, value) => self.cookies.insert(name.into(), value.into()),
            };
        }
        response
    }

    pub async fn get(&mut self, path: &str) -> TestResponse {
        self.send(self.request(Method::GET, path)).await
    }

    pub async fn text(&mut self, path: &str) -> String {
        let page = self.get(path).await;
        assert_eq!(page.status, 200, "{page:?}");
        page.text()
    }

    pub async fn is_signed_in(&mut self) -> bool {
        self.get("").await.body.contains("Sign out")
    }

    pub async fn form_token(&mut self) -> String {
        self.get("").await.field("token")
    }

    /// Posts as a form on one of the console's own pages does.
    pub async fn submit(&mut self, path: &str, fields: &[(&str, &str)]) -> TestResponse {
        let token = self.form_token().await;
        let form = [fields, &[("token", &token)]].concat();
        self.send(
            self.request(Method::POST, path)
                .header("origin", PUBLIC_URL)
                .form(&form),
        )
        .await
    }

    pub async fn begin(&mut self, query: &str) -> Attempt {
        let response = self.get(&format!("/sign-in{query}")).await;
        assert_eq!(response.status, 303, "{response:?}");
        parameters(
            response
                .header("location")
                .unwrap()
                .split_once("/authorize?")
                .unwrap()
                .1,
        )
    }

    pub async fn finish(&mut self, attempt: &Attempt) -> TestResponse {
        self.get(&format!(
            "/callback?code=the-code&state={}",
            attempt["state"]
        ))
        .await
    }
}

pub trait Page {
    /// What a reader sees below the header.
    fn text(&self) -> String;
    /// The value of the first form field of this name.
    fn field(&self, name: &str) -> String;
}

impl Page for TestResponse {
    fn text(&self) -> String {
        let pieces = self.body.split_once("<main>").unwrap().1.split('<');
        unescaped(
            &pieces
                .map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text))
                .collect::<String>(),
        )
    }

    fn field(&self, name: &str) -> String {
        let rest = self
            .body
            .split_once(&format!(r#"name="{name}" value=""#))
            .unwrap()
            .1;
        unescaped(rest.split_once('"').unwrap().0)
    }
}

fn unescaped(html: &str) -> String {
    let entity = |letter: &str| format!("&#{};", letter.as_bytes()[0]);
    ["<", ">", "\"", "'", "&"]
        .into_iter()
        .fold(html.into(), |text, letter| {
            text.replace(&entity(letter), letter)
        })
}
