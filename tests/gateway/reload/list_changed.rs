//! A client that holds a list is told when a reload changes it.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::support::*;

const ONLY_A: &str = "rules: [{ name: r, effect: allow, tools: [a] }]";
const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
const TOOLS: &str = "notifications/tools/list_changed";
const PROMPTS: &str = "notifications/prompts/list_changed";
const RESOURCES: &str = "notifications/resources/list_changed";
/// The server sends this after a reload. What the gateway has to say of that reload comes first.
const MARK: &str = "notifications/message";

fn get(agent: &Agent) -> RequestBuilder {
    agent
        .bare(Method::GET)
        .header("mcp-protocol-version", LEGACY)
}

fn listen(agent: &Agent, filter: Value) -> RequestBuilder {
    agent.modern("subscriptions/listen", json!({ "notifications": filter }))
}

fn acknowledgement(id: &Value, accepted: Value) -> Value {
    let params = json!({ "notifications": accepted, "_meta": { SUBSCRIPTION_ID: id } });
    json!({ "jsonrpc": "2.0", "method": ACKNOWLEDGED, "params": params })
}

fn methods(stream: &str) -> Vec<String> {
    let messages = sse_messages(stream);
    messages
        .iter()
        .map(|message| string_of(&message["method"]))
        .collect()
}

async fn set_policy(env: &TestEnv, gateway: &GatewayProcess, policy: &str) {
    env.rename_into_place("policy.yaml", policy);
    gateway.reload().await.unwrap();
}

/// The upstream has only tools, and neither a GET stream nor subscriptions.
async fn serve_without_streams() -> (TestEnv, GatewayProcess, Agent) {
    let (env, gateway) = serve(ALLOW_ALL).await;
    env.upstream
        .respond_with(|received| match received.json()["method"].as_str() {
            None => reply(405, "text/plain", ""),
            Some("subscriptions/listen") => {
                let error = json!({ "code": -32601, "message": "Method not found" });
                json_reply(404, json!({ "jsonrpc": "2.0", "id": 1, "error": error }))
            }
            Some(_) => received.result(json!({ "capabilities": { "tools": {} } })),
        });
    let agent = env.agent(&gateway, json!({}));
    assert_eq!(agent.initialize(LEGACY).fetch().await.reason(), "ok");
    (env, gateway, agent)
}

#[tokio::test]
async fn a_handshake_advertises_list_changed_for_the_lists_that_the_server_has() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    for (offered, advertised) in [
        (
            json!({ "tools": {}, "logging": {} }),
            json!({ "tools": { "listChanged": true }, "logging": {} }),
        ),
        (
            json!({ "prompts": { "listChanged": false }, "resources": { "subscribe": true } }),
            json!({ "prompts": { "listChanged": true }, "resources": { "listChanged": true, "subscribe": true } }),
        ),
        (json!({ "tools": null }), json!({ "tools": null })),
    ] {
        for instructions in ["short".to_owned(), "long ".repeat(20_000)] {
            let result = json!({ "capabilities": offered, "instructions": instructions });
            env.upstream
                .respond_with(move |received| received.result(result.clone()));
            for request in [
                agent.initialize(LEGACY),
                agent.modern("server/discover", json!({})),
            ] {
                let answer = request.fetch().await.json();
                assert_eq!(answer["id"], 1);
                assert_eq!(answer["result"]["capabilities"], advertised);
            }
        }
    }
}

#[tokio::test]
async fn a_handshake_that_is_not_strict_json_still_passes() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let result = r#"{"capabilities":{"tools":{}},"serverInfo":{},"serverInfo":{}}"#;
    env.upstream.respond_with(move |received| {
        let id = &received.json()["id"];
        let answer = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#);
        reply(200, "application/json", answer)
    });
    let agent = env.agent(&gateway, json!({}));
    let response = agent.initialize(LEGACY).fetch().await;
    assert_eq!(response.reason(), "ok");
    assert_eq!(response.json()["id"], 1);
}

#[tokio::test]
async fn a_get_stream_is_told_of_each_new_policy() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let events = env.upstream.stream_next();
    let mut stream = get(&env.agent(&gateway, json!({}))).stream().await;
    set_policy(&env, &gateway, ONLY_A).await;
    let received = stream.until(RESOURCES).await;
    assert_eq!(
        sse_messages(&received)[0],
        json!({ "jsonrpc": "2.0", "method": TOOLS })
    );
    set_policy(&env, &gateway, ALLOW_ALL).await;
    events.send(sse(json!({ "method": MARK }))).unwrap();
    assert_eq!(
        methods(&stream.until(MARK).await),
        [TOOLS, PROMPTS, RESOURCES, TOOLS, PROMPTS, RESOURCES, MARK]
    );
}

#[tokio::test]
async fn a_subscription_is_told_only_of_the_lists_that_it_asked_for() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    let events = env.upstream.stream_next();
    let filter = json!({ "toolsListChanged": true, "promptsListChanged": false, "resourcesListChanged": true });
    let mut stream = listen(&agent, filter).stream().await;
    // The acknowledgement must come first, even if the reload does.
    set_policy(&env, &gateway, ONLY_A).await;
    let accepted = json!({ "toolsListChanged": true });
    events
        .send(sse(acknowledgement(&json!(1), accepted)) + &sse(json!({ "method": MARK })))
        .unwrap();
    let received = stream.until(MARK).await;
    assert_eq!(methods(&received), [ACKNOWLEDGED, TOOLS, RESOURCES, MARK]);
    let messages = sse_messages(&received);
    let both = json!({ "toolsListChanged": true, "resourcesListChanged": true });
    assert_eq!(messages[0], acknowledgement(&json!(1), both));
    assert_eq!(messages[1]["params"]["_meta"][SUBSCRIPTION_ID], 1);
}

