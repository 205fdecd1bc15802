//! The demo servers over Streamable HTTP.

use mcp_pep_upstream_demo::{DemoIssuer, DemoServer, Domain, Trust};
use reqwest::Method;
use serde_json::json;

use crate::support::{
    Client, Deployment, Era, http_client, initialize, loopback, post, valid_claims,
};

#[tokio::test]
async fn sessions_share_data_and_servers_do_not() {
    let first = Deployment::start(Domain::Finance).await;
    let second = Deployment::start(Domain::Finance).await;
    let payer = Client::http(first.server.url(), &first.token(), Era::Legacy).await;
    let payment = payer
        .call("issue_payment", json!({ "supplier": "S", "amount": 5 }))
        .await;
    for era in [Era::Modern, Era::Legacy] {
        for (deployment, expected) in [(&first, json!([payment])), (&second, json!([]))] {
            let reader = Client::http(deployment.server.url(), &deployment.token(), era).await;
            assert_eq!(
                reader.call("list_payments", json!({})).await["payments"],
                expected
            );
        }
    }
}

#[tokio::test]
async fn a_legacy_session_has_a_stream_and_an_end() {
    let deployment = Deployment::start(Domain::Finance).await;
    let url = deployment.server.url();
    let token = deployment.token();
    let opened = initialize(url).bearer_auth(&token).send().await.unwrap();
    let send = |request: reqwest::RequestBuilder| {
        request
            .bearer_auth(&token)
            .header("mcp-session-id", &opened.headers()["mcp-session-id"])
            .send()
    };
    let initialized = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    assert_eq!(send(post(url, &initialized)).await.unwrap().status(), 202);

    let stream = send(http_client().get(url).header("accept", "text/event-stream"))
        .await
        .unwrap();
    assert_eq!(stream.status(), 200);
    assert_eq!(stream.headers()["content-type"], "text/event-stream");

    assert_eq!(
        send(http_client().request(Method::DELETE, url))
            .await
            .unwrap()
            .status(),
        202
    );
    let ping = json!({ "jsonrpc": "2.0", "id": 2, "method": "ping" });
    assert_eq!(send(post(url, &ping)).await.unwrap().status(), 404);
}

#[tokio::test]
async fn a_modern_request_needs_no_session() {
    let deployment = Deployment::start(Domain::Finance).await;
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let call = json!({
        "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "list_payments", "_meta": meta },
    });
    let answer = post(deployment.server.url(), &call)
        .bearer_auth(deployment.token())
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "tools/call")
        .header("mcp-name", "list_payments")
        .send()
        .await
        .unwrap();
    assert_eq!(answer.headers()["content-type"], "text/event-stream");
    assert!(!answer.headers().contains_key("mcp-session-id"));
    assert!(
        answer
            .text()
            .await
            .unwrap()
            .contains(r#""structuredContent":{"payments":[]}"#)
    );
}

#[tokio::test]
async fn answers_only_to_its_own_names_and_to_no_browser() {
    let issuer = DemoIssuer::start(loopback().await, Vec::new()).unwrap();
    let audience = "http://finance.test:8000/mcp";
    let trust = Trust {
        issuer: issuer.url().into(),
        jwks_url: format!("{}/jwks", issuer.url()),
        audience: audience.into(),
    };
    let server = DemoServer::start(Domain::Finance, loopback().await, trust).unwrap();
    let token = issuer.sign(&valid_claims(issuer.url(), audience)).unwrap();
    for (header, value, status) in [
        ("host", "localhost:1234", 200),
        ("host", "finance.test:8000", 200),
        ("host", "other.test", 403),
        ("origin", "http://other.test", 403),
    ] {
        let answer = initialize(server.url())
            .bearer_auth(&token)
            .header(header, value)
            .send()
            .await
            .unwrap();
        assert_eq!(answer.status(), status, "{header}: {value}");
    }
}

#[tokio::test]
async fn dropping_a_server_ends_its_streams_and_closes_its_port() {
    let deployment = Deployment::start(Domain::Finance).await;
    let url = deployment.server.url().to_owned();
    let token = deployment.token();
    let opened = initialize(&url).bearer_auth(&token).send().await.unwrap();
    let stream = http_client()
        .get(&url)
        .bearer_auth(&token)
        .header("accept", "text/event-stream")
        .header("mcp-session-id", &opened.headers()["mcp-session-id"])
        .send()
        .await
        .unwrap();
    assert_eq!(stream.status(), 200);
    drop(deployment);
    stream.text().await.unwrap();
    assert!(initialize(&url).send().await.is_err());
}
