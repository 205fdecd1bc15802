//! File paths for `under`, and hosts for `host_in`.

use url::{Host, Url};

/// The segments of an absolute path, with `.` and `..` resolved by their spelling alone.
pub(crate) fn folder(path: &str) -> Option<Vec<&str>> {
    let encodes = |escape: &[u8]| {
        path.as_bytes()
            .windows(3)
            .any(|window| window.eq_ignore_ascii_case(escape))
    };
    if !path.starts_with('/')
        || path.contains(['\\', '\0'])
        || encodes(b"%2e")
        || encodes(b"%2f")
        || encodes(b"%5c")
    {
        return None;
    }
    // A server that trims the path would read `/a/.. ` as `/a/..`.
    if path.trim_end() != path {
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

/// The host of an http or https URL that every URL library reads alike.
pub(super) fn host_of(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    let authority = rest.split(['/', '?', '#']).next()?;
    let is_web = scheme.eq_ignore_ascii_case("https") || scheme.eq_ignore_ascii_case("http");
    let is_plain = !authority.is_empty() && !authority.contains(['@', '%', ' ', ';']);
    if !is_web || !is_plain || url.contains(|letter: char| letter == '\\' || letter.is_control()) {
        return None;
    }
    Some(canonical_host(Url::parse(url).ok()?.host()?.to_owned()))
}

/// An entry of `host_in`, spelled as [`host_of`] would, with a leading dot for `*.`.
pub(crate) fn host_pattern(text: &str) -> Option<String> {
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
    Some(format!("{dot}{}", canonical_host(host)))
}

pub(super) fn host_matches(host: &str, pattern: &str) -> bool {
    if pattern.starts_with('.') {
        host.ends_with(pattern)
    } else {
        host == pattern
    }
}

fn canonical_host(host: Host) -> String {
    match host {
        Host::Domain(name) => name.trim_end_matches('.').to_owned(),
        Host::Ipv4(address) => address.to_string(),
        Host::Ipv6(address) => address.to_canonical().to_string(),
    }
}