#[tokio::test]
async fn new_pins_are_a_change() {
    let pinned = PinnedEnv::new(ALLOW_ALL).await;
    let (gateway, agent) = pinned.serve().await;
    let events = pinned.env.upstream.stream_next();
    let mut stream = get(&agent).stream().await;
    pinned.add("tools", tool_definition("new", json!({})));
    pinned.pin().await;
    gateway.reload().await.unwrap();
    events.send(sse(json!({ "method": MARK }))).unwrap();
    assert_eq!(
        methods(&stream.until(MARK).await),
        [TOOLS, PROMPTS, RESOURCES, MARK]
    );
    let names = listed_names(&agent, "tools/list", "tools").await;
    assert!(names.contains(&"new".to_owned()), "{names:?}");
}

#[tokio::test]
async fn a_reload_that_changes_nothing_for_a_server_sends_nothing() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["s"]["policy"] =
        json!({ "rules": [{ "name": "r", "effect": "allow", "tools": ["*"] }] });
    let gateway = env.start().await;
    let events = env.upstream.stream_next();
    let mut stream = get(&env.agent(&gateway, json!({}))).stream().await;
    gateway.reload().await.unwrap();

    // These lines move the policy of `s` down its file.
    env.config["issuers"][0]["refresh"] = json!("1h");
    env.config["servers"]["other"] = json!({ "url": env.upstream.origin, "policy": "policy.yaml" });
    env.config["servers"]["s"]["timeout"] = json!("1m");
    env.save();
    gateway.reload().await.unwrap();
    set_policy(&env, &gateway, ONLY_A).await;
    env.write("policy.yaml", "broken");
    gateway.reload().await.unwrap_err();

    events.send(sse(json!({ "method": MARK }))).unwrap();
    assert_eq!(methods(&stream.until(MARK).await), [MARK]);
}

#[tokio::test]
async fn the_gateway_serves_the_stream_where_the_server_has_none() {
    let (mut env, gateway, agent) = serve_without_streams().await;
    let mut legacy = get(&agent).stream().await;
    let filter = json!({ "toolsListChanged": true, "promptsListChanged": true });
    let mut modern = listen(&agent, filter).stream().await;
    assert_eq!(legacy.response.status(), 200);
    assert_eq!(
        sse_messages(&modern.until(ACKNOWLEDGED).await),
        [acknowledgement(
            &json!(1),
            json!({ "toolsListChanged": true })
        )]
    );
    set_policy(&env, &gateway, ONLY_A).await;
    legacy.until(TOOLS).await;
    modern.until(TOOLS).await;

    // These streams too end with the right to them.
    env.config["servers"]["s"]["audiences"] = json!(["another"]);
    env.save();
    gateway.reload().await.unwrap();
    assert_eq!(methods(&legacy.rest().await), [TOOLS]);
    let last = sse_messages(&modern.rest().await).pop().unwrap();
    assert_eq!(last["result"]["resultType"], "complete");
}

#[tokio::test]
async fn a_request_for_no_list_gets_the_servers_own_refusal() {
    let (_env, _gateway, agent) = serve_without_streams().await;
    let modern_get = agent
        .bare(Method::GET)
        .header("mcp-protocol-version", MODERN);
    for (request, status) in [
        (agent.bare(Method::GET), 405),
        (modern_get, 405),
        (listen(&agent, json!({ "promptsListChanged": true })), 404),
    ] {
        assert_eq!(request.fetch().await.status, status);
    }
}

#[tokio::test]
async fn a_subscription_outlives_a_server_that_accepts_none_of_it() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    env.upstream.respond_with(|_| {
        let end = json!({ "id": 1, "result": { "resultType": "complete" } });
        let events = sse(acknowledgement(&json!(1), json!({}))) + &sse(end);
        reply(200, "text/event-stream", events)
    });
    let agent = env.agent(&gateway, json!({}));
    let filter = json!({ "toolsListChanged": true });
    let mut stream = listen(&agent, filter).stream().await;
    stream.until(ACKNOWLEDGED).await;
    set_policy(&env, &gateway, ONLY_A).await;
    assert_eq!(methods(&stream.until(TOOLS).await), [ACKNOWLEDGED, TOOLS]);
}

#[tokio::test]
async fn a_stdio_servers_clients_are_told_in_both_eras() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let agent = env.agent(&gateway, json!({}));
    let (session, _) = Session::open(&env, &agent).await;
    let mut legacy = session.bare(Method::GET).stream().await;

    let server = ScriptedServer::of(&env, &agent).await;
    let filter = json!({ "toolsListChanged": true, "promptsListChanged": true });
    // The scripted server leaves a request with `wait` in it for the test to answer.
    let params = json!({ "notifications": filter, "_meta": { "mark": "wait" } });
    let acknowledge = async {
        let request = server.wait_for_message("subscriptions/listen").await;
        let accepted = json!({ "toolsListChanged": true });
        server.send(acknowledgement(&request["id"], accepted));
    };
    let opening = agent.modern("subscriptions/listen", params).stream();
    let (mut modern, ()) = tokio::join!(opening, acknowledge);
    modern.until(ACKNOWLEDGED).await;

    set_policy(&env, &gateway, ONLY_A).await;
    assert_eq!(
        methods(&legacy.until(RESOURCES).await),
        [TOOLS, PROMPTS, RESOURCES]
    );
    let received = modern.until(PROMPTS).await;
    assert_eq!(methods(&received), [ACKNOWLEDGED, TOOLS, PROMPTS]);
    for message in sse_messages(&received) {
        assert_eq!(message["params"]["_meta"][SUBSCRIPTION_ID], 1);
    }
}
