//! The collector's URL, from the variables of the OpenTelemetry exporter specification.

use url::Url;

const TRACES_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT";
const BASE_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

/// A variable's value. The specification counts an empty one as unset.
pub(super) fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The URL to which spans are sent, if a variable names one. The error is the name of a variable
/// that holds no http or https URL.
pub(super) fn traces_url() -> Result<Option<Url>, &'static str> {
    if let Some(endpoint) = variable(TRACES_ENDPOINT) {
        return parse(&endpoint).map(Some).ok_or(TRACES_ENDPOINT);
    }
    let Some(endpoint) = variable(BASE_ENDPOINT) else {
        return Ok(None);
    };
    let mut url = parse(&endpoint).ok_or(BASE_ENDPOINT)?;
    url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
    Ok(Some(url))
}

/// An endpoint with no scheme uses TLS, unless the `insecure` option is set. The specification
/// gives this rule for gRPC, and has none for HTTP.
fn parse(endpoint: &str) -> Option<Url> {
    let url = if endpoint.contains("://") {
        Url::parse(endpoint).ok()?
    } else {
        let scheme = if is_insecure() { "http" } else { "https" };
        Url::parse(&format!("{scheme}://{endpoint}")).ok()?
    };
    let is_path_only = endpoint.starts_with('/');
    (matches!(url.scheme(), "http" | "https") && !is_path_only).then_some(url)
}

fn is_insecure() -> bool {
    variable("OTEL_EXPORTER_OTLP_TRACES_INSECURE")
        .or_else(|| variable("OTEL_EXPORTER_OTLP_INSECURE"))
        .is_some_and(|value| value.eq_ignore_ascii_case("true"))
}
