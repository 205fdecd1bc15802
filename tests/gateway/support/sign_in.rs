//! A gateway with `sign_in`, its provider, and one registered client.

use serde_json::{Value, json};

use super::*;

/// The provider knows `alice`, who is an engineer, and `bob`, who is a viewer.
pub struct SignInFixture {
    pub deployment: Deployment,
    pub provider: OpenIdProvider,
    pub client: OAuthClient,
}

/// Adds `sign_in` to the configuration, and starts the provider.
pub fn enable_sign_in(env: &mut TestEnv) -> OpenIdProvider {
    env.config["sign_in"] = json!({
        "client_id": APPLICATION,
        "scopes": { "engineer": ["tools:read", "tools:write"], "viewer": ["tools:read"] },
    });
    let provider = OpenIdProvider::serve(&env.issuer);
    provider.set_roles("alice", &["engineer"]);
    provider.set_roles("bob", &["viewer"]);
    provider
}

impl SignInFixture {
    pub async fn start(store: Store, policy: &str, change: impl FnOnce(&mut TestEnv)) -> Self {
        let mut env = TestEnv::new(policy).await;
        let provider = enable_sign_in(&mut env);
        change(&mut env);
        Self::of(Deployment::of(store, env).await, provider).await
    }

    pub async fn of(deployment: Deployment, provider: OpenIdProvider) -> Self {
        Self {
            client: OAuthClient::register(&deployment.gateway.origin, &[REDIRECT_URI]).await,
            deployment,
            provider,
        }
    }

    /// A browser with no cookies.
    pub fn browser(&self) -> Browser {
        Browser {
            url: format!("{}/console", self.deployment.gateway.origin),
            cookies: Default::default(),
        }
    }

    /// A browser in which `user` has signed in to the console.
    pub async fn browser_of(&self, user: &str) -> Browser {
        let mut browser = self.browser();
        let to_provider = browser.get("/sign-in").await;
        let back = browser
            .open(&self.provider.sign_in(to_provider.location(), user))
            .await;
        assert_eq!(back.status, 303, "{back:?}");
        browser
    }

    /// Allows the request at `path` and signs in. Returns the gateway's answer to the browser's return.
    pub async fn authorize(&self, browser: &mut Browser, path: &str, user: &str) -> TestResponse {
        let to_provider = browser.allow(path).await;
        browser
            .open(&self.provider.sign_in(to_provider.location(), user))
            .await
    }

    /// Returns the code that `client` gets. `changes` are to its authorization request.
    pub async fn code_for(&self, client: &OAuthClient, user: &str, changes: Value) -> String {
        let path = client.authorize_path(changes);
        let back = self.authorize(&mut self.browser(), &path, user).await;
        let code = query_of(back.location()).remove("code");
        code.unwrap_or_else(|| panic!("no code in {back:?}"))
    }

    /// Takes the fixture's client through the whole flow.
    pub async fn sign_in(&self, user: &str, changes: Value) -> IssuedTokens {
        let code = self.code_for(&self.client, user, changes).await;
        self.client.redeem(&code, json!({})).await.tokens()
    }

    /// An agent that calls the server `s` with this access token.
    pub fn agent(&self, tokens: &IssuedTokens) -> Agent {
        Agent {
            token: tokens.access.clone(),
            ..self.deployment.default_agent()
        }
    }
}
