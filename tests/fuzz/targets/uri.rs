//! Resource URIs: the canonical form, and decisions against a server that decodes and resolves.
#![no_main]

mod fixture;

use std::sync::LazyLock;

use fixture::Fixture;
use mcp_pep_policy::{Target, Uri};
use percent_encoding::percent_decode_str;

const POLICY: &str = r#"
rules:
  - { name: open, effect: allow, resources: ["file:///pub/*", "patient://*"] }
  - { name: closed, effect: deny, resources: ["file:///pub/key/*", "patient://p-007/*"] }
  - { name: databases, effect: allow, resources: ["db://*", "cache://*.internal:{port}/*"] }
  - { name: one-user, effect: deny, resources: ["db://a%3Ab@host/*"] }
  - { name: branches, effect: allow, resources: ["repo://app/{name}"] }
  - { name: no-keys, effect: deny, resources: ["repo://app/key/*"] }
  - { name: own, effect: allow, resources: ["chart://{id}/labs"], when: { args.id: { eq: p-1 } } }
"#;

static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| Fixture::new(POLICY));

libfuzzer_sys::fuzz_target!(|text: &str| {
    let policy = &FIXTURE.policy;
    let context = FIXTURE.context();
    let allows = |uri: &str| {
        let Ok(uri) = Uri::parse(uri) else {
            return false;
        };
        check_form(&uri);
        FIXTURE.allows(Target::Resource(&uri), None)
    };
    // A template without expressions stands for one URI.
    if allows(text) && !text.contains(['{', '*']) && !text.contains("x0wildcard0x") {
        assert!(policy.lists_template(&context, text));
    }
    if policy.complete_template(&context, text, "id").is_ok() {
        assert!(policy.lists_template(&context, text));
    }
    if allows(&format!("file:///pub/{text}")) {
        let path = resolve(&format!("pub/{text}"));
        assert_eq!(path[0], "pub");
        assert!(path.len() < 3 || path[1] != "key", "{path:?}");
    }
    if allows(&format!("patient://{text}")) && !text.starts_with('/') {
        let path = resolve(text);
        assert!(path.len() < 2 || path[0] != "p-007", "{path:?}");
    }
    if allows(&format!("repo://app/{text}")) {
        let path = resolve(&format!("app/{text}"));
        assert_eq!(path[0], "app");
        assert!(path.len() < 3 || path[1] != "key", "{path:?}");
    }
    if !text.contains(['/', '?', '#']) {
        assert!(!allows(&format!("db://a%3Ab:{text}@host/x")));
    }
    if allows(&format!("cache://{text}")) {
        let authority =
            percent_decode_str(text.split(['/', '?', '#']).next().unwrap()).decode_utf8_lossy();
        assert!(
            authority.rsplit('@').next().unwrap().contains(".internal:"),
            "{authority}"
        );
    }
    if allows(&format!("chart://{text}")) {
        assert_eq!(percent_decode_str(text).decode_utf8_lossy(), "p-1/labs");
    }
});

fn check_form(uri: &Uri) {
    // Spaces are decoded, and one at either end must be encoded to be read again.
    let escape = |letter: char| match letter.is_whitespace() {
        true => letter
            .to_string()
            .bytes()
            .map(|byte| format!("%{byte:02x}"))
            .collect(),
        false => letter.to_string(),
    };
    let canonical = uri.as_str();
    assert!(!canonical.contains(char::is_control));
    let path = canonical.split(['?', '#']).next().unwrap();
    assert!(!path.contains('\\') && !path.split('/').any(|segment| matches!(segment, "." | "..")));
    let again = Uri::parse(&canonical.chars().map(escape).collect::<String>());
    assert_eq!(again.as_ref().map(Uri::as_str), Ok(canonical));
}

/// What a careless server opens: it decodes twice, ignores case, and takes `\` for `/`.
fn resolve(text: &str) -> Vec<String> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut path = Vec::new();
    for segment in decode(&decode(text.split(['?', '#']).next().unwrap())).split(['/', '\\']) {
        match segment {
            "" | "." => {}
            ".." => drop(path.pop()),
            _ => path.push(segment.to_lowercase()),
        }
    }
    path
}
