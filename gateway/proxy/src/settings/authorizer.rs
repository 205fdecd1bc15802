//! One outside decision point.

use std::time::Duration;

use http::HeaderMap;
use mcp_pep_auth::oauth::HttpClient;
use url::Url;

/// The servers whose policies name an authorizer share it, and so its connections.
pub struct Authorizer {
    pub name: String,
    /// Its Access Evaluation endpoint.
    pub url: Url,
    pub timeout: Duration,
    pub headers: HeaderMap,
    /// Further members of each request's `context`, each as `"key":value` in JSON.
    pub context: Vec<String>,
    pub client: HttpClient,
}

impl Authorizer {
    /// The members of `context` that the gateway sets itself.
    pub const OWN_CONTEXT_KEYS: [&str; 2] = ["agent", "time"];
}
