//! The cookies of one session at an upstream, such as a load balancer's.
//!
//! They only ever go back to the URL that set them, so `Domain`, `Path` and `Secure` are not read.

use http::header::COOKIE;
use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;

/// A sealed session id is a third longer than this. It must still pass an ingress, and nginx allows
/// 4 KiB for all the headers of a response.
const MAX_BYTES: usize = 2048;
const SEPARATOR: &str = "; ";

/// Each cookie as `name=value`.
#[derive(Default)]
pub(crate) struct Cookies(Vec<String>);

impl Cookies {
    /// Applies a response's `Set-Cookie` headers. `server` is for the log.
    pub(crate) fn update<'a>(
        &mut self,
        set_cookies: impl IntoIterator<Item = &'a HeaderValue>,
        server: &str,
    ) {
        for set_cookie in set_cookies {
            let mut parts = set_cookie.to_str().unwrap_or_default().split(';');
            let Some((name, value)) = parts.next().and_then(name_and_value) else {
                continue;
            };
            self.0.retain(|cookie| name_of(cookie) != name);
            if name.is_empty() || is_expired(parts) {
                continue;
            }
            let cookie = format!("{name}={value}");
            if self.size() + cookie.len() > MAX_BYTES {
                tracing::warn!(
                    server,
                    limit = MAX_BYTES,
                    "a cookie is dropped, because a session's cookies have too many bytes"
                );
                continue;
            }
            self.0.push(cookie);
        }
    }

    fn size(&self) -> usize {
        self.0
            .iter()
            .map(|cookie| cookie.len() + SEPARATOR.len())
            .sum()
    }

    /// The value of a `Cookie` header, if there is any cookie.
    pub(crate) fn header(&self) -> Option<HeaderValue> {
        if self.0.is_empty() {
            return None;
        }
        let mut value = HeaderValue::try_from(self.0.join(SEPARATOR)).ok()?;
        value.set_sensitive(true);
        Some(value)
    }
}

/// Sets a header from the configuration, replacing any other of its name. A `Cookie` replaces only
/// the session's cookies of the same names.
pub(crate) fn set_header(headers: &mut HeaderMap, name: &HeaderName, value: HeaderValue) {
    if let Some(of_session) = headers.insert(name, value)
        && name == COOKIE
        && let Some(both) = headers.get(COOKIE).and_then(|own| merged(own, &of_session))
    {
        headers.insert(COOKIE, both);
    }
}

fn merged(configured: &HeaderValue, of_session: &HeaderValue) -> Option<HeaderValue> {
    let configured = configured.to_str().ok()?;
    let mut all = vec![configured.to_owned()];
    for cookie in of_session.to_str().ok()?.split(SEPARATOR) {
        if !configured
            .split(';')
            .any(|own| name_of(own) == name_of(cookie))
        {
            all.push(cookie.to_owned());
        }
    }
    Cookies(all).header()
}

fn name_and_value(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once('=')?;
    Some((name.trim(), value.trim()))
}

fn name_of(cookie: &str) -> &str {
    name_and_value(cookie).map_or("", |(name, _)| name)
}

/// A server deletes a cookie by setting it as expired. `Max-Age` outranks `Expires` (RFC 6265, 5.3).
fn is_expired<'a>(attributes: impl Iterator<Item = &'a str>) -> bool {
    let mut is_past = false;
    for (name, value) in attributes.filter_map(name_and_value) {
        if name.eq_ignore_ascii_case("max-age")
            && let Ok(seconds) = value.parse::<i64>()
        {
            return seconds <= 0;
        }
        if name.eq_ignore_ascii_case("expires") {
            is_past = DateTimeParser::new()
                .relaxed_weekday(true)
                .parse_timestamp(value.replace('-', " "))
                .is_ok_and(|time| time <= Timestamp::now());
        }
    }
    is_past
}
