//! Outside decision points, played by a mock.

mod calls;
mod commands;
mod connections;
mod results;
mod subscriptions;

use serde_json::{Value, json};

use crate::support::*;

/// Allows everything, and asks `pdp` about payments, prompts, charts and one extension's method.
const POLICY: &str = r#"
rules:
  - { name: all, effect: allow, tools: [pay, work], prompts: "*", resources: "*", methods: [x/run] }
  - name: entitled
    effect: external_authz
    authorizer: pdp
    tools: ["pay*"]
    prompts: ["*"]
    resources: ["chart://ward/{id}"]
    methods: [x/run]
"#;

/// An environment whose authorizer `pdp` is the returned mock.
async fn env_with_authorizer(policy: &str) -> (TestEnv, MockServer) {
    let mut env = TestEnv::new(policy).await;
    let authorizer = MockServer::start().await;
    authorizer.decide_by(|_| true);
    env.config["authorizers"] = json!({ "pdp": { "url": authorizer.origin, "timeout": "60s" } });
    (env, authorizer)
}

async fn start(policy: &str) -> (Deployment, MockServer) {
    let (env, authorizer) = env_with_authorizer(policy).await;
    (Deployment::of(Store::Sqlite, env).await, authorizer)
}

impl MockServer {
    fn decide_by(&self, permits: impl Fn(&Value) -> bool + Send + Sync + 'static) {
        self.respond_with(move |received| {
            json_reply(200, json!({ "decision": permits(&received.json()) }))
        });
    }
}

async fn decisions(env: &TestEnv) -> Vec<Value> {
    let mut records = search_trail(env, &[]).await;
    records.retain(|record| record["type"] == "decision");
    records
}

/// The record of a refused call's decision. Once a call's time is up, its answer does not wait for it.
async fn record_of(env: &TestEnv, refused: &TestResponse) -> Value {
    let call_id = &refused.refusal()["call_id"];
    eventually("the call's record", async || {
        let mut records = decisions(env).await.into_iter();
        records.find(|record| record["call_id"] == *call_id)
    })
    .await
}
