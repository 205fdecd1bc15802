//! Resource URIs, and the templates that match them.

use mcp_pep_policy::{Policy, Target, Uri, UriError};

use crate::support::{load_error, read, rules, rules_text};

fn allowing(pattern: &str) -> Policy {
    rules(&[&format!("name: a, effect: allow, resources: '{pattern}'")])
}

#[test]
fn a_uri_has_one_canonical_form() {
    for (text, canonical) in [
        ("patient://p%2D007/l%61bs", "patient://p-007/labs"),
        ("Patient://P-007/Labs", "patient://P-007/Labs"),
        ("HTTPS://Example.COM:443", "https://example.com/"),
        (
            "https://bücher.test/é%20a",
            "https://xn--bcher-kva.test/é a",
        ),
        ("file://localhost/etc/x", "file:///etc/x"),
        ("file:/etc/x", "file:///etc/x"),
        ("a://b/%3f%23%25?c=%2f%0a", "a://b/%3F%23%25?c=%2F%0A"),
        ("a://b/100%", "a://b/100%25"),
        ("a://b/..c/.d", "a://b/..c/.d"),
        ("no-scheme/%61", "no-scheme/a"),
        ("https://%3a@f", "https://f/"),
        ("ftp://u%3A:@f", "ftp://u@f/"),
        ("https://u%40x:p@f", "https://u@x:p@f/"),
    ] {
        assert_eq!(Uri::parse(text).unwrap().as_str(), canonical);
    }
}

#[test]
fn a_uri_with_two_readings_is_refused() {
    let cases: [(UriError, &[&str]); 4] = [
        (
            UriError::DotSegment,
            &[
                "file:///pub/../x",
                "file:///pub/%2e%2E/x",
                "a://b/.",
                "a://../b",
                "a:../b",
                "a://b/..;/c",
                "a://b/..%20/c",
                "a://b?/../c",
                "https://。",
            ],
        ),
        (
            UriError::Separator,
            &["file:///pub/a%2Fb", "file:///pub/a\\b", "a://b/%5c"],
        ),
        (
            UriError::Encoding,
            &[
                "a://b/%252e",
                "a://b/%c0%ae",
                "a://b/%00",
                "file:///pub/.\t./x",
            ],
        ),
        (
            UriError::Syntax,
            &[
                "https://",
                "https://a:port/",
                " a://b",
                "%66ile:///pub/a",
                "file%3A///pub/a",
            ],
        ),
    ];
    for (expected, texts) in cases {
        for text in texts {
            assert_eq!(Uri::parse(text), Err(expected), "{text}");
        }
    }
}

#[test]
fn patterns_are_put_in_the_same_form() {
    for (pattern, uri, matches) in [
        ("file:///pub/*", "file:///pub/a/b", true),
        ("file:///pub/*", "file:///public", false),
        ("file:///pub/*", "file:///PUB/a", false),
        ("file:///pub/*", "file://other/pub/a", false),
        ("file:///my%20files/*", "file:///my files/a", true),
        ("HTTPS://Example.com:443/*", "https://example.com", true),
        ("https://*", "https://a.test/b", true),
        ("https://{host}", "https://a.test", true),
        ("https://{host}", "https://a.test/b", false),
        (
            "https://{sub}.a.test/*",
            "https://other.test/.a.test/",
            false,
        ),
        (
            "https://*.bücher.test/*",
            "https://a.xn--bcher-kva.test/",
            true,
        ),
        ("a://{x}/c", "a://b/c", true),
        ("a://{x}/c", "a://b/b/c", false),
        ("a://{x}/c", "a:///c", false),
        ("a://b/{x}", "a://b/c?d", false),
        ("a://{+x}/c", "a://b/b/c", true),
        ("a://{x}{y}", "a://é", false),
        ("a://b?c", "a://bxc", false),
        ("a://%2A", "a://b", false),
    ] {
        assert_eq!(
            read(&allowing(pattern), "", uri) == "allowed by a",
            matches,
            "{pattern} and {uri}"
        );
    }
}

#[test]
fn a_deny_catches_what_a_lenient_server_would_serve() {
    let cases: [(&str, &[&str]); 10] = [
        (
            "patient://p-007/labs",
            &[
                "patient://p%2D007/labs",
                "PATIENT://P-007/LABS",
                "patient://p-007//labs/",
                "patient://p-007/labs?a#b",
                "patient://u@p-007.:1/labs",
            ],
        ),
        (
            "file:///etc/*",
            &["file://host/etc/x", "file:////etc/x", "file:/etc/x"],
        ),
        ("file://host/share/*", &["file://host//share/x"]),
        (
            "db://host:5432/users",
            &[
                "db://host:5432/users?x",
                "db://u@host:5432//users",
                "db://host:05432/users",
            ],
        ),
        ("db://host:05432/users", &["db://u@host.:05432/users"]),
        ("https://a.test:0/*", &["https://a.test.:0/x"]),
        (
            "https://a.test/x?admin=1",
            &["https://u@a.test.//x/?admin=1#f"],
        ),
        ("https://a.test", &["https://A.test:443?x"]),
        (
            "db://admin@host/*",
            &[
                "db://admin:x@host/a",
                "db://admin%3A@host/a",
                "db://admin@host.:1/a",
            ],
        ),
        (
            "ftp://admin@a.test/*",
            &[
                "ftp://admin:x@a.test./a",
                "ftp://admin%3Ax@a.test/a",
                "ftp://admin%3A@a.test/a",
            ],
        ),
    ];
    for (pattern, uris) in cases {
        let deny = format!("name: d, effect: deny, resources: '{pattern}'");
        let policy = rules(&["name: a, effect: allow, resources: '*'", &deny]);
        for uri in uris {
            assert_eq!(read(&policy, "", uri), "denied by d", "{uri}");
        }
        for uri in [
            "patient://p-0071/labs",
            "https://a.test:8443/",
            "https://a.test/x",
            "db://host:1/users",
            "db://u:admin@host/a",
        ] {
            assert_eq!(
                read(&policy, "", uri),
                "allowed by a",
                "{pattern} and {uri}"
            );
        }
    }
}

