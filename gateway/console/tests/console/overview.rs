//! The overview.

use serde_json::json;

use crate::support::{AUDITOR, MANAGER, TestEnv};

#[tokio::test]
async fn each_view_counts_what_has_come_since_the_last() {
    let env = TestEnv::new().await;
    let empty = env.page(AUDITOR, "/overview").await;
    empty.assert_has(200, "No call is waiting");
    empty.assert_has(200, "<b>0</b> <span>That is 0.0% of all calls");

    env.hold_call("{}").await;
    let call = json!({ "type": "decision", "server": "finance", "user": "rob", "agent": "<bot>", "tool": "pay" });
    env.append_json(call).await;
    env.append_json(json!({ "type": "outcome", "outcome": "tool_error", "duration_us": 25_000 }))
        .await;
    env.append_json(json!({ "type": "summary", "unrecorded": { "expired": 1999 } }))
        .await;
    for range in ["hour", "day", "week", "day"] {
        let page = env.page(AUDITOR, &format!("/overview?range={range}")).await;
        for text in [
            "1 call is waiting",
            "<b>2,000</b> <span>Of these, 1 failed",
            "<b>1,999</b>",
            "95% were within 24 ms",
            "<bdi>&#60;bot&#62;</bdi>",
            "<bdi>pay</bdi> <small>on <bdi>finance</bdi>",
        ] {
            page.assert_has(200, text);
        }
        assert!(!page.headers.contains_key("refresh"));
    }
}

#[tokio::test]
async fn it_is_for_auditors_and_has_three_ranges() {
    let env = TestEnv::new().await;
    assert_eq!(env.page(MANAGER, "/overview").await.status, 403);
    assert_eq!(env.page(AUDITOR, "/overview?range=year").await.status, 400);
}
