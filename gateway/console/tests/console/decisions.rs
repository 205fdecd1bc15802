//! Searching decisions, and their page.

use serde_json::{Value, json};

use crate::support::{ADMIN, AUDITOR, TestEnv};

async fn add_decision(env: &TestEnv, mut members: Value) {
    members["type"] = "decision".into();
    members["server"] = "finance".into();
    members["method"] = "tools/call".into();
    env.append_json(members).await;
}

/// The text of each row of the page.
async fn rows(env: &TestEnv, query: &str) -> Vec<String> {
    let page = env.page(AUDITOR, &format!("/decisions?{query}")).await;
    assert_eq!(page.status, 200, "{}", page.text);
    let rows = page.text.split("<details>").skip(1);
    rows.map(String::from).collect()
}

fn refusal(policy: &str) -> Value {
    json!({ "user": "rob", "tool": "pay", "policy": policy, "decision": "deny", "reason": "policy_denied" })
}

fn summary(tool: Option<&str>, count: u64) -> Value {
    json!({ "type": "summary", "server": "finance", "user": "rob", "tool": tool, "reason": "policy_denied", "unrecorded": { "policy_denied": count } })
}

#[tokio::test]
async fn a_search_matches_parts_of_readable_values_in_any_case() {
    let env = TestEnv::new().await;
    let values = json!([{ "name": "amount", "clear": "250000" }, { "name": "payee", "masked": "Zed**", "pseudonym": "hidden" }]);
    let votes = json!([{ "approves": true, "user": "mia" }]);
    for members in [
        json!({ "call_id": "0123456789abcdef", "user": "Ann Lee", "values": values, "approval": { "votes": votes } }),
        json!({ "call_id": "b", "user": "CORP\\Émile", "endpoint": "everything", "reason": "policy_denied" }),
        json!({ "call_id": "c", "reason": "unauthenticated", "unverified": { "sub": "carol", "aud": "ALİ ΟΔΟΣΑ" } }),
    ] {
        add_decision(&env, members).await;
    }
    let ann = "0123456789abcdef";
    for (query, expected) in [
        ("", &["c", "b", ann][..]),
        ("q=aNN", &[ann]),
        ("q=%22nn+le%22+FINANCE", &[ann]),
        ("q=250000", &[ann]),
        ("q=250,000.00", &[ann]),
        ("q=Mia", &[ann]),
        ("q=01234567", &[ann]),
        ("q=corp%5C%C3%A9MILE", &["b"]),
        ("q=everything", &["b"]),
        ("q=carol", &["c"]),
        // These are `alİ` and `ΟΔΟΣ`, whose lower case in Unicode is no part of the stored text.
        ("q=al%C4%B0", &["c"]),
        ("q=%CE%9F%CE%94%CE%9F%CE%A3", &["c"]),
        ("decision=deny", &["c", "b"]),
        ("decision=allow&since=1h", &[ann]),
        ("q=ann&decision=deny", &[]),
        ("until=1h", &[]),
        // These are a key, the middle of an id, and what is meant to be hidden.
        ("q=user", &[]),
        ("q=456", &[]),
        ("q=hidden", &[]),
        ("q=zed", &[]),
    ] {
        let found = env
            .get(AUDITOR, &format!("/decisions?{query}"))
            .await
            .json();
        let found = found["decisions"].as_array().unwrap().iter();
        let ids: Vec<_> = found.map(|record| record["call_id"].clone()).collect();
        assert_eq!(json!(ids), json!(expected), "{query}");
    }
}

#[tokio::test]
async fn a_bad_search_is_told_what_is_wrong() {
    let env = TestEnv::new().await;
    for (query, cause) in [
        ("decision=maybe", "`allow` or `deny`"),
        ("q=1+2+3+4+5+6+7+8+9", "at most 8 words"),
        ("since=yesterday", "“yesterday” is not a time"),
        ("since=1h&until=2h", "ends before it begins"),
        ("start=nowhere", "is damaged"),
    ] {
        let answer = env.get(AUDITOR, &format!("/decisions?{query}")).await;
        answer.assert_has(400, cause);
    }
}

#[tokio::test]
async fn like_refusals_share_a_row_with_those_that_were_only_counted() {
    let env = TestEnv::new().await;
    for _ in 0..3 {
        add_decision(&env, refusal("first")).await;
        add_decision(&env, json!({ "tool": "read", "decision": "allow" })).await;
        env.append_json(summary(Some("pay"), 1000)).await;
    }
    let all = rows(&env, "").await;
    assert_eq!(all.len(), 4, "allowed calls keep their own rows");
    assert!(all.concat().contains("· 3,003 times"), "{all:?}");
    assert!(rows(&env, "q=pay&decision=deny").await[0].contains("· 3,003 times"));

    // Now the counted ones could be of either policy.
    add_decision(&env, refusal("second")).await;
    let refused = rows(&env, "decision=deny").await;
    let counts = refused
        .iter()
        .map(|row| ["· 3,000 times", "· 3 times", "times"].map(|count| row.contains(count)));
    let mut counts: Vec<_> = counts.collect();
    counts.sort_unstable();
    assert_eq!(
        counts,
        [[false; 3], [false, true, true], [true, false, true]]
    );
}

