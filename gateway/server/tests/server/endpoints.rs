//! `endpoints:`, and what a wrong one is told.

use crate::support::{ISSUERS, load};

/// A `gateway.yaml` with these endpoints, and the servers `a`, `b.c` and `b-c`.
fn with_endpoints(endpoints: &str) -> String {
    let server = "{ url: 'http://a.example/mcp', policy: { rules: [] } }";
    format!(
        "{ISSUERS}\nservers: {{ a: {server}, b.c: {server}, b-c: {server} }}\nendpoints: {{ {endpoints} }}\n"
    )
}

#[test]
fn a_wrong_endpoint_is_an_error_that_names_the_cause() {
    for (endpoints, expected) in [
        ("all: {}", "servers"),
        ("all: { servers: [] }", "no server"),
        ("all: { servers: [nope] }", "unknown server `nope`"),
        ("all: { servers: [a, a] }", "named twice"),
        ("all: { servers: [a], polcy: x }", "unknown key `polcy`"),
        ("a: { servers: [a] }", "a server has this name too"),
        ("'a l': { servers: [a] }", "an endpoint's name is made of"),
        ("all: { servers: [a], path: /a/mcp }", "same path as `a`"),
        (
            "one: { servers: [a] }, two: { servers: [a], path: /one/mcp }",
            "same path as `one`",
        ),
        ("all: { servers: [b.c, b-c] }", "has the prefix `b-c` too"),
        ("all: { servers: '*' }", "both get the prefix `b-c`"),
        (
            "all: { servers: { a: p, b.c: p } }",
            "has the prefix `p` too",
        ),
        ("all: { servers: { a: p__q } }", "a prefix is made of"),
        ("all: { servers: { a: p_ } }", "a prefix is made of"),
        ("all: { servers: { a: p.q } }", "a prefix is made of"),
        (
            "all: { servers: [a], aliases: { b.c: { t: u } } }",
            "unknown member `b.c`",
        ),
        (
            "all: { servers: [a], aliases: { a: { t: 'u v' } } }",
            "an alias is 1 to 64",
        ),
        (
            "all: { servers: [a], aliases: { a: { t: '' } } }",
            "an alias is 1 to 64",
        ),
        (
            "all: { servers: [a], aliases: { a: { t: same, u: same } } }",
            "has this alias too",
        ),
        ("all: { servers: [a], list_timeout: 2h }", "at most 1h"),
        (
            "all: { servers: [a], dpop: maybe }",
            "unknown setting `maybe`",
        ),
        (
            "all: { servers: [a], issuers: ['https://other.example'] }",
            "https://other.example",
        ),
    ] {
        let error = load(&with_endpoints(endpoints))
            .err()
            .unwrap_or_else(|| panic!("{endpoints} loads"));
        assert!(error.contains(expected), "{endpoints}: {error}");
        assert!(error.contains("gateway.yaml:3"), "{endpoints}: {error}");
    }
}

#[test]
fn members_may_share_the_empty_prefix_and_be_in_several_endpoints() {
    let endpoints = "one: { servers: { a: '', b.c: '' } }, two: { servers: [a, b.c] }";
    assert_eq!(load(&with_endpoints(endpoints)).err(), None);
}

#[test]
fn every_wrong_endpoint_is_reported() {
    let error = load(&with_endpoints(
        "one: { servers: [x] }, two: { servers: [y] }",
    ))
    .err()
    .unwrap();
    assert!(error.contains("`x`") && error.contains("`y`"), "{error}");
}
