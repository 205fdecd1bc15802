//! `approvals`, `budgets`, `block` and `unblock`, and the roles of the API behind them.

use serde_json::json;

use crate::support::*;

on_both_stores!(
    approvals_are_listed_and_decided,
    budgets_are_shown_and_reset,
    blocks_are_set_and_lifted,
    roles_decide_who_sees_what
);

#[track_caller]
fn assert_output(output: CommandOutput, code: i32, words: &str) {
    assert!(
        output.code == Some(code)
            && (if code == 0 {
                &output.stdout
            } else {
                &output.stderr
            })
            .contains(words),
        "{output:?}"
    );
}

async fn approvals_are_listed_and_decided(store: Store) {
    let deployment = Deployment::start(store, &approval_policy(MANAGERS)).await;
    let manager = deployment.manager();
    assert_output(
        manager.run(&deployment, &["approvals", "list"]).await,
        0,
        "No call waits",
    );
    let arguments = json!({ "amount": 20_000, "to": "a\u{202e}b\u{200b}" });
    let link = string_of(
        &deployment
            .default_agent()
            .call("pay", arguments.clone())
            .await
            .refusal()["approval_url"],
    );
    let id = pending_approval_id(pay(&deployment.default_agent(), 30_000).await);
    assert_output(
        manager.run(&deployment, &["approvals", "list"]).await,
        0,
        r#"{"amount":20000,"to":"a\u{202e}b\u{200b}"}"#,
    );

    assert_output(
        deployment
            .admin()
            .run(&deployment, &["approvals", "approve", &link])
            .await,
        1,
        "not one of this request's approvers",
    );
    assert_output(
        manager
            .run(&deployment, &["approvals", "approve", &link])
            .await,
        0,
        "pay on s: approved",
    );
    assert_output(
        manager
            .run(
                &deployment,
                &["approvals", "reject", &id, "--reason", "Too much."],
            )
            .await,
        0,
        "rejected",
    );
    assert_output(
        manager
            .run(&deployment, &["approvals", "approve", "nonsense"])
            .await,
        1,
        "no such request",
    );
    assert_eq!(
        deployment
            .default_agent()
            .call("pay", arguments)
            .await
            .reason(),
        "ok"
    );
    assert!(
        pay(&deployment.default_agent(), 30_000)
            .await
            .body
            .contains("Too much.")
    );

    assert!(
        manager
            .run(&deployment, &["approvals", "list", "--json"])
            .await
            .json_lines()
            .is_empty()
    );
    let all = manager
        .run(&deployment, &["approvals", "list", "--all", "--json"])
        .await
        .json_lines();
    let mut states: Vec<_> = all
        .iter()
        .map(|request| string_of(&request["state"]))
        .collect();
    states.sort();
    assert_eq!(states, ["rejected", "used"]);
    assert_output(
        deployment
            .env
            .run(&["approvals", "list", "--url", &deployment.gateway.origin])
            .await,
        1,
        "MCP_PEP_TOKEN",
    );
}

async fn budgets_are_shown_and_reset(store: Store) {
    let deployment = Deployment::start(store, &allow_all_with(DAILY)).await;
    let admin = deployment.admin();
    pay(&deployment.default_agent(), 100).await;
    pay(&deployment.agent(json!({ "sub": "user-2" })), 200).await;
    let shown = admin
        .run(
            &deployment,
            &["budgets", "show", "daily", "--user", "user-2", "--json"],
        )
        .await
        .json_lines();
    let expected = json!({ "server": "s", "spent": "200", "remaining": "299800", "max": "300000", "window_seconds": 86_400 });
    assert_eq!(shown, [merged(shown[0].clone(), &expected)]);
    string_of(&shown[0]["next_return"])
        .parse::<jiff::Timestamp>()
        .unwrap();
    assert_output(
        admin.run(&deployment, &["budgets", "show"]).await,
        0,
        "299900",
    );

    assert_output(
        admin
            .run(
                &deployment,
                &["budgets", "reset", "daily", "--agent", "client-1"],
            )
            .await,
        1,
        "Nothing has been spent",
    );
    assert_output(
        admin
            .run(
                &deployment,
                &[
                    "budgets",
                    "reset",
                    "daily",
                    "--user",
                    "user-1",
                    "--reason",
                    "Refunded.",
                ],
            )
            .await,
        0,
        "forgot 100",
    );
    assert_eq!(deployment.spent().await, ["200"]);
    let record = deployment
        .records(&["--type", "budget_reset"])
        .await
        .remove(0);
    assert_eq!(
        [&record["user"], &record["rule"], &record["why"]],
        ["admin-1", "daily", "Refunded."]
    );
}

