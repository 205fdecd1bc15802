//! The operators, on the argument `x`. File paths and hosts are checked against a server that
//! resolves them.

use std::sync::LazyLock;

use mcp_pep_policy::Target;
use mcp_pep_wire::json::{Value, quoted};

use crate::fixture::Fixture;

const UNDER: &str = "under: /srv/app";
const SUFFIX: &str = "suffix: /.env";
const GLOB: &str = "glob: ['**/*.pem', '/srv/app/key?/**', 'docs/*']";
const HOST_IN: &str = "host_in: ['*.example.com', 'example.com:443', '[::1]']";
const LIMIT: &str = "lte: 9007199254740993, as: number";
/// The limit as a server that rounds to a double reads it.
const ROUNDED_LIMIT: f64 = (1_u64 << 53) as f64;
const TESTS: [&str; 9] = [
    UNDER,
    SUFFIX,
    GLOB,
    HOST_IN,
    LIMIT,
    "prefix: ['https://example.com/pub/', /srv/résumé/], ignore_case: true",
    r"matches: '/etc/[a-z]+\.conf'",
    "in: [.env, 'file:///a'], max_length: 40",
    "contains: /key",
];

/// For each test, the tool `if-N` is allowed if it holds, and `unless-N` is denied if it holds.
static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| {
    let mut policy = "rules:\n- { name: open, effect: allow, tools: 'unless-*' }\n".to_owned();
    for (index, test) in TESTS.iter().enumerate() {
        for (effect, tool) in [
            ("allow", format!("if-{index}")),
            ("deny", format!("unless-{index}")),
        ] {
            let when = format!("{{ args.x: {{ {test} }} }}");
            policy +=
                &format!("- {{ name: {tool}, effect: {effect}, tools: {tool}, when: {when} }}\n");
        }
    }
    Fixture::new(&policy)
});

/// A test's value, or `None` if it is unknown. It is never both true and false.
fn truth(test: &str, arguments: Value<'_>) -> Option<bool> {
    let index = TESTS.iter().position(|known| *known == test).unwrap();
    let allows =
        |tool: &str| FIXTURE.allows(Target::Tool(&format!("{tool}-{index}")), Some(arguments));
    let is_true = allows("if");
    let is_false = allows("unless");
    assert!(!(is_true && is_false), "{test}");
    (is_true || is_false).then_some(is_true)
}

pub fn check(arguments: Value<'_>) {
    let value = arguments.get("x").unwrap();
    let text = value.text().unwrap_or(value.raw().into());
    for test in TESTS {
        match (test, truth(test, arguments)) {
            (HOST_IN, Some(true)) => check_host(&text),
            (LIMIT, Some(holds)) => {
                assert_eq!(holds, text.parse::<f64>().unwrap() <= ROUNDED_LIMIT)
            }
            _ => {}
        }
    }
    check_path(&format!("/srv/app/{text}"));
}

/// A URL that passes names one of the hosts, when it is cut up in the plainest way.
fn check_host(url: &str) {
    let (_, rest) = url.split_once("://").unwrap();
    let authority = rest.split(['/', '?', '#']).next().unwrap();
    // Other scripts and IPv6 have several spellings of one host.
    if authority.is_ascii() && !authority.starts_with('[') {
        let host = authority.split(':').next().unwrap().to_ascii_lowercase();
        assert!(
            format!(".{}", host.trim_end_matches('.')).ends_with(".example.com"),
            "{url}"
        );
    }
}

fn check_path(path: &str) {
    let arguments = crate::parse(&format!(r#"{{"x":{}}}"#, quoted(path)));
    let truth = |test| truth(test, arguments.root());
    let mut opened = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = opened.pop(),
            _ => opened.push(name),
        }
    }
    let file = opened.last().copied().unwrap_or_default();
    if let Some(holds) = truth(UNDER) {
        assert_eq!(holds, opened.starts_with(&["srv", "app"]));
    }
    if truth(SUFFIX) == Some(false) {
        assert_ne!(file, ".env");
    }
    if truth(GLOB) == Some(false) {
        assert!(!file.to_ascii_lowercase().ends_with(".pem"));
        assert!(!opened.starts_with(&["srv", "app", "keys"]));
    }
}