#[tokio::test]
async fn counted_refusals_are_not_laid_on_a_tool_or_a_name_that_they_may_not_be_of() {
    let env = TestEnv::new().await;
    add_decision(&env, refusal("first")).await;
    env.append_json(summary(None, 70)).await;
    let expired = json!({ "reason": "unauthenticated", "cause": "expired", "unverified": { "sub": "carol" } });
    add_decision(&env, expired).await;
    let counts = json!({ "expired": 80, "missing_from_stdout": 90 });
    env.append_json(json!({ "type": "summary", "unrecorded": counts }))
        .await;

    let all = rows(&env, "").await;
    assert_eq!(all.len(), 4);
    for row in all {
        let is_recorded = row.contains("<bdi>pay</bdi>") || row.contains("carol");
        assert_eq!(row.contains(" times"), !is_recorded, "{row}");
    }
}

#[tokio::test]
async fn only_a_call_that_ended_well_is_green() {
    let env = TestEnv::new().await;
    let cases = [
        (
            json!({ "outcome": "result" }),
            r#"good">Allowed, succeeded"#,
        ),
        (
            json!({ "outcome": "tool_error" }),
            r#"bad">Allowed, tool error"#,
        ),
        (
            json!({ "outcome": "error", "code": -32000 }),
            r#"bad">Allowed, server error"#,
        ),
        (
            json!({ "outcome": "http_error" }),
            r#"bad">Allowed, server error"#,
        ),
        (
            json!({ "outcome": "timeout", "sent": true }),
            "The server may have run it.",
        ),
        (
            json!({ "outcome": "failed", "sent": false }),
            r#"bad">Allowed, not sent"#,
        ),
        (
            json!({ "outcome": "hang_up" }),
            r#"quiet">Allowed, caller left"#,
        ),
        (
            json!({ "outcome": "accepted", "status": 202 }),
            r#"quiet">Allowed, no answer"#,
        ),
        (
            json!({ "outcome": "result", "reason": "unfinished" }),
            r#"quiet">Allowed, not finished"#,
        ),
        (json!(null), r#"quiet">Allowed, no end recorded"#),
    ];
    for (number, (outcome, _)) in cases.iter().enumerate() {
        add_decision(&env, json!({ "call_id": number.to_string() })).await;
        if outcome.is_object() {
            let mut outcome = outcome.clone();
            outcome["type"] = "outcome".into();
            outcome["call_id"] = number.to_string().into();
            env.append_json(outcome).await;
        }
    }
    let all = rows(&env, "").await;
    assert_eq!(all.len(), cases.len());
    for (row, (_, expected)) in all.iter().rev().zip(cases) {
        assert!(row.contains(expected), "no {expected} in {row}");
        assert_eq!(row.contains("badge good"), expected.starts_with("good"));
    }
    let found = env.get(AUDITOR, "/decisions").await.json();
    assert_eq!(found["outcomes"]["1"]["outcome"], "tool_error");
}

#[tokio::test]
async fn only_an_admin_is_offered_to_block_a_caller() {
    let env = TestEnv::new().await;
    let caller = json!({ "issuer": "https://login.test", "user": "a&b", "agent": "bot" });
    add_decision(&env, caller).await;
    let page = env.page(ADMIN, "/decisions").await;
    page.assert_has(
        200,
        "/blocks?user=a%26b&#38;issuer=https%3A%2F%2Flogin.test",
    );
    page.assert_has(200, "/blocks?agent=bot&#38;issuer=");
    assert!(!rows(&env, "").await[0].contains("Block this"));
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
        env.append_json(outcome).await;
    }

    let page = env.page(AUDITOR, "/decisions?q=chart").await;
    let rows: Vec<_> = page.text.split("<details>").skip(1).collect();
    let [plain, withheld, edited] = rows[..] else {
        panic!("{}", page.text);
    };
    for (row, text) in [
        (plain, "Had labels</bdi></dt><dd><bdi>&#60;b&#62;<"),
        (plain, ">Allowed, ended<"),
        (withheld, ">Result withheld<"),
        (withheld, "Withheld by</bdi></dt><dd><bdi>right-chart<"),
        (edited, "Result</bdi></dt><dd><bdi>no-ssn (remove 3)<"),
        (edited, "Now known</bdi></dt><dd><bdi>2 in payees<"),
    ] {
        assert!(row.contains(text), "no {text} in {row}");
    }
    assert!(!plain.contains("Result"));
}
