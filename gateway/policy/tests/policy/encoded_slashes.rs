//! Resource URIs with `%2F`.

use crate::support::{read, rules};

#[test]
fn a_variable_or_an_exact_uri_admits_one_with_no_way_to_traverse() {
    for (pattern, uri, is_allowed) in [
        ("r://a/{x}", "r://a/b%2fc%2Fd", true),
        ("r://a/{+x}", "r://a/b/c%2Fd", true),
        ("r://{x}/log", "r://b%2Fc/log", true),
        ("https://a.test/{x}/*", "https://a.test/b%2Fc/d", true),
        ("r://a/b%2fc", "r://a/b%2Fc", true),
        ("r://a/%2Fhome", "r://a/%2Fhome", true),
        ("r://a/b%2Fc/*", "r://a/b%2Fc/d", true),
        ("r://a/*", "r://a/b?c=%2F", true),
        ("r://a/b%2Fc", "r://a/b/c", false),
        ("r://a/b/c", "r://a/b%2Fc", false),
        ("r://a/*", "r://a/b%2Fc", false),
        ("r://a/{x}/*", "r://a/b%2Fc/d%2Fe", false),
        ("r://a/{x}-{y}", "r://a/b-c-d%2Fe", false),
        ("r://a/{x}", "r://a/%2Fetc", false),
        ("r://a/{x}", "r://a/b%2F%2Fc", false),
        ("r://a/{x}", "r://a/~%2F.ssh", false),
        ("r://a/{x}", "r://a/C:%2Fb", false),
        ("r://a/v-{x}", "r://a/v-..%2Fb", false),
        ("r://a/{x}.md", "r://a/b%2F...md", false),
        ("r://{x}.internal/b", "r://other%2F.internal/b", false),
    ] {
        let policy = rules(&[&format!("name: a, effect: allow, resources: '{pattern}'")]);
        assert_eq!(
            read(&policy, "", uri) == "allowed by a",
            is_allowed,
            "{pattern} and {uri}"
        );
    }
    for uri in [
        "r://a/..%2Fb",
        "r://a/b%2F%2e",
        "r://a/b%252Fc",
        "r://a/b%2F%5Cc",
        "file:///a%2Fb",
        "a%2Fb",
    ] {
        assert!(mcp_pep_policy::Uri::parse(uri).is_err(), "{uri}");
    }
}

#[test]
fn a_deny_matches_either_spelling() {
    for (denied, uris) in [
        (
            "resources: 'r://a/b/c'",
            &["r://a/b%2Fc", "r://u@a//B%2fc?d"][..],
        ),
        ("resources: 'r://a/b/*'", &["r://a/b%2Fc%2Fd"]),
        (
            "resources: 'r://a/b%2Fc'",
            &["r://a/b%2fc", "r://a/B/c", "r://a/b%2Fc#d"],
        ),
        (
            "resources: 'r://a/b%2Fc/{x}'",
            &["r://a/B%2Fc/d%2Fe", "r://a/b/c/d"],
        ),
        (
            "resources: 'r://a/{x}', when: { args.x: { prefix: b/ } }",
            &["r://a/b%2Fc"],
        ),
    ] {
        let deny = format!("name: d, effect: deny, {denied}");
        let policy = rules(&["name: a, effect: allow, resources: 'r://{+all}'", &deny]);
        for uri in uris {
            assert_eq!(read(&policy, "", uri), "denied by d", "{denied} and {uri}");
        }
        assert_eq!(read(&policy, "", "r://a/e%2Fc"), "allowed by a");
    }
}

#[test]
fn no_value_of_a_variable_leaves_its_folder_or_enters_a_denied_one() {
    const PIECES: [&str; 9] = ["", "%2F", "%2f", "%252F", "%5C", ".", "%2e", "KEY", "x"];
    let policy = rules(&[
        "name: a, effect: allow, resources: 'r://a/{name}'",
        "name: d, effect: deny, resources: 'r://a/key/*'",
    ]);
    let mut values = vec![String::new()];
    for _ in 0..4 {
        let extend = |value: &String| PIECES.map(|piece| format!("{value}{piece}"));
        values = values.iter().flat_map(extend).collect();
    }
    values.retain(|value| {
        let uri = format!("r://a/{value}");
        mcp_pep_policy::Uri::parse(&uri).is_ok() && read(&policy, "", &uri) == "allowed by a"
    });
    assert!(values.iter().any(|value| value == "x%2FKEY"));
    for value in values {
        let path = value.to_lowercase().replace("%25", "%").replace("%2e", ".");
        let path = path.replace("%2f", "/").replace("%5c", "/");
        let mut segments = path.split('/');
        assert!(
            !segments.any(|segment| ["", ".", ".."].contains(&segment)),
            "{value}"
        );
        assert!(!path.starts_with("key/"), "{value}");
    }
}
