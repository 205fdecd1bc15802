//! Sending spans to a collector.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mcp_pep_auth::outgoing::ProxySetting;
use opentelemetry::trace::TracerProvider;
use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp::{ExporterBuildError, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{self, SdkTracer, SdkTracerProvider, SpanData};

use super::endpoint;
use super::export_client::ExportClient;

pub(crate) struct Tracing {
    provider: SdkTracerProvider,
    pub(crate) tracer: SdkTracer,
}

impl Tracing {
    /// Tracing is on when the standard variables name a collector. Spans leave from a thread of
    /// their own, and are dropped when its queue is full.
    pub(crate) fn from_environment(
        proxy: &ProxySetting,
    ) -> Result<Option<Self>, ExporterBuildError> {
        let url = endpoint::traces_url();
        let has_endpoint = url != Ok(None);
        if !is_enabled(has_endpoint) {
            return Ok(None);
        }
        let url = match url {
            Ok(url) => url,
            Err(name) => {
                // The value is not shown, since it may hold a password.
                tracing::warn!("{name} is not an http or https URL, so no spans are exported");
                return Ok(None);
            }
        };
        warn_of_other_protocol();
        let mut builder = SpanExporter::builder()
            .with_http()
            .with_http_client(ExportClient::new(proxy, url.as_ref())?);
        if let Some(url) = url {
            builder = builder.with_endpoint(url);
        }
        let exporter = builder.build()?;
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(LoggingExporter {
                exporter,
                is_failing: false.into(),
            })
            .with_resource(resource())
            .build();
        Ok(Some(Self {
            tracer: provider.tracer("mcp-pep"),
            provider,
        }))
    }

    pub(crate) fn flush_and_stop(&self) {
        self.provider
            .shutdown_with_timeout(Duration::from_secs(2))
            .ok();
    }
}

fn lowercase_variable(name: &str) -> Option<String> {
    endpoint::variable(name).map(|value| value.to_lowercase())
}

fn is_enabled(has_endpoint: bool) -> bool {
    if lowercase_variable("OTEL_SDK_DISABLED").as_deref() == Some("true") {
        return false;
    }
    match lowercase_variable("OTEL_TRACES_EXPORTER") {
        Some(exporters) => exporters.contains("otlp"),
        None => has_endpoint,
    }
}

fn warn_of_other_protocol() {
    let protocol = lowercase_variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL")
        .or(lowercase_variable("OTEL_EXPORTER_OTLP_PROTOCOL"));
    if let Some(protocol) = protocol.filter(|protocol| protocol != "http/protobuf") {
        tracing::warn!(
            "spans are sent as http/protobuf, not {protocol}; name the collector's HTTP port, usually 4318"
        );
    }
}

/// Describes the gateway to the collector. The standard variables may give it another name.
fn resource() -> Resource {
    let mut resource = Resource::builder()
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let detected = Resource::builder()
        .build()
        .get(&Key::from_static_str("service.name"));
    if detected.is_none_or(|name| name.as_str().starts_with("unknown_service")) {
        resource = resource.with_service_name("mcp-pep");
    }
    resource.build()
}

/// Says in the log when exports start to fail and when they work again, which the SDK does not.
#[derive(Debug)]
struct LoggingExporter {
    exporter: SpanExporter,
    is_failing: AtomicBool,
}

impl trace::SpanExporter for LoggingExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.exporter.export(batch).await;
        let was_failing = self.is_failing.swap(result.is_err(), Ordering::Relaxed);
        match (was_failing, &result) {
            (false, Err(error)) => {
                tracing::warn!(%error, "cannot export spans; they are dropped until that works")
            }
            (true, Ok(())) => tracing::info!("spans are exported again"),
            _ => {}
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
