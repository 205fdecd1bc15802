//! A label belongs to a person, and is stored before anything is released.

use rustix::process::Signal;
use serde_json::json;

use super::*;

on_both_stores!(
    a_label_holds_at_another_server_and_replica_with_a_new_token_and_after_a_kill,
    per_narrows_a_label_and_a_token_without_the_claim_has_it,
    a_label_expires,
    a_label_on_the_result_is_there_before_the_first_byte_that_gives_it,
);

async fn a_label_holds_at_another_server_and_replica_with_a_new_token_and_after_a_kill(
    store: Store,
) {
    let mut deployment = Deployment::of(store, two_servers(BANK, WEB).await).await;
    let replica = deployment.replica().await;
    assert_eq!(pay_to(&deployment.default_agent(), "x").await, "ok");
    fetch(&web_agent(&deployment, json!({}))).await;

    let renewed = json!({ "client_id": "client-2", "act": { "sub": "agent-2" }, "jti": "new" });
    let elsewhere = deployment.env.agent(&replica, renewed.clone());
    assert_eq!(pay_to(&elsewhere, "x").await, "policy_denied");
    deployment
        .env
        .upstream
        .respond_with(|received| with_header(default_response(received), "mcp-session-id", "new"));
    let session = Session::from(&elsewhere, &elsewhere.initialize(LEGACY).fetch().await);
    let in_session = session.request(
        "tools/call",
        json!({ "name": "pay", "arguments": { "to": "x" } }),
    );
    assert_eq!(in_session.fetch().await.reason(), "policy_denied");
    drop(replica);

    deployment.crash().await;
    assert_eq!(
        pay_to(&deployment.agent(renewed), "x").await,
        "policy_denied"
    );
    assert_eq!(
        pay_to(&deployment.agent(json!({ "sub": "user-2" })), "x").await,
        "ok"
    );
    assert!(!deployment.stored().await.contains("user-1"));
}

async fn per_narrows_a_label_and_a_token_without_the_claim_has_it(store: Store) {
    let web = "labels: [{ name: untrusted, tools: fetch, per: [claims.job] }]";
    let deployment = Deployment::of(store, two_servers(BANK, web).await).await;
    let pays = async |claims| pay_to(&deployment.agent(claims), "x").await;
    fetch(&web_agent(&deployment, json!({ "job": 1 }))).await;
    assert_eq!(pays(json!({ "job": 1 })).await, "policy_denied");
    assert_eq!(pays(json!({})).await, "policy_denied");
    assert_eq!(pays(json!({ "job": 0 })).await, "ok");

    // A person's entries are bounded. Past the bound, the label is the whole person's.
    for job in 2..=201 {
        fetch(&web_agent(&deployment, json!({ "job": job }))).await;
    }
    assert_eq!(pays(json!({ "job": 0 })).await, "policy_denied");
}

async fn a_label_expires(store: Store) {
    let web = "labels: [{ name: untrusted, tools: fetch, expires: 300ms }, { name: untrusted, tools: mail }]";
    let deployment = Deployment::of(store, two_servers(BANK, web).await).await;
    let lasting = json!({ "sub": "user-2" });
    web_agent(&deployment, lasting.clone())
        .call_reason("mail")
        .await;
    fetch(&web_agent(&deployment, lasting.clone())).await;
    fetch(&web_agent(&deployment, json!({}))).await;
    let agent = deployment.default_agent();
    eventually("the label to expire", async || {
        (pay_to(&agent, "x").await == "ok").then_some(())
    })
    .await;
    assert_eq!(
        pay_to(&deployment.agent(lasting), "x").await,
        "policy_denied",
        "a shorter life never wins"
    );
}

const ON_RESULT: &str =
    "labels: [{ name: untrusted, tools: fetch, when: { result: { finds: email } } }]";

