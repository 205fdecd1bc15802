//! A browser's cookies, a server's challenge, trace context, and a proxy's response to `CONNECT`.

use std::sync::LazyLock;

use http::header::COOKIE;
use http::{HeaderMap, HeaderValue};
use mcp_pep_auth::outgoing::Proxy;
use mcp_pep_console::fuzzing::request_cookies;
use mcp_pep_proxy::fuzzing::parent_span;
use regex::Regex;
use tokio::runtime::{Builder, Runtime};

use crate::challenge::challenge_parameter;
use crate::tunnel;

/// Whatever other cookies a browser sends, they do not hide the console's.
pub fn check_browser_cookies(others: &[u8]) {
    let Ok(header) = HeaderValue::from_bytes(&[others, b"; __Host-ours=s1.AA"].concat()) else {
        return;
    };
    let headers = HeaderMap::from_iter([(COOKIE, header)]);
    let cookies = request_cookies(&headers, "__Host-");
    assert_eq!(cookies.last(), Some(&("ours", "s1.AA")));
}

/// Nothing inside a quoted value is taken for a parameter.
pub fn check_challenge(text: &str, scope: &str) {
    challenge_parameter(text, "scope");
    let realm = escaped(text);
    let scope = escaped(scope);
    let challenge = format!(r#"Bearer realm="{realm}", scope="{scope}""#);
    let found = challenge_parameter(&challenge, "scope");
    assert_eq!(found.unwrap_or_default(), scope);
}

fn escaped(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', r#"\""#)
}

/// A call joins only the trace that a well-formed header names.
pub fn check_trace_context(traceparent: &str, tracestate: &str) {
    static GRAMMAR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("^[0-9a-f]{2}-([0-9a-f]{32}-[0-9a-f]{16})-[0-9a-f]{2}($|-)").unwrap()
    });
    if let Some(ids) = parent_span(traceparent, tracestate) {
        assert_eq!(ids, GRAMMAR.captures(traceparent).unwrap()[1]);
    }
}

/// The reader stops at the end of a head, so that it takes nothing from the tunnel.
pub fn check_proxy_response(response: &[u8]) {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().build().unwrap());
    let proxy = Proxy::parse("proxy.test:3128").unwrap();
    let mut unread = response;
    let mut stream = tokio::io::join(&mut unread, tokio::io::sink());
    let Ok(status) = RUNTIME.block_on(tunnel::open(&mut stream, &proxy, "server.test:443")) else {
        return;
    };
    assert!(!status.is_informational());
    let head = &response[..response.len() - unread.len()];
    let mut lines = head.split_inclusive(|byte| *byte == b'\n');
    assert!(lines.next_back().unwrap().trim_ascii().is_empty());
    assert!(!lines.next_back().unwrap().trim_ascii().is_empty());
}
