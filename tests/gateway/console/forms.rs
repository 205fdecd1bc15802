use reqwest::Method;
use serde_json::json;

use super::browser::*;
use crate::support::*;

#[tokio::test]
async fn an_approved_call_runs_once_and_its_twin_is_flagged() {
    let console = ConsoleFixture::start().await;
    let mut browser = console.as_role(MANAGER).await;
    let page = console.request_approval(json!({ "amount": 7 })).await;
    assert!(!browser.text("").await.contains("duplicate"));
    let response = browser
        .submit(&format!("{page}/approve"), &[("reason", "Invoice seen")])
        .await;
    assert_eq!(
        response.header("location").unwrap(),
        format!("{}{page}", console.base())
    );
    let text = browser.text(&page).await;
    assert!(
        text.contains("This call was approved")
            && text.contains("Invoice seen")
            && !text.contains("amount"),
        "{text}"
    );
    assert_eq!(
        browser.submit(&format!("{page}/reject"), &[]).await.status,
        409
    );

    assert_eq!(
        console
            .agent()
            .call("pay", json!({ "amount": 7 }))
            .await
            .reason(),
        "ok"
    );
    let twin = console.request_approval(json!({ "amount": 7 })).await;
    assert!(
        browser
            .text(&twin)
            .await
            .contains("This may be a duplicate")
    );
    browser.submit(&format!("{page}/approve"), &[]).await;
    assert_eq!(
        console.request_approval(json!({ "amount": 7 })).await,
        twin,
        "the old page cannot approve it"
    );
    assert_eq!(console.env.upstream.received_requests().len(), 1);
}

#[tokio::test]
async fn a_rejection_carries_its_reason_to_the_agent() {
    let console = ConsoleFixture::start().await;
    let mut browser = console.as_role(MANAGER).await;
    let page = console.request_approval(json!({})).await;
    browser
        .submit(
            &format!("{page}/reject"),
            &[("reason", "Wrong\r\nsupplier")],
        )
        .await;
    let response = console.agent().call("pay", json!({})).await;
    assert_eq!(
        (
            response.reason().as_str(),
            response.body.contains("Wrong supplier")
        ),
        ("approval_rejected", true)
    );
    let queue = browser.text("").await;
    assert!(
        queue.contains("Nothing is waiting") && queue.contains("Rejected"),
        "{queue}"
    );
}

#[tokio::test]
async fn a_change_needs_the_session_its_token_and_the_consoles_origin() {
    let console =
        ConsoleFixture::with(|config| config["allowed_origins"] = json!(["https://app.test"]))
            .await;
    let mut browser = console.as_role(MANAGER).await;
    let page = console.request_approval(json!({})).await;
    let own = browser.form_token().await;
    let another = console.as_role(MANAGER).await.form_token().await;
    let approve = format!("{page}/approve");
    let stranger = console.browser();
    for path in [approve.as_str(), "/sign-out"] {
        for (sender, origin, token) in [
            (&browser, Some(PUBLIC_URL), ""),
            (&browser, Some(PUBLIC_URL), another.as_str()),
            (&browser, Some("https://app.test"), &own),
            (&browser, Some("https://gateway.test.other.test"), &own),
            (&browser, Some("null"), &own),
            (&browser, None, &own),
            (&stranger, Some(PUBLIC_URL), &own),
        ] {
            // An old tab may sign out, so that form needs only the origin.
            if path == "/sign-out" && origin == Some(PUBLIC_URL) {
                continue;
            }
            let request = sender.request(Method::POST, path).form(&[("token", token)]);
            let response = origin
                .into_iter()
                .fold(request, |request, origin| request.header("origin", origin))
                .fetch()
                .await;
            assert_eq!(
                (response.status, response.header("set-cookie")),
                (403, None),
                "{origin:?} {token}"
            );
        }
        assert_eq!(
            browser.get(&format!("{path}?token={own}")).await.status,
            404
        );
    }
    assert_eq!(
        browser.request(Method::PUT, &approve).fetch().await.status,
        405
    );
    assert_eq!(
        browser
            .submit(&approve, &[("reason", &"x".repeat(20_000))])
            .await
            .status,
        400
    );
    assert_eq!(
        console.agent().call("pay", json!({})).await.reason(),
        "approval_pending"
    );
    assert_eq!(browser.submit(&approve, &[]).await.status, 303);
}

