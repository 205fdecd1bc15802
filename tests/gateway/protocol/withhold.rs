//! `withhold:`, for a server of either kind.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::support::*;

const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
const FEATURES: [(&str, &str); 3] = [
    ("roots", "roots/list"),
    ("sampling", "sampling/createMessage"),
    ("elicitation", "elicitation/create"),
];

fn answer_to(feature: &str) -> Value {
    match feature {
        "roots" => json!({ "roots": [{ "uri": "file:///" }] }),
        "sampling" => {
            json!({ "role": "assistant", "model": "synthetic", "content": { "type": "text", "text": "Yes." } })
        }
        _ => json!({ "action": "accept", "content": {} }),
    }
}

/// A server that is not given one feature, with a session open.
struct WithholdFixture {
    env: TestEnv,
    _gateway: GatewayProcess,
    session: Session,
    is_stdio: bool,
    withheld: &'static str,
}

async fn for_each_fixture(test: impl AsyncFn(&WithholdFixture)) {
    for (is_stdio, (withheld, _)) in [false, true]
        .into_iter()
        .flat_map(|kind| FEATURES.map(|feature| (kind, feature)))
    {
        let mut env = if is_stdio {
            scripted_env(json!({})).await
        } else {
            TestEnv::new(ALLOW_ALL).await
        };
        env.config["servers"]["s"]["withhold"] = json!([withheld]);
        env.upstream.respond_with(|received| {
            with_header(default_response(received), "mcp-session-id", "the-session")
        });
        let gateway = env.start().await;
        let agent = env.agent(&gateway, json!({}));
        let session = Session::from(&agent, &agent.initialize(LEGACY).fetch().await);
        test(&WithholdFixture {
            env,
            _gateway: gateway,
            session,
            is_stdio,
            withheld,
        })
        .await;
    }
}

impl WithholdFixture {
    fn received_text(&self) -> String {
        let over_http = self
            .env
            .upstream
            .received_requests()
            .into_iter()
            .map(|received| received.body + "\n");
        over_http
            .chain(
                started_servers(&self.env)
                    .iter()
                    .map(ScriptedServer::received_text),
            )
            .collect()
    }

    async fn wait_for_message(&self, text: &str) -> Value {
        let find = async || {
            serde_json::from_str(
                self.received_text()
                    .lines()
                    .find(|line| line.contains(text))?,
            )
            .ok()
        };
        eventually(text, find).await
    }

    /// Sends an `unanswered_call(mark)` call, to which the server says `messages`. The last is its answer.
    async fn call_with_replies(
        &self,
        call: RequestBuilder,
        mark: &str,
        mut messages: Vec<Value>,
    ) -> TestResponse {
        let stream = self.env.upstream.stream_next();
        let call = spawn_request(call);
        messages.last_mut().unwrap()["id"] = self.wait_for_message(mark).await["id"].clone();
        let server = started_servers(&self.env)
            .into_iter()
            .find(|server| server.received_text().contains(mark));
        for message in messages {
            match &server {
                Some(server) => server.send(message),
                None => stream.send(sse(message)).unwrap(),
            }
        }
        drop(stream);
        call.await.unwrap()
    }

    fn expected_reason(&self, feature: &str) -> &str {
        if feature == self.withheld {
            "policy_denied"
        } else {
            "ok"
        }
    }
}

#[tokio::test]
async fn the_server_is_not_told_of_the_capability() {
    for_each_fixture(async |fixture| {
        let tasks =
            json!({ "requests": { "sampling": { "createMessage": {} }, "elicitation": { "create": {} } } });
        let offered =
            json!({ "roots": {}, "sampling": {}, "elicitation": {}, "experimental": {}, "tasks": tasks });
        let mut expected = merged(offered.clone(), &json!({ fixture.withheld: null }));
        expected["tasks"]["requests"].as_object_mut().unwrap().remove(fixture.withheld);
let agent = &fixture.session.agent;
let offered = merged(offered, &json!({ fixture.withheld.to_uppercase(): {} }));

        let params = json!({ "protocolVersion": LEGACY, "capabilities": offered, "mark": "in a session" });
        assert_eq!(agent.legacy("initialize", params).fetch().await.reason(), "ok");
        assert_eq!(fixture.wait_for_message("in a session").await["params"]["capabilities"], expected);
        let params = json!({ "name": "stateless", "_meta": { CAPABILITIES: offered } });
        assert_eq!(agent.modern("tools/call", params).fetch().await.reason(), "ok");
        assert_eq!(fixture.wait_for_message("stateless").await["params"]["_meta"][CAPABILITIES], expected);
    })
    .await;
}

