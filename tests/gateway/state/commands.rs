//! `approvals`, `budgets`, `block` and `unblock`, and the roles of the API behind them.

use serde_json::json;

use super::site::*;
use crate::support::*;

on_both_stores!(
    approvals_are_listed_and_decided,
    budgets_are_shown_and_reset,
    blocks_are_set_and_lifted,
    roles_decide_who_sees_what
);

#[track_caller]
fn says(ran: Ran, code: i32, words: &str) {
    assert!(
        ran.code == Some(code)
            && (if code == 0 { &ran.stdout } else { &ran.stderr }).contains(words),
        "{ran:?}"
    );
}

async fn approvals_are_listed_and_decided(store: Store) {
    let site = Site::start(store, &holding(MANAGERS)).await;
    let manager = site.manager();
    says(
        manager.run(&site, &["approvals", "list"]).await,
        0,
        "No call waits",
    );
    let arguments = json!({ "amount": 20_000, "to": "a\u{202e}b\u{200b}" });
    let link = text(&site.clerk().call("pay", arguments.clone()).await.refusal()["approval_url"]);
    let id = pending(pay(&site.clerk(), 30_000).await);
    says(
        manager.run(&site, &["approvals", "list"]).await,
        0,
        r#"{"amount":20000,"to":"a\u{202e}b\u{200b}"}"#,
    );

    says(
        site.admin()
            .run(&site, &["approvals", "approve", &link])
            .await,
        1,
        "not one of this request's approvers",
    );
    says(
        manager.run(&site, &["approvals", "approve", &link]).await,
        0,
        "pay on s: approved",
    );
    says(
        manager
            .run(
                &site,
                &["approvals", "reject", &id, "--reason", "Too much."],
            )
            .await,
        0,
        "rejected",
    );
    says(
        manager
            .run(&site, &["approvals", "approve", "nonsense"])
            .await,
        1,
        "no such request",
    );
    assert_eq!(site.clerk().call("pay", arguments).await.reason(), "ok");
    assert!(pay(&site.clerk(), 30_000).await.body.contains("Too much."));

    assert!(
        manager
            .run(&site, &["approvals", "list", "--json"])
            .await
            .json_lines()
            .is_empty()
    );
    let all = manager
        .run(&site, &["approvals", "list", "--all", "--json"])
        .await
        .json_lines();
    let mut states: Vec<_> = all.iter().map(|request| text(&request["state"])).collect();
    states.sort();
    assert_eq!(states, ["rejected", "used"]);
    says(
        site.world
            .run(&["approvals", "list", "--url", &site.gateway.origin])
            .await,
        1,
        "MCP_PEP_TOKEN",
    );
}

async fn budgets_are_shown_and_reset(store: Store) {
    let site = Site::start(store, &allowing(DAILY)).await;
    let admin = site.admin();
    pay(&site.clerk(), 100).await;
    pay(&site.agent(json!({ "sub": "user-2" })), 200).await;
    let shown = admin
        .run(
            &site,
            &["budgets", "show", "daily", "--user", "user-2", "--json"],
        )
        .await
        .json_lines();
    let expected = json!({ "server": "s", "spent": "200", "remaining": "299800", "max": "300000", "window_seconds": 86_400 });
    assert_eq!(shown, [merged(shown[0].clone(), &expected)]);
    text(&shown[0]["next_return"])
        .parse::<jiff::Timestamp>()
        .unwrap();
    says(admin.run(&site, &["budgets", "show"]).await, 0, "299900");

    says(
        admin
            .run(&site, &["budgets", "reset", "daily", "--agent", "client-1"])
            .await,
        1,
        "Nothing has been spent",
    );
    says(
        admin
            .run(
                &site,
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
    assert_eq!(site.spent().await, ["200"]);
    let record = site.records(&["--type", "budget_reset"]).await.remove(0);
    assert_eq!(
        [&record["user"], &record["rule"], &record["why"]],
        ["admin-1", "daily", "Refunded."]
    );
}

async fn blocks_are_set_and_lifted(store: Store) {
    let site = Site::start(store, ALLOW_ALL).await;
    let admin = site.admin();
    says(
        admin
            .run(
                &site,
                &["block", "--user", "u", "--issuer", "https://other.test"],
            )
            .await,
        1,
        "configured",
    );
    says(
        admin
            .run(
                &site,
                &["block", "--agent", "client-1", "--reason", "It loops."],
            )
            .await,
        0,
        "blocked",
    );
    assert_eq!(pay(&site.clerk(), 1).await.reason(), "policy_denied");
    says(admin.run(&site, &["block"]).await, 0, "It loops.");
    says(
        admin.run(&site, &["unblock", "--user", "client-1"]).await,
        1,
        "no such block",
    );
    says(
        admin.run(&site, &["unblock", "--agent", "client-1"]).await,
        0,
        "unblocked",
    );
    assert_eq!(pay(&site.clerk(), 1).await.reason(), "ok");
    for kind in ["block", "unblock"] {
        let record = site.records(&["--type", kind]).await.remove(0);
        assert_eq!(
            [&record["user"], &record["party"]["name"]],
            ["admin-1", "client-1"]
        );
    }
}

async fn roles_decide_who_sees_what(store: Store) {
    let site = Site::start(store, &(holding(MANAGERS) + DAILY)).await;
    pay(&site.clerk(), 1).await;
    let id = pending(pay(&site.clerk(), 20_000).await);
    let forged = Person {
        token: TestKey::new("first").sign(&site.world.claims(json!({}))),
        ..site.admin()
    };
    for (person, sees_arguments, one, reading, changing) in [
        (forged, false, 401, 401, 401),
        (site.person("stranger", &[]), false, 403, 403, 403),
        (site.person("user-1", &[]), true, 200, 403, 403),
        (site.manager(), true, 200, 403, 403),
        (
            site.person("auditor-1", &["mcp-pep-auditor"]),
            false,
            200,
            200,
            403,
        ),
        (site.admin(), false, 200, 200, 200),
    ] {
        let (queue, request) = (
            person.get("approvals").await,
            person.get(&format!("approvals/{id}")).await,
        );
        assert_eq!(
            (request.status, queue.body.contains(&id)),
            (one, one == 200)
        );
        assert_eq!(
            [queue, request].map(|answer| answer.body.contains("amount")),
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
