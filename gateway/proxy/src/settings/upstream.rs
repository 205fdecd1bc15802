//! Where a server is: at a URL, or behind a command.

use std::path::PathBuf;
use std::time::Duration;

use http::HeaderMap;
use mcp_pep_auth::outgoing::ProxySetting;
use mcp_pep_auth::tls::ClientTls;
use url::Url;

pub enum UpstreamConfig {
    Http(HttpUpstream),
    Stdio(StdioUpstream),
    /// The gateway itself answers, for an endpoint of several servers.
    Gateway,
}

#[derive(Clone)]
pub struct HttpUpstream {
    pub url: Url,
    pub headers: HeaderMap,
    pub tls: ClientTls,
    pub proxy: ProxySetting,
    /// `None` leaves it to TLS negotiation.
    pub http2: Option<bool>,
    /// Whether the gateway's own ids for requests are numbers, and not strings.
    pub takes_integer_ids: bool,
    pub idle_timeout: Duration,
    /// The silence after which an HTTP/2 connection is pinged, and then the wait for the answer.
    pub ping_interval: Duration,
}

#[derive(Clone, PartialEq, Eq)]
pub struct StdioUpstream {
    pub program: String,
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub folder: PathBuf,
    pub is_confined: bool,
    pub shows_stderr: bool,
    pub max: usize,
    pub per_caller: usize,
    pub idle: Duration,
    /// Whether one process serves all callers.
    pub is_shared: bool,
    pub line_limit: usize,
}

impl UpstreamConfig {
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Stdio(stdio) if stdio.is_shared)
    }

    /// Whether `other` leads to the same server.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Http(ours), Self::Http(theirs)) => {
                ours.url == theirs.url && ours.headers == theirs.headers
            }
            (Self::Stdio(ours), Self::Stdio(theirs)) => ours == theirs,
            _ => false,
        }
    }
}
