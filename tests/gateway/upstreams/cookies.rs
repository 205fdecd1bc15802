//! A load balancer that keeps a session on one server by a cookie.

use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use reqwest::Method;
use serde_json::json;

use crate::support::*;

const SESSION: &str = "mcp-session-id";

/// Each session is on a server of its own, which only its cookie leads to. As some balancers do,
/// this one sets a second cookie anew with every response.
fn balance(upstream: &MockServer) {
    let requests = AtomicUsize::new(0);
    upstream.respond_with(move |received| {
        let number = requests.fetch_add(1, Ordering::Relaxed);
        let cookies = received.header("cookie").unwrap_or_default();
        let mut response = respond_from_catalog(&default_catalog(), received);
        let server = match received.header(SESSION) {
            Some(server) if cookies.contains(&format!("route={server};")) => server.to_owned(),
            Some(_) => return reply(404, "text/plain", "No such session"),
            None if received.json()["method"] == "initialize" => {
                let cookie = format!("route=node-{number}; Path=/; HttpOnly");
                response = with_header(response, "set-cookie", &cookie);
                format!("node-{number}")
            }
            None => return reply(400, "text/plain", "No session"),
        };
        response = with_header(response, "set-cookie", &format!("seen={number}"));
        with_header(response, SESSION, &server)
    });
}

async fn open_session(agent: &Agent) -> String {
    let response = agent.initialize(LEGACY).fetch().await;
    assert_eq!(response.header("set-cookie"), None);
    response.header(SESSION).unwrap().to_owned()
}

async fn call_in(agent: &Agent, session: &str) -> TestResponse {
    agent
        .legacy("tools/call", json!({ "name": "work" }))
        .header(SESSION, session)
        .header("cookie", "route=chosen-by-the-caller")
        .fetch()
        .await
}

#[tokio::test]
async fn each_session_keeps_its_own_cookie_in_its_sealed_id() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    balance(&env.upstream);
    let first = env.agent(&gateway, json!({}));
    let second = env.agent(&gateway, json!({ "sub": "user-2" }));
    let sessions = [open_session(&first).await, open_session(&second).await];
    let sealed = BASE64_URL_SAFE_NO_PAD.decode(&sessions[0][3..]).unwrap();
    assert!(!String::from_utf8_lossy(&sealed).contains("route"));
    assert_eq!(
        call_in(&second, &sessions[0]).await.reason(),
        "unknown_session"
    );

    drop(gateway);
    let restarted = env.start().await;
    for (number, session) in sessions.iter().enumerate().cycle().take(4) {
        let agent = env.agent(&restarted, json!({ "sub": format!("user-{}", number + 1) }));
        let response = call_in(&agent, session).await;
        assert_eq!(response.reason(), "ok");
        assert_eq!(response.header(SESSION), Some(session.as_str()));
        assert_eq!(response.header("set-cookie"), None);
        for method in [Method::GET, Method::DELETE] {
            let response = agent.bare(method).header(SESSION, session).fetch().await;
            assert_eq!(response.status, 202);
            assert_eq!(
                env.upstream.last().header("cookie").unwrap(),
                format!("route=node-{number}; seen={number}")
            );
        }
    }
    env.agent(&restarted, json!({}))
        .call("work", json!({}))
        .await;
    assert_eq!(env.upstream.last().header("cookie"), None);
    assert!(!(env.trail_text() + &restarted.log()).contains("node-"));
}

#[tokio::test]
async fn only_live_cookies_are_kept_within_a_bound_and_beside_configured_ones() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["s"]["headers"] = json!({ "Cookie": "key=configured" });
    let gateway = env.start().await;
    env.upstream.respond_with(|received| {
        let large = format!("large={}", "x".repeat(3000));
        let cookies = [
            "key=from-the-server",
            "route=old",
            &large,
            "gone=1; Max-Age=0",
            "past=1; expires=Thu, 01-Jan-1970 00:00:01 GMT",
            "kept=a=b; Expires=Thu, 01 Jan 1970 00:00:01 GMT; Max-Age=60",
            "no name",
            "route=new; Expires=Fri, 01 Jan 2100 00:00:00 GMT",
        ];
        let response = with_header(default_response(received), SESSION, "inner");
        cookies.iter().fold(response, |response, cookie| {
            with_header(response, "set-cookie", cookie)
        })
    });
    let agent = env.agent(&gateway, json!({}));
    let session = open_session(&agent).await;
    assert_eq!(call_in(&agent, &session).await.reason(), "ok");
    assert_eq!(
        env.upstream.last().header("cookie"),
        Some("key=configured; kept=a=b; route=new")
    );
    gateway.wait_for_log("a cookie is dropped").await;
}

#[tokio::test]
async fn a_withheld_request_is_declined_at_the_sessions_own_server() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["s"]["withhold"] = json!(["roots"]);
    let gateway = env.start().await;
    balance(&env.upstream);
    let agent = env.agent(&gateway, json!({}));
    let session = open_session(&agent).await;
    let events = env.upstream.stream_next();
    events
        .send(sse(json!({ "id": 7, "method": "roots/list" })))
        .unwrap();
    let _stream = agent
        .bare(Method::GET)
        .header(SESSION, session)
        .stream()
        .await;
    let declined = eventually("the gateway to decline", async || {
        Some(env.upstream.last()).filter(|received| received.json()["id"] == 7)
    })
    .await;
    assert_eq!(declined.header("cookie"), Some("route=node-0; seen=0"));
}

#[tokio::test]
async fn the_gateways_own_session_keeps_its_cookie() {
    let env = TestEnv::new(ALLOW_ALL).await;
    balance(&env.upstream);
    let url = format!("{}/mcp", env.upstream.origin);
    stdout_of(&env, &["init", "--upstream", &url]).await;
    assert_says(&env.read("server.lock.json"), &["look", "work", "greet"]);
}
