//! Elicitation in 2026-07-28, by `input_required`.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{IN_CLIENT, SELF, payment, request_in, ticked};
use crate::support::*;

on_both_stores!(
    a_form_confirms_its_call_once,
    a_call_goes_on_once_its_user_approves_at_the_link,
);

fn call(agent: &Agent, modes: Value, mut params: Value) -> RequestBuilder {
    params["_meta"] =
        json!({ "io.modelcontextprotocol/clientCapabilities": { "elicitation": modes } });
    agent.modern("tools/call", params)
}

fn both_modes() -> Value {
    json!({ "form": {}, "url": {} })
}

/// Makes a call, and returns its `input_required` result.
async fn ask(agent: &Agent, params: Value) -> Value {
    let result = call(agent, both_modes(), params).fetch().await.json()["result"].clone();
    assert_eq!(result["resultType"], "input_required");
    result
}

fn question(asked: &Value) -> &Value {
    &asked["inputRequests"]["mcp-pep-approval"]
}

fn answer(agent: &Agent, amount: u32, asked: &Value, result: Value) -> RequestBuilder {
    let round = json!({ "requestState": asked["requestState"], "inputResponses": { "mcp-pep-approval": result } });
    call(agent, both_modes(), merged(payment(amount), &round))
}

async fn a_form_confirms_its_call_once(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(IN_CLIENT)).await;
    let replica = deployment.replica().await;
    let agent = deployment.env.agent(&replica, json!({}));
    let asked = ask(&deployment.default_agent(), payment(20_000)).await;
    assert_eq!(deployment.sent(), 0);

    let done = answer(&agent, 20_000, &asked, ticked()).fetch().await;
    assert_eq!(done.json()["result"]["content"][0]["text"], "done");
    assert!(
        !deployment
            .env
            .upstream
            .last()
            .body
            .contains("mcp-pep-approval")
    );

    for _ in 0..2 {
        let replayed = answer(&agent, 20_000, &asked, ticked())
            .fetch()
            .await
            .json();
        let text = string_of(&question(&replayed["result"])["params"]["message"]);
        assert_says(&text, &["approved and sent a short while ago"]);
    }
    assert_eq!(deployment.sent(), 1);
}

#[tokio::test]
async fn a_confirmation_is_in_the_trail() {
    let deployment = Deployment::start(Store::Sqlite, &approval_policy(IN_CLIENT)).await;
    let agent = deployment.default_agent();
    let asked = ask(&agent, payment(20_000)).await;
    answer(&agent, 20_000, &asked, ticked()).fetch().await;

    let held = deployment
        .records(&["--decision", "approval_pending"])
        .await;
    let votes = deployment.records(&["--type", "approval"]).await;
    assert_has(
        &votes[0],
        json!({ "user": "user-1", "vote": "approve", "via": "client", "result": "done", "asked_in": held[0]["call_id"] }),
    );
    let allowed = deployment
        .records(&["--type", "decision", "--decision", "allow"])
        .await;
    assert_eq!(allowed[0]["approval"]["votes"][0]["via"], "client");
    assert_eq!(deployment.env.run(&["audit", "verify"]).await.code, Some(0));
}

#[tokio::test]
async fn a_form_shows_each_argument_as_one_line_of_text() {
    let deployment = Deployment::start(Store::Sqlite, &approval_policy(IN_CLIENT)).await;
    let arguments = json!({ "amount": 20_000, "note": "a\n\"to\": \"me\"\u{202e}" });
    let params = json!({ "name": "pay", "arguments": arguments });
    let asked = ask(&deployment.default_agent(), params).await;
    let text = string_of(&question(&asked)["params"]["message"]);
    assert_eq!(
        text.lines().skip(2).collect::<Vec<_>>(),
        [
            r#"    "pay" on s"#,
            r#"    "amount": 20000"#,
            r#"    "note": "a\n\"to\": \"me\"\u{202e}""#
        ]
    );
}

