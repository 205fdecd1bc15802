//! Elicitation before 2026-07-28, by a request on the call's own stream.

use axum::response::Response;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{IN_CLIENT, SELF, payment, request_in, ticked};
use crate::support::*;

on_both_stores!(
    a_forms_answer_may_come_to_any_replica,
    a_cancelled_call_does_not_run,
);

#[derive(Clone)]
struct Session {
    agent: Agent,
    id: Option<String>,
}

/// A call that has been sent its question.
struct Asked {
    stream: EventStream,
    question: Value,
}

impl Session {
    async fn open(agent: Agent, modes: Value) -> Self {
        let params = json!({ "protocolVersion": LEGACY, "capabilities": { "elicitation": modes } });
        let response = agent.legacy("initialize", params).fetch().await;
        let id = response.header("mcp-session-id").map(str::to_owned);
        Self { agent, id }
    }

    fn post(&self, message: Value) -> RequestBuilder {
        let message = merged(json!({ "jsonrpc": "2.0" }), &message);
        let request = self.agent.raw(message.to_string());
        let request = request.header("mcp-protocol-version", LEGACY);
        match &self.id {
            Some(id) => request.header("mcp-session-id", id),
            None => request,
        }
    }

    fn pay(&self, amount: u32) -> RequestBuilder {
        self.post(json!({ "id": 5, "method": "tools/call", "params": payment(amount) }))
    }

    async fn ask(&self, amount: u32) -> Asked {
        let mut stream = self.pay(amount).stream().await;
        let question = sse_messages(&stream.until("\n\n").await).remove(0);
        assert_eq!(question["method"], "elicitation/create");
        Asked { stream, question }
    }

    async fn reply(&self, question: &Value, result: Value) {
        let reply = self.post(json!({ "id": question["id"], "result": result }));
        assert_eq!(reply.fetch().await.status, 202);
    }
}

impl Asked {
    /// Returns the messages that follow the question.
    async fn rest(self) -> Vec<Value> {
        sse_messages(&self.stream.rest().await).split_off(1)
    }

    async fn refusal_reason(self) -> Value {
        self.rest().await.pop().unwrap()["error"]["data"]["reason"].clone()
    }
}

/// Starts a server that opens sessions, and answers all else with `respond`.
async fn start(
    store: Store,
    approvers: &str,
    respond: fn(&ReceivedRequest) -> Response,
) -> Deployment {
    let deployment = Deployment::start(store, &approval_policy(approvers)).await;
    deployment.env.upstream.respond_with(move |received| {
        if received.json()["method"] != "initialize" {
            return respond(received);
        }
        let mut response = received.result(json!({ "protocolVersion": LEGACY }));
        let id = format!("session-{}", received.body.len());
        response
            .headers_mut()
            .insert("mcp-session-id", id.parse().unwrap());
        response
    });
    deployment
}

fn payments_sent(deployment: &Deployment) -> usize {
    let received = deployment.env.upstream.received_requests();
    assert!(
        received
            .iter()
            .all(|request| !request.body.contains("mcp-pep-approval"))
    );
    let is_call = |request: &&ReceivedRequest| request.json()["method"] == "tools/call";
    received.iter().filter(is_call).count()
}

async fn at_replica(deployment: &Deployment, session: &Session) -> (GatewayProcess, Session) {
    let replica = deployment.replica().await;
    let session = Session {
        agent: deployment.env.agent(&replica, json!({})),
        ..session.clone()
    };
    (replica, session)
}

async fn a_forms_answer_may_come_to_any_replica(store: Store) {
    let deployment = start(store, IN_CLIENT, default_response).await;
    let session = Session::open(deployment.default_agent(), json!({})).await;
    let (_replica, elsewhere) = at_replica(&deployment, &session).await;
    let asked = elsewhere.ask(20_000).await;
    let question = asked.question.clone();
    session.reply(&question, ticked()).await;
    let rest = asked.rest().await;
    assert_eq!((rest.len(), &rest[0]["id"]), (1, &json!(5)));
    assert_eq!(rest[0]["result"]["content"][0]["text"], "done");

    // The same answer does nothing for the same call made again.
    let again = session.ask(20_000).await;
    session.reply(&question, ticked()).await;
    session
        .reply(&again.question, json!({ "action": "decline" }))
        .await;
    assert_eq!(again.refusal_reason().await, "approval_rejected");
    assert_eq!(payments_sent(&deployment), 1);
}

async fn a_cancelled_call_does_not_run(store: Store) {
    let deployment = start(store, IN_CLIENT, default_response).await;
    let session = Session::open(deployment.default_agent(), json!({})).await;
    let (_replica, elsewhere) = at_replica(&deployment, &session).await;
    let asked = session.ask(20_000).await;
    let cancel = json!({ "method": "notifications/cancelled", "params": { "requestId": 5 } });
    elsewhere.post(cancel).fetch().await;
    let question = asked.question.clone();
    session.reply(&question, ticked()).await;
    let rest = asked.rest().await;
    assert_eq!(rest[0]["params"]["requestId"], question["id"]);
    assert_eq!(rest[1]["error"]["data"]["reason"], "approval_pending");
    assert_eq!(payments_sent(&deployment), 0);
}

