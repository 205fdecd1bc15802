//! `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`, in either letter case.

use std::net::IpAddr;

use hyper_util::client::proxy::matcher::Matcher;
use url::{Host, Position, Url};

use super::{InvalidProxy, Proxy};

/// A variable that applies to a connection does not hold a proxy's URL.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the variable {name} cannot be used: {cause}")]
pub struct InvalidVariable {
    name: String,
    cause: InvalidProxy,
}

pub(super) fn proxy_for(url: &Url) -> Result<Option<Proxy>, InvalidVariable> {
    let own_variable = if url.scheme() == "https" {
        "HTTPS_PROXY"
    } else {
        "HTTP_PROXY"
    };
    let Some((name, value)) = variable(own_variable).or_else(|| variable("ALL_PROXY")) else {
        return Ok(None);
    };
    if is_this_machine(url) || variable("NO_PROXY").is_some_and(|(_, list)| is_listed(url, &list)) {
        return Ok(None);
    }
    Proxy::parse(&value)
        .map(Some)
        .map_err(|cause| InvalidVariable { name, cause })
}

/// Returns the name as it is spelled in the environment, and the value. An empty one counts as unset.
fn variable(name: &str) -> Option<(String, String)> {
    [name.to_owned(), name.to_lowercase()]
        .into_iter()
        .find_map(|name| {
            let value = std::env::var(&name).ok()?;
            (!value.trim().is_empty()).then_some((name, value))
        })
}

/// A proxy would take any of these hosts for itself.
fn is_this_machine(url: &Url) -> bool {
    let address = match url.host() {
        Some(Host::Domain(name)) => {
            return name.trim_end_matches('.').rsplit('.').next() == Some("localhost");
        }
        Some(Host::Ipv4(address)) => IpAddr::V4(address),
        Some(Host::Ipv6(address)) => address.to_canonical(),
        None => return false,
    };
    address.is_loopback() || address.is_unspecified()
}

/// The library reads the list as curl does. Go and Python also allow `*.example.com` and `host:port`,
/// so those entries are rewritten first.
fn is_listed(url: &Url, list: &str) -> bool {
    let own_port = format!(":{}", url.port_or_known_default().unwrap_or_default());
    let mut entries = Vec::new();
    for entry in list.split([',', ' ']) {
        let is_ipv6 = entry.matches(':').count() > 1 && !entry.starts_with('[');
        let host = match entry.strip_suffix(&own_port) {
            Some(host) if !is_ipv6 => host,
            _ => entry,
        };
        let host = host.strip_prefix("*.").unwrap_or(host);
        entries.push(host.trim_start_matches('[').trim_end_matches(']'));
    }
    let Ok(destination) = url[..Position::AfterPort].parse() else {
        return false;
    };
    // The matcher has no way to ask about the list alone, so it is given a stand-in for the proxy.
    let matcher = Matcher::builder()
        .all("http://proxy.invalid")
        .no(entries.join(","))
        .build_lossy();
    matcher.intercept(&destination).is_none()
}
