//! The gateway as the authorization server of MCP clients.

mod access;
mod code_flow;
mod configuration;
mod consent;
mod console;
mod development_key;
mod discovery;
mod documents;
mod identity_assertions;
mod limits;
mod records;
mod refresh;
mod registration;
mod replicas;
mod scopes;
mod tokens;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const POLICY: &str = "
rules:
  - { name: open, effect: allow, tools: [open] }
  - { name: read, effect: allow, tools: [read], scopes: [tools:read] }
  - { name: write, effect: allow, tools: [write], scopes: [tools:write] }
";
/// A redirect URI that is not on loopback. No test sends anything there.
const WEB_REDIRECT_URI: &str = "https://client.test/callback";
const OTHER_RESOURCE: &str = "https://gateway.test/other/mcp";

async fn start() -> SignInFixture {
    start_with(|_| {}).await
}

async fn start_with(change: impl FnOnce(&mut Value)) -> SignInFixture {
    SignInFixture::start(Store::Sqlite, POLICY, |env| change(&mut env.config)).await
}

fn add_other_server(config: &mut Value) {
    config["servers"]["other"] = config["servers"]["s"].clone();
}

fn list_web_redirect(config: &mut Value) {
    config["sign_in"]["redirect_uris"] = json!([WEB_REDIRECT_URI]);
}

impl SignInFixture {
    async fn register(&self, redirect_uris: &[&str]) -> OAuthClient {
        OAuthClient::register(&self.deployment.gateway.origin, redirect_uris).await
    }

    async fn refresh(&self, tokens: &IssuedTokens) -> TestResponse {
        self.client.refresh(tokens, json!({})).await
    }

    /// Calls `tool`, and returns `ok` or the reason of the refusal.
    async fn call(&self, tokens: &IssuedTokens, tool: &str) -> String {
        self.agent(tokens).call_reason(tool).await
    }

    /// Waits out the moment for which a replica remembers a grant.
    async fn until_refused(&self, tokens: &IssuedTokens) {
        until_unauthorized(&self.agent(tokens)).await;
    }

    async fn reconfigure(&mut self, change: impl FnOnce(&mut Value)) {
        change(&mut self.deployment.env.config);
        self.deployment.env.save();
        self.deployment.gateway.reload().await.unwrap();
    }

    /// Starts the gateway again, with its clock this many seconds ahead.
    async fn restart_later(&mut self, seconds: u32) {
        let library = format!(
            "#include <time.h>
            #include <unistd.h>
            #include <sys/syscall.h>
            int clock_gettime(clockid_t clock, struct timespec *time) {{
                int result = syscall(SYS_clock_gettime, clock, time);
                if (clock == CLOCK_REALTIME) time->tv_sec += {seconds};
                return result;
            }}"
        );
        self.deployment.gateway.stop(Signal::TERM).await;
        self.deployment.gateway = self.deployment.env.start_with_library(&library).await;
        self.client.origin = self.deployment.gateway.origin.clone();
    }

    /// The forms that the provider's token endpoint has got.
    fn provider_requests(&self) -> Vec<Value> {
        let mut requests = self.deployment.env.issuer.mock.received_requests();
        requests.retain(|request| request.path == "/token");
        requests.iter().map(form_fields).collect()
    }

    async fn revocation_causes(&self) -> Vec<String> {
        let records = self.deployment.records(&["--type", "revocation"]).await;
        records
            .iter()
            .map(|record| string_of(&record["cause"]))
            .collect()
    }
}

async fn until_unauthorized(agent: &Agent) {
    eventually("the token to be refused", async || {
        (agent.call("open", json!({})).await.status == 401).then_some(())
    })
    .await;
}

#[track_caller]
fn assert_error(response: &TestResponse, status: u16, code: &str) {
    assert_eq!(
        (response.status, &response.json()["error"]),
        (status, &json!(code)),
        "{response:?}"
    );
}

/// The error must go to the client's redirect URI, with its `state` and the issuer's name.
#[track_caller]
fn assert_redirected_error(response: &TestResponse, code: &str) {
    assert!(
        response.location().starts_with(REDIRECT_URI),
        "{response:?}"
    );
    assert_has(
        &json!(query_of(response.location())),
        json!({ "error": code, "code": null, "state": "client-state", "iss": PUBLIC_URL }),
    );
}

/// The browser must stay on a page that says this.
#[track_caller]
fn assert_page(response: &TestResponse, status: u16, text: &str) {
    assert_eq!(
        (response.status, response.header("location")),
        (status, None),
        "{response:?}"
    );
    assert_says(&response.text(), &[text]);
}