#[tokio::test]
async fn only_an_approver_who_is_someone_else_can_decide() {
    let console = ConsoleFixture::start().await;
    let page = console.request_approval(json!({})).await;
    for claims in [
        json!({ "roles": [ADMIN] }),
        json!({ "sub": "user-1", "roles": [MANAGER] }),
        json!({}),
    ] {
        let mut browser = console.sign_in(claims).await;
        assert!(!browser.get(&page).await.body.contains("/approve\""));
        assert_eq!(
            browser.submit(&format!("{page}/approve"), &[]).await.status,
            403
        );
    }
    assert!(
        console
            .as_role(MANAGER)
            .await
            .get(&page)
            .await
            .body
            .contains("/approve\"")
    );
}

#[tokio::test]
async fn an_admin_resets_one_account() {
    let console = ConsoleFixture::start().await;
    let agents = ["user\"1", "user-2"]
        .map(|user| console.env.agent(&console.gateway, json!({ "sub": user })));
    let mut auditor = console.as_role(AUDITOR).await;
    let mut admin = console.as_role(ADMIN).await;
    let spend = async |agent: &Agent| agent.call("spend", json!({})).await.reason();
    assert_eq!(
        [spend(&agents[0]).await, spend(&agents[0]).await],
        ["ok", "ok"]
    );
    let account = admin.get("/budgets").await.field("account");
    assert_eq!(
        [spend(&agents[1]).await, spend(&agents[1]).await],
        ["ok", "ok"]
    );

    let text = auditor.text("/budgets").await;
    assert!(
        text.contains("2 of 2 in 24 h") && text.contains("Used up") && !text.contains("Reset"),
        "{text}"
    );
    assert_eq!(
        auditor
            .submit("/budgets/reset", &[("account", &account)])
            .await
            .status,
        403
    );
    assert_eq!(
        admin
            .submit("/budgets/reset", &[("account", "{")])
            .await
            .status,
        400
    );
    assert_eq!(
        admin
            .submit("/budgets/reset", &[("account", &account)])
            .await
            .status,
        303
    );
    assert_eq!(
        [spend(&agents[0]).await, spend(&agents[1]).await],
        ["ok", "budget_exhausted"]
    );
}

#[tokio::test]
async fn the_card_of_an_account_that_all_callers_shared_resets_no_users_account() {
    let console = ConsoleFixture::start().await;
    let agent = console.agent();
    let mut admin = console.as_role(ADMIN).await;
    let mut card = None;
    for policy in [&POLICY.replace("[user]", "[]"), POLICY] {
        console.env.write("policy.yaml", policy);
        console.gateway.reload().await.unwrap();
        assert_eq!(
            [
                agent.call_reason("spend").await,
                agent.call_reason("spend").await
            ],
            ["ok", "ok"]
        );
        card.get_or_insert(admin.get("/budgets").await.field("account"));
    }
    assert_eq!(
        admin
            .submit("/budgets/reset", &[("account", &card.unwrap())])
            .await
            .status,
        303
    );
    assert_eq!(agent.call_reason("spend").await, "budget_exhausted");
    assert!(!admin.text("/budgets").await.contains("Shared by all"));
}

#[tokio::test]
async fn an_admin_blocks_and_unblocks_and_a_block_reaches_an_open_session() {
    let console = ConsoleFixture::start().await;
    let mut admin = console.as_role(ADMIN).await;
    let mut blocked = console.sign_in(json!({ "sub": "user-1" })).await;
    let block = [
        ("kind", "user"),
        ("name", "user-1"),
        ("reason", "Left the firm"),
    ];
    assert_eq!(
        console
            .as_role(AUDITOR)
            .await
            .submit("/blocks", &block)
            .await
            .status,
        403
    );
    assert_eq!(admin.submit("/blocks", &block).await.status, 303);
    assert_eq!(
        console.agent().call("echo", json!({})).await.reason(),
        "policy_denied"
    );
    assert_eq!(blocked.get("").await.status, 403);

    let page = admin.get("/blocks").await;
    assert!(page.text().contains("Left the firm"));
    assert_eq!(
        admin
            .submit("/blocks/remove", &[("who", &page.field("who"))])
            .await
            .status,
        303
    );
    assert_eq!(console.agent().call("echo", json!({})).await.reason(), "ok");
}
