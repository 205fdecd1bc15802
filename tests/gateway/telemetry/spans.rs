use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use serde_json::{Value, json};

use crate::support::*;

const IN_META: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
const IN_HTTP: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

fn traceparent(trace: &[u8], span: &[u8]) -> String {
    format!("00-{}-{}-01", hex(trace), hex(span))
}

/// The upstream must find the same context, once, whether it reads `_meta` or HTTP.
#[track_caller]
fn assert_context(
    received: &ReceivedRequest,
    client: &Span,
    state: Option<&str>,
    baggage: Option<&str>,
) {
    let parent = traceparent(&client.trace_id, &client.span_id);
    for (name, expected) in [
        ("traceparent", Some(parent.as_str())),
        ("tracestate", state),
        ("baggage", baggage),
    ] {
        assert_eq!(
            received.json()["params"]["_meta"][name].as_str(),
            expected,
            "{name} in _meta"
        );
        let headers: Vec<_> = received
            .headers
            .get_all(name)
            .iter()
            .map(|value| value.to_str().unwrap())
            .collect();
        assert_eq!(headers, Vec::from_iter(expected), "{name} in HTTP");
    }
}

#[tokio::test]
async fn a_call_has_a_server_span_and_a_client_span_in_the_mcp_conventions() {
    let env = TestEnv::new(PAYMENTS).await;
    let (collector, gateway) = Collector::start_with_gateway(&env).await;
    env.agent(&gateway, json!({}))
        .call("issue_payment", json!({ "amount": 5 }))
        .await;
    let (server, client) = collector.call(0).await;
    let client = client.unwrap();
    let shared = json!({
        "mcp.method.name": "tools/call", "gen_ai.tool.name": "issue_payment", "gen_ai.operation.name": "execute_tool",
        "jsonrpc.request.id": "1", "mcp.protocol.version": MODERN, "network.transport": "tcp", "error.type": null,
    });
    for span in [&server, &client] {
        assert_eq!(span.name, "tools/call issue_payment");
        assert_has(&attributes(&span.attributes), shared.clone());
        assert_eq!(
            span.status.clone().unwrap_or_default().code(),
            StatusCode::Unset
        );
    }
    assert!(server.parent_span_id.is_empty());
    assert_eq!(
        (client.kind(), &client.trace_id),
        (SpanKind::Client, &server.trace_id)
    );
    assert_has(
        &attributes(&server.attributes),
        json!({ "mcp_pep.decision": "allow", "mcp_pep.rule": "pay" }),
    );
    assert_eq!(
        attributes(&client.attributes)["server.address"],
        "127.0.0.1"
    );
    assert_eq!(
        attributes(&collector.batches()[0].resource.as_ref().unwrap().attributes)["service.name"],
        "mcp-pep"
    );
    assert_context(&env.upstream.last(), &client, None, None);
}

#[tokio::test]
async fn the_parent_is_from_meta_else_from_http_and_the_upstream_is_our_child() {
    let env = TestEnv::new(ALLOW_ALL).await;
    let (collector, gateway) = Collector::start_with_gateway(&env).await;
    let agent = env.agent(&gateway, json!({}));
    let whole = json!({ "traceparent": IN_META, "tracestate": "m=1", "baggage": "from=meta" });
    let cases = [
        (whole.clone(), false, IN_META, Some("m=1"), "from=meta"),
        (whole, true, IN_META, Some("m=1"), "from=meta"),
        (
            json!({ "traceparent": IN_META }),
            true,
            IN_META,
            None,
            "from=http",
        ),
        (json!({}), true, IN_HTTP, Some("h=1"), "from=http"),
        (
            json!({ "traceparent": IN_META.to_uppercase() }),
            true,
            IN_HTTP,
            Some("h=1"),
            "from=http",
        ),
        (
            json!({ "traceparent": format!("{IN_META}-") }),
            true,
            IN_HTTP,
            Some("h=1"),
            "from=http",
        ),
        (
            json!({ "traceparent": IN_META.replace("-4bf", "-+bf") }),
            true,
            IN_HTTP,
            Some("h=1"),
            "from=http",
        ),
        (
            json!({ "traceparent": format!("{IN_META}-00") }),
            true,
            IN_HTTP,
            Some("h=1"),
            "from=http",
        ),
        (
            json!({ "traceparent": format!("00-{:032}-{:016}-01", 0, 1) }),
            true,
            IN_HTTP,
            Some("h=1"),
            "from=http",
        ),
    ];
    for (at, (meta, has_headers, parent, state, baggage)) in cases.into_iter().enumerate() {
        let mut request = agent.modern("tools/call", json!({ "name": "work", "_meta": meta }));
        if has_headers {
            request = request
                .header("traceparent", IN_HTTP)
                .header("tracestate", "h=1")
                .header("baggage", "from=http");
        }
        assert_eq!(request.fetch().await.reason(), "ok");
        let (server, client) = collector.call(at).await;
        assert_eq!(
            traceparent(&server.trace_id, &server.parent_span_id),
            parent,
            "case {at}"
        );
        assert_eq!(server.trace_state, state.unwrap_or_default());
        let links: Vec<_> = server
            .links
            .iter()
            .map(|link| traceparent(&link.trace_id, &link.span_id))
            .collect();
        assert_eq!(
            links,
            Vec::from_iter((has_headers && parent == IN_META).then_some(IN_HTTP))
        );
        assert_context(&env.upstream.last(), &client.unwrap(), state, Some(baggage));
    }
}

