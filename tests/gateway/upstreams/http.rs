//! HTTP between the gateway and a server: redirects, headers and connections.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::support::*;

#[tokio::test]
async fn a_redirect_is_followed_only_within_the_servers_origin() {
    let ((env, gateway), elsewhere) = (serve(ALLOW_ALL).await, MockServer::start().await);
    let agent = env.agent(&gateway, json!({}));
    for (status, location, reason, requests) in [
        (307, "/mcp/".to_owned(), "ok", 2),
        (308, format!("{}/mcp/", env.upstream.origin), "ok", 2),
        (
            307,
            format!("{}/mcp/", elsewhere.origin),
            "upstream_unavailable",
            1,
        ),
        (
            307,
            elsewhere.origin.replace("http:", ""),
            "upstream_unavailable",
            1,
        ),
        (303, "/mcp/".into(), "upstream_unavailable", 1),
        (307, "/mcp".into(), "upstream_unavailable", 4),
    ] {
        let before = env.upstream.received_requests().len();
        env.upstream
            .respond_with(move |received| match received.path.as_str() {
                "/mcp" => with_header(reply(status, "text/plain", ""), "location", &location),
                _ => default_response(received),
            });
        let response = agent.call("t", json!({})).await;
        assert_eq!(
            (&*response.reason(), response.header("location")),
            (reason, None)
        );
        if reason != "ok" {
            assert_has(
                &response.refusal(),
                json!({ "status": status, "sent": status == 303 }),
            );
        }
        assert_eq!(env.upstream.received_requests().len() - before, requests);
    }
    assert_eq!(elsewhere.received_requests().len(), 0);
}

#[tokio::test]
async fn a_redirected_call_keeps_its_headers_and_its_body() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    env.upstream
        .respond_with(|received| match received.path.as_str() {
            "/mcp" => with_header(reply(307, "text/plain", ""), "location", "/mcp/"),
            _ => default_response(received),
        });
    assert_eq!(
        env.agent(&gateway, json!({}))
            .call("t", json!({ "a": 1 }))
            .await
            .reason(),
        "ok"
    );
    let [first, second] = &env.upstream.received_requests()[..] else {
        panic!("not two requests")
    };
    assert_eq!(first.json(), second.json());
    for name in [
        "authorization",
        "host",
        "accept",
        "accept-encoding",
        "content-type",
        "mcp-method",
        "mcp-name",
    ] {
        assert!(
            first.header(name).is_some() && first.header(name) == second.header(name),
            "{name}"
        );
    }
}

#[tokio::test]
async fn of_two_content_types_the_caller_gets_the_one_that_the_gateway_went_by() {
    let (env, gateway) = serve("rules: [{ name: one, effect: allow, tools: [shown] }]").await;
    env.upstream.respond_with(|_| {
        let list = json!({ "jsonrpc": "2.0", "id": 1, "result": { "tools": [{ "name": "shown" }, { "name": "hidden" }] } });
        with_header(reply(200, "application/json", format!("data: {list}\n\n")), "content-type", "text/event-stream")
    });
    let response = env
        .agent(&gateway, json!({}))
        .modern("tools/list", json!({}))
        .send()
        .await
        .unwrap();
    assert_eq!(
        response
            .headers()
            .get_all("content-type")
            .iter()
            .collect::<Vec<_>>(),
        ["text/event-stream"]
    );
    let body = response.text().await.unwrap();
    assert!(body.contains("shown") && !body.contains("hidden"), "{body}");
}

#[tokio::test]
async fn the_server_sees_its_own_address_and_only_the_headers_meant_for_it() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["s"]["pass_headers"] = json!(["X-Tenant", "X-Key"]);
    env.config["servers"]["s"]["headers"] = json!({ "X-Key": "configured" });
    let gateway = env.start().await;
    env.upstream
        .respond_with(|received| with_header(default_response(received), "set-cookie", "inner=1"));
    let agent = Agent {
        url: format!("{}/s/mcp/", gateway.origin),
        ..env.agent(&gateway, json!({}))
    };
    let headers = [
        (
            "host",
            "gateway.test",
            env.upstream.origin.strip_prefix("http://"),
        ),
        ("origin", PUBLIC_URL, None),
        ("cookie", "a=1", None),
        ("x-forwarded-user", "admin", None),
        ("x-http-method-override", "DELETE", None),
        ("proxy-authorization", "Basic YTpi", None),
        ("x-key", "mine", Some("configured")),
        ("x-tenant", "t-1", Some("t-1")),
        ("mcp-param-region", "north", Some("north")),
    ];
    let request = agent.modern("tools/call", json!({ "name": "t" }));
    let response = headers
        .iter()
        .fold(request, |request, (name, value, _)| {
            request.header(*name, *value)
        })
        .fetch()
        .await;
    assert_eq!(
        (&*response.reason(), response.header("set-cookie")),
        ("ok", None)
    );
    let received = env.upstream.last();
    assert_eq!((&*received.method, &*received.path), ("POST", "/mcp"));
    for (name, _, expected) in headers {
        assert_eq!(received.header(name), expected, "{name}");
    }
    assert!(!format!("{received:?}").contains(&agent.token));

    env.upstream
        .respond_with(|_| reply(421, "text/plain", "Invalid Host header"));
    assert_eq!(agent.call("t", json!({})).await.refusal()["status"], 421);
    assert!(gateway.wait_for_log("allowed hosts").await.contains("421"));
}

