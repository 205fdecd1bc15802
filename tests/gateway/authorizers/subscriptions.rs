//! A subscription needs the authorizer's permission for each of its resources.

use reqwest::RequestBuilder;

use super::*;

fn listen(agent: &Agent, uris: Value) -> RequestBuilder {
    agent.modern(
        "subscriptions/listen",
        json!({ "notifications": { "resourceSubscriptions": uris } }),
    )
}

fn updated(uri: &str) -> String {
    sse(json!({ "method": "notifications/resources/updated", "params": { "uri": uri } }))
}

#[tokio::test]
async fn each_resource_is_asked_about_up_to_a_limit() {
    let (deployment, authorizer) = start(POLICY).await;
    authorizer.decide_by(|request| request["resource"]["id"] == "chart://ward/own");
    let agent = deployment.default_agent();
    let reason = async |uris| listen(&agent, uris).fetch().await.reason();
    assert_eq!(
        reason(json!(["chart://ward/own", "chart://ward/other"])).await,
        "policy_denied"
    );
    assert_eq!(deployment.sent(), 0);
    assert_eq!(
        reason(json!([
            "chart://ward/own",
            "note://a/1",
            "chart://ward/own"
        ]))
        .await,
        "ok"
    );
    assert_eq!(authorizer.received_requests().len(), 3);

    let many: Vec<_> = (0..65)
        .map(|number| format!("chart://ward/{number}"))
        .collect();
    assert_eq!(reason(json!(many)).await, "invalid_arguments");
    assert_eq!(authorizer.received_requests().len(), 3);
}

#[tokio::test]
async fn a_reload_ends_only_a_stream_that_its_authorizer_never_permitted() {
    let (deployment, _authorizer) = start(POLICY).await;
    let open = async |uri: &str| {
        let events = deployment.env.upstream.stream_next();
        events.send(updated(uri)).unwrap();
        let mut stream = listen(&deployment.default_agent(), json!([uri]))
            .stream()
            .await;
        stream.until(uri).await;
        (events, stream)
    };
    let (chart_events, mut chart) = open("chart://ward/p-1").await;
    let (_note_events, note) = open("note://a/1").await;

    let policy = format!(
        "{POLICY}  - {{ name: notes, effect: external_authz, authorizer: pdp, resources: ['note://a/*'] }}"
    );
    deployment.set_policy(&policy).await;
    assert_says(&note.rest().await, &["policy_denied", "notes"]);
    chart_events.send(updated("chart://ward/later")).unwrap();
    chart.until("later").await;
}