#[tokio::test]
async fn an_answer_counts_only_with_the_ticket_of_its_own_call_and_caller() {
    let deployment = Deployment::start(Store::Sqlite, &approval_policy(IN_CLIENT)).await;
    let agent = deployment.default_agent();
    let asked = ask(&agent, payment(20_000)).await;
    let other_user = deployment.agent(json!({ "sub": "user-2" }));
    let other_client = deployment.agent(json!({ "client_id": "client-2" }));
    let invented = json!({ "requestState": "mcp-pep-approval.s1.AAAA" });
    for request in [
        answer(&agent, 90_000, &asked, ticked()),
        answer(&other_user, 20_000, &asked, ticked()),
        answer(&other_client, 20_000, &asked, ticked()),
        answer(&agent, 20_000, &invented, ticked()),
    ] {
        assert_eq!(request.fetch().await.reason(), "invalid_arguments");
    }

    // An answer with no ticket is only a repeat, whose new ticket replaces the first.
    let unasked = answer(&agent, 20_000, &json!({}), ticked()).fetch().await;
    assert_eq!(unasked.json()["result"]["resultType"], "input_required");
    let replaced = answer(&agent, 20_000, &asked, ticked()).fetch().await;
    assert_eq!(replaced.reason(), "approval_pending");
    assert_eq!(deployment.sent(), 0);
}

#[tokio::test]
async fn only_a_tick_approves_and_only_a_decline_rejects() {
    let deployment = Deployment::start(Store::Sqlite, &approval_policy(IN_CLIENT)).await;
    let agent = deployment.default_agent();
    for (result, reason) in [
        (
            json!({ "action": "cancel", "content": { "approve": true } }),
            "approval_pending",
        ),
        (json!({ "action": "accept" }), "approval_pending"),
        (
            json!({ "action": "accept", "content": { "approve": false } }),
            "approval_pending",
        ),
        (
            json!({ "action": "accept", "content": { "approve": "true" } }),
            "approval_pending",
        ),
        (json!(7), "approval_pending"),
        (json!({ "action": "decline" }), "approval_rejected"),
    ] {
        let asked = ask(&agent, payment(20_000)).await;
        for result in [result, ticked()] {
            let response = answer(&agent, 20_000, &asked, result).fetch().await;
            assert_eq!(response.reason(), reason);
        }
    }
    assert_eq!(deployment.sent(), 0);
}

#[tokio::test]
async fn the_mode_follows_the_rule_the_client_and_the_size_of_the_arguments() {
    let own_role = "approvers: { roles: [clerk], allow_self: true }";
    let deployment = Deployment::start(Store::Sqlite, &approval_policy(SELF)).await;
    let agent = deployment.agent(json!({ "roles": ["clerk"] }));
    for (approvers, modes, note_size, expected) in [
        (IN_CLIENT, json!({}), 1, "form"),
        (IN_CLIENT, both_modes(), 1, "form"),
        (IN_CLIENT, both_modes(), 5000, "url"),
        (IN_CLIENT, json!({ "url": {} }), 1, "url"),
        (IN_CLIENT, json!({}), 5000, "error"),
        (IN_CLIENT, Value::Null, 1, "error"),
        (SELF, both_modes(), 1, "url"),
        (SELF, json!({}), 1, "error"),
        (own_role, both_modes(), 1, "url"),
        (MANAGERS, both_modes(), 1, "error"),
    ] {
        deployment.set_policy(&approval_policy(approvers)).await;
        let mut params = payment(20_000);
        params["arguments"]["note"] = json!("x".repeat(note_size));
        let response = call(&agent, modes.clone(), params).fetch().await;
        let mode = if response.reason() == "approval_pending" {
            "error"
        } else if question(&response.json()["result"])["params"]["requestedSchema"].is_object() {
            "form"
        } else {
            assert_eq!(
                question(&response.json()["result"])["params"]["mode"],
                "url"
            );
            "url"
        };
        assert_eq!(mode, expected, "{approvers} {modes} {note_size}");
    }
}

#[tokio::test]
async fn a_client_that_calls_for_itself_is_sent_no_form() {
    let deployment = Deployment::start(Store::Sqlite, &approval_policy(IN_CLIENT)).await;
    let machine = deployment.agent(json!({ "sub": "client-1" }));
    let held = call(&machine, json!({}), payment(20_000)).fetch().await;
    assert_eq!(held.reason(), "approval_pending");
}

