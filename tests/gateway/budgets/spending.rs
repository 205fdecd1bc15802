use serde_json::json;

use crate::support::*;

on_both_stores!(
    many_small_payments_are_stopped,
    decimals_are_exact,
    a_count_needs_no_argument,
    entries_of_one_name_share_a_total,
    a_call_is_charged_to_all_its_budgets_or_none,
    a_bad_amount_refuses,
    the_budget_is_checked_before_asking_and_again_before_sending,
    only_what_was_surely_not_sent_comes_back,
    each_charge_leaves_the_window_in_its_own_time,
    a_reload_refills_nothing,
);

const DAY_MS: u64 = 86_400_000;

fn budget(settings: &str) -> String {
    allow_all_with(&format!("budgets: [{{ name: b, tools: pay, {settings} }}]"))
}

async fn many_small_payments_are_stopped(store: Store) {
    let deployment = Deployment::start(store, &allow_all_with(DAILY)).await;
    for client in ["a", "b", "c"] {
        assert_eq!(
            pay(&deployment.agent(json!({ "client_id": client })), 90_000)
                .await
                .reason(),
            "ok"
        );
    }
    let refused = pay(&deployment.default_agent(), 30_001).await;
    let error = &refused.json()["error"];
    let data = refused.refusal();
    assert_eq!(
        (refused.status, &error["code"], deployment.sent()),
        (200, &json!(-31402), 3)
    );
    let expected = json!({ "reason": "budget_exhausted", "action": "stop", "rule": "daily", "remaining": 30_000 });
    assert_eq!(merged(data.clone(), &expected), data);
    assert!(
        data["retry_after_ms"].as_u64().unwrap().abs_diff(DAY_MS) < DAY_MS / 24,
        "{data}"
    );
    assert!(string_of(&error["message"]).contains("30000 left"));

    let never = pay(&deployment.default_agent(), 300_001).await;
    assert_eq!(
        (
            never.reason().as_str(),
            never.refusal().get("retry_after_ms")
        ),
        ("budget_exhausted", None)
    );
    assert_eq!(
        pay(&deployment.default_agent(), 30_000).await.reason(),
        "ok"
    );
    assert_eq!(
        pay(&deployment.agent(json!({ "sub": "user-2" })), 300_000)
            .await
            .reason(),
        "ok"
    );
}