async fn a_label_on_the_result_is_there_before_the_first_byte_that_gives_it(store: Store) {
    let deployment = Deployment::of(store, two_servers(BANK, ON_RESULT).await).await;
    let agent = deployment.default_agent();
    let events = deployment.env.upstream.stream_next();
    let call = web_agent(&deployment, json!({})).modern("tools/call", json!({ "name": "fetch" }));
    let mut stream = call.stream().await;
    for (text, expected) in [("halfway", "ok"), ("ann@example.com", "policy_denied")] {
        events.send(sse(json!({ "method": "notifications/progress", "params": { "progress": 1, "message": text } }))).unwrap();
        stream.until(text).await;
        assert_eq!(pay_to(&agent, "x").await, expected);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn without_the_store_nothing_is_released_and_a_rule_on_history_refuses() {
    let web = "labels: [{ name: untrusted, tools: mail }, { name: untrusted, tools: fetch, when: { result: { finds: email } } }]";
    let deployment = Deployment::of(Store::Redis, two_servers(BANK, web).await).await;
    let web = web_agent(&deployment, json!({}));
    let agent = deployment.default_agent();
    deployment.redis.as_ref().unwrap().signal(Signal::STOP);
    let data = |stream| json!({ "data": { "a": "ann@example.com" }, "stream": stream });
    let (mail, json, event, payment) = tokio::join!(
        web.call("mail", data(false)),
        web.call("fetch", data(false)),
        web.call("fetch", data(true)),
        pay_to(&agent, "x")
    );
    assert_eq!([mail.reason(), payment], ["gateway_unavailable"; 2]);
    for response in [json, event] {
        assert_has(
            &response.refusal(),
            json!({ "reason": "gateway_unavailable", "sent": true }),
        );
        assert!(!response.body.contains("ann@"));
    }
    assert_eq!(deployment.sent(), 2);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_store_that_comes_back_empty_lifts_no_label() {
    let deployment = Deployment::of(Store::Redis, two_servers(BANK, WEB).await).await;
    fetch(&web_agent(&deployment, json!({}))).await;
    deployment
        .redis
        .as_ref()
        .unwrap()
        .command(&["FLUSHALL"])
        .await;
    assert_eq!(
        pay_to(&deployment.default_agent(), "x").await,
        "gateway_unavailable"
    );
}

#[tokio::test]
async fn an_answer_that_outlasts_its_label_gives_it_again() {
    let web = "labels: [{ name: untrusted, tools: slow, expires: 2s }]";
    let deployment = Deployment::of(Store::Sqlite, two_servers(BANK, web).await).await;
    let gate = deployment.env.upstream.stall_slow_calls();
    let call = deployment
        .env
        .upstream
        .receive_slow_call(&web_agent(&deployment, json!({})), json!({}))
        .await;
    let agent = deployment.default_agent();
    eventually("the label to expire", async || {
        (pay_to(&agent, "x").await == "ok").then_some(())
    })
    .await;
    drop(gate);
    assert_eq!(call.await.unwrap().reason(), "ok");
    assert_eq!(pay_to(&agent, "x").await, "policy_denied");
}

#[tokio::test]
async fn the_trail_has_the_labels_that_were_given_and_read() {
    let deployment = Deployment::of(Store::Sqlite, two_servers(BANK, WEB).await).await;
    fetch(&web_agent(&deployment, json!({}))).await;
    pay_to(&deployment.default_agent(), "x").await;
    let decisions = wait_for_records(&deployment.env, &["--type", "decision"], 2).await;
    assert_has(
        &decisions[0],
        json!({ "labels": null, "labels_given": ["untrusted"] }),
    );
    assert_has(
        &decisions[1],
        json!({ "labels": ["untrusted"], "rule": "no-strangers" }),
    );
    deployment
        .gateway
        .until_metric(r#"mcp_pep_labels_given_total{server="web",label="untrusted"} 1"#)
        .await;
}

#[tokio::test]
async fn a_shadow_policy_has_labels_of_its_own_that_no_live_rule_reads() {
    let live = format!("{BANK}labels: [{{ name: untrusted, tools: never }}]");
    let mut env = two_servers(&live, "").await;
    env.write("shadow.yaml", format!("{BANK}{WEB}"));
    env.config["servers"]["s"]["shadow_policy"] = json!("shadow.yaml");
    let deployment = Deployment::of(Store::Sqlite, env).await;
    let agent = deployment.default_agent();
    fetch(&agent).await;
    assert_eq!(pay_to(&agent, "x").await, "ok");
    let decisions = wait_for_records(&deployment.env, &["--type", "decision"], 2).await;
    assert_has(
        &decisions[1]["shadow"],
        json!({ "live": "allow", "decision": "policy_denied", "rule": "no-strangers" }),
    );
}
