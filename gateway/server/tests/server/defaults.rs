//! What a setting is when the file leaves it out.

use std::fs;
use std::time::Duration;

use mcp_pep_proxy::settings::{CredentialConfig, UpstreamConfig};

use crate::support::{ISSUERS, folder_with, load, load_in, with_server};

#[test]
fn a_minimal_file_gets_the_defaults() {
    let folder = folder_with(&with_server(""));
    let config = load_in(&folder).unwrap();
    assert_eq!(config.public_url(), "http://127.0.0.1:8080");
    assert_eq!(
        config.storage().keys_file,
        folder.path().join("state/keys.json")
    );
    let server = &config.servers[0];
    assert_eq!(server.endpoint.path, "/a/mcp");
    assert!(!server.endpoint.requires_dpop);
    assert_eq!(server.backend.timeout, Duration::from_secs(300));
    assert!(matches!(
        server.backend.credential,
        CredentialConfig::Mint {
            algorithm: "ES256",
            ..
        }
    ));
}

#[test]
fn a_written_value_replaces_the_default() {
    let config = load(&with_server("timeout: 90s, dpop: required")).unwrap();
    assert_eq!(config.servers[0].backend.timeout, Duration::from_secs(90));
    assert!(config.servers[0].endpoint.requires_dpop);
}

#[test]
fn absent_and_partial_sections_have_their_defaults() {
    for (processes, max) in [("", 64), ("processes: { max: 3 }", 3)] {
        let server = format!("{{ command: [tool], policy: {{ rules: [] }}, {processes} }}");
        let config = load(&format!("{ISSUERS}\nservers:\n  a: {server}")).unwrap();
        let UpstreamConfig::Stdio(stdio) = &config.servers[0].backend.upstream else {
            panic!("expected a command");
        };
        assert_eq!(stdio.max, max);
        assert_eq!(stdio.per_caller, 8);
        assert_eq!(stdio.idle, Duration::from_secs(600));
        assert_eq!(stdio.line_limit, 64 << 20);
        assert!(stdio.is_confined);
    }
}

/// A loader that disagrees with its table fails when it runs, so this runs the optional ones.
#[test]
fn the_optional_sections_load_with_only_their_required_keys() {
    let folder = folder_with(
        "
issuers:
  - issuer: https://id.example
    introspection: { client_id: c, client_secret: s }
    tls: {}
admin: { listen: '127.0.0.1:9090' }
store: { url: 'rediss://store.example', tls: {} }
console: { client_id: c }
approval_webhook: { url: 'https://hook.example', secret: sixteen-characters }
servers_dir: { path: teams }
servers:
  header:
    url: http://a.example
    policy: { rules: [] }
    credential: { header: { file: secret } }
  exchange:
    url: http://b.example
    policy: { rules: [] }
    credential: { exchange: { token_url: 'https://id.example/token', client_id: c, client_secret: s } }
",
    );
    fs::write(folder.path().join("secret"), "s").unwrap();
    let teams = folder.path().join("teams");
    fs::create_dir(&teams).unwrap();
    fs::write(
        teams.join("team.yaml"),
        "url: http://c.example\npolicy: { rules: [] }",
    )
    .unwrap();
    let config = load_in(&folder).unwrap();
    let names: Vec<_> = config.servers.iter().map(|server| server.name()).collect();
    assert_eq!(names, ["header", "exchange", "team"]);
    assert_eq!(
        config.servers[0].backend.credential.header(),
        Some(http::header::AUTHORIZATION)
    );
}
