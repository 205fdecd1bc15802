//! An OTLP collector that decodes with the protocol's own generated types.

use std::sync::Arc;

use bytes::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, Span};
use parking_lot::Mutex;
use prost::Message;
use serde_json::Value;

use super::{GatewayProcess, TestEnv, eventually};

pub struct Collector {
    pub origin: String,
    exports: Arc<Mutex<Vec<Bytes>>>,
}

/// Starts a gateway that exports its spans to `endpoint` without delay.
pub async fn start_tracing(
    env: &TestEnv,
    endpoint: &str,
    variables: &[(&str, &str)],
) -> GatewayProcess {
    env.save();
    let mut command = env.command(&["run"]);
    command
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        .env("OTEL_BSP_SCHEDULE_DELAY", "20");
    command.envs(variables.iter().copied());
    GatewayProcess::start(command).await
}

impl Collector {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let collector = Self {
            origin: format!("http://{}", listener.local_addr().unwrap()),
            exports: Arc::default(),
        };
        let exports = collector.exports.clone();
        let receive = move |body: Bytes| async move { exports.lock().push(body) };
        let app = axum::Router::new().route("/v1/traces", axum::routing::post(receive));
        tokio::spawn(axum::serve(listener, app).into_future());
        collector
    }

    pub async fn start_with_gateway(env: &TestEnv) -> (Self, GatewayProcess) {
        let collector = Self::start().await;
        let gateway = start_tracing(env, &collector.origin, &[]).await;
        (collector, gateway)
    }

    /// Returns every export, undecoded. Protocol Buffers keep strings as they are.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.exports.lock().concat()).into_owned()
    }

    pub fn batches(&self) -> Vec<ResourceSpans> {
        let mut batches = Vec::new();
        for body in self.exports.lock().iter() {
            let export = ExportTraceServiceRequest::decode(body.clone()).unwrap();
            batches.extend(export.resource_spans);
        }
        batches
    }

    pub fn spans(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        for batch in self.batches() {
            for scope in batch.scope_spans {
                spans.extend(scope.spans);
            }
        }
        spans
    }

    /// Waits for the server span of call number `index`, counted from 0. Its client span ends first.
    pub async fn call(&self, index: usize) -> (Span, Option<Span>) {
        let nth = async || {
            self.spans()
                .into_iter()
                .filter(|span| span.kind() == SpanKind::Server)
                .nth(index)
        };
        let server = eventually("a server span", nth).await;
        let client = self
            .spans()
            .into_iter()
            .find(|span| span.parent_span_id == server.span_id);
        (server, client)
    }
}

pub fn attributes(pairs: &[KeyValue]) -> Value {
    let plain = |pair: &KeyValue| match pair.value.clone().and_then(|value| value.value) {
        Some(any_value::Value::StringValue(text)) => Value::from(text),
        Some(any_value::Value::IntValue(number)) => number.into(),
        other => format!("{other:?}").into(),
    };
    pairs
        .iter()
        .map(|pair| (pair.key.clone(), plain(pair)))
        .collect()
}
