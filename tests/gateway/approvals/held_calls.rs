//! A held call, as its agent sees it.

use serde_json::json;

use crate::support::*;

on_both_stores!(
    a_held_call_runs_once_after_approval,
    key_order_and_number_spelling_do_not_matter,
    an_approval_is_for_one_caller_server_target_and_arguments,
    reads_prompts_and_extensions_are_held_too,
    requests_and_approvals_expire,
    the_rules_are_applied_again,
    a_rejection_carries_its_reason,
    wait_holds_the_call_open,
    wait_leaves_time_for_an_answer,
    an_approval_comes_back_only_if_surely_unsent,
    an_approval_and_its_use_survive_a_crash,
    arguments_are_encrypted_and_then_erased,
    pending_requests_are_capped_for_each_caller,
);

async fn a_held_call_runs_once_after_approval(store: Store) {
    let deployment = Deployment::start(
        store,
        &approval_policy(&format!("{MANAGERS}, message: A manager must agree.")),
    )
    .await;
    let clerk = deployment.default_agent();
    let first = pay(&deployment.default_agent(), 250_000).await;
    let error = first.json()["error"].clone();
    let data = first.refusal();
    assert_eq!((first.status, &error["code"]), (200, &json!(-31202)));
    assert_eq!(
        (&data["action"], &data["rule"]),
        (&json!("retry"), &json!("large"))
    );
    assert!(data["retry_after_ms"].as_u64().unwrap() > 0);
    let id = pending_approval_id(first);
    let link = string_of(&data["approval_url"]);
    assert!(
        link.starts_with(&format!("{PUBLIC_URL}/console/")) && link.ends_with(&id),
        "{link}"
    );
    assert!(
        string_of(&error["message"]).starts_with("A manager must agree.")
            && string_of(&error["message"]).contains(&link)
    );

    assert_eq!(pending_approval_id(pay(&clerk, 250_000).await), id);
    assert_eq!(
        (
            deployment.manager().list("approvals").await.len(),
            deployment.sent()
        ),
        (1, 0)
    );

    deployment.manager().approve(&id).await;
    assert_eq!(deployment.sent(), 0);
    assert_eq!(pay(&clerk, 250_000).await.reason(), "ok");
    assert_ne!(pending_approval_id(pay(&clerk, 250_000).await), id);
    assert_eq!(
        deployment.manager().list("approvals").await[0]["is_repeat"],
        true
    );
    assert_eq!(
        (deployment.manager().vote(&id).await, deployment.sent()),
        (409, 1)
    );
    assert_eq!(pay(&clerk, 10_000).await.reason(), "ok");
}

async fn key_order_and_number_spelling_do_not_matter(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(MANAGERS)).await;
    let id = pending_approval_id(
        pay_raw(
            &deployment.default_agent(),
            r#"{"amount":250000,"to":{"a":"é","b":[0.10]}}"#,
        )
        .await,
    );
    deployment.manager().approve(&id).await;
    let respelled = r#"{ "to": { "b": [1e-1], "a": "\u00e9" }, "amount": 2.50e5 }"#;
    assert_eq!(
        pay_raw(
            &deployment.agent(json!({ "jti": "another-token" })),
            respelled
        )
        .await
        .reason(),
        "ok"
    );
    assert!(deployment.env.upstream.last().body.contains(respelled));
}

async fn an_approval_is_for_one_caller_server_target_and_arguments(store: Store) {
    let mut env = TestEnv::new(&approval_policy(MANAGERS)).await;
    env.config["servers"]["t"] = env.config["servers"]["s"].clone();
    let deployment = Deployment::of(store, env).await;
    let clerk = deployment.default_agent();
    let mut elsewhere = deployment.agent(json!({ "aud": format!("{PUBLIC_URL}/t/mcp") }));
    elsewhere.url = format!("{}/t/mcp", deployment.gateway.origin);
    let id = pending_approval_id(pay(&clerk, 250_000).await);
    deployment.manager().approve(&id).await;

    let others = [
        json!({ "sub": "user-2" }),
        json!({ "client_id": "client-2" }),
        json!({ "act": { "sub": "bot" } }),
    ];
    for other in others
        .map(|claims| deployment.agent(claims))
        .into_iter()
        .chain([elsewhere])
    {
        assert_ne!(pending_approval_id(pay(&other, 250_000).await), id);
    }
    assert_ne!(
        pending_approval_id(clerk.call("pay_again", json!({ "amount": 250_000 })).await),
        id
    );
    for arguments in [
        r#"{"amount":250000.000000000000000001}"#,
        r#"{"amount":250000,"to":null}"#,
    ] {
        assert_ne!(pending_approval_id(pay_raw(&clerk, arguments).await), id);
    }
    assert_eq!(deployment.sent(), 0);
    assert_eq!(pay(&clerk, 250_000).await.reason(), "ok");
}

