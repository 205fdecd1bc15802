use serde_json::{Value, json};

use super::browser::*;

async fn tools_found(console: &ConsoleFixture, query: &str) -> (Vec<Value>, bool) {
    let found = console
        .api(AUDITOR, &format!("/decisions?{query}"))
        .await
        .json();
    let tools = found["decisions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|record| record["tool"].clone());
    (tools.collect(), found["has_older"].as_bool().unwrap())
}

/// Another replica's file in the same folder, with a decision for each tool.
fn write_chain(
    console: &ConsoleFixture,
    number: usize,
    tools: impl Iterator<Item = String>,
    padding: usize,
) {
    let record = |tool| {
        let detail = " ".repeat(padding);
        format!(
            r#"{{"v":1,"seq":1,"time":"2001-01-01T00:00:00.000Z","type":"decision","tool":"{tool}","detail":"{detail}"}}"#
        ) + "\n"
    };
    console.env.write(
        &format!("state/audit/other-{number:06}.jsonl"),
        tools.map(record).collect::<String>(),
    );
}

#[tokio::test]
async fn a_search_finds_names_newest_first() {
    let console = ConsoleFixture::start().await;
    console.agent().call("first", json!({})).await;
    let denied = console.agent().call("forbidden", json!({})).await;
    console
        .env
        .agent(&console.gateway, json!({ "sub": "user two" }))
        .call("last", json!({}))
        .await;
    let by_id = format!("q={}", denied.refusal()["call_id"].as_str().unwrap());
    for (query, expected) in [
        ("", &["last", "forbidden", "first"][..]),
        ("q=user-1", &["forbidden", "first"]),
        ("q=user-1&decision=allow", &["first"]),
        ("q=user-1+never", &["forbidden"]),
        ("q=%22user+two%22", &["last"]),
        (&by_id, &["forbidden"]),
        ("q=SER-1", &["forbidden", "first"]),
    ] {
        let (tools, has_older) = tools_found(&console, query).await;
        assert_eq!(
            (json!(tools), has_older),
            (json!(expected), false),
            "{query}"
        );
    }
    for query in ["decision=maybe", "q=a+b+c+d+e+f+g+h+i"] {
        assert_eq!(
            console
                .api(AUDITOR, &format!("/decisions?{query}"))
                .await
                .status,
            400
        );
    }
}

#[tokio::test]
async fn the_page_folds_a_run_of_repeats_and_shows_no_hidden_value() {
    let console = ConsoleFixture::start().await;
    for _ in 0..3 {
        console
            .request_approval(json!({ "supplier": "private" }))
            .await;
    }
    console.agent().call("forbidden", json!({})).await;
    let mut browser = console.as_role(AUDITOR).await;
    let text = browser.text("/decisions").await;
    assert!(
        text.contains("pay on s · 3 times")
            && text.contains("Policy denied")
            && !text.contains("private"),
        "{text}"
    );
    assert!(!browser.text("/decisions?q=pay").await.contains("forbidden"));
}

#[tokio::test]
async fn a_search_returns_the_newest_500_across_files_and_chains() {
    let console = ConsoleFixture::start().await;
    write_chain(&console, 1, (0..300).map(|number| format!("t{number}")), 0);
    write_chain(
        &console,
        2,
        (300..600).map(|number| format!("t{number}")),
        0,
    );
    console.agent().call("now", json!({})).await;
    let (tools, has_older) = tools_found(&console, "").await;
    assert_eq!(
        json!([tools.len(), tools[0], tools[1], tools[499], has_older]),
        json!([500, "now", "t599", "t101", true])
    );
    assert_eq!(
        tools_found(&console, "q=t0").await,
        (vec![json!("t0")], false)
    );
}

#[tokio::test]
async fn a_search_goes_on_to_the_start_of_a_long_trail() {
    let console = ConsoleFixture::start().await;
    let tools = (0..40).map(|number| format!("t{number:02}"));
    write_chain(&console, 1, tools, 1 << 20);
    let mut found = Vec::new();
    let mut start = Some(String::new());
    while let Some(cursor) = start {
        let path = format!("/decisions?q=t00&start={cursor}");
        let page = console.api(AUDITOR, &path).await.json();
        assert_eq!(page["trail"]["chains"].as_array().unwrap().len(), 2);
        found.extend(page["decisions"].as_array().unwrap().clone());
        start = page["next"].as_str().map(String::from);
    }
    assert_eq!(json!([found.len(), found[0]["tool"]]), json!([1, "t00"]));
}

#[tokio::test]
async fn an_expired_token_is_found_by_its_user_and_its_agent() {
    let console = ConsoleFixture::start().await;
    let claims = json!({ "sub": "late-user", "act": { "sub": "late-agent" }, "exp": 1 });
    let agent = console.env.agent(&console.gateway, claims);
    assert_eq!(
        agent.call("any", json!({})).await.reason(),
        "unauthenticated"
    );
    let mut browser = console.as_role(AUDITOR).await;
    // This call's record is written before it is answered, and so are all before it.
    console.agent().call("first", json!({})).await;
    for name in ["late-user", "late-agent"] {
        let text = browser.text(&format!("/decisions?q={name}")).await;
        assert!(text.contains("that claims to be late-user"), "{text}");
    }
}
