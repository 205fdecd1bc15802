//! How the variables that name the collector are read.

use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;

use crate::support::*;

const INSECURE: &str = "OTEL_EXPORTER_OTLP_INSECURE";
const TRACES_INSECURE: &str = "OTEL_EXPORTER_OTLP_TRACES_INSECURE";
const TRACES_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT";
/// The start of a TLS handshake.
const TLS: &[u8] = b"\x16\x03";

#[tokio::test]
async fn an_endpoint_without_a_scheme_uses_tls_unless_it_is_insecure() {
    let env = TestEnv::new(ALLOW_ALL).await;
    for (endpoint, variables, expected) in [
        ("HOST", vec![], TLS),
        ("HOST", vec![(INSECURE, "1")], TLS),
        (
            "HOST",
            vec![(INSECURE, "true"), (TRACES_INSECURE, "false")],
            TLS,
        ),
        ("https://HOST", vec![(INSECURE, "true")], TLS),
        ("HOST", vec![(INSECURE, "TRUE")], b"POST /v1/traces "),
        (
            "HOST/Otel/",
            vec![(TRACES_INSECURE, "true")],
            b"POST /Otel/v1/traces ",
        ),
        (
            "",
            vec![(TRACES_ENDPOINT, "HOST"), (INSECURE, "true")],
            b"POST / ",
        ),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let with_host = |(name, value)| {
            (
                name,
                if value == "HOST" {
                    host.as_str()
                } else {
                    value
                },
            )
        };
        let variables: Vec<_> = variables.into_iter().map(with_host).collect();
        let gateway = start_tracing(&env, &endpoint.replace("HOST", &host), &variables).await;
        env.agent(&gateway, json!({})).call("t", json!({})).await;

        let accepted = tokio::time::timeout(TIMEOUT, listener.accept()).await;
        let (mut socket, _) = accepted.unwrap().unwrap();
        let mut start = vec![0; expected.len()];
        socket.read_exact(&mut start).await.unwrap();
        assert_eq!(start, expected, "{endpoint} with {variables:?}");
    }
}

#[tokio::test]
async fn an_endpoint_that_is_no_url_turns_tracing_off_with_a_warning() {
    let env = TestEnv::new(ALLOW_ALL).await;
    for endpoint in ["user:synthetic@127.0.0.1:port", "unix:///synthetic"] {
        let gateway = start_tracing(&env, endpoint, &[]).await;
        gateway
            .wait_for_log("OTEL_EXPORTER_OTLP_ENDPOINT is not")
            .await;
        assert!(!gateway.log().contains("synthetic"));
        assert_eq!(env.agent(&gateway, json!({})).call_reason("t").await, "ok");
    }
}

#[tokio::test]
async fn an_http_collector_needs_no_ca_certificates() {
    let env = TestEnv::new(ALLOW_ALL).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let variables = [
        ("SSL_CERT_FILE", "/dev/null"),
        ("SSL_CERT_DIR", "/nonexistent"),
    ];
    let gateway = start_tracing(&env, &endpoint, &variables).await;
    env.agent(&gateway, json!({})).call("t", json!({})).await;

    let accepted = tokio::time::timeout(TIMEOUT, listener.accept()).await;
    let (mut socket, _) = accepted.unwrap().unwrap();
    let mut start = [0; 15];
    socket.read_exact(&mut start).await.unwrap();
    assert_eq!(&start, b"POST /v1/traces");
}
