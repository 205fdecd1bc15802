//! File paths for `under`, and hosts for `host_in`.

use std::num::NonZeroU16;

use url::{Host, Url};

/// No name in DNS is longer, even in Unicode. Converting a long one to Punycode is slow.
const MAX_AUTHORITY_BYTES: usize = 1024;

/// Whether a path has nothing that a server might decode, cut off or take for a slash.
pub(super) fn has_one_reading(path: &str) -> bool {
    let encodes = |escape: &[u8]| {
        path.as_bytes()
            .windows(3)
            .any(|window| window.eq_ignore_ascii_case(escape))
    };
    // A server that trims the path would read `/a/.. ` as `/a/..`.
    path.trim_end() == path
        && !path.contains(['\\', '\0'])
        && !encodes(b"%2e")
        && !encodes(b"%2f")
        && !encodes(b"%5c")
}

/// The segments of an absolute path, with `.` and `..` resolved by their spelling alone.
pub(crate) fn absolute_segments(path: &str) -> Option<Vec<&str>> {
    if !path.starts_with('/') || !has_one_reading(path) {
        return None;
    }
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => {
                segments.pop();
            }
            _ => segments.push(segment),
        }
    }
    Some(segments)
}

/// Where a URL leads.
pub(super) struct Destination {
    host: String,
    /// The port that the URL states, or else that of its scheme.
    port: u16,
}

/// The destination of an http or https URL that every URL library reads alike.
pub(super) fn destination_of(url: &str) -> Option<Destination> {
    let (scheme, rest) = url.split_once("://")?;
    let authority = rest.split(['/', '?', '#']).next()?;
    let is_web = scheme.eq_ignore_ascii_case("https") || scheme.eq_ignore_ascii_case("http");
    let is_plain = (1..=MAX_AUTHORITY_BYTES).contains(&authority.len())
        && !authority.contains(['@', '%', ' ', ';']);
    if !is_web || !is_plain || url.contains(|letter: char| letter == '\\' || letter.is_control()) {
        return None;
    }
    let url = Url::parse(url).ok()?;
    Some(Destination {
        host: canonical_host(url.host()?.to_owned()),
        port: url.port_or_known_default()?,
    })
}

/// An entry of `host_in`.
pub(crate) struct HostPattern {
    /// The host as [`destination_of`] spells it, with a leading dot for `*.`.
    host: String,
    port: Option<u16>,
}

impl HostPattern {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (text, port) = match text.rsplit_once(':') {
            // An IPv6 address takes a port only if it is in brackets.
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                let number = port.parse::<NonZeroU16>().ok();
                let number = number.filter(|number| number.to_string() == port)?;
                (host, Some(number.get()))
            }
            _ => (text, None),
        };
        let (dot, name) = match text.strip_prefix("*.") {
            Some(name) => (".", name),
            None => ("", text),
        };
        if name.contains('*') || name.starts_with('.') {
            return None;
        }
        let host = match name.parse() {
            Ok(address) => Host::Ipv6(address),
            Err(_) => Host::parse(name).ok()?,
        };
        Some(Self {
            host: format!("{dot}{}", canonical_host(host)),
            port,
        })
    }

    /// `None` if the result depends on port 0, which some clients replace by the scheme's own.
    pub(super) fn matches(&self, destination: &Destination) -> Option<bool> {
        let is_on_host = if self.host.starts_with('.') {
            destination.host.ends_with(&self.host)
        } else {
            destination.host == self.host
        };
        match self.port {
            Some(port) if is_on_host => (destination.port != 0).then_some(destination.port == port),
            _ => Some(is_on_host),
        }
    }
}

fn canonical_host(host: Host) -> String {
    match host {
        Host::Domain(name) => name.trim_end_matches('.').to_owned(),
        Host::Ipv4(address) => address.to_string(),
        Host::Ipv6(address) => address.to_canonical().to_string(),
    }
}
