//! A JSON answer that is passed on as it comes.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes};
use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn an_answer_that_never_pauses_is_cut_at_its_deadline() {
    const CHUNK: usize = 1 << 16;
    const LENGTH: usize = 24 << 20;
    let (env, gateway) = serve(ALLOW_ALL).await;
    env.upstream.respond_with(|_| {
        let start = Bytes::from_static(br#"{"jsonrpc":"2.0","id":1,"result":{"text":""#);
        let text = stream::repeat(Bytes::from(vec![b'x'; CHUNK])).take(LENGTH / CHUNK);
        let chunks = stream::iter([start])
            .chain(text)
            .chain(stream::iter([Bytes::from("\"}}")]));
        reply(
            200,
            "application/json",
            Body::from_stream(chunks.map(Ok::<_, Infallible>)),
        )
    });
    let agent = env.agent(&gateway, json!({}));
    let timeout = Duration::from_secs(1);
    let mut response = eventually("an answer to begin in time", async || {
        let call = agent.modern("tools/call", json!({ "name": "t" }));
        let call = call.header("x-request-timeout-ms", timeout.as_millis().to_string());
        Some(call.send().await.unwrap()).filter(|response| response.content_length().is_none())
    })
    .await;
    // The client is slower than the server, so the gateway always finds more to read.
    tokio::time::sleep(timeout).await;
    while let Ok(chunk) = response.chunk().await {
        assert!(chunk.is_some(), "the whole answer came");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    wait_for_records(&env, &["--type", "outcome"], 1).await;
    assert_says(&env.trail_text(), &["upstream_timeout"]);
}
