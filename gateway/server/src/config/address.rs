//! Socket addresses and URLs in the configuration.

use std::net::{SocketAddr, ToSocketAddrs};

use mcp_pep_auth::issuer::is_loopback;
use mcp_pep_policy::yaml::{Node, Problem};
use url::{Position, Url};

pub(super) fn socket_address(node: &Node<'_>) -> Result<SocketAddr, Problem> {
    let text = node.text()?;
    if let Ok(address) = text.parse() {
        return Ok(address);
    }
    if text.starts_with("localhost:")
        && let Ok(addresses) = text.to_socket_addrs()
        && let Some(address) = addresses.min()
    {
        return Ok(address);
    }
    Err(node
        .problem("expected an IP address and a port")
        .hint("write 127.0.0.1:8080, or 0.0.0.0:8080 for all interfaces"))
}

pub(super) fn web_url(node: &Node<'_>) -> Result<Url, Problem> {
    let url = Url::parse(node.text()?)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let url =
        url.ok_or_else(|| node.problem("expected a URL that starts with http:// or https://"))?;
    if !url.username().is_empty()
        || url.password().is_some()
        || url.fragment().is_some()
        || url.as_str().contains('*')
    {
        return Err(node.problem("this URL may not hold a user name, a password, a `#` or a `*`"));
    }
    Ok(url)
}

/// A URL to which secrets go, or from which keys come.
pub(super) fn secure_url(node: &Node<'_>, allow_http: bool) -> Result<Url, Problem> {
    match web_url(node)? {
        url if url.scheme() == "https" || allow_http || is_loopback(&url) => Ok(url),
        _ => Err(node
            .problem("anyone who can read or alter plain HTTP traffic could steal or forge tokens")
            .hint("use https, or set `allow_http: true` here")),
    }
}

/// A web page's origin, or that of an extension or an application, which has a scheme of its own.
pub(super) fn origin(node: &Node<'_>) -> Result<String, Problem> {
    let problem = |message| {
        node.problem(message)
            .hint("write it as https://app.example.com or chrome-extension://ID")
    };
    // This also keeps out `null` and `file://`, which any page can send.
    let url = Url::parse(node.text()?)
        .ok()
        .filter(|url| url.has_host() && url.scheme() != "file")
        .ok_or_else(|| problem("an origin is a scheme, `://` and a host"))?;
    if url.as_str().contains('*') {
        return Err(problem("an origin has no wildcard"));
    }
    if !url.username().is_empty() || url.password().is_some() || url.fragment().is_some() {
        return Err(problem("an origin has no user name, password or `#`"));
    }
    if !matches!(url.path(), "" | "/") {
        return Err(problem("an origin has no path"));
    }
    Ok(url[..Position::AfterPort].to_owned())
}
