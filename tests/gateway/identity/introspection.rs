//! Opaque tokens (RFC 7662).

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use super::rig::*;
use crate::support::*;

/// The issuer's introspection endpoint is the returned mock.
async fn introspecting(policy: &str, cache: &str) -> (World, Mock) {
    let (mut world, endpoint) = (World::new(policy).await, Mock::start().await);
    world.config["issuers"][0]["introspection"] = json!({ "url": endpoint.origin, "client_id": "gateway", "client_secret": "secret", "cache": cache });
    describe(&world, &endpoint, json!({}));
    (world, endpoint)
}

fn describe(world: &World, endpoint: &Mock, changes: Value) {
    let answer = merged(world.claims(json!({ "active": true })), &changes);
    endpoint.answer(move |_| json_reply(200, answer.clone()));
}

fn holding(token: &str, gateway: &Process) -> Agent {
    Agent {
        url: format!("{}/s/mcp", gateway.origin),
        token: token.into(),
        http: http(),
    }
}

#[tokio::test]
async fn the_answer_is_the_caller_with_its_launch_context_and_is_kept() {
    let policy = "rules: [{ name: r, effect: allow, tools: [t], scopes: [patient/Observation.rs],
        when: { args.id: { eq: { ref: claims.patient } } } }]";
    let (world, endpoint) = introspecting(policy, "1h").await;
    describe(
        &world,
        &endpoint,
        json!({ "scope": "patient/*.rs", "patient": "p-001", "encounter": "e-1" }),
    );
    let gateway = world.start().await;
    let agent = holding("a+b/c=", &gateway);
    for (patient, expected) in [("p-001", "ok"), ("p-002", "policy_denied"), ("p-001", "ok")] {
        assert_eq!(
            agent.call("t", json!({ "id": patient })).await.reason(),
            expected
        );
    }
    let (asked, minted) = (endpoint.last(), world.upstream.last().claims());
    assert_eq!(
        (endpoint.seen().len(), &*asked.method, &*asked.path),
        (1, "POST", "/")
    );
    assert_eq!(
        form(&asked),
        json!({ "token": "a+b/c=", "token_type_hint": "access_token" })
    );
    assert_eq!(
        asked.header("authorization"),
        Some("Basic Z2F0ZXdheTpzZWNyZXQ=")
    );
    assert_eq!(
        [&minted["sub"], &minted["patient"], &minted["encounter"]],
        ["user-1", "p-001", "e-1"]
    );
}

#[tokio::test]
async fn the_answer_is_checked_as_a_token_would_be() {
    let (mut world, endpoint) = introspecting(ALLOW_ALL, "1h").await;
    world.config["servers"]["s"]["clients"] = json!(["listed"]);
    let gateway = world.start().await;
    let rows = [
        (json!({ "exp": null, "iss": null }), "ok"),
        (json!({ "active": false }), "inactive"),
        (json!({ "active": "true" }), "inactive"),
        (json!({ "aud": "https://other.test" }), "wrong_audience"),
        (
            json!({ "aud": null, "token_type": "Bearer" }),
            "wrong_audience",
        ),
        (
            json!({ "aud": null, "client_id": "listed", "token_type": "Bearer" }),
            "ok",
        ),
        (
            json!({ "aud": null, "client_id": "listed" }),
            "not_access_token",
        ),
        (json!({ "token_use": "refresh_token" }), "not_access_token"),
        (json!({ "iss": "https://other.test" }), "unknown_issuer"),
        (json!({ "exp": now() - 1 }), "expired"),
        (json!({ "nbf": now() + 600 }), "not_yet_valid"),
        (json!({ "sub": null }), "bad_claims"),
        (json!({ "cnf": { "jkt": "k" } }), "bound_token"),
        (json!({ "token_type": "DPoP" }), "bound_token"),
    ];
    for (row, (changes, expected)) in rows.into_iter().enumerate() {
        describe(&world, &endpoint, changes.clone());
        assert_eq!(
            verdict(&world, &holding(&format!("t{row}"), &gateway)).await,
            expected,
            "{changes}"
        );
    }
    let nulls = json!({ "active": true, "aud": RESOURCE, "sub": "u", "iss": null, "nbf": null, "cnf": null });
    endpoint.answer(move |_| json_reply(200, nulls.clone()));
    assert_eq!(holding("nulls", &gateway).tries("t").await, "ok");
}

