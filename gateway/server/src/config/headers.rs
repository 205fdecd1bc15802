//! The settings that name or give HTTP headers for the gateway's own requests.

use http::header::HOST;
use http::uri::Authority;
use http::{HeaderMap, HeaderName, HeaderValue};
use mcp_pep_policy::yaml::{Fields, Node, Problem};

/// The gateway writes these itself, or they belong to one connection.
const RESERVED_HEADERS: [&str; 14] = [
    "accept",
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "keep-alive",
    "last-event-id",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-request-timeout-ms",
];

/// Reads `headers`.
pub(super) fn read(fields: &Fields<'_, '_>) -> Result<HeaderMap, Problem> {
    let mut headers = HeaderMap::new();
    for (name, value) in fields.read("headers", Node::entries)?.unwrap_or_default() {
        let text = HeaderValue::from_str(value.text()?.trim());
        let mut text = text.map_err(|_| value.problem("a header's value is one line of text"))?;
        text.set_sensitive(true);
        let name = header_name(name, &[])?;
        if name == HOST && !is_host_and_port(&text) {
            return Err(value.problem("`Host` is a host's name or address, with or without a port"));
        }
        headers.append(name, text);
    }
    Ok(headers)
}

fn is_host_and_port(value: &HeaderValue) -> bool {
    Authority::try_from(value.as_bytes()).is_ok_and(|authority| !authority.as_str().contains('@'))
}

pub(super) fn header_name(node: &Node<'_>, forbidden: &[&str]) -> Result<HeaderName, Problem> {
    let name: HeaderName = node
        .text()?
        .parse()
        .map_err(|_| node.problem("this is not a header's name"))?;
    if forbidden.contains(&name.as_str()) {
        return Err(node.problem(format!("the caller's `{name}` never goes upstream")));
    }
    if RESERVED_HEADERS.contains(&name.as_str()) || name.as_str().starts_with("mcp-") {
        return Err(node.problem(format!("the gateway sets `{name}` itself")));
    }
    Ok(name)
}

/// Reads `prefix`, which goes before a secret in the header `name`.
pub(super) fn header_prefix(fields: &Fields<'_, '_>, name: &HeaderName) -> Result<String, Problem> {
    let default = if name == http::header::AUTHORIZATION {
        "Bearer "
    } else {
        ""
    };
    let Some(node) = fields.find("prefix")? else {
        return Ok(default.to_owned());
    };
    let prefix = node.text()?;
    if HeaderValue::from_str(prefix).is_err() {
        return Err(node.problem("a header's prefix is one line of text"));
    }
    Ok(prefix.to_owned())
}