#[test]
fn a_password_does_not_pass_a_deny_of_its_user() {
    for scheme in ["db", "https"] {
        let deny = format!("name: d, effect: deny, resources: '{scheme}://a%3Ab@host/*'");
        let policy = rules(&["name: a, effect: allow, resources: '*'", &deny]);
        assert_eq!(
            read(&policy, "", &format!("{scheme}://a%3ab@host/x")),
            "denied by d"
        );
        assert_eq!(
            read(&policy, "", &format!("{scheme}://c:d@host/x")),
            "allowed by a"
        );
        for user_info in ["a%3Ab:pw", "a:b:pw", "a%3Ab%3Apw", "a%3Ab:p@w", "%61%3ab::"] {
            assert!(
                Uri::parse(&format!("{scheme}://{user_info}@host/x")).is_err(),
                "{user_info}"
            );
        }
    }
}

#[test]
fn an_allow_matches_its_host_against_the_host_alone() {
    for (pattern, uri, matches) in [
        ("https://*.a.test/*", "https://b.c.a.test/x/y", true),
        ("https://*.a.test/*", "https://u@b.a.test/", true),
        ("https://*.a.test/*", "https://other.test/.a.test/", false),
        ("https://*.a.test/*", "https://other.test?.a.test/", false),
        ("db://*.internal/*", "db://other/.internal/x", false),
        ("db://host:{port}/*", "db://host:1/x", true),
        ("db://host:{port}/*", "db://host:1@other/x", false),
        ("db://u@host:{port}/*", "db://u@host:1@other/x", false),
        ("db://prod-*", "db://prod-a/x", true),
        ("db://prod-*", "db://prod-a@other/x", false),
        ("db://*@host/*", "db://a@b@host/x", true),
        ("db://*@host/*", "db://other/@host/x", false),
        ("db://*", "db://u@host/x", true),
        ("mail://{address}/inbox", "mail://a@b.test/inbox", true),
        ("docs://*.md", "docs://a/b.md", true),
        ("docs://*/index", "docs://a/b/index", true),
        ("docs://{+page}.md/history", "docs://a/b.md/history", true),
    ] {
        assert_eq!(
            read(&allowing(pattern), "", uri) == "allowed by a",
            matches,
            "{pattern} and {uri}"
        );
    }
}

#[test]
fn a_variable_in_another_letter_case_does_not_pass_a_deny() {
    for test in ["eq: a.draft", "suffix: .draft", "matches: '.*draft'"] {
        let deny = format!(
            "name: d, effect: deny, resources: 'doc://{{id}}', when: {{ args.id: {{ {test} }} }}"
        );
        let policy = rules(&["name: a, effect: allow, resources: '*'", &deny]);
        assert_eq!(read(&policy, "", "doc://a.draft"), "denied by d");
        assert_eq!(
            read(&policy, "", "doc://a.DRAFT"),
            "id must be spelled in another letter case"
        );
        assert_eq!(read(&policy, "", "doc://a.FINAL"), "allowed by a");
    }
}

#[test]
fn variables_are_decoded_arguments() {
    let policy = rules(&[
        "name: a, effect: allow, resources: 'chat://*'",
        "name: d, effect: deny, resources: ['chat://{room}/log', 'chat://{room}-{day}'], when: { args.room: { in: ['#ops', '5%', é] } }",
    ]);
    for (uri, expected) in [
        ("chat://%23ops/log", "denied by d"),
        ("chat://%23ops/LOG?x", "denied by d"),
        ("chat://5%25/log", "denied by d"),
        ("chat://%C3%A9/log", "denied by d"),
        ("chat://ops/log", "allowed by a"),
        ("chat://a-b", "allowed by a"),
        (
            "chat://a-b-c",
            "room must be readable from the URI in only one way",
        ),
    ] {
        assert_eq!(read(&policy, "", uri), expected, "{uri}");
    }
    let uri = Uri::parse("chat://ops/log").unwrap();
    assert_eq!(
        policy.select(Target::Resource(&uri), None).pattern(),
        Some("chat://{room}/log")
    );
}

#[test]
fn a_pattern_that_could_never_match_is_an_error() {
    for (pattern, expected) in [
        (
            "file:///a/../*",
            "no resource can match this: it must be a URI with no `.` or `..` segment",
        ),
        (
            "https://bü*.test/",
            "in a host, a wildcard cannot share a label with letters outside ASCII",
        ),
        ("a://{x", "a `{` is never closed"),
        (
            "a://{x}/{x}",
            "`{x}` is not supported: use `{name}`, `{+name}` or `*`, each name once",
        ),
        ("", "a resource needs a URI"),
    ] {
        assert_eq!(
            load_error(&rules_text(&[format!(
                "name: d, effect: deny, resources: '{pattern}'"
            )])),
            expected
        );
    }
}
