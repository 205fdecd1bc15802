//! However a list travels, hidden entries stay behind and the others are untouched.

use serde_json::json;

use crate::support::*;

const POLICY: &str =
    r#"rules: [{ name: r, effect: allow, tools: [shown], resources: ["note://*"] }]"#;
const SHOWN: &str = r#"{ "x-new":1.10, "name":"shown", "_meta":{"a":"\u00e9"}, "outputSchema":{"maximum":18446744073709551617}, "annotations":{} }"#;

fn list(entries: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"tools":[{entries}],"nextCursor":""}}}}"#)
}

fn mixed_list() -> String {
    list(&format!(
        r#"{{"name":"hidden-1"}},{SHOWN},{{"name":"hidden-2"}},{{"title":"hidden-3"}},"hidden-4""#
    ))
}

async fn relayed(
    env: &TestEnv,
    request: reqwest::RequestBuilder,
    kind: &'static str,
    body: String,
) -> TestResponse {
    env.upstream
        .respond_with(move |_| reply(200, kind, body.clone()));
    request.fetch().await
}

#[tokio::test]
async fn kept_entries_and_the_cursor_pass_byte_for_byte() {
    let (env, gateway) = serve(POLICY).await;
    let ask = || {
        env.agent(&gateway, json!({}))
            .legacy("tools/list", json!({}))
    };
    let many = format!(
        r#"{{"name":"hidden","description":"{}"}},"#,
        "d".repeat(1000)
    )
    .repeat(500);
    // JavaScript writes half a surrogate pair where it cuts a text short.
    let cut = r#"{"name":"shown","description":"cut \ud83d"}"#;
    for (sent, expected) in [
        (mixed_list(), list(SHOWN)),
        (list(r#"{"name":"hidden"}"#), list("")),
        (list(&format!("{many}{SHOWN}")), list(SHOWN)),
        (
            list(&format!(r#"{{"name":"shown\ud83d"}},{cut}"#)),
            list(cut),
        ),
        (
            mixed_list().replace("tools", r"t\u006fols"),
            list(SHOWN).replace("tools", r"t\u006fols"),
        ),
        (format!("[{}]", mixed_list()), format!("[{}]", list(SHOWN))),
    ] {
        assert_eq!(
            relayed(&env, ask(), "application/json", sent).await.body,
            expected
        );
    }
}

#[tokio::test]
async fn a_list_is_filtered_on_any_stream() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    let notice = sse(json!({ "method": "notifications/message", "params": { "data": "working" } }));
    let lines = mixed_list().replace(r#""result":"#, "\r\ndata: \"result\":");
    for request in [
        agent.legacy("tools/list", json!({})),
        agent.legacy("tools/call", json!({ "name": "shown" })),
    ] {
        for end in ["\r\n\r\n", "\r\r", ""] {
            let events = format!("{notice}id: e-2\r\ndata: {lines}{end}");
            let body = relayed(
                &env,
                request.try_clone().unwrap(),
                "text/event-stream; charset=utf-8",
                events,
            )
            .await
            .body;
            assert!(
                body.starts_with(&notice) && body.contains("id: s1.") && body.contains(SHOWN),
                "{body}"
            );
            assert!(!body.contains("hidden"), "{body}");
        }
    }
}

#[tokio::test]
async fn what_cannot_be_read_is_not_relayed() {
    let (env, gateway) = serve(POLICY).await;
    let ask = || {
        env.agent(&gateway, json!({}))
            .legacy("tools/list", json!({}))
    };
    let events = format!("data: {{hidden\n\ndata: {}\n\n", mixed_list());
    assert_eq!(
        relayed(&env, ask(), "text/event-stream", events).await.body,
        format!("data: {}\n\n", list(SHOWN))
    );
    for (kind, body) in [
        (
            "application/json",
            list(r#"{"name":"hidden","default":undefined}"#),
        ),
        (
            "application/json",
            list(r#"{"name":"hidden","name":"shown"}"#),
        ),
        ("application/json", format!("{}{}", list(""), mixed_list())),
        ("application/json", format!("data: {}\n\n", mixed_list())),
        ("text/event-stream", format!("data: {}x\n\n", mixed_list())),
        ("text/event-stream", mixed_list()),
    ] {
        let response = relayed(&env, ask(), kind, body).await;
        assert!(!response.body.contains("hidden"), "{response:?}");
        assert_eq!(response.reason(), "upstream_unavailable");
    }
}

#[tokio::test]
async fn compression_is_no_way_around_the_filter() {
    let (env, gateway) = serve(POLICY).await;
    env.upstream.respond_with(|_| {
        with_header(
            reply(200, "application/json", list("")),
            "content-encoding",
            "gzip",
        )
    });
    let request = env
        .agent(&gateway, json!({}))
        .legacy("tools/list", json!({}))
        .header("accept-encoding", "gzip, br");
    assert_eq!(request.fetch().await.reason(), "upstream_unavailable");
    assert_eq!(
        env.upstream.last().header("accept-encoding"),
        Some("identity")
    );
}

#[tokio::test]
async fn no_shared_cache_may_keep_a_list_or_a_read() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    let long = format!(
        r#""contents":[{{"text":"{} cut \ud83d"}}]"#,
        "t".repeat(100_000)
    );
    for (request, members) in [
        (
            agent.modern("tools/list", json!({})),
            r#""tools":[{"name":"shown"}]"#,
        ),
        (
            agent.modern("resources/read", json!({ "uri": "note://1" })),
            &long,
        ),
    ] {
        let result = format!(
            r#"{{"jsonrpc":"2.0","id":1,"result":{{{members},"ttlMs":1000,"cacheScope":"public"}}}}"#
        );
        let expected = result.replace("public", "private");
        env.upstream.respond_with(move |_| {
            with_header(
                reply(200, "application/json", result.clone()),
                "cache-control",
                "public",
            )
        });
        let response = request.fetch().await;
        assert!(response.body == expected, "{:.300}", response.body);
        assert!(
            response
                .header("cache-control")
                .unwrap()
                .contains("no-store")
        );
    }
}
