//! The HTTP client that carries spans. The exporter's own would know nothing of `proxy`, and would
//! apply the proxy variables to loopback.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header};
use mcp_pep_auth::outgoing::{ProxySetting, USER_AGENT};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{
    ExporterBuildError, OTEL_EXPORTER_OTLP_TIMEOUT, OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT,
    OTEL_EXPORTER_OTLP_TRACES_TIMEOUT,
};
use reqwest::blocking::Client;
use url::Url;

#[derive(Debug)]
pub(super) struct ExportClient {
    client: Client,
    proxy: ProxySetting,
}

impl ExportClient {
    /// Without a `collector`, the exporter uses its default URL, which is plain HTTP.
    pub(super) fn new(
        proxy: &ProxySetting,
        collector: Option<&Url>,
    ) -> Result<Self, ExporterBuildError> {
        let builder = || {
            Client::builder()
                .proxy(proxy.for_reqwest())
                .user_agent(USER_AGENT)
                .timeout(timeout())
        };
        let is_plain_http = collector.is_none_or(|url| url.scheme() == "http");
        let build = || match builder().build() {
            // Building fails on a host with no CA certificates, which plain HTTP does not need.
            Err(_) if is_plain_http => builder().tls_certs_only([]).build(),
            built => built,
        };
        // A blocking client cannot be built on a thread of the async runtime.
        let client = std::thread::scope(|scope| scope.spawn(build).join())
            .map_err(|_| ExporterBuildError::InternalFailure("no HTTP client".into()))?
            .map_err(|error| ExporterBuildError::InternalFailure(error.to_string()))?;
        Ok(Self {
            client,
            proxy: proxy.clone(),
        })
    }
}

fn timeout() -> Duration {
    [
        OTEL_EXPORTER_OTLP_TRACES_TIMEOUT,
        OTEL_EXPORTER_OTLP_TIMEOUT,
    ]
    .into_iter()
    .find_map(|name| std::env::var(name).ok()?.parse().ok())
    .map_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Duration::from_millis)
}

#[async_trait::async_trait]
impl HttpClient for ExportClient {
    async fn send_bytes(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        prepend_user_agent(&mut request)?;
        let url = Url::parse(&request.uri().to_string())?;
        let proxy = self
            .proxy
            .proxy_for(&url)
            .map_err(|error| logged(error.to_string()))?;
        let result = self.client.send_bytes(request).await;
        match (proxy, result) {
            (Some(proxy), Err(error)) => Err(logged(proxy.describe_failure(&*without_url(error)))),
            (Some(proxy), Ok(response))
                if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED =>
            {
                Err(logged(proxy.describe_refusal(response.status())))
            }
            (_, result) => result,
        }
    }
}

/// The OTLP specification lets a product put its name before the exporter's.
fn prepend_user_agent(request: &mut Request<Bytes>) -> Result<(), HttpError> {
    let headers = request.headers_mut();
    let exporter = headers.get(header::USER_AGENT).map(HeaderValue::as_bytes);
    let both = [USER_AGENT.as_bytes(), b" ", exporter.unwrap_or_default()].concat();
    headers.insert(
        header::USER_AGENT,
        HeaderValue::from_bytes(both.trim_ascii_end())?,
    );
    Ok(())
}

/// Takes the URL out of an error, since a collector's URL may hold a key.
fn without_url(error: HttpError) -> HttpError {
    match error.downcast::<reqwest::Error>() {
        Ok(error) => error.without_url().into(),
        Err(other) => other,
    }
}

/// The exporter reports any error of its client as a network error, with no cause.
fn logged(cause: String) -> HttpError {
    tracing::warn!(cause, "spans did not pass the proxy");
    cause.into()
}
