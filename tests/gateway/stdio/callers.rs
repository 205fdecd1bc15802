//! Nothing crosses between callers, sessions or calls.

use reqwest::Method;
use serde_json::json;

use super::puppet::*;
use crate::support::*;

#[tokio::test]
async fn a_caller_is_its_user_client_and_agent_whatever_the_token() {
    let (world, gateway) = serve_puppet(json!({})).await;
    let first = Puppet::of(&world, &world.agent(&gateway, json!({}))).await;
    assert_eq!(
        Puppet::of(&world, &world.agent(&gateway, json!({ "jti": "another" }))).await,
        first
    );
    for other in [
        json!({ "sub": "b" }),
        json!({ "client_id": "b" }),
        json!({ "act": { "sub": "b" } }),
    ] {
        assert_ne!(
            Puppet::of(&world, &world.agent(&gateway, other)).await,
            first
        );
    }
    assert_eq!(started(&world).len(), 4);
}

#[tokio::test]
async fn calls_with_equal_ids_and_tokens_each_get_their_own_messages() {
    let (world, gateway) = serve_puppet(json!({})).await;
    let mut calls = Vec::new();
    for name in ["first", "second"] {
        let agent = user(&world, &gateway, name);
        for number in 0..3 {
            let (mark, puppet) = (format!("{name}-{number}"), Puppet::of(&world, &agent).await);
            calls.push((
                begin(agent.modern("tools/call", waiting(&mark))),
                puppet,
                mark,
            ));
        }
        for number in 3..5 {
            let (mark, (session, puppet)) = (
                format!("{name}-{number}"),
                Session::open(&world, &agent).await,
            );
            calls.push((
                begin(session.ask("tools/call", waiting(&mark))),
                puppet,
                mark,
            ));
        }
    }
    for (_, puppet, mark) in &calls {
        puppet.reports(&puppet.hears(mark).await, mark);
    }
    for (call, puppet, mark) in calls.into_iter().rev() {
        puppet.answers(&puppet.hears(&mark).await, &mark);
        let progress = json!({ "progressToken": "mine", "progress": 1, "message": mark });
        let expected = [
            json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": progress }),
            json!({ "jsonrpc": "2.0", "id": 1, "result": { "text": mark } }),
        ];
        assert_eq!(events(&call.await.unwrap().body), expected);
    }
    assert_eq!(started(&world).len(), 6);
}

#[tokio::test]
async fn a_session_is_of_no_use_to_another_caller() {
    let (world, gateway) = serve_puppet(json!({})).await;
    let (session, puppet) = Session::open(&world, &user(&world, &gateway, "owner")).await;
    let borrowed = Session {
        agent: user(&world, &gateway, "other"),
        ..session.clone()
    };
    assert_eq!(borrowed.ping().await, 404);
    for method in [Method::GET, Method::DELETE] {
        assert_eq!(borrowed.bare(method).answer().await.status, 404);
    }
    assert_eq!(session.ping().await, 200);
    assert_eq!(puppet.heard().lines().count(), 2);
}

#[tokio::test]
async fn a_request_that_needs_a_session_starts_no_process_without_one() {
    let (world, gateway) = serve_puppet(json!({})).await;
    let agent = world.agent(&gateway, json!({}));
    assert_eq!(
        agent.legacy("tools/list", json!({})).answer().await.status,
        400
    );
    assert_eq!(agent.bare(Method::GET).answer().await.status, 400);
    assert_eq!(
        agent
            .bare(Method::GET)
            .header("mcp-protocol-version", MODERN)
            .answer()
            .await
            .status,
        405
    );
    let puppet = Puppet::of(&world, &agent).await;
    assert_eq!(started(&world), [puppet]);
}

#[tokio::test]
async fn a_notification_that_names_no_call_passes_only_while_there_is_one() {
    let (world, gateway) = serve_puppet(json!({})).await;
    let agent = world.agent(&gateway, json!({}));
    let puppet = Puppet::of(&world, &agent).await;
    let log = |text| {
        puppet.says(json!({ "method": "notifications/message", "params": { "data": text } }))
    };
    let [first, second] =
        ["first", "second"].map(|mark| begin(agent.modern("tools/call", waiting(mark))));
    let requests = [puppet.hears("first").await, puppet.hears("second").await];
    log("of either");
    puppet.answers(&requests[0], "done");
    log("of the last");
    puppet.answers(&requests[1], "done");
    let (first, second) = (first.await.unwrap().body, second.await.unwrap().body);
    assert!(!first.contains("notifications/message"), "{first}");
    assert!(
        second.contains("of the last") && !second.contains("of either"),
        "{second}"
    );
}
