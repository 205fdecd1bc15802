//! The history of operators' acts.

use serde_json::json;

use crate::support::{ADMIN, AUDITOR, MANAGER, TestEnv};

async fn rows(env: &TestEnv, query: &str) -> Vec<String> {
    let page = env.page(AUDITOR, &format!("/history?{query}")).await;
    let rows = page.text.split(r#"<div class="row">"#).skip(1);
    rows.map(String::from).collect()
}

#[tokio::test]
async fn each_act_keeps_its_own_reason() {
    let env = TestEnv::new().await;
    for (path, reason) in [
        ("/blocks", "it loops"),
        ("/blocks/remove", "mended"),
        ("/blocks", "<again>"),
    ] {
        let body = json!({ "kind": "agent", "name": "bot", "reason": reason });
        assert_eq!(env.post(ADMIN, path, body).await.status, 200);
    }
    let all = rows(&env, "").await;
    assert_eq!(all.len(), 3);
    let expected = [
        ("Block", "&#60;again&#62;"),
        ("Unblock", "mended"),
        ("Block", "it loops"),
    ];
    for (row, (verb, reason)) in all.iter().zip(expected) {
        assert!(row.contains(&format!("<bdi>{verb}</bdi> <bdi>bot</bdi>")));
        assert!(row.contains(&format!("by <bdi>ada</bdi> <q><bdi>{reason}<")));
        assert!(row.contains(">Done<"), "{row}");
    }
    assert_eq!(rows(&env, "q=UNBLOCK+bot").await.len(), 1);
    assert_eq!(env.page(MANAGER, "/history").await.status, 403);
}

#[tokio::test]
async fn an_act_that_did_not_end_well_says_so() {
    let env = TestEnv::new().await;
    let cases = [
        (&["done", "done", "done"][..], "3 accounts", ">Done<"),
        (&["done", "failed"], "the store is down", ">Partly done<"),
        (&["failed"], "the store is down", ">Failed<"),
        (&["uncertain"], "Reset", ">May have taken effect<"),
        (&[], "Reset", ">Begun, no end on this page<"),
    ];
    for (number, (results, ..)) in cases.iter().enumerate() {
        let id = number.to_string();
        env.append_json(
            json!({ "type": "act_begun", "act": "budget_reset", "act_id": id, "rule": "daily" }),
        )
        .await;
        for result in *results {
            env.append_json(match *result {
                "failed" => json!({ "type": "act_failed", "act_id": id, "detail": "the store is down" }),
                _ => json!({ "type": "budget_reset", "act_id": id, "rule": "daily", "result": result }),
            }).await;
        }
    }
    // A failure's own record does not name the budget.
    let all = rows(&env, "q=daily").await;
    assert_eq!(all.len(), cases.len());
    for (row, (_, text, badge)) in all.iter().rev().zip(cases) {
        assert!(row.contains(text) && row.contains(badge), "{row}");
    }
}

#[tokio::test]
async fn acts_without_an_id_are_told_apart() {
    let env = TestEnv::new().await;
    for reason in ["first", "second"] {
        env.append_json(json!({ "type": "unblock", "why": reason }))
            .await;
    }
    assert_eq!(rows(&env, "").await.len(), 2);
}
