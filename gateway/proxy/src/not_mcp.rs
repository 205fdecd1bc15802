//! An HTTP answer that is not MCP, as a firewall, a load balancer or a proxy gives.

use std::fmt;

use http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, StatusCode};
use mcp_pep_common::text::truncated;

/// What the caller is told of such an answer. None of the answer's own text is in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NotMcp {
    pub(crate) kind: NotMcpKind,
    pub(crate) status: StatusCode,
    /// Whether the server may have run the call.
    pub(crate) sent: bool,
    pub(crate) retry_after_seconds: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NotMcpKind {
    HtmlPage,
    Redirect,
    Compressed,
    /// The gateway's own outgoing proxy refused.
    Proxy,
    Other,
}

impl NotMcp {
    /// Describes an answer that came from the server's address.
    pub(crate) fn of(status: StatusCode, headers: &HeaderMap) -> Self {
        let kind = if status.is_redirection() {
            NotMcpKind::Redirect
        } else if is_html(headers) {
            NotMcpKind::HtmlPage
        } else if is_compressed(headers) {
            NotMcpKind::Compressed
        } else {
            NotMcpKind::Other
        };
        let retry_after = headers.get(RETRY_AFTER);
        Self {
            kind,
            status,
            // Only these two redirects say that the call did not run.
            sent: status != StatusCode::TEMPORARY_REDIRECT
                && status != StatusCode::PERMANENT_REDIRECT,
            retry_after_seconds: retry_after.and_then(|value| value.to_str().ok()?.parse().ok()),
        }
    }

    pub(crate) fn from_proxy(status: StatusCode) -> Self {
        Self {
            kind: NotMcpKind::Proxy,
            status,
            sent: false,
            retry_after_seconds: None,
        }
    }

    /// Logs the answer. `answered_by`, its `Server` header, often names the firewall or the balancer.
    pub(crate) fn log(&self, server: &str, answered_by: Option<&HeaderValue>) {
        let answered_by = answered_by
            .and_then(|name| name.to_str().ok())
            .map(truncated);
        tracing::warn!(
            server,
            cause = self.to_string(),
            answered_by = answered_by.as_deref(),
            "the upstream's answer is not MCP"
        );
    }
}

impl fmt::Display for NotMcp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = self.status.as_u16();
        match self.kind {
            NotMcpKind::HtmlPage => write!(
                out,
                "The server's address answered HTTP {status} with an HTML page instead of MCP, \
                 as a firewall, a load balancer or a sign-in page does"
            ),
            NotMcpKind::Redirect => write!(
                out,
                "The server's address answered HTTP {status}, a redirect that the gateway does not \
                 follow, so an operator must set `url` to where the server is"
            ),
            NotMcpKind::Compressed => write!(
                out,
                "The server's address answered HTTP {status} with a compressed body, although the \
                 gateway asked for none, so an operator must turn compression off there"
            ),
            NotMcpKind::Proxy => write!(
                out,
                "The gateway's proxy for this server answered HTTP {status}"
            ),
            NotMcpKind::Other => write!(
                out,
                "The server's address answered HTTP {status} with no MCP message"
            ),
        }
    }
}

/// Clients ignore a coding that they do not know, such as the `UTF-8` that some servers put there.
/// The header itself is never relayed.
pub(crate) fn is_compressed(headers: &HeaderMap) -> bool {
    const CODINGS: [&str; 6] = ["gzip", "x-gzip", "deflate", "br", "zstd", "compress"];
    let values = headers.get_all(CONTENT_ENCODING).iter();
    values
        .flat_map(|value| value.to_str().unwrap_or_default().split(','))
        .any(|coding| {
            CODINGS
                .iter()
                .any(|known| known.eq_ignore_ascii_case(coding.trim()))
        })
}

pub(crate) fn is_html(headers: &HeaderMap) -> bool {
    const HTML: &[u8] = b"text/html";
    headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.as_bytes().get(..HTML.len()))
        .is_some_and(|start| start.eq_ignore_ascii_case(HTML))
}
