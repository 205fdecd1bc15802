//! A gateway whose server `s` takes each user's own credential, and the people who connect it.

use serde_json::{Value, json};

use super::*;

pub const CONNECT_PAGE: &str = "/connect/s";
pub const CONNECTIONS_PAGE: &str = "/connections";

/// A `ConnectFixture` whose gateway has not started.
pub struct ConnectSetup {
    pub env: TestEnv,
    pub service: AccountService,
    provider: OpenIdProvider,
}

pub struct ConnectFixture {
    pub deployment: Deployment,
    pub service: AccountService,
    pub provider: OpenIdProvider,
}

impl ConnectSetup {
    pub async fn new(credential: Value) -> Self {
        let mut env = TestEnv::new(ALLOW_ALL).await;
        env.config["servers"]["s"]["credential"] = credential;
        Self {
            provider: enable_sign_in(&mut env),
            service: AccountService::start(&env.upstream).await,
            env,
        }
    }

    pub async fn start(self) -> ConnectFixture {
        self.start_on(Store::Sqlite).await
    }

    pub async fn start_on(self, store: Store) -> ConnectFixture {
        ConnectFixture {
            deployment: Deployment::of(store, self.env).await,
            service: self.service,
            provider: self.provider,
        }
    }
}

impl ConnectFixture {
    pub async fn start(credential: Value) -> Self {
        ConnectSetup::new(credential).await.start().await
    }

    pub fn agent(&self, user: &str) -> Agent {
        self.deployment.agent(json!({ "sub": user }))
    }

    /// Returns the link with which the user's call is refused.
    pub async fn link_for(&self, user: &str) -> String {
        let response = self.agent(user).call("work", json!({})).await;
        assert_eq!(response.reason(), "connect_required", "{response:?}");
        string_of(&response.refusal()["connect_url"])
    }

    pub fn stranger(&self) -> Browser {
        Browser {
            url: format!("{}/console", self.deployment.gateway.origin),
            cookies: Default::default(),
        }
    }

    pub async fn sign_in(&self, user: &str) -> Browser {
        let mut browser = self.stranger();
        self.sign_in_with(&mut browser, user).await;
        browser
    }

    pub async fn sign_in_with(&self, browser: &mut Browser, user: &str) {
        self.provider.set_roles(user, &[]);
        let to_provider = browser.get("/sign-in").await;
        let callback = self.provider.sign_in(to_provider.location(), user);
        browser.open(&callback).await.location();
    }

    /// Presses "Connect" on `page`, and consents as `account`. Returns the callback's URL, unopened.
    pub async fn consent(&self, browser: &mut Browser, page: &str, account: &str) -> String {
        let to_service = browser.submit(page, &[]).await;
        self.service.authorize(to_service.location(), account)
    }

    /// Connects the user to the account of the same name, by OAuth.
    pub async fn connect(&self, user: &str) -> Browser {
        let mut browser = self.sign_in(user).await;
        let callback = self.consent(&mut browser, CONNECT_PAGE, user).await;
        browser.open(&callback).await.location();
        browser
    }

    pub async fn paste_key(&self, user: &str, key: &str) -> Browser {
        let mut browser = self.sign_in(user).await;
        browser
            .submit(CONNECT_PAGE, &[("secret", key)])
            .await
            .location();
        browser
    }

    /// Returns the account that the user's call reached, or else the reason of its refusal.
    pub async fn account_of(&self, user: &str) -> String {
        reached_account(&self.agent(user).call("work", json!({})).await)
    }
}

/// Returns the account that a call reached, or else the reason of its refusal.
pub fn reached_account(response: &TestResponse) -> String {
    match response.reason().as_str() {
        "ok" => string_of(&response.json()["result"]["content"][0]["text"]),
        reason => reason.to_owned(),
    }
}

/// Returns the part of a link below `/console`.
#[track_caller]
pub fn page_of(link: &str) -> &str {
    link.strip_prefix(&format!("{PUBLIC_URL}/console")).unwrap()
}

impl Browser {
    pub async fn disconnect(&mut self) {
        self.submit("/connections/disconnect", &[("server", "s")])
            .await
            .location();
    }
}
