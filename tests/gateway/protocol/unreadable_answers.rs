//! An HTTP server's answer that must be filtered, and is not strict JSON.

use std::convert::Infallible;

use axum::body::Body;
use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::support::*;

const POLICY: &str = "rules: [{ name: some, effect: allow, tools: [shown] }]";

/// Lists tools whose first has this `default`, once as JSON and once as an event of an open stream.
async fn list_both_ways(
    env: &TestEnv,
    agent: &Agent,
    start: &'static str,
    default: &[u8],
) -> [String; 2] {
    let message = [
        start.as_bytes(),
        br#"{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"shown","default":"#,
        default,
        br#"},{"name":"hidden"}]}}"#,
    ]
    .concat();
    let event = [b"data: ", &*message, b"\n\n"].concat();
    env.upstream
        .respond_with(move |_| reply(200, "application/json", message.clone()));
    let whole = agent.modern("tools/list", json!({})).fetch().await.body;
    env.upstream.respond_with(move |_| {
        let chunks = stream::iter([Ok::<_, Infallible>(event.clone())]).chain(stream::pending());
        reply(200, "text/event-stream", Body::from_stream(chunks))
    });
    let mut events = agent.modern("tools/list", json!({})).stream().await;
    [whole, events.until("}\n\n").await]
}

#[tokio::test]
async fn what_a_client_can_read_is_filtered_and_passes() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    let cases: [(_, &[u8], _); 4] = [
        ("", b"\"caf\xe9\"", "caf\u{fffd}"),
        ("", b"NaN", ":NaN"),
        ("", br#""\ud83d""#, r"\ud83d"),
        ("\u{feff}", b"true", ":true"),
    ];
    for (start, default, expected) in cases {
        for body in list_both_ways(&env, &agent, start, default).await {
            assert_says(&body, &["shown", expected]);
            assert!(
                !body.contains("hidden") && !body.contains('\u{feff}'),
                "{body}"
            );
        }
    }
}

#[tokio::test]
async fn any_other_is_refused_with_the_cause_although_its_stream_stays_open() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    let deep = format!("{}{}", "[".repeat(600), "]".repeat(600));
    for (default, cause) in [
        ("\"a\tb\"", "a control character"),
        (r#"1,"name":"hidden""#, "appears twice"),
        (&deep, "nesting deeper"),
    ] {
        for body in list_both_ways(&env, &agent, "", default.as_bytes()).await {
            assert_says(&body, &["upstream_unavailable", cause]);
        }
    }
}
