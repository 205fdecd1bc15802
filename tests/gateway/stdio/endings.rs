//! No process is left behind, nor its child, although both ignore every polite request.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::puppet::*;
use crate::support::*;

async fn stubborn(settings: Value) -> (World, Process) {
    serve_puppet(merged(
        json!({ "command": ["sh", "puppet.sh", "stubborn"] }),
        &settings,
    ))
    .await
}

#[tokio::test]
async fn after_delete_even_with_a_stream_and_a_call_open() {
    let (world, gateway) = stubborn(json!({})).await;
    let (session, puppet) = Session::open(&world, &world.agent(&gateway, json!({}))).await;
    let (stream, call) = (
        session.bare(Method::GET).stream().await,
        begin(session.ask("tools/call", waiting("call"))),
    );
    puppet.hears("\"wait\"").await;
    assert_eq!(session.bare(Method::DELETE).answer().await.status, 200);
    puppet.ends().await;
    assert!(events(&stream.rest().await).is_empty());
    assert_eq!(call.await.unwrap().reason(), "upstream_unavailable");
    assert_eq!(session.ping().await, 404);
}

#[tokio::test]
async fn after_idleness_which_an_open_call_is_not() {
    let (world, gateway) = stubborn(json!({ "processes": { "idle": "100ms" } })).await;
    let call = begin(user(&world, &gateway, "busy").modern("tools/call", waiting("call")));
    let busy = eventually("the first process", async || started(&world).pop()).await;
    let agent = user(&world, &gateway, "idle");
    let ((session, of_session), stateless) = (
        Session::open(&world, &agent).await,
        Puppet::of(&world, &agent).await,
    );
    of_session.ends().await;
    stateless.ends().await;
    assert_eq!(
        (session.ping().await, agent.tries("any").await.as_str()),
        (404, "ok")
    );

    busy.answers(&busy.hears("\"wait\"").await, "done");
    assert_eq!(call.await.unwrap().reason(), "ok");
    busy.ends().await;
}

#[tokio::test]
async fn after_an_initialize_that_fails_or_is_given_up() {
    for hangs_up in [false, true] {
        let (world, gateway) = stubborn(json!({})).await;
        let params = json!({ "protocolVersion": LEGACY, "capabilities": {}, "wait": true });
        let call = begin(
            world
                .agent(&gateway, json!({}))
                .legacy("initialize", params),
        );
        let puppet = eventually("the process", async || started(&world).pop()).await;
        let id = puppet.hears("initialize").await["id"].clone();
        if hangs_up {
            call.abort();
        } else {
            puppet.says(json!({ "id": id, "error": { "code": -32602, "message": "No." } }));
            assert_eq!(call.await.unwrap().header("mcp-session-id"), None);
        }
        puppet.ends().await;
    }
}

#[tokio::test]
async fn after_the_gateway_is_stopped_or_killed() {
    for signal in [Signal::TERM, Signal::KILL] {
        let (world, mut gateway) = stubborn(json!({})).await;
        let agent = world.agent(&gateway, json!({}));
        let ((session, of_session), stateless) = (
            Session::open(&world, &agent).await,
            Puppet::of(&world, &agent).await,
        );
        let _stream = session.bare(Method::GET).stream().await;
        assert_eq!(gateway.stop(signal).await.success(), signal == Signal::TERM);
        of_session.ends().await;
        stateless.ends().await;
    }
}

#[tokio::test]
async fn a_server_first_gets_the_chance_to_finish() {
    let script = "trap ': >terminated; exit' TERM; sh puppet.sh; : >input-ended; sleep 600 & wait";
    let (world, mut gateway) = serve_puppet(json!({ "command": ["sh", "-c", script] })).await;
    assert_eq!(world.agent(&gateway, json!({})).tries("any").await, "ok");
    gateway.stop(Signal::TERM).await;
    assert!(world.path("work/input-ended").exists() && world.path("work/terminated").exists());
}