#[tokio::test]
async fn context_is_added_to_any_request_and_the_arguments_keep_their_bytes() {
    let env = TestEnv::new(ALLOW_ALL).await;
    let (collector, gateway) = Collector::start_with_gateway(&env).await;
    let arguments = r#"{ "n" : 1.50, "_meta": {"traceparent":"\u0041"} }"#;
    let call =
        format!(r#""method":"tools/call","params":{{"name":"work","arguments":{arguments}}}"#);
    let members = [
        r#""method":"ping""#,
        r#""method":"ping","params":{}"#,
        r#""method":"ping","params":{"_meta":{}}"#,
        &call,
    ];
    for (at, members) in members.into_iter().enumerate() {
        env.agent(&gateway, json!({}))
            .raw(format!(r#"{{"jsonrpc":"2.0","id":1,{members}}}"#))
            .fetch()
            .await;
        assert_context(
            &env.upstream.last(),
            &collector.call(at).await.1.unwrap(),
            None,
            None,
        );
    }
    assert_says(&env.upstream.last().body, &[arguments]);
}

#[tokio::test]
async fn failures_carry_the_conventions_error_type() {
    let env = TestEnv::new(PAYMENTS).await;
    let (collector, gateway) = Collector::start_with_gateway(&env).await;
    let agent = env.agent(&gateway, json!({}));
    let error = json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": -7, "message": "no" } });
    let tool_error = json!({ "jsonrpc": "2.0", "id": 1, "result": { "isError": true } });
    let told = |error: &str, code: Option<&str>, reason: Option<&str>| json!({ "error.type": error, "rpc.response.status_code": code, "mcp_pep.reason": reason });
    let cases = [
        (
            json!(2e6),
            200,
            Value::Null,
            told("-31403", Some("-31403"), Some("policy_denied")),
            None,
        ),
        (
            json!("5"),
            200,
            Value::Null,
            told("tool_error", None, Some("invalid_arguments")),
            None,
        ),
        (
            json!(5),
            200,
            error,
            told("-7", Some("-7"), None),
            Some("-7"),
        ),
        (
            json!(5),
            200,
            tool_error,
            told("tool_error", None, None),
            Some("tool_error"),
        ),
        (
            json!(5),
            401,
            Value::Null,
            told("-31502", Some("-31502"), Some("upstream_auth_failed")),
            Some("upstream_auth_failed"),
        ),
    ];
    for (at, (amount, status, response, expected, in_client)) in cases.into_iter().enumerate() {
        env.upstream
            .respond_with(move |_| reply(status, "application/json", response.to_string()));
        agent
            .call("issue_payment", json!({ "amount": amount }))
            .await;
        let (server, client) = collector.call(at).await;
        assert_has(&attributes(&server.attributes), expected);
        assert_eq!(server.status.unwrap().code(), StatusCode::Error);
        assert_eq!(
            client.map(|span| attributes(&span.attributes)["error.type"].clone()),
            in_client.map(Value::from)
        );
    }
    assert_has(
        &attributes(&collector.call(0).await.0.attributes),
        json!({ "mcp_pep.decision": "deny", "mcp_pep.rule": "ceiling" }),
    );
}

#[tokio::test]
async fn the_standard_variables_apply_and_the_last_spans_leave_at_shutdown() {
    let env = TestEnv::new(ALLOW_ALL).await;
    let collector = Collector::start().await;
    let variables = [
        ("OTEL_SERVICE_NAME", "edge"),
        ("OTEL_RESOURCE_ATTRIBUTES", "region=north"),
        ("OTEL_TRACES_SAMPLER", "parentbased_always_off"),
        ("OTEL_BSP_SCHEDULE_DELAY", "600000"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
    ];
    let mut gateway = start_tracing(&env, &collector.origin, &variables).await;
    gateway.wait_for_log("not grpc").await;
    let agent = env.agent(&gateway, json!({}));
    agent.call("unsampled", json!({})).await;
    assert!(
        env.upstream
            .last()
            .header("traceparent")
            .unwrap()
            .ends_with("-00")
    );
    agent
        .modern("tools/call", json!({ "name": "sampled" }))
        .header("traceparent", IN_HTTP)
        .fetch()
        .await;
    stop_cleanly(&mut gateway).await;
    assert_eq!(collector.call(0).await.0.name, "tools/call sampled");
    let resource = collector.batches()[0].resource.clone().unwrap();
    assert_has(
        &attributes(&resource.attributes),
        json!({ "service.name": "edge", "region": "north" }),
    );
}

#[tokio::test]
async fn with_tracing_off_context_passes_untouched_and_is_still_recorded() {
    let env = TestEnv::new(ALLOW_ALL).await;
    let collector = Collector::start().await;
    for off in [
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_TRACES_EXPORTER", "none"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", ""),
    ] {
        let mut gateway = start_tracing(&env, &collector.origin, &[off]).await;
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "ping", "params": { "_meta": { "traceparent": IN_META } } });
        env.agent(&gateway, json!({}))
            .raw(body.to_string())
            .header("traceparent", IN_HTTP)
            .fetch()
            .await;
        let received = env.upstream.last();
        assert_eq!(
            (received.header("traceparent"), &received.body),
            (
                Some(IN_HTTP),
                &merged(body, &json!({ "id": received.json()["id"] })).to_string()
            )
        );
        stop_cleanly(&mut gateway).await;
    }
    assert_eq!(collector.spans(), []);
    wait_for_records(&env, &["--trace", &IN_META[3..35]], 6).await;
}

#[tokio::test]
async fn calls_and_shutdown_go_on_while_the_collector_hangs() {
    let env = TestEnv::new(ALLOW_ALL).await;
    // No export ever ends, so a call that waited for one, or for room in the queue, would not end either.
    let variables = [
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "600000"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "8"),
    ];
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut gateway = start_tracing(
        &env,
        &format!("http://{}", silent.local_addr().unwrap()),
        &variables,
    )
    .await;
    let agent = env.agent(&gateway, json!({}));
    make_calls(&agent, 1).await;
    let _unanswered = tokio::time::timeout(TIMEOUT, silent.accept())
        .await
        .unwrap()
        .unwrap();
    make_calls(&agent, 50).await;
    stop_cleanly(&mut gateway).await;
}

