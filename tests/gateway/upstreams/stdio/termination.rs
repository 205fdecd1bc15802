//! No process is left behind, nor its child, although both ignore every polite request.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

async fn serve_ignoring_sigterm(settings: Value) -> (TestEnv, GatewayProcess) {
    serve_scripted(merged(
        json!({ "command": ["sh", "scripted_server.sh", "stubborn"] }),
        &settings,
    ))
    .await
}

#[tokio::test]
async fn after_delete_even_with_a_stream_and_a_call_open() {
    let (env, gateway) = serve_ignoring_sigterm(json!({})).await;
    let (session, server) = Session::open(&env, &env.agent(&gateway, json!({}))).await;
    let stream = session.bare(Method::GET).stream().await;
    let call = spawn_request(session.request("tools/call", unanswered_call("call")));
    server.wait_for_message("\"wait\"").await;
    assert_eq!(session.bare(Method::DELETE).fetch().await.status, 200);
    server.wait_for_exit().await;
    assert!(sse_messages(&stream.rest().await).is_empty());
    assert_eq!(call.await.unwrap().reason(), "upstream_unavailable");
    assert_eq!(session.ping().await, 404);
}

#[tokio::test]
async fn after_idleness_which_an_open_call_is_not() {
    let (env, gateway) = serve_ignoring_sigterm(json!({ "processes": { "idle": "100ms" } })).await;
    let call = spawn_request(
        agent_for_user(&env, &gateway, "busy").modern("tools/call", unanswered_call("call")),
    );
    let busy = eventually("the first process", async || started_servers(&env).pop()).await;
    let agent = agent_for_user(&env, &gateway, "idle");
    let ((session, of_session), stateless) = (
        Session::open(&env, &agent).await,
        ScriptedServer::of(&env, &agent).await,
    );
    of_session.wait_for_exit().await;
    stateless.wait_for_exit().await;
    assert_eq!(
        (
            session.ping().await,
            agent.call_reason("any").await.as_str()
        ),
        (404, "ok")
    );

    busy.send_result(&busy.wait_for_message("\"wait\"").await, "done");
    assert_eq!(call.await.unwrap().reason(), "ok");
    busy.wait_for_exit().await;
}

#[tokio::test]
async fn after_an_initialize_that_fails_or_is_given_up() {
    for hangs_up in [false, true] {
        let (env, gateway) = serve_ignoring_sigterm(json!({})).await;
        let params = json!({ "protocolVersion": LEGACY, "capabilities": {}, "wait": true });
        let call = spawn_request(env.agent(&gateway, json!({})).legacy("initialize", params));
        let server = eventually("the process", async || started_servers(&env).pop()).await;
        let id = server.wait_for_message("initialize").await["id"].clone();
        if hangs_up {
            call.abort();
        } else {
            server.send(json!({ "id": id, "error": { "code": -32602, "message": "No." } }));
            assert_eq!(call.await.unwrap().header("mcp-session-id"), None);
        }
        server.wait_for_exit().await;
    }
}

#[tokio::test]
async fn after_the_gateway_is_stopped_or_killed() {
    for signal in [Signal::TERM, Signal::KILL] {
        let (env, mut gateway) = serve_ignoring_sigterm(json!({})).await;
        let agent = env.agent(&gateway, json!({}));
        let ((session, of_session), stateless) = (
            Session::open(&env, &agent).await,
            ScriptedServer::of(&env, &agent).await,
        );
        let _stream = session.bare(Method::GET).stream().await;
        assert_eq!(gateway.stop(signal).await.success(), signal == Signal::TERM);
        of_session.wait_for_exit().await;
        stateless.wait_for_exit().await;
    }
}

#[tokio::test]
async fn a_server_first_gets_the_chance_to_finish() {
    let script =
        "trap ': >terminated; exit' TERM; sh scripted_server.sh; : >input-ended; sleep 600 & wait";
    let (env, mut gateway) = serve_scripted(json!({ "command": ["sh", "-c", script] })).await;
    assert_eq!(
        env.agent(&gateway, json!({})).call_reason("any").await,
        "ok"
    );
    gateway.stop(Signal::TERM).await;
    assert!(env.path("work/input-ended").exists() && env.path("work/terminated").exists());
}
