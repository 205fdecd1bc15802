//! What the call of a user who has not connected gets, and what it must not spend.

use super::*;

#[tokio::test]
async fn the_link_is_in_the_message_and_in_the_data_in_both_eras() {
    let fixture = oauth_fixture().await;
    let link = fixture.link_for("alice").await;
    assert!(
        page_of(&link).starts_with(&format!("{CONNECT_PAGE}?")),
        "{link}"
    );
    let agent = fixture.agent("alice");
    for request in [
        agent.initialize(LEGACY),
        agent.legacy("tools/call", json!({ "name": "work" })),
        agent.modern("server/discover", json!({})),
        agent.modern("tools/list", json!({})),
        agent.modern("tools/call", json!({ "name": "work" })),
    ] {
        let response = request.fetch().await;
        assert_eq!(response.status, 200);
        assert_has(
            &response.refusal(),
            json!({ "reason": "connect_required", "connect_url": link }),
        );
        assert_says(&response.refusal_text(), &[&link]);
    }
    assert_eq!(fixture.deployment.sent(), 0);
    assert_eq!(
        last_decision(&fixture.deployment.env)["reason"],
        "connect_required"
    );
}

#[tokio::test]
async fn a_call_that_the_policy_denies_gets_no_link() {
    let setup = oauth_setup().await;
    setup.env.write(
        "policy.yaml",
        "rules: [{ name: look, effect: allow, tools: [look] }]",
    );
    assert_eq!(
        setup.start().await.account_of("alice").await,
        "policy_denied"
    );
}

#[tokio::test]
async fn a_namesake_at_another_issuer_gets_neither_the_credential_nor_a_link() {
    let mut setup = oauth_setup().await;
    let other = Issuer::start().await;
    let own = setup.env.issuer.url().to_owned();
    let config = &mut setup.env.config;
    config["issuers"] = json!([{ "issuer": own }, { "issuer": other.url() }]);
    config["sign_in"]["issuer"] = json!(own);
    config["servers"]["s"]["issuers"] = json!([own, other.url()]);
    let fixture = setup.start().await;
    fixture.connect("alice").await;
    let claims = fixture
        .deployment
        .env
        .claims(json!({ "iss": other.url(), "sub": "alice" }));
    let namesake = Agent {
        token: other.key.sign(&claims),
        ..fixture.agent("alice")
    };
    assert_has(
        &namesake.call("work", json!({})).await.refusal(),
        json!({ "reason": "connect_required", "connect_url": null }),
    );
    assert_eq!(fixture.account_of("alice").await, "alice");
}

/// The params with which a stateless client repeats its call after `response`.
fn repetition(response: &TestResponse, answers: Value) -> Value {
    let state = response.json()["result"]["requestState"].take();
    merged(
        eliciting_call("work"),
        &json!({ "requestState": state, "inputResponses": answers }),
    )
}

#[tokio::test]
async fn a_stateless_client_gets_a_url_elicitation_and_its_call_goes_on_once_connected() {
    let setup = oauth_setup().await;
    let budget = "budgets: [{ name: calls, tools: work, max: 5, window: 24h, per: [user] }]";
    setup.env.write("policy.yaml", allow_all_with(budget));
    let fixture = setup.start().await;
    let agent = fixture.agent("alice");
    let asked = agent
        .modern("tools/call", eliciting_call("work"))
        .fetch()
        .await;
    let (key, question) = question_of(&asked);
    assert_eq!(question["method"], "elicitation/create");
    assert_has(
        &question["params"],
        json!({ "mode": "url", "url": fixture.link_for("alice").await }),
    );
    let answer = |action| repetition(&asked, json!({ &key: { "action": action } }));
    let declined = agent.modern("tools/call", answer("decline")).fetch().await;
    assert_eq!(declined.refusal()["reason"], "connect_required");

    let waiting = spawn_request(agent.modern("tools/call", answer("accept")));
    fixture.connect("alice").await;
    let mut response = waiting.await.unwrap();
    if response.json()["result"]["resultType"] == "input_required" {
        response = agent
            .modern("tools/call", repetition(&response, json!({})))
            .fetch()
            .await;
    }
    assert_eq!(reached_account(&response), "alice");
    assert_has(
        &fixture.deployment.env.upstream.last().json()["params"],
        json!({ "name": "work", "requestState": null, "inputResponses": null }),
    );
    assert_eq!(fixture.deployment.spent().await, ["1"]);
}

#[tokio::test]
async fn a_client_that_offers_only_forms_is_not_asked_by_url() {
    let fixture = oauth_fixture().await;
    let meta = json!({ "io.modelcontextprotocol/clientCapabilities": { "elicitation": {} } });
    let call = fixture
        .agent("alice")
        .modern("tools/call", json!({ "name": "work", "_meta": meta }));
    let response = call.fetch().await;
    assert_eq!(response.reason(), "connect_required");
    assert_eq!(response.json()["result"].get("inputRequests"), None);
}

#[tokio::test]
async fn no_approval_or_budget_is_spent_without_a_credential_that_works() {
    let setup = oauth_setup().await;
    setup
        .env
        .write("policy.yaml", approval_policy(MANAGERS) + DAILY);
    let fixture = setup.start().await;
    let deployment = &fixture.deployment;
    let agent = fixture.agent("alice");
    assert_eq!(pay(&agent, 5).await.reason(), "connect_required");
    assert_eq!(pay(&agent, 20_000).await.reason(), "connect_required");
    assert!(deployment.manager().list("approvals").await.is_empty());
    assert!(deployment.spent().await.is_empty());

    let mut alice = fixture.connect("alice").await;
    let id = pending_approval_id(pay(&agent, 20_000).await);
    deployment.manager().approve(&id).await;
    fixture.service.state().access_tokens.clear();
    fixture.service.state().refresh_tokens.clear();
    // The first of these reaches the server, and the second does not.
    for _ in 0..2 {
        assert_eq!(pay(&agent, 20_000).await.reason(), "connect_required");
    }
    let callback = fixture.consent(&mut alice, CONNECT_PAGE, "alice").await;
    alice.open(&callback).await.location();
    assert_eq!(reached_account(&pay(&agent, 20_000).await), "alice");
    assert_eq!(deployment.spent().await, ["20000"]);
}