async fn a_call_goes_on_once_its_user_approves_at_the_link(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(SELF)).await;
    let agent = deployment.default_agent();
    let asked = ask(&agent, payment(20_000)).await;
    let copy = || {
        spawn_request(answer(
            &agent,
            20_000,
            &asked,
            json!({ "action": "accept" }),
        ))
    };

    // Of two copies with one ticket, only one is kept waiting.
    let (mut first, mut second) = (copy(), copy());
    let (refused, waiting) = tokio::select! {
        refused = &mut first => (refused, second),
        refused = &mut second => (refused, first),
    };
    assert_eq!(refused.unwrap().reason(), "approval_pending");
    let user = deployment.console_user("user-1", &[]);
    user.approve(&request_in(question(&asked))).await;
    let done = waiting.await.unwrap().json();
    assert_eq!(done["result"]["content"][0]["text"], "done");
    assert_eq!(deployment.sent(), 1);
}

#[tokio::test]
async fn no_answer_to_a_link_is_a_vote() {
    let policy = approval_policy(&format!("{SELF}, wait: 300ms"));
    let deployment = Deployment::start(Store::Sqlite, &policy).await;
    let agent = deployment.default_agent();
    for result in [ticked(), json!({ "action": "decline" })] {
        let asked = ask(&agent, payment(20_000)).await;
        let response = answer(&agent, 20_000, &asked, result).fetch().await;
        assert_eq!(pending_approval_id(response), request_in(question(&asked)));
    }
}

#[tokio::test]
async fn a_form_does_not_stand_in_for_another_rules_approver() {
    let other = format!("  - {{ name: other, effect: require_approval, tools: pay, {MANAGERS} }}");
    let deployment = Deployment::start(Store::Sqlite, &(approval_policy(IN_CLIENT) + &other)).await;
    let agent = deployment.agent(json!({ "roles": ["manager"] }));
    let asked = ask(&agent, payment(20_000)).await;
    let id = pending_approval_id(answer(&agent, 20_000, &asked, ticked()).fetch().await);
    deployment.manager().approve(&id).await;
    assert_eq!(pay(&agent, 20_000).await.reason(), "ok");
}

#[tokio::test]
async fn a_server_that_is_withheld_elicitation_gets_neither_the_question_nor_the_answer() {
    let mut env = TestEnv::new(&approval_policy(IN_CLIENT)).await;
    env.config["servers"]["s"]["withhold"] = json!(["elicitation"]);
    let deployment = Deployment::of(Store::Sqlite, env).await;
    let agent = deployment.default_agent();
    let asked = ask(&agent, payment(20_000)).await;
    let done = answer(&agent, 20_000, &asked, ticked()).fetch().await;
    assert_eq!(done.json()["result"]["content"][0]["text"], "done");
    let sent = deployment.env.upstream.last();
    assert_eq!(sent.json()["params"]["arguments"]["amount"], 20_000);
    assert!(!sent.body.contains("elicitation") && !sent.body.contains("accept"));
}

#[tokio::test]
async fn the_servers_own_rounds_follow_a_confirmation_and_cannot_give_one() {
    let deployment = Deployment::start(Store::Sqlite, &approval_policy(IN_CLIENT)).await;
    deployment.env.upstream.respond_with(|received| {
        if received.json()["params"]["requestState"].is_string() {
            return default_response(received);
        }
        let lookalike = json!({ "mcp-pep-approval": { "method": "elicitation/create" } });
        received.result(
            json!({ "resultType": "input_required", "inputRequests": lookalike, "requestState": "own" }),
        )
    });
    let agent = deployment.default_agent();
    let asked = ask(&agent, payment(20_000)).await;
    let by_server = answer(&agent, 20_000, &asked, ticked())
        .fetch()
        .await
        .json();
    let last = answer(&agent, 20_000, &by_server["result"], ticked())
        .fetch()
        .await;
    assert_eq!(last.json()["result"]["content"][0]["text"], "done");
    assert_eq!(deployment.records(&["--type", "approval"]).await.len(), 1);
    assert_eq!(pay(&agent, 20_000).await.reason(), "approval_pending");
}
