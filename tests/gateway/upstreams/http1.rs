//! How a server frames its responses in HTTP/1.1, and when its connection carries another call.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

const HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n";

fn answer(text: &str) -> String {
    json!({ "jsonrpc": "2.0", "id": 1, "result": { "text": text } }).to_string()
}

fn with_length(body: &str) -> String {
    format!("{HEAD}content-length: {}\r\n\r\n{body}", body.len())
}

fn chunks(body: &str) -> String {
    format!("{:x}\r\n{body}\r\n0\r\n\r\n", body.len())
}

/// Starts a gateway before a server that runs `serve` on each connection, and counts the connections.
async fn gateway_before<F: Future<Output = ()> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> (TestEnv, GatewayProcess, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut env = TestEnv::new(ALLOW_ALL).await;
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    env.config["servers"]["s"]["url"] = json!(url);
    env.config["limits"]["request_size"] = json!("32MiB");
    let connections = Arc::<AtomicUsize>::default();
    let count = connections.clone();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            count.fetch_add(1, Ordering::Relaxed);
            tokio::spawn(serve(socket));
        }
    });
    let gateway = env.start().await;
    (env, gateway, connections)
}

/// Returns false if the connection ends first.
async fn read_until(socket: &mut TcpStream, is_enough: fn(&[u8]) -> bool) -> bool {
    let mut request = Vec::new();
    while !is_enough(&request) {
        if socket.read_buf(&mut request).await.unwrap_or_default() == 0 {
            return false;
        }
    }
    true
}

fn is_whole(request: &[u8]) -> bool {
    request.ends_with(b"}")
}

#[tokio::test]
async fn a_connection_is_used_again_only_if_its_response_had_a_clear_end() {
    let own = answer("own");
    let chunked = "transfer-encoding: chunked\r\n";
    let length = format!("content-length: {}\r\n", own.len());
    for (response, expected_connections) in [
        (with_length(&own), 1),
        (format!("{HEAD}{chunked}\r\n{}", chunks(&own)), 1),
        (format!("HTTP/1.1 103 \r\n\r\n{}", with_length(&own)), 1),
        (format!("{HEAD}{length}connection: close\r\n\r\n{own}"), 3),
        (format!("{HEAD}{length}{chunked}\r\n{}", chunks(&own)), 3),
        // The next caller must not get the second response.
        (with_length(&own) + &with_length(&answer("other")), 3),
    ] {
        let sent = response.clone();
        let (env, gateway, connections) = gateway_before(move |mut socket| {
            let sent = sent.clone();
            async move {
                while read_until(&mut socket, is_whole).await {
                    socket.write_all(sent.as_bytes()).await.unwrap();
                }
            }
        })
        .await;
        let agent = env.agent(&gateway, json!({}));
        for _ in 0..3 {
            let called = agent.call("t", json!({})).await;
            assert_eq!(called.json()["result"]["text"], "own", "{response}");
        }
        let connections = connections.load(Ordering::Relaxed);
        assert_eq!(connections, expected_connections, "{response}");
    }
}

#[tokio::test]
async fn a_close_ends_only_a_response_that_has_no_length() {
    let body = answer("own");
    for (response, reason) in [
        (format!("{HEAD}\r\n{body}"), "ok"),
        (
            format!("{HEAD}content-length: 900\r\n\r\n{body}"),
            "upstream_unavailable",
        ),
        (
            format!(
                "{HEAD}transfer-encoding: chunked\r\n\r\n{:x}\r\n{body}\r\n",
                body.len()
            ),
            "upstream_unavailable",
        ),
    ] {
        let sent = response.clone();
        let (env, gateway, _) = gateway_before(move |mut socket| {
            let sent = sent.clone();
            async move {
                read_until(&mut socket, is_whole).await;
                socket.write_all(sent.as_bytes()).await.unwrap();
            }
        })
        .await;
        let agent = env.agent(&gateway, json!({}));
        assert_eq!(agent.call_reason("t").await, reason, "{response}");
    }
}

/// The request is larger than the sockets' buffers, so the gateway is still writing it.
fn large_arguments() -> serde_json::Value {
    json!({ "text": "a".repeat(16 << 20) })
}

#[tokio::test]
async fn a_server_may_answer_without_reading_the_request() {
    let (env, gateway, connections) = gateway_before(async |mut socket| {
        read_until(&mut socket, |request| !request.is_empty()).await;
        let response = with_length(&answer("early"));
        socket.write_all(response.as_bytes()).await.unwrap();
        std::future::pending().await
    })
    .await;
    let agent = env.agent(&gateway, json!({}));
    for _ in 0..2 {
        let called = agent.call("t", large_arguments()).await;
        assert_eq!(called.json()["result"]["text"], "early");
    }
    assert_eq!(connections.load(Ordering::Relaxed), 2);
}

#[tokio::test]
async fn a_server_that_sends_its_headers_first_still_gets_the_whole_request() {
    let (env, gateway, _) = gateway_before(async |mut socket| {
        read_until(&mut socket, |request| !request.is_empty()).await;
        let head = format!("{HEAD}transfer-encoding: chunked\r\n\r\n");
        socket.write_all(head.as_bytes()).await.unwrap();
        read_until(&mut socket, is_whole).await;
        let body = chunks(&answer("late"));
        socket.write_all(body.as_bytes()).await.unwrap();
    })
    .await;
    let agent = env.agent(&gateway, json!({}));
    let called = agent.call("t", large_arguments()).await;
    assert_eq!(called.json()["result"]["text"], "late");
}
