//! Searching decisions, and their page.

use mcp_pep_audit::reader::StoredRecord;
use serde_json::{Value, json};

use crate::support::{AUDITOR, TestEnv};

async fn add_decision(env: &TestEnv, mut members: Value) {
    members["type"] = "decision".into();
    members["server"] = "finance".into();
    members["method"] = "tools/call".into();
    let line = members.to_string();
    env.append(
        StoredRecord::parse(line.as_bytes())
            .unwrap()
            .typed()
            .unwrap(),
    )
    .await;
}

#[tokio::test]
async fn a_search_matches_whole_values() {
    let env = TestEnv::new().await;
    add_decision(&env, json!({ "user": "Ann Lee", "decision": "allow" })).await;
    let through_endpoint = json!({ "user": "bob", "decision": "deny", "endpoint": "all" });
    add_decision(&env, through_endpoint).await;
    for (query, count) in [
        ("", 2),
        ("q=Ann", 0),
        ("q=all", 1),
        ("q=%22Ann+Lee%22+finance", 1),
        ("decision=deny", 1),
        ("q=bob&decision=allow", 0),
    ] {
        let found = env
            .get(AUDITOR, &format!("/decisions?{query}"))
            .await
            .json();
        assert_eq!(
            found["decisions"].as_array().unwrap().len(),
            count,
            "{query}"
        );
    }
    for query in ["decision=maybe", "q=1+2+3+4+5+6+7+8+9"] {
        assert_eq!(
            env.get(AUDITOR, &format!("/decisions?{query}"))
                .await
                .status,
            400
        );
    }
}

#[tokio::test]
async fn like_decisions_share_a_row() {
    let env = TestEnv::new().await;
    for (call_id, tool) in [("first", "pay"), ("second", "pay"), ("third", "refund")] {
        add_decision(&env, json!({ "call_id": call_id, "tool": tool })).await;
    }
    let page = env.page(AUDITOR, "/decisions").await;
    page.assert_has(
        200,
        "<bdi>pay</bdi> <small>on <bdi>finance</bdi> · 2 times</small>",
    );
    page.assert_has(
        200,
        "<bdi>refund</bdi> <small>on <bdi>finance</bdi></small>",
    );
    page.assert_has(200, "<bdi>second</bdi>");
    page.assert_has(200, "no valid token");
    assert!(!page.text.contains("<bdi>first</bdi>"));
}

#[tokio::test]
async fn a_row_shows_values_votes_and_details() {
    let env = TestEnv::new().await;
    let values = json!([{ "name": "amount", "clear": "5" }, { "name": "payee", "masked": "A**", "pseudonym": "p1" }, { "name": "iban", "pseudonym": "p2" }]);
    let votes = json!([{ "approves": true, "user": "mia", "reason": "fine" }, { "approves": false, "user": "max" }]);
    let decision = json!({ "user": "rob", "agent": "bot", "policy": "digest", "reason": "approval_pending", "values": values, "approval": { "votes": votes } });
    add_decision(&env, decision).await;
    let page = env.page(AUDITOR, "/decisions").await;
    page.assert_has(200, "<bdi>bot</bdi> for <bdi>rob</bdi>");
    page.assert_has(200, r#"<span class="badge held">Approval pending</span>"#);
    for (label, text) in [
        ("amount", "5"),
        ("payee", "A**"),
        ("iban", "~p2"),
        ("Approved by", "mia: fine"),
        ("Rejected by", "max"),
        ("Method", "tools/call"),
        ("Policy", "digest"),
    ] {
        page.assert_has(
            200,
            &format!("<dt><bdi>{label}</bdi></dt><dd><bdi>{text}</bdi></dd>"),
        );
    }
    assert!(!page.text.contains("<bdi>Rule</bdi>"));
}

#[tokio::test]
async fn a_row_shows_what_its_outcome_says_of_the_result() {
    let env = TestEnv::new().await;
    for call_id in ["edited", "withheld", "plain"] {
        let decision =
            json!({ "call_id": call_id, "tool": "chart", "decision": "allow", "labels": ["<b>"] });
        add_decision(&env, decision).await;
    }
    let removal = json!({ "entry": "no-ssn", "action": "remove", "count": 3 });
    for outcome in [
        json!({ "type": "outcome", "call_id": "withheld", "reason": "result_denied", "rule": "right-chart" }),
        json!({ "type": "outcome", "call_id": "plain" }),
        json!({ "type": "outcome", "call_id": "edited", "results": [removal], "known": { "payees": 2 } }),
    ] {
        let line = outcome.to_string();
        let stored = StoredRecord::parse(line.as_bytes()).unwrap();
        env.append(stored.typed().unwrap()).await;
    }

    let page = env.page(AUDITOR, "/decisions?q=chart").await;
    let rows: Vec<_> = page.text.split("<details>").skip(1).collect();
    let [plain, withheld, edited] = rows[..] else {
        panic!("{}", page.text);
    };
    for (row, text) in [
        (plain, "Had labels</bdi></dt><dd><bdi>&#60;b&#62;<"),
        (plain, ">Allowed<"),
        (withheld, ">Result withheld<"),
        (withheld, "Withheld by</bdi></dt><dd><bdi>right-chart<"),
        (edited, "Result</bdi></dt><dd><bdi>no-ssn (remove 3)<"),
        (edited, "Now known</bdi></dt><dd><bdi>2 in payees<"),
    ] {
        assert!(row.contains(text), "no {text} in {row}");
    }
    assert!(!plain.contains("Result"));
}