async fn reads_prompts_and_extensions_are_held_too(store: Store) {
    let targets = r#"prompts: p, resources: "a://*", methods: acme/wipe"#;
    let policy = format!(
        "rules: [{{ name: a, effect: allow, {targets} }}, {{ name: h, effect: require_approval, {targets}, {MANAGERS} }}]"
    );
    let deployment = Deployment::start(store, &policy).await;
    let clerk = deployment.default_agent();
    for (method, params) in [
        ("resources/read", r#"{"uri":"a://WHICH"}"#),
        ("prompts/get", r#"{"name":"p","arguments":{"of":"WHICH"}}"#),
        ("acme/wipe", r#"{"disk":"WHICH"}"#),
    ] {
        let ask = |which| {
            clerk
                .modern(
                    method,
                    serde_json::from_str(&params.replace("WHICH", which)).unwrap(),
                )
                .fetch()
        };
        let id = pending_approval_id(ask("first").await);
        assert!(
            string_of(
                &deployment
                    .manager()
                    .get(&format!("approvals/{id}"))
                    .await
                    .json()["arguments"]
            )
            .contains("first")
        );
        deployment.manager().approve(&id).await;
        assert_ne!(pending_approval_id(ask("second").await), id);
        assert_eq!(ask("first").await.reason(), "ok");
    }
    let subscribed = clerk
        .legacy("resources/subscribe", json!({ "uri": "a://first" }))
        .fetch()
        .await;
    assert_eq!(
        (subscribed.reason().as_str(), deployment.sent()),
        ("policy_denied", 3)
    );
}

async fn requests_and_approvals_expire(store: Store) {
    let deployment = Deployment::start(
        store,
        &approval_policy(&format!("{MANAGERS}, expires: 500ms")),
    )
    .await;
    let clerk = deployment.default_agent();
    let manager = deployment.manager();
    let gone = async |id: &str| {
        eventually("the expiry", async || {
            (manager.get(&format!("approvals/{id}")).await.status == 404).then_some(())
        })
        .await;
    };
    let unanswered = pending_approval_id(pay(&clerk, 20_000).await);
    gone(&unanswered).await;
    assert_eq!(manager.vote(&unanswered).await, 404);

    let in_time = async || {
        let id = pending_approval_id(pay(&clerk, 20_000).await);
        (manager.vote(&id).await == 200).then_some(id)
    };
    let unused = eventually("an approval", in_time).await;
    eventually("the approval's expiry", async || {
        let request = manager.get(&format!("approvals/{unused}")).await.json();
        (request["is_past"] == true).then_some(())
    })
    .await;
    assert_ne!(pending_approval_id(pay(&clerk, 20_000).await), unused);
    assert_eq!(deployment.sent(), 0);
}

async fn the_rules_are_applied_again(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(MANAGERS)).await;
    let clerk = deployment.default_agent();
    let added = |rule: &str| {
        format!(
            "{}  - {{ name: new, tools: pay, {rule} }}",
            approval_policy(MANAGERS)
        )
    };
    for (amount, stricter, reason) in [
        (20_001, added("effect: deny"), "policy_denied"),
        (
            20_002,
            added(&format!("effect: require_approval, {MANAGERS}")),
            "approval_pending",
        ),
        (
            20_003,
            approval_policy("approvers: { roles: [manager], count: 2 }"),
            "approval_pending",
        ),
        (
            20_004,
            approval_policy("approvers: { roles: [director] }"),
            "approval_pending",
        ),
    ] {
        deployment
            .manager()
            .approve(&pending_approval_id(pay(&clerk, amount).await))
            .await;
        deployment.set_policy(&stricter).await;
        assert_eq!(pay(&clerk, amount).await.reason(), reason, "{stricter}");
        deployment.set_policy(&approval_policy(MANAGERS)).await;
    }
    assert_eq!(deployment.sent(), 0);
    assert_eq!(pay(&clerk, 20_001).await.reason(), "ok");
}

async fn a_rejection_carries_its_reason(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(MANAGERS)).await;
    let id = pending_approval_id(pay(&deployment.default_agent(), 20_000).await);
    deployment
        .manager()
        .post(
            &format!("approvals/{id}/reject"),
            json!({ "reason": "No such invoice." }),
        )
        .await;
    for _ in 0..2 {
        let response = pay(&deployment.default_agent(), 20_000).await;
        let error = &response.json()["error"];
        assert_eq!(response.reason(), "approval_rejected");
        assert_eq!(
            (&error["code"], &error["data"]["action"]),
            (&json!(-31403), &json!("stop"))
        );
        assert!(string_of(&error["message"]).contains("No such invoice."));
    }
    assert_eq!(
        (
            deployment
                .console_user("manager-2", &["manager"])
                .vote(&id)
                .await,
            deployment.sent()
        ),
        (409, 0)
    );
}

async fn wait_holds_the_call_open(store: Store) {
    let deployment =
        Deployment::start(store, &approval_policy(&format!("{MANAGERS}, wait: 2m"))).await;
    let replica = deployment.replica().await;
    let clerk = deployment.default_agent();
    let manager = deployment.manager().at(&replica);
    let asked = async || {
        string_of(
            &eventually("the request", async || {
                manager.list("approvals").await.pop()
            })
            .await["id"],
        )
    };
    for (vote, reason) in [("approve", "ok"), ("reject", "approval_rejected")] {
        let deciding = async {
            manager
                .post(&format!("approvals/{}/{vote}", asked().await), json!({}))
                .await
        };
        assert_eq!(
            tokio::join!(pay(&clerk, 20_000), deciding).0.reason(),
            reason
        );
    }
    let forbidding = async {
        let id = asked().await;
        deployment
            .set_policy(&format!(
                "{}  - {{ name: no, effect: deny, tools: pay }}",
                approval_policy(MANAGERS)
            ))
            .await;
        manager.approve(&id).await;
    };
    assert_eq!(
        tokio::join!(pay(&clerk, 30_000), forbidding).0.reason(),
        "approval_pending"
    );
    assert_eq!(deployment.sent(), 1);
}

async fn wait_leaves_time_for_an_answer(store: Store) {
    let mut env = TestEnv::new(&approval_policy(&format!("{MANAGERS}, wait: 1h"))).await;
    env.config["servers"]["s"]["timeout"] = json!("1s");
    let deployment = Deployment::of(store, env).await;
    let is_told = async || {
        (pay(&deployment.default_agent(), 20_000).await.reason() == "approval_pending")
            .then_some(())
    };
    eventually("a call that waited in vain", is_told).await;
}

async fn an_approval_comes_back_only_if_surely_unsent(store: Store) {
    let deployment = Deployment::start(store, &(approval_policy(MANAGERS) + DAILY)).await;
    let clerk = deployment.default_agent();
    let id = pending_approval_id(pay(&clerk, 20_000).await);
    deployment.manager().approve(&id).await;
    deployment
        .with_upstream_down(async || assert_eq!(pay(&clerk, 20_000).await.refusal()["sent"], false))
        .await;
    assert_eq!(deployment.spent().await, ["0"]);

    deployment
        .env
        .upstream
        .respond_with(|_| reply(302, "text/plain", ""));
    assert_eq!(pay(&clerk, 20_000).await.refusal()["sent"], true);
    assert_ne!(pending_approval_id(pay(&clerk, 20_000).await), id);
    assert_eq!(
        (deployment.sent(), deployment.spent().await),
        (1, vec!["20000".to_owned()])
    );
}

async fn an_approval_and_its_use_survive_a_crash(store: Store) {
    let mut deployment = Deployment::start(store, &approval_policy(MANAGERS)).await;
    let id = pending_approval_id(pay(&deployment.default_agent(), 20_000).await);
    deployment.crash().await;
    deployment.manager().approve(&id).await;
    deployment.crash().await;
    assert_eq!(
        pay(&deployment.default_agent(), 20_000).await.reason(),
        "ok"
    );
    deployment.crash().await;
    assert_ne!(
        pending_approval_id(pay(&deployment.default_agent(), 20_000).await),
        id
    );
}

async fn arguments_are_encrypted_and_then_erased(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(MANAGERS)).await;
    for vote in ["approve", "reject"] {
        let arguments = json!({ "amount": 20_000, "iban": format!("synthetic-iban-{vote}") });
        let id = pending_approval_id(
            deployment
                .default_agent()
                .call("pay", arguments.clone())
                .await,
        );
        let shown = async || {
            deployment
                .manager()
                .get(&format!("approvals/{id}"))
                .await
                .json()["arguments"]
                .clone()
        };
        assert_eq!(shown().await, arguments.to_string());

        let stored = deployment.stored().await;
        assert!(!stored.contains("synthetic-iban"));
        let sealed: String = stored
            .split_once("s1.")
            .unwrap()
            .1
            .chars()
            .take(40)
            .collect();
        deployment
            .manager()
            .post(&format!("approvals/{id}/{vote}"), json!({}))
            .await;
        assert_eq!(shown().await, json!(null));
        eventually("the erasure", async || {
            (!deployment.stored().await.contains(&sealed)).then_some(())
        })
        .await;
    }
    assert!(
        !(deployment.gateway.log() + &json!(deployment.records(&[]).await).to_string())
            .contains("synthetic-iban")
    );
}

async fn pending_requests_are_capped_for_each_caller(store: Store) {
    let mut env = TestEnv::new(&approval_policy(MANAGERS)).await;
    env.config["limits"] = json!({ "pending_approvals": 2, "approval_size": 100 });
    let deployment = Deployment::of(store, env).await;
    let clerk = deployment.default_agent();
    let long = clerk
        .call("pay", json!({ "amount": 20_000, "note": "x".repeat(100) }))
        .await;
    assert_eq!(long.reason(), "invalid_arguments");

    let first = pending_approval_id(pay(&clerk, 20_001).await);
    let _ = pending_approval_id(pay(&clerk, 20_002).await);
    assert_eq!(pay(&clerk, 20_003).await.reason(), "rate_limited");
    assert_eq!(pending_approval_id(pay(&clerk, 20_001).await), first);
    pending_approval_id(pay(&deployment.agent(json!({ "sub": "user-2" })), 20_003).await);
    deployment.manager().approve(&first).await;
    pending_approval_id(pay(&clerk, 20_003).await);
}