async fn blocks_are_set_and_lifted(store: Store) {
    let deployment = Deployment::start(store, ALLOW_ALL).await;
    let admin = deployment.admin();
    assert_output(
        admin
            .run(
                &deployment,
                &["block", "--user", "u", "--issuer", "https://other.test"],
            )
            .await,
        1,
        "configured",
    );
    assert_output(
        admin
            .run(
                &deployment,
                &["block", "--agent", "client-1", "--reason", "It loops."],
            )
            .await,
        0,
        "blocked",
    );
    assert_eq!(
        pay(&deployment.default_agent(), 1).await.reason(),
        "policy_denied"
    );
    assert_output(admin.run(&deployment, &["block"]).await, 0, "It loops.");
    assert_output(
        admin
            .run(&deployment, &["unblock", "--user", "client-1"])
            .await,
        1,
        "no such block",
    );
    assert_output(
        admin
            .run(&deployment, &["unblock", "--agent", "client-1"])
            .await,
        0,
        "unblocked",
    );
    assert_eq!(pay(&deployment.default_agent(), 1).await.reason(), "ok");
    for kind in ["block", "unblock"] {
        let record = deployment.records(&["--type", kind]).await.remove(0);
        assert_eq!(
            [&record["user"], &record["party"]["name"]],
            ["admin-1", "client-1"]
        );
    }
}

async fn roles_decide_who_sees_what(store: Store) {
    let deployment = Deployment::start(store, &(approval_policy(MANAGERS) + DAILY)).await;
    pay(&deployment.default_agent(), 1).await;
    let id = pending_approval_id(pay(&deployment.default_agent(), 20_000).await);
    let forged = ConsoleUser {
        token: TestKey::new("first").sign(&deployment.env.claims(json!({}))),
        ..deployment.admin()
    };
    for (person, sees_arguments, one, reading, changing) in [
        (forged, false, 401, 401, 401),
        (
            deployment.console_user("stranger", &[]),
            false,
            403,
            403,
            403,
        ),
        (deployment.console_user("user-1", &[]), true, 200, 403, 403),
        (deployment.manager(), true, 200, 403, 403),
        (
            deployment.console_user("auditor-1", &["mcp-pep-auditor"]),
            false,
            200,
            200,
            403,
        ),
        (deployment.admin(), false, 200, 200, 200),
    ] {
        let queue = person.get("approvals").await;
        let request = person.get(&format!("approvals/{id}")).await;
        assert_eq!(
            (request.status, queue.body.contains(&id)),
            (one, one == 200)
        );
        assert_eq!(
            [queue, request].map(|response| response.body.contains(r#"{\"amount"#)),
            [sees_arguments; 2]
        );
        assert_eq!(
            [
                person.get("budgets").await.status,
                person.get("blocks").await.status
            ],
            [reading; 2]
        );
        let who = json!({ "kind": "user", "name": "u" });
        for (path, body) in [
            ("budgets/reset", json!({ "budget": "daily" })),
            ("blocks", who.clone()),
            ("blocks/remove", who),
        ] {
            assert_eq!(person.post(path, body).await.status, changing, "{path}");
        }
    }
}