#[tokio::test]
async fn a_vague_accept_becomes_both_of_mcps_types() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    let ping = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
    for accept in [
        "",
        "\r\naccept: */*",
        "\r\naccept: application/json, */*;q=0.8",
        "\r\naccept:",
    ] {
        let lines = format!("content-length: {}{accept}", ping.len());
        let mut socket = RawConnection::post(&gateway, &agent.token, &lines).await;
        socket.send(ping).await;
        assert_eq!(socket.status().await, 200);
        assert_eq!(
            env.upstream.last().header("accept"),
            Some("application/json, text/event-stream"),
            "{accept:?}"
        );
    }
}

/// A server that closes each connection with no warning but `final_bytes`. It answers its first request,
/// unless that calls `crash`. The list has one entry for each connection that it has closed.
async fn closing_server(final_bytes: &'static str) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let closed = Arc::<Mutex<Vec<_>>>::default();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let log = closed.clone();
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let mut request = Vec::new();
            while !request.ends_with(b"}") && socket.read_buf(&mut request).await.unwrap() > 0 {}
            let request = String::from_utf8(request).unwrap();
            let body = r#"{"jsonrpc":"2.0","id":1,"result":{}}"#;
            if !request.contains(r#""crash""#) {
                let head = format!(
                    "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}",
                    body.len()
                );
                socket
                    .write_all(format!("{head}\r\n\r\n{body}").as_bytes())
                    .await
                    .unwrap();
                // Long enough for the connection to be put back as idle.
                tokio::time::sleep(std::time::Duration::from_millis(30)).await;
                socket.write_all(final_bytes.as_bytes()).await.unwrap();
            }
            log.lock().push(request);
        }
    });
    (url, closed)
}

#[tokio::test]
async fn a_closed_idle_connection_is_no_error_and_no_call_runs_twice() {
    for final_bytes in [
        "",
        "HTTP/1.1 408 Request Timeout\r\ncontent-length: 0\r\n\r\n",
    ] {
        let (mut env, (url, closed)) = (
            TestEnv::new(ALLOW_ALL).await,
            closing_server(final_bytes).await,
        );
        env.config["servers"]["s"]["url"] = json!(url);
        let gateway = env.start().await;
        let agent = env.agent(&gateway, json!({}));
        for count in 1..=10 {
            assert_eq!(agent.call_reason("t").await, "ok");
            eventually("the server to close", async || {
                (closed.lock().len() == count).then_some(())
            })
            .await;
        }
        let lost = agent.call("crash", json!({})).await.refusal();
        assert_eq!(
            json!([lost["reason"], lost["action"], lost["sent"]]),
            json!(["upstream_unavailable", "verify", true])
        );
        assert_eq!(closed.lock().len(), 11);
    }
}

#[tokio::test]
async fn http2_without_tls_works_on_both_sides() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["s"]["http2"] = json!(true);
    let gateway = env.start().await;
    let http = client_builder().http2_prior_knowledge().build().unwrap();
    let agent = Agent {
        http,
        ..env.agent(&gateway, json!({}))
    };
    let gate = env.upstream.stall_slow_calls();
    let slow = env.upstream.receive_slow_call(&agent, json!({})).await;
    let reasons = futures_util::future::join_all((0..100).map(|_| agent.call_reason("t"))).await;
    assert_eq!(reasons, ["ok"; 100]);
    // Only HTTP/2 carries the whole URL.
    assert_eq!(
        env.upstream.last().path,
        format!("{}/mcp", env.upstream.origin)
    );
    let events = env.upstream.stream_next();
    drop(
        agent
            .modern("tools/call", json!({ "name": "t" }))
            .stream()
            .await,
    );
    eventually("the stream to be reset", async || {
        events.is_closed().then_some(())
    })
    .await;
    drop(gate);
    assert_eq!(slow.await.unwrap().reason(), "ok");
}