#[tokio::test]
async fn a_server_that_asks_anyway_is_declined_and_the_client_never_knows() {
    for_each_fixture(async |fixture| {
        let requests = FEATURES
            .map(|(feature, method)| json!({ "id": format!("for {feature}"), "method": method }));
        let messages = [&requests[..], &[json!({ "result": {} })]].concat();
        let response = fixture
            .call_with_replies(
                fixture
                    .session
                    .request("tools/call", unanswered_call("the call")),
                "the call",
                messages,
            )
            .await;
        assert_eq!(response.reason(), "ok");
        for (feature, method) in FEATURES {
            assert_eq!(
                response.body.contains(method),
                feature != fixture.withheld,
                "{response:?}"
            );
        }
        assert_eq!(
            fixture
                .wait_for_message(&format!("for {}", fixture.withheld))
                .await["error"]["code"],
            -32601
        );
        if !fixture.is_stdio {
            assert_eq!(
                fixture.env.upstream.last().header("mcp-session-id"),
                Some("the-session")
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_reply_or_notice_that_nobody_asked_for_does_not_arrive() {
    for_each_fixture(async |fixture| {
        let session = &fixture.session;
        for (feature, _) in FEATURES {
            let reply = json!({ "id": format!("for {feature}"), "result": answer_to(feature) });
            assert_eq!(
                session.send(reply).fetch().await.status == 202,
                feature != fixture.withheld
            );
        }
        assert_eq!(
            session
                .send(json!({ "method": "notifications/roots/list_changed" }))
                .fetch()
                .await
                .status,
            202
        );
        assert_eq!(session.ping().await, 200);
        for (feature, _) in FEATURES {
            assert_eq!(
                fixture.received_text().contains(&format!("for {feature}")),
                feature != fixture.withheld
            );
        }
        assert_eq!(
            fixture.received_text().contains("list_changed"),
            fixture.withheld != "roots"
        );
    })
    .await;
}

#[tokio::test]
async fn input_responses_of_that_kind_are_refused() {
    for_each_fixture(async |fixture| {
        for (feature, _) in FEATURES {
            let params =
                json!({ "name": format!("with-{feature}"), "inputResponses": { "key": answer_to(feature) } });
            assert_eq!(
                fixture.session.agent.modern("tools/call", params).fetch().await.reason(),
                fixture.expected_reason(feature)
            );
            assert_eq!(fixture.received_text().contains(&format!("with-{feature}")), feature != fixture.withheld);
        }
    })
    .await;
}

#[tokio::test]
async fn an_answer_that_asks_for_it_becomes_a_refusal() {
    for_each_fixture(async |fixture| {
        for (feature, method) in FEATURES {
            let mark = format!("needs {feature}");
            let result =
                json!({ "resultType": "input_required", "inputRequests": { "key": { "method": method } } });
            let call = fixture.session.agent.modern("tools/call", unanswered_call(&mark));
            let response = fixture.call_with_replies(call, &mark, vec![json!({ "result": result })]).await;
            assert_eq!((response.reason().as_str(), &response.json()["id"]), (fixture.expected_reason(feature), &json!(1)));
        }
        let data = json!({ "elicitations": [{ "mode": "url", "url": "https://form.test" }] });
        let error = json!({ "error": { "code": -32042, "message": "Open this.", "data": data } });
        let response =
            fixture.call_with_replies(fixture.session.request("tools/call", unanswered_call("by URL")), "by URL", vec![error]).await;
        assert_eq!(response.body.contains("form.test"), fixture.withheld != "elicitation", "{response:?}");
    })
    .await;
}
