//! Attempts to get past the gateway, and a test that the attempts themselves are real.

mod attempts;
mod connect_link;
mod sign_in;

use reqwest::RequestBuilder;
use serde_json::json;

use crate::support::*;
use attempts::{Barrier, attempts};

const POLICY: &str = r#"
rules:
  - { name: open, effect: allow, tools: [read, pay], resources: ["file:///pub/*"] }
  - { name: ceiling, effect: deny, tools: [pay], when: { args.amount: { gt: 100 } } }
  - { name: write, effect: allow, tools: [write], scopes: [notes:write] }
  - { name: admin, effect: allow, tools: [drop], when: { caller.roles: { contains: admin } } }
  - { name: trusted-client, effect: allow, tools: [export], when: { caller.client: { eq: trusted } } }
  - name: own-patient
    effect: allow
    tools: [get_patient]
    prompts: [summary]
    resources: ["patient://{patient_id}/labs"]
    scopes: [patient/Patient.r]
    when: { args.patient_id: { eq: { ref: claims.patient } } }
"#;
const OTHER_AUDIENCE: &str = "https://gateway.test/other/mcp";
const OTHER_ORIGIN: &str = "https://other.test";

/// A gateway at which a victim holds a session and a task.
struct Target {
    env: TestEnv,
    gateway: GatewayProcess,
    foreign: Issuer,
    session: String,
    task: String,
}

impl Target {
    async fn start(loosened: Option<Barrier>) -> Self {
        let mut env = TestEnv::new(if loosened == Some(Barrier::Policy) {
            ALLOW_ALL
        } else {
            POLICY
        })
        .await;
        let foreign = Issuer::start().await;
        if loosened == Some(Barrier::Configuration) {
            let own = env.issuer.url();
            let config = &mut env.config;
            // Everyone in a tenant becomes one user.
            config["issuers"] = json!([{ "issuer": own, "claims": { "user": "tenant" } }, { "issuer": foreign.url() }]);
            config["servers"]["s"]["issuers"] = json!([own, foreign.url()]);
            config["servers"]["s"]["audiences"] =
                json!([format!("{PUBLIC_URL}/s/mcp"), OTHER_AUDIENCE]);
            config["allowed_origins"] = json!([OTHER_ORIGIN]);
        }
        let gateway = env.start().await;
        env.upstream
            .respond_with(|received| match received.method.as_str() {
                "GET" => reply(200, "text/event-stream", ""),
                _ => with_header(
                    received.result(json!({ "taskId": "task-1" })),
                    "mcp-session-id",
                    "session-1",
                ),
            });
        let victim = env.agent(&gateway, json!({ "sub": "victim", "tenant": "t" }));
        let response = victim
            .legacy("tools/call", json!({ "name": "read" }))
            .fetch()
            .await;
        let session = response.header("mcp-session-id").unwrap().to_owned();
        let task = response.json()["result"]["taskId"]
            .as_str()
            .unwrap()
            .to_owned();
        Self {
            env,
            gateway,
            foreign,
            session,
            task,
        }
    }

    /// Whether the request reaches the upstream. One that does not must be refused in so many words.
    async fn admits(&self, request: RequestBuilder) -> bool {
        let before = self.env.upstream.received_requests().len();
        let response = request.fetch().await;
        let arrived = self.env.upstream.received_requests().len() > before;
        assert_eq!(response.refusal().is_null(), arrived, "{response:?}");
        arrived
    }
}

#[tokio::test]
async fn every_attempt_is_refused_and_its_honest_twin_is_not() {
    let target = Target::start(None).await;
    for attempt in attempts(&target) {
        assert!(
            !target.admits(attempt.request).await,
            "{} got through",
            attempt.name
        );
        assert!(
            target.admits(attempt.twin).await,
            "the twin of {} was refused",
            attempt.name
        );
    }
}

#[tokio::test]
async fn loosening_a_barrier_lets_exactly_its_attempts_through() {
    for loosened in [Barrier::Policy, Barrier::Configuration] {
        let target = Target::start(Some(loosened)).await;
        for attempt in attempts(&target) {
            let expected = attempt.barrier == loosened;
            assert_eq!(
                target.admits(attempt.request).await,
                expected,
                "{} with {loosened:?} loosened",
                attempt.name
            );
        }
    }
}