async fn decimals_are_exact(store: Store) {
    let deployment = Deployment::start(store, ALLOW_ALL).await;
    for (user, max, amounts) in [
        ("a", "0.3", ["0.1", "0.1", "1e-1"]),
        (
            "b",
            "1000000000000000000",
            [
                "999999999999999999.999999999999999998",
                "1e-18",
                "0.000000000000000001",
            ],
        ),
    ] {
        deployment
            .set_policy(&budget(&format!(
                "sum: args.amount, max: {max}, window: 1d"
            )))
            .await;
        let agent = deployment.agent(json!({ "sub": user }));
        for amount in amounts {
            assert_eq!(
                pay_raw(&agent, &format!(r#"{{"amount":{amount}}}"#))
                    .await
                    .reason(),
                "ok",
                "{amount}"
            );
        }
        assert_eq!(
            pay_raw(&agent, r#"{"amount":1e-18}"#).await.refusal()["remaining"],
            0
        );
    }
    assert_eq!(deployment.spent().await, ["0.3", "1000000000000000000"]);
}

async fn a_count_needs_no_argument(store: Store) {
    let deployment =
        Deployment::start(store, &budget("max: 2, window: 1d, per: [claims.tenant]")).await;
    for (claims, tool, reason) in [
        (json!({ "tenant": "a" }), "pay", "ok"),
        (json!({ "tenant": "a", "sub": "user-2" }), "PAY", "ok"),
        (json!({ "tenant": "a" }), "pay", "budget_exhausted"),
        (json!({ "tenant": "a" }), "other", "ok"),
        (json!({ "tenant": "b" }), "pay", "ok"),
        (json!({}), "pay", "policy_denied"),
    ] {
        assert_eq!(
            deployment
                .agent(claims.clone())
                .call(tool, json!({}))
                .await
                .reason(),
            reason,
            "{claims} {tool}"
        );
    }
}

async fn entries_of_one_name_share_a_total(store: Store) {
    let budgets = r#"budgets:
  - { name: b, max: 100, window: 1d, tools: pay, sum: args.amount }
  - { name: b, max: 100, window: 1d, tools: order, sum: "args.lines[*].price", when: { args.draft: { eq: false } } }"#;
    let deployment = Deployment::start(store, &allow_all_with(budgets)).await;
    let order = async |draft| {
        deployment
            .default_agent()
            .call(
                "order",
                json!({ "draft": draft, "lines": [{ "price": 20 }, { "price": 15.5 }] }),
            )
            .await
            .reason()
    };
    assert_eq!(pay(&deployment.default_agent(), 60).await.reason(), "ok");
    assert_eq!(
        [order(false).await, order(false).await, order(true).await],
        ["ok", "budget_exhausted", "ok"]
    );
    assert_eq!(deployment.spent().await, ["95.5"]);
}

async fn a_call_is_charged_to_all_its_budgets_or_none(store: Store) {
    let budgets = "budgets: [{ name: calls, max: 5, window: 1d }, { name: money, tools: pay, sum: args.amount, max: 10, window: 1d }]";
    let deployment = Deployment::start(store, &allow_all_with(budgets)).await;
    assert_eq!(pay(&deployment.default_agent(), 8).await.reason(), "ok");
    assert_eq!(
        pay(&deployment.default_agent(), 8).await.refusal()["rule"],
        "money"
    );
    assert_eq!(deployment.spent().await, ["1", "8"]);
}

async fn a_bad_amount_refuses(store: Store) {
    let deployment = Deployment::start(store, &allow_all_with(DAILY)).await;
    let mistyped = [
        "-1", "-0.5", r#""5""#, "null", "true", "[5]", "1e19", "1e-19", "1e999",
    ];
    let arguments = mistyped.map(|amount| format!(r#"{{"amount":{amount}}}"#));
    for arguments in arguments
        .iter()
        .map(String::as_str)
        .chain(["{}", r#"{"amount":1,"Amount":9}"#])
    {
        let refusal = pay_raw(&deployment.default_agent(), arguments)
            .await
            .refusal();
        assert_eq!(
            [&refusal["reason"], &refusal["argument"]],
            ["invalid_arguments", "amount"],
            "{arguments}"
        );
    }
    assert_eq!((deployment.sent(), deployment.spent().await.len()), (0, 0));
}

async fn the_budget_is_checked_before_asking_and_again_before_sending(store: Store) {
    let deployment = Deployment::start(store, &(approval_policy(MANAGERS) + DAILY)).await;
    let clerk = deployment.default_agent();
    assert_eq!(pay(&clerk, 300_001).await.reason(), "budget_exhausted");
    assert!(deployment.manager().list("approvals").await.is_empty());

    deployment
        .manager()
        .approve(&pending_approval_id(pay(&clerk, 300_000).await))
        .await;
    assert_eq!(pay(&clerk, 1).await.reason(), "ok");
    assert_eq!(pay(&clerk, 300_000).await.reason(), "budget_exhausted");
    deployment
        .admin()
        .post("budgets/reset", json!({ "budget": "daily" }))
        .await;
    assert_eq!(pay(&clerk, 300_000).await.reason(), "ok");
}

async fn only_what_was_surely_not_sent_comes_back(store: Store) {
    let deployment = Deployment::start(store, &allow_all_with(DAILY)).await;
    pay(&deployment.default_agent(), 1).await;
    deployment
        .with_upstream_down(async || {
            assert_eq!(
                pay(&deployment.default_agent(), 299_999).await.refusal()["sent"],
                false
            )
        })
        .await;
    assert_eq!(deployment.spent().await, ["1"]);
    deployment
        .env
        .upstream
        .respond_with(|received| received.result(json!({ "content": [], "isError": true })));
    pay(&deployment.default_agent(), 10).await;
    for status in [500, 401, 302] {
        deployment
            .env
            .upstream
            .respond_with(move |_| reply(status, "text/plain", ""));
        pay(&deployment.default_agent(), 100).await;
    }
    assert_eq!(deployment.spent().await, ["311"]);
}

async fn each_charge_leaves_the_window_in_its_own_time(store: Store) {
    let deployment =
        Deployment::start(store, &budget("sum: args.amount, max: 100, window: 1d")).await;
    let clerk = deployment.default_agent();
    assert_eq!(pay(&clerk, 60).await.reason(), "ok");
    deployment
        .set_policy(&budget("sum: args.amount, max: 100, window: 300ms"))
        .await;
    let until = async |reason| {
        eventually(reason, async || {
            (pay(&clerk, 40).await.reason() == reason).then_some(())
        })
        .await
    };
    until("budget_exhausted").await;
    until("ok").await;
    eventually("the later charges to leave", async || {
        (deployment.spent().await == ["60"]).then_some(())
    })
    .await;
    assert_eq!(pay(&clerk, 41).await.refusal()["remaining"], 40);
}

async fn a_reload_refills_nothing(store: Store) {
    let deployment = Deployment::start(
        store,
        &budget("sum: args.amount, max: 100, window: 1d, per: [user, agent]"),
    )
    .await;
    assert_eq!(pay(&deployment.default_agent(), 100).await.reason(), "ok");
    deployment
        .set_policy(&budget(
            "sum: args.amount, max: 110, window: 2d, per: [agent, user]",
        ))
        .await;
    assert_eq!(
        pay(&deployment.default_agent(), 11).await.refusal()["remaining"],
        10
    );
}
