//! How many processes there are: caps, back-off and reloads.

use reqwest::Method;
use serde_json::json;

use super::puppet::*;
use crate::support::*;

#[tokio::test]
async fn at_its_own_cap_a_caller_loses_its_longest_idle_process_and_no_busy_one() {
    let (world, gateway) = serve_puppet(json!({ "processes": { "per_caller": 2 } })).await;
    let agent = world.agent(&gateway, json!({}));
    let (first, _) = Session::open(&world, &agent).await;
    let _first_stream = first.bare(Method::GET).stream().await;
    let (second, evicted) = Session::open(&world, &agent).await;
    let (third, _) = Session::open(&world, &agent).await;
    evicted.ends().await;
    assert_eq!([first.ping().await, second.ping().await], [200, 404]);

    let _third_stream = third.bare(Method::GET).stream().await;
    assert_eq!(agent.initialize(LEGACY).answer().await.status, 502);
    gateway.wait_for_log("processes.per_caller").await;
    assert_eq!(user(&world, &gateway, "other").tries("any").await, "ok");
}

#[tokio::test]
async fn at_the_servers_cap_only_an_idle_stateless_process_gives_way_and_is_gone_first() {
    let settings = json!({ "command": ["sh", "puppet.sh", "stubborn"], "processes": { "max": 2 } });
    let (world, gateway) = serve_puppet(settings).await;
    let [first, second, third] =
        ["first", "second", "third"].map(|name| user(&world, &gateway, name));
    let (session, _) = Session::open(&world, &first).await;
    let evicted = Puppet::of(&world, &second).await;
    Session::open(&world, &third).await;
    assert!(!evicted.is_running());

    let refusal = second.call("any", json!({})).await.refusal();
    assert_eq!(
        (&refusal["reason"], &refusal["sent"]),
        (&json!("upstream_unavailable"), &json!(false))
    );
    gateway.wait_for_log("processes.max").await;
    assert_eq!((session.ping().await, started(&world).len()), (200, 3));
}

#[tokio::test]
async fn a_crash_fails_its_calls_and_the_next_one_gets_a_new_process() {
    let (world, gateway) = serve_puppet(json!({})).await;
    let agent = world.agent(&gateway, json!({}));
    let (crashed, bystander) = (
        Puppet::of(&world, &agent).await,
        begin(agent.modern("tools/call", waiting("call"))),
    );
    crashed.hears("\"wait\"").await;
    for answer in [
        agent.call("crash", json!({})).await,
        bystander.await.unwrap(),
    ] {
        assert_eq!(
            (answer.reason().as_str(), &answer.refusal()["action"]),
            ("upstream_unavailable", &json!("verify"))
        );
    }
    crashed.ends().await;
    assert!(
        gateway
            .wait_for_log("a server's process ended")
            .await
            .contains("exit status: 3")
    );
    agent.until_reason("any", "ok").await;
    assert!(!Puppet::of(&world, &agent).await.heard().contains("crash"));

    let (session, _) = Session::open(&world, &agent).await;
    session
        .ask("tools/call", json!({ "name": "crash" }))
        .answer()
        .await;
    assert_eq!(session.ping().await, 404);
}

#[tokio::test]
async fn a_caller_who_keeps_crashing_it_must_wait_and_others_need_not() {
    let (world, gateway) = serve_puppet(json!({})).await;
    let agent = world.agent(&gateway, json!({}));
    let held_back =
        async || (agent.call("crash", json!({})).await.refusal()["sent"] == false).then_some(());
    eventually("a call to be held back", held_back).await;
    gateway.wait_for_log("not started again yet").await;
    assert_eq!(user(&world, &gateway, "other").tries("any").await, "ok");
    agent.until_reason("any", "ok").await;
}

#[tokio::test]
async fn sessions_streams_and_processes_outlive_a_reload_and_meet_the_new_policy() {
    let (world, gateway) = serve_puppet(json!({})).await;
    let agent = world.agent(&gateway, json!({}));
    let ((session, puppet), stateless) = (
        Session::open(&world, &agent).await,
        Puppet::of(&world, &agent).await,
    );
    let mut stream = session.bare(Method::GET).stream().await;
    world.write(
        "policy.yaml",
        "rules: [{ name: one, effect: allow, tools: [any] }]",
    );
    gateway.reload().await.unwrap();

    assert_eq!(
        session
            .ask("tools/call", json!({ "name": "other" }))
            .answer()
            .await
            .reason(),
        "policy_denied"
    );
    assert_eq!(
        Puppet::that_gave(
            &world,
            &session
                .ask("tools/call", json!({ "name": "any" }))
                .answer()
                .await
        ),
        puppet
    );
    assert_eq!(Puppet::of(&world, &agent).await, stateless);
    puppet.says(json!({ "method": "notifications/tools/list_changed" }));
    stream.until("list_changed").await;
}

#[tokio::test]
async fn a_reload_that_changes_what_a_process_is_given_replaces_it_once_its_calls_end() {
    for (key, value) in [
        ("env", json!({ "NEW": "1" })),
        ("withhold", json!(["roots"])),
    ] {
        let (mut world, gateway) = serve_puppet(json!({})).await;
        let agent = world.agent(&gateway, json!({}));
        let (session, puppet) = Session::open(&world, &agent).await;
        let (stream, call) = (
            session.bare(Method::GET).stream().await,
            begin(session.ask("tools/call", waiting("call"))),
        );
        let request = puppet.hears("\"wait\"").await;
        world.config["servers"]["s"][key] = value;
        world.save();
        gateway.reload().await.unwrap();

        stream.rest().await;
        assert_eq!(session.ping().await, 404);
        puppet.answers(&request, "done");
        assert_eq!(call.await.unwrap().reason(), "ok");
        puppet.ends().await;
        assert_eq!(agent.tries("any").await, "ok");
    }
}