#[tokio::test]
async fn another_callers_reply_is_no_answer() {
    let deployment = start(Store::Sqlite, IN_CLIENT, default_response).await;
    let session = Session::open(deployment.default_agent(), json!({})).await;
    let other = Session::open(deployment.agent(json!({ "sub": "user-2" })), json!({})).await;
    let asked = session.ask(20_000).await;
    other.reply(&asked.question, ticked()).await;
    let failure = json!({ "id": asked.question["id"], "error": { "code": -1, "message": "No." } });
    session.post(failure).fetch().await;
    assert_eq!(asked.refusal_reason().await, "approval_pending");
}

#[tokio::test]
async fn a_link_is_completed_and_its_call_goes_on() {
    let deployment = start(Store::Sqlite, SELF, |received| {
        let progress = json!({ "jsonrpc": "2.0", "method": "notifications/progress" });
        let answer = json!({ "jsonrpc": "2.0", "id": received.json()["id"], "result": {} });
        reply(
            200,
            "text/event-stream",
            format!("data: {progress}\n\ndata: {answer}\n\n"),
        )
    })
    .await;
    let session = Session::open(deployment.default_agent(), json!({ "url": {} })).await;
    let asked = session.ask(20_000).await;
    let question = asked.question.clone();
    session
        .reply(&question, json!({ "action": "accept" }))
        .await;
    assert_eq!(payments_sent(&deployment), 0);
    let user = deployment.console_user("user-1", &[]);
    user.approve(&request_in(&question)).await;

    let rest = asked.rest().await;
    let params = json!({ "elicitationId": string_of(&question["params"]["elicitationId"]) });
    assert_has(
        &rest[0],
        json!({ "method": "notifications/elicitation/complete", "params": params }),
    );
    assert_eq!(rest[1]["method"], "notifications/progress");
    assert_eq!(rest[2], json!({ "jsonrpc": "2.0", "id": 5, "result": {} }));
}

#[tokio::test]
async fn any_response_of_the_server_becomes_one_event_that_answers_the_call() {
    let deployment = start(Store::Sqlite, IN_CLIENT, |received| {
        if received.body.contains("20001") {
            return reply(404, "text/plain", "no such session");
        }
        let answer = json!({ "jsonrpc": "2.0", "id": received.json()["id"], "result": { "a": 1 } });
        reply(200, "application/json", format!("{answer:#}\r\n\r\n"))
    })
    .await;
    let session = Session::open(deployment.default_agent(), json!({})).await;
    for (amount, pointer, expected) in [
        (20_000, "/result/a", json!(1)),
        (20_001, "/error/data/reason", json!("upstream_unavailable")),
    ] {
        let asked = session.ask(amount).await;
        session.reply(&asked.question, ticked()).await;
        let rest = asked.rest().await;
        assert_eq!(
            (&rest[0]["id"], rest[0].pointer(pointer)),
            (&json!(5), Some(&expected))
        );
    }
}

#[tokio::test]
async fn only_a_session_that_offered_elicitation_is_asked() {
    let deployment = start(Store::Sqlite, IN_CLIENT, default_response).await;
    let plain = Session::open(deployment.default_agent(), Value::Null).await;
    let capable = Session::open(deployment.default_agent(), json!({ "form": {} })).await;
    let held = plain.pay(20_000).fetch().await;
    assert_eq!(held.header("content-type"), Some("application/json"));
    assert_eq!(held.reason(), "approval_pending");
    capable.ask(20_000).await;
}

#[tokio::test]
async fn where_the_server_opens_no_session_the_last_handshake_counts() {
    let deployment = Deployment::start(Store::Sqlite, &approval_policy(IN_CLIENT)).await;
    let capable = Session::open(deployment.default_agent(), json!({})).await;
    capable.ask(20_000).await;
    let plain = Session::open(deployment.default_agent(), Value::Null).await;
    let held = plain.pay(20_000).fetch().await;
    assert_eq!(held.header("content-type"), Some("application/json"));
}

#[tokio::test]
async fn one_call_waits_for_each_request_and_requests_are_limited() {
    let mut env = TestEnv::new(&approval_policy(IN_CLIENT)).await;
    env.config["limits"] = json!({ "pending_approvals": 1 });
    let deployment = Deployment::of(Store::Sqlite, env).await;
    let session = Session::open(deployment.default_agent(), json!({})).await;
    let first = session.ask(20_000).await;
    let second = session.ask(20_000).await;
    assert_eq!(first.refusal_reason().await, "approval_pending");
    assert_eq!(session.pay(20_001).fetch().await.reason(), "rate_limited");

    add_block(&deployment, "user", "user-1").await;
    assert_eq!(second.refusal_reason().await, "approval_pending");
}

#[tokio::test]
async fn a_form_that_nobody_answers_is_closed_and_the_link_is_given() {
    let approvers = format!("{IN_CLIENT}, wait: 300ms");
    let deployment = start(Store::Sqlite, &approvers, default_response).await;
    let session = Session::open(deployment.default_agent(), json!({})).await;
    let rest = session.ask(20_000).await.rest().await;
    assert_eq!(rest[0]["method"], "notifications/cancelled");
    assert!(rest[1]["error"]["data"]["approval_url"].is_string());
}
