//! How many processes there are: caps, back-off and reloads.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn at_its_own_cap_a_caller_loses_its_longest_idle_process_and_no_busy_one() {
    let (env, gateway) = serve_scripted(json!({ "processes": { "per_caller": 2 } })).await;
    let agent = env.agent(&gateway, json!({}));
    let (first, _) = Session::open(&env, &agent).await;
    let _first_stream = first.bare(Method::GET).stream().await;
    let (second, evicted) = Session::open(&env, &agent).await;
    let (third, _) = Session::open(&env, &agent).await;
    evicted.wait_for_exit().await;
    assert_eq!([first.ping().await, second.ping().await], [200, 404]);

    let _third_stream = third.bare(Method::GET).stream().await;
    assert_eq!(agent.initialize(LEGACY).fetch().await.status, 502);
    gateway.wait_for_log("processes.per_caller").await;
    assert_eq!(
        agent_for_user(&env, &gateway, "other")
            .call_reason("any")
            .await,
        "ok"
    );
}

#[tokio::test]
async fn at_the_servers_cap_only_an_idle_stateless_process_gives_way_and_is_gone_first() {
    let settings =
        json!({ "command": ["sh", "scripted_server.sh", "stubborn"], "processes": { "max": 2 } });
    let (env, gateway) = serve_scripted(settings).await;
    let [first, second, third] =
        ["first", "second", "third"].map(|name| agent_for_user(&env, &gateway, name));
    let (session, _) = Session::open(&env, &first).await;
    let evicted = ScriptedServer::of(&env, &second).await;
    Session::open(&env, &third).await;
    assert!(!evicted.is_running());

    let refusal = second.call("any", json!({})).await.refusal();
    assert_eq!(
        (&refusal["reason"], &refusal["sent"]),
        (&json!("upstream_unavailable"), &json!(false))
    );
    gateway.wait_for_log("processes.max").await;
    assert_eq!(
        (session.ping().await, started_servers(&env).len()),
        (200, 3)
    );
}

#[tokio::test]
async fn a_crash_fails_its_calls_and_the_next_one_gets_a_new_process() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let agent = env.agent(&gateway, json!({}));
    let crashed = ScriptedServer::of(&env, &agent).await;
    let bystander = spawn_request(agent.modern("tools/call", unanswered_call("call")));
    crashed.wait_for_message("\"wait\"").await;
    for response in [
        agent.call("crash", json!({})).await,
        bystander.await.unwrap(),
    ] {
        assert_eq!(
            (response.reason().as_str(), &response.refusal()["action"]),
            ("upstream_unavailable", &json!("verify"))
        );
    }
    crashed.wait_for_exit().await;
    assert!(
        gateway
            .wait_for_log("a server's process ended")
            .await
            .contains("exit status: 3")
    );
    agent.until_reason("any", "ok").await;
    assert!(
        !ScriptedServer::of(&env, &agent)
            .await
            .received_text()
            .contains("crash")
    );

    let (session, _) = Session::open(&env, &agent).await;
    session
        .request("tools/call", json!({ "name": "crash" }))
        .fetch()
        .await;
    assert_eq!(session.ping().await, 404);
}

#[tokio::test]
async fn a_caller_who_keeps_crashing_it_must_wait_and_others_need_not() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let agent = env.agent(&gateway, json!({}));
    let held_back =
        async || (agent.call("crash", json!({})).await.refusal()["sent"] == false).then_some(());
    eventually("a call to be held back", held_back).await;
    gateway.wait_for_log("not started again yet").await;
    assert_eq!(
        agent_for_user(&env, &gateway, "other")
            .call_reason("any")
            .await,
        "ok"
    );
    agent.until_reason("any", "ok").await;
}

#[tokio::test]
async fn sessions_streams_and_processes_outlive_a_reload_and_meet_the_new_policy() {
    let (env, gateway) = serve_scripted(json!({})).await;
    let agent = env.agent(&gateway, json!({}));
    let ((session, server), stateless) = (
        Session::open(&env, &agent).await,
        ScriptedServer::of(&env, &agent).await,
    );
    let mut stream = session.bare(Method::GET).stream().await;
    env.write(
        "policy.yaml",
        "rules: [{ name: one, effect: allow, tools: [any] }]",
    );
    gateway.reload().await.unwrap();

    assert_eq!(
        session
            .request("tools/call", json!({ "name": "other" }))
            .fetch()
            .await
            .reason(),
        "policy_denied"
    );
    assert_eq!(
        ScriptedServer::from_response(
            &env,
            &session
                .request("tools/call", json!({ "name": "any" }))
                .fetch()
                .await
        ),
        server
    );
    assert_eq!(ScriptedServer::of(&env, &agent).await, stateless);
    server.send(json!({ "method": "notifications/tools/list_changed" }));
    stream.until("list_changed").await;
}

#[tokio::test]
async fn a_reload_that_changes_what_a_process_is_given_replaces_it_once_its_calls_end() {
    for (key, value) in [
        ("env", json!({ "NEW": "1" })),
        ("withhold", json!(["roots"])),
    ] {
        let (mut env, gateway) = serve_scripted(json!({})).await;
        let agent = env.agent(&gateway, json!({}));
        let (session, server) = Session::open(&env, &agent).await;
        let stream = session.bare(Method::GET).stream().await;
        let call = spawn_request(session.request("tools/call", unanswered_call("call")));
        let request = server.wait_for_message("\"wait\"").await;
        env.config["servers"]["s"][key] = value;
        env.save();
        gateway.reload().await.unwrap();

        stream.rest().await;
        assert_eq!(session.ping().await, 404);
        server.send_result(&request, "done");
        assert_eq!(call.await.unwrap().reason(), "ok");
        server.wait_for_exit().await;
        assert_eq!(agent.call_reason("any").await, "ok");
    }
}