#[tokio::test]
async fn a_token_goes_only_to_the_issuer_of_the_server_that_was_called() {
    let ((mut world, ours), (other, theirs)) = (
        introspecting(ALLOW_ALL, "1h").await,
        introspecting(ALLOW_ALL, "1h").await,
    );
    world.config["issuers"] = json!([other.config["issuers"][0], world.config["issuers"][0]]);
    world.config["servers"]["t"] = world.config["servers"]["s"].clone();
    world.config["servers"]["t"]["issuers"] = json!([other.issuer.url()]);
    world.config["servers"]["s"]["issuers"] = json!([world.issuer.url(), other.issuer.url()]);
    assert!(
        load_error(&world)
            .await
            .contains("could be sent to the wrong issuer")
    );

    world.config["servers"]["s"]["issuers"] = json!([world.issuer.url()]);
    let gateway = world.start().await;
    assert_eq!(
        verdict(&world, &other.agent(&gateway, json!({}))).await,
        "unknown_issuer"
    );
    assert_eq!(ours.seen().len(), 0);
    assert_eq!(world.agent(&gateway, json!({})).tries("t").await, "ok");
    describe(&world, &ours, json!({ "active": false }));
    assert_eq!(
        verdict(&world, &holding("opaque", &gateway)).await,
        "inactive"
    );
    let location = theirs.origin.clone();
    ours.answer(move |_| with_header(reply(307, "text/plain", ""), "location", &location));
    assert_eq!(
        holding("redirected", &gateway)
            .call("t", json!({}))
            .await
            .status,
        503
    );
    assert_eq!((ours.seen().len(), theirs.seen().len()), (3, 0));
}

#[tokio::test]
async fn an_issuer_with_keys_is_not_asked_about_its_jwts() {
    let (mut world, endpoint) = introspecting(ALLOW_ALL, "1h").await;
    world.config["issuers"][0]["jwks_url"] = json!(format!("{}/keys", world.issuer.url()));
    let gateway = world.start().await;
    assert_eq!(world.agent(&gateway, json!({})).tries("t").await, "ok");
    assert_eq!(holding("opaque", &gateway).tries("t").await, "ok");
    assert_eq!(endpoint.seen().len(), 1);
}

#[tokio::test]
async fn an_outage_is_a_503_and_an_old_answer_does_not_stand_in() {
    let (world, endpoint) = introspecting(ALLOW_ALL, "50ms").await;
    let gateway = world.start().await;
    let agent = holding("synthetic-opaque", &gateway);
    for (status, body, logged) in [
        (500, "", "answered 500"),
        (401, r#"{"error":"invalid_client"}"#, "answered 401"),
        (200, "<html>", "not a JSON object"),
    ] {
        describe(&world, &endpoint, json!({}));
        agent.until_reason("t", "ok").await;
        endpoint.answer(move |_| reply(status, "application/json", body));
        agent.until_reason("t", "gateway_unavailable").await;
        assert_eq!(agent.call("t", json!({})).await.status, 503);
        gateway.wait_for_log(logged).await;
    }
    assert!(!(gateway.log() + &world.trail_text()).contains(&agent.token));
}

#[tokio::test]
async fn a_stream_lasts_while_its_token_is_active() {
    let (world, endpoint) = introspecting(ALLOW_ALL, "50ms").await;
    let gateway = world.start().await;
    let (agent, events) = (holding("opaque", &gateway), world.upstream.stream_next());
    let mut stream = agent.bare(Method::GET).stream().await;
    let asked = endpoint.seen().len();
    eventually("the stream to ask again", async || {
        (endpoint.seen().len() > asked).then_some(())
    })
    .await;
    events
        .send(sse(json!({ "method": "notifications/tools/list_changed" })))
        .unwrap();
    stream.until("list_changed").await;

    describe(&world, &endpoint, json!({ "active": false }));
    stream.rest().await;
    events.closed().await;
    assert_eq!(verdict(&world, &agent).await, "inactive");
    eventually("the outcome", async || {
        world
            .trail_text()
            .contains("access_withdrawn")
            .then_some(())
    })
    .await;
}

#[tokio::test]
async fn asking_again_keeps_the_upstream_credential_until_the_answer_changes() {
    let (world, endpoint) = introspecting(ALLOW_ALL, "50ms").await;
    let gateway = world.start().await;
    let agent = holding("opaque", &gateway);
    join_all((0..10).map(|_| agent.tries("t"))).await;
    let asked = endpoint.seen().len();
    let asks_again =
        async || (agent.tries("t").await == "ok" && endpoint.seen().len() > asked).then_some(());
    eventually("another question", asks_again).await;
    let (seen, first) = (world.upstream.seen(), world.upstream.last().claims());
    assert!(seen.len() > 10 && seen.iter().all(|seen| seen.claims() == first));

    describe(&world, &endpoint, json!({ "scope": "changed" }));
    let follows = async || {
        agent.tries("t").await;
        (world.upstream.last().claims()["scope"] == "changed").then_some(())
    };
    eventually("the new scope", follows).await;
}
