//! How the gateway finds out which revision a member speaks.

use super::*;

#[tokio::test]
async fn a_refusal_of_discover_is_not_taken_for_an_outage() {
    let refusals: [fn(&ReceivedRequest) -> axum::response::Response; 5] = [
        |_| reply(400, "text/plain", "Bad Request: no session"),
        |_| reply(404, "text/plain", ""),
        |received| error_response(received, 200, -32601),
        |received| error_response(received, 400, -32000),
        |received| received.result(json!({ "supportedVersions": [LEGACY], "capabilities": {} })),
    ];
    for refusal in refusals {
        let fixture = Fixture::start(Sessions).await;
        fixture
            .a
            .on("server/discover", move |received| Some(refusal(received)));
        assert_eq!(
            fixture.client(Stateless).await.outcome("a__work").await,
            "a"
        );
        assert_eq!(
            fixture
                .other_client(Stateless)
                .await
                .outcome("a__work")
                .await,
            "a"
        );
        assert_eq!(fixture.a.received("server/discover").len(), 1);
    }
}

#[tokio::test]
async fn an_outage_is_not_taken_for_a_refusal_of_discover() {
    let fixture = Fixture::start(Stateless).await;
    let client = fixture.client(Stateless).await;
    for status in [401, 403, 408, 429, 500, 503] {
        fixture.a.on("server/discover", move |received| {
            Some(error_response(received, status, -32000))
        });
        assert_says(&client.outcome("a__work").await, &["upstream_"]);
    }
    fixture.a.clear_overrides();
    assert_eq!(client.outcome("a__work").await, "a");
    assert!(fixture.a.received("initialize").is_empty());
}

#[tokio::test]
async fn an_error_of_the_stateless_revision_shows_that_a_member_speaks_it() {
    let fixture = Fixture::start(Stateless).await;
    fixture.a.on("server/discover", |received| {
        Some(error_response(received, 400, -32021))
    });
    assert_eq!(
        fixture.client(Stateless).await.outcome("a__work").await,
        "a"
    );
    assert!(fixture.a.received("initialize").is_empty());
}

#[tokio::test]
async fn one_old_member_does_not_downgrade_the_endpoint() {
    let old = Member::start("a", Sessions).await;
    let fixture = Setup::new(Stateless)
        .await
        .server("a", json!({ "url": old.url() }))
        .start()
        .await;
    for revision in REVISIONS {
        let client = fixture.client(revision).await;
        assert_eq!(client.tools().await, ALL_TOOLS);
        assert_eq!(client.outcome("a__work").await, "a");
        assert_eq!(client.outcome("b__work").await, "b");
    }
    let discovered = fixture
        .client(Stateless)
        .await
        .result("server/discover", json!({}))
        .await;
    assert_eq!(discovered["supportedVersions"][0], MODERN);
}

#[tokio::test]
async fn protocol_versions_settles_the_question_beforehand() {
    let fixture = Setup::new(Sessions)
        .await
        .server("a", json!({ "protocol_versions": [LEGACY] }))
        .start()
        .await;
    assert_eq!(
        fixture.client(Stateless).await.outcome("a__work").await,
        "a"
    );
    assert!(fixture.a.received("server/discover").is_empty());
}

#[tokio::test]
async fn a_member_that_is_upgraded_or_downgraded_costs_one_call_at_most() {
    for (client, before) in PAIRS {
        let fixture = Fixture::start(before).await;
        let client = fixture.client(client).await;
        assert_eq!(client.outcome("a__work").await, "a");
        fixture.a.set_revision(if before == Sessions {
            Stateless
        } else {
            Sessions
        });
        client.outcome("a__work").await;
        assert_eq!(client.outcome("a__work").await, "a", "from {before:?}");
    }
}
