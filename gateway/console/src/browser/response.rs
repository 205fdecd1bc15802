//! The headers of a response to a browser: redirects, cookies and the security headers.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{CONTENT_SECURITY_POLICY, LOCATION, SET_COOKIE};
use http::{HeaderValue, Response, StatusCode};
use mcp_pep_common::encoding::sha256;
use mcp_pep_common::net::Body;

use super::layout::{SCRIPT, STYLE};
use crate::error::ConsoleError;

pub(super) type PageResult = Result<Response<Body>, ConsoleError>;

/// The Content Security Policy. It allows the one style sheet and the one script, by their hashes,
/// and the inline icon.
static CSP: LazyLock<HeaderValue> = LazyLock::new(|| content_policy("form-action 'self'; "));
/// The same without `form-action`. Browsers apply that to every redirect which follows a form, and
/// a provider's redirects are unknown.
static CSP_OF_FLOWS: LazyLock<HeaderValue> = LazyLock::new(|| content_policy(""));

fn content_policy(form_action: &str) -> HeaderValue {
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; connect-src 'self'; img-src data:; {form_action}base-uri 'none'; frame-ancestors 'none'",
        STANDARD.encode(sha256(STYLE)),
        STANDARD.encode(sha256(SCRIPT))
    );
    policy
        .try_into()
        .unwrap_or(HeaderValue::from_static("default-src 'none'"))
}

pub(super) fn no_such_page() -> ConsoleError {
    ConsoleError::not_found("The console has no such page.")
}

pub(super) fn redirect(url: &str) -> PageResult {
    let redirect = Response::builder()
        .status(StatusCode::SEE_OTHER)
        .header(LOCATION, url)
        .body(Body::default());
    redirect.map_err(|_| {
        ConsoleError::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "The next page has no valid address.",
        )
    })
}

/// Adds the headers that every page has. `leads_elsewhere` is for the pages of a sign-in or a
/// connection, which end at another site.
pub(super) fn with_security_headers(
    mut response: Response<Body>,
    leads_elsewhere: bool,
) -> Response<Body> {
    let headers = response.headers_mut();
    if leads_elsewhere {
        // A client on the web opens these in a pop-up, which must be able to report back to it.
        headers.insert(CONTENT_SECURITY_POLICY, CSP_OF_FLOWS.clone());
    } else {
        headers.insert(CONTENT_SECURITY_POLICY, CSP.clone());
        headers.insert(
            "cross-origin-opener-policy",
            HeaderValue::from_static("same-origin"),
        );
    }
    for (name, value) in [
        ("cache-control", "no-store"),
        ("x-frame-options", "DENY"),
        ("x-content-type-options", "nosniff"),
        // Under `no-referrer`, browsers send `Origin: null` with the console's own forms.
        ("referrer-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}

pub(super) fn with_cookies(
    mut response: Response<Body>,
    cookies: impl IntoIterator<Item = String>,
) -> Response<Body> {
    for cookie in cookies {
        if let Ok(value) = HeaderValue::try_from(cookie) {
            response.headers_mut().append(SET_COOKIE, value);
        }
    }
    response
}
