//! Nothing crosses between callers, sessions or calls.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_caller_is_its_user_client_and_agent_whatever_the_token() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let first = ScriptedServer::of(&env, &env.agent(&gateway, json!({}))).await;
    assert_eq!(
        ScriptedServer::of(&env, &env.agent(&gateway, json!({ "jti": "another" }))).await,
        first
    );
    for other in [
        json!({ "sub": "b" }),
        json!({ "client_id": "b" }),
        json!({ "act": { "sub": "b" } }),
    ] {
        assert_ne!(
            ScriptedServer::of(&env, &env.agent(&gateway, other)).await,
            first
        );
    }
    assert_eq!(started_servers(&env).len(), 4);
}

#[tokio::test]
async fn calls_with_equal_ids_and_tokens_each_get_their_own_messages() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let mut calls = Vec::new();
    for name in ["first", "second"] {
        let agent = agent_for_user(&env, &gateway, name);
        for number in 0..3 {
            let mark = format!("{name}-{number}");
            let server = ScriptedServer::of(&env, &agent).await;
            calls.push((
                spawn_request(agent.modern("tools/call", unanswered_call(&mark))),
                server,
                mark,
            ));
        }
        for number in 3..5 {
            let (mark, (session, server)) = (
                format!("{name}-{number}"),
                Session::open(&env, &agent).await,
            );
            calls.push((
                spawn_request(session.request("tools/call", unanswered_call(&mark))),
                server,
                mark,
            ));
        }
    }
    for (_, server, mark) in &calls {
        server.send_progress(&server.wait_for_message(mark).await, mark);
    }
    for (call, server, mark) in calls.into_iter().rev() {
        server.send_result(&server.wait_for_message(&mark).await, &mark);
        let progress = json!({ "progressToken": "mine", "progress": 1, "message": mark });
        let expected = [
            json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": progress }),
            json!({ "jsonrpc": "2.0", "id": 1, "result": { "text": mark } }),
        ];
        assert_eq!(sse_messages(&call.await.unwrap().body), expected);
    }
    assert_eq!(started_servers(&env).len(), 6);
}

#[tokio::test]
async fn a_session_is_of_no_use_to_another_caller() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let (session, server) = Session::open(&env, &agent_for_user(&env, &gateway, "owner")).await;
    let borrowed = Session {
        agent: agent_for_user(&env, &gateway, "other"),
        ..session.clone()
    };
    assert_eq!(borrowed.ping().await, 404);
    for method in [Method::GET, Method::DELETE] {
        assert_eq!(borrowed.bare(method).fetch().await.status, 404);
    }
    assert_eq!(session.ping().await, 200);
    assert_eq!(server.received_text().lines().count(), 2);
}

#[tokio::test]
async fn a_request_that_needs_a_session_starts_no_process_without_one() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let agent = env.agent(&gateway, json!({}));
    assert_eq!(
        agent.legacy("tools/list", json!({})).fetch().await.status,
        400
    );
    assert_eq!(agent.bare(Method::GET).fetch().await.status, 400);
    assert_eq!(
        agent
            .bare(Method::GET)
            .header("mcp-protocol-version", MODERN)
            .fetch()
            .await
            .status,
        405
    );
    let server = ScriptedServer::of(&env, &agent).await;
    assert_eq!(started_servers(&env), [server]);
}

#[tokio::test]
async fn a_notification_that_names_no_call_passes_only_while_there_is_one() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let agent = env.agent(&gateway, json!({}));
    let server = ScriptedServer::of(&env, &agent).await;
    let log = |text| {
        server.send(json!({ "method": "notifications/message", "params": { "data": text } }))
    };
    let [first, second] = ["first", "second"]
        .map(|mark| spawn_request(agent.modern("tools/call", unanswered_call(mark))));
    let requests = [
        server.wait_for_message("first").await,
        server.wait_for_message("second").await,
    ];
    log("of either");
    server.send_result(&requests[0], "done");
    log("of the last");
    server.send_result(&requests[1], "done");
    let first = first.await.unwrap().body;
    let second = second.await.unwrap().body;
    assert!(!first.contains("notifications/message"), "{first}");
    assert!(
        second.contains("of the last") && !second.contains("of either"),
        "{second}"
    );
}
