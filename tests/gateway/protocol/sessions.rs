use reqwest::{Method, RequestBuilder};
use serde_json::json;

use crate::support::*;

const SESSION: &str = "mcp-session-id";

async fn open_session(env: &TestEnv, agent: &Agent) -> String {
    env.upstream
        .respond_with(|received| with_header(default_response(received), SESSION, "inner-1"));
    agent
        .initialize(LEGACY)
        .fetch()
        .await
        .header(SESSION)
        .unwrap()
        .to_owned()
}

fn uses(agent: &Agent, session: &str) -> [RequestBuilder; 4] {
    let reply = agent.raw(r#"{"jsonrpc":"2.0","id":1,"result":{}}"#);
    [
        agent.legacy("tools/call", json!({ "name": "t" })),
        reply,
        agent.bare(Method::GET),
        agent.bare(Method::DELETE),
    ]
    .map(|request| request.header(SESSION, session))
}

#[tokio::test]
async fn a_session_goes_on_with_a_new_token_at_another_replica_and_after_a_restart() {
    let (mut env, first) = serve(ALLOW_ALL).await;
    let session = open_session(&env, &env.agent(&first, json!({}))).await;
    assert!(!session.contains("inner") && session.bytes().all(|byte| byte.is_ascii_graphic()));
    drop(first);
    let restarted = env.start().await;
    env.config["state_dir"] = json!("replica");
    env.config["keys_file"] = json!("state/keys.json");
    let replica = env.start().await;
    for gateway in [&restarted, &replica] {
        for request in uses(
            &env.agent(gateway, json!({ "jti": "refreshed", "scope": "more" })),
            &session,
        ) {
            assert_eq!(request.fetch().await.header(SESSION), Some(&*session));
            assert_eq!(env.upstream.last().header(SESSION), Some("inner-1"));
        }
    }
}

#[tokio::test]
async fn to_anyone_else_a_session_does_not_exist() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["t"] = env.config["servers"]["s"].clone();
    let gateway = env.start().await;
    let owner = env.agent(&gateway, json!({}));
    let session = open_session(&env, &owner).await;
    let strangers = [
        json!({ "sub": "user-2" }),
        json!({ "client_id": "client-2" }),
        json!({ "act": { "sub": "bot" } }),
    ]
    .map(|claims| env.agent(&gateway, claims));
    let at_another_server = Agent {
        url: format!("{}/t/mcp", gateway.origin),
        ..env.agent(&gateway, json!({ "aud": format!("{PUBLIC_URL}/t/mcp") }))
    };
    let stolen = strangers
        .iter()
        .chain([&at_another_server])
        .flat_map(|agent| uses(agent, &session));
    let guessed = ["inner-1", &session[..session.len() - 1], ""]
        .into_iter()
        .flat_map(|id| uses(&owner, id));
    for request in stolen.chain(guessed) {
        assert_eq!(request.fetch().await.status, 404);
    }
    assert_eq!(
        owner
            .bare(Method::GET)
            .header(SESSION, &session)
            .header(SESSION, "inner-2")
            .fetch()
            .await
            .status,
        400
    );
    assert_eq!(env.upstream.received_requests().len(), 1);

    let stateless = strangers[0]
        .modern("tools/list", json!({}))
        .header(SESSION, &session);
    assert_eq!(stateless.fetch().await.reason(), "ok");
    assert_eq!(env.upstream.last().header(SESSION), None);
}

#[tokio::test]
async fn the_servers_own_404_and_405_pass() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    let session = open_session(&env, &agent).await;
    for status in [404, 405] {
        env.upstream.respond_with(move |_| {
            with_header(reply(status, "text/plain", "No."), "allow", "POST")
        });
        for request in uses(&agent, &session) {
            let response = request.fetch().await;
            assert_eq!(
                (response.status, response.header("allow"), &*response.body),
                (status, Some("POST"), "No.")
            );
        }
    }
}