#[tokio::test]
async fn a_dead_collector_is_logged_once_and_fails_no_call() {
    let env = TestEnv::new(ALLOW_ALL).await;
    // Bound but not listening, so that connections are refused and no other test takes the port.
    let dead = tokio::net::TcpSocket::new_v4().unwrap();
    dead.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let mut gateway =
        start_tracing(&env, &format!("http://{}", dead.local_addr().unwrap()), &[]).await;
    let agent = env.agent(&gateway, json!({}));
    make_calls(&agent, 1).await;
    gateway.wait_for_log("cannot export spans").await;
    make_calls(&agent, 20).await;
    stop_cleanly(&mut gateway).await;
    gateway.wait_for_log("\"stopped\"").await;
    assert_eq!(gateway.logged("cannot export spans").len(), 1);
}

#[tokio::test]
async fn trace_context_neither_replaces_a_credential_nor_copies_it() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.write("secret", "SECRET");
    env.config["servers"]["s"]["credential"] =
        json!({ "header": { "file": "secret", "name": "baggage" } });
    let (_collector, gateway) = Collector::start_with_gateway(&env).await;
    let agent = env.agent(&gateway, json!({}));
    for meta in [json!({}), json!({ "baggage": "mine=1" })] {
        let request = agent.modern("tools/call", json!({ "name": "work", "_meta": meta }));
        assert_eq!(request.fetch().await.reason(), "ok");
        let received = env.upstream.last();
        assert_eq!(received.header("baggage"), Some("SECRET"));
        assert!(!received.json().to_string().contains("SECRET"));
    }
}
