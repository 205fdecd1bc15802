//! `user_oauth` and `user_secret`: each user reaches a server with a credential of their own.

mod calls;
mod configuration;
mod connecting;
mod discovery;
mod endpoints;
mod pins;
mod refresh;
mod storage;

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

async fn oauth_setup() -> ConnectSetup {
    ConnectSetup::new(json!("user_oauth")).await
}

async fn oauth_fixture() -> ConnectFixture {
    oauth_setup().await.start().await
}

/// The lifetime of a token that a test waits out.
const SHORT_LIFETIME: Duration = Duration::from_secs(1);

fn short_lived() -> Value {
    json!({ "expires_in": SHORT_LIFETIME.as_secs() })
}

/// Connects `alice`, and returns once her first access token has expired.
async fn connect_and_expire(fixture: &ConnectFixture) -> Browser {
    fixture.service.state().first_answer = short_lived();
    let alice = fixture.connect("alice").await;
    tokio::time::sleep(SHORT_LIFETIME).await;
    alice
}

/// The params of a stateless call from a client that takes elicitations by URL.
fn eliciting_call(tool: &str) -> Value {
    let capabilities = json!({ "elicitation": { "url": {} } });
    json!({ "name": tool, "_meta": { "io.modelcontextprotocol/clientCapabilities": capabilities } })
}

/// Returns the one question of an `input_required` result, with its key.
#[track_caller]
fn question_of(response: &TestResponse) -> (String, Value) {
    let result = response.json()["result"].take();
    assert_eq!(result["resultType"], "input_required", "{response:?}");
    let questions = result["inputRequests"].as_object().unwrap();
    assert_eq!(questions.len(), 1);
    questions.clone().into_iter().next().unwrap()
}
