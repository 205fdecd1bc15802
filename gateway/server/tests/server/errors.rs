//! What a wrong file is told.

use std::fs;

use crate::support::{folder_with, load, load_in, with_server};

#[test]
fn a_wrong_value_is_an_error_and_never_the_default() {
    let with = |setting| format!("{}{setting}", with_server(""));
    for (config, expected) in [
        (with_server("timeout: soon"), "expected a time above zero"),
        (with_server("dpop: maybe"), "unknown setting `maybe`"),
        (with_server("credential: header"), "`header` needs settings"),
        (with("limits: { json_depth: 7 }"), "expected 8 to 512"),
        (with("limits: { drian: 1s }"), "unknown key `drian`"),
        (with("audit: { file_size: 1KiB }"), "expected 4KiB or more"),
        (with("log_level: loud"), "unknown level `loud`"),
        (with("listen: 0.0.0.0:80"), "`public_url` is needed"),
        (
            with("store: { url: 'redis://s', prefix: '' }"),
            "with no braces",
        ),
    ] {
        let error = load(&config).err().unwrap();
        assert!(error.contains(expected), "{error}");
        assert!(error.contains("gateway.yaml:"), "{error}");
    }
}

#[test]
fn a_broken_team_file_stops_only_that_team() {
    let folder = folder_with(&format!("{}servers_dir: teams", with_server("")));
    let teams = folder.path().join("teams");
    fs::create_dir(&teams).unwrap();
    fs::write(
        teams.join("b.yaml"),
        "command: [tool]\npolicy: { rules: [] }",
    )
    .unwrap();
    let config = load_in(&folder).unwrap();
    assert_eq!(config.servers.len(), 1);
    let broken = &config.teams.broken[0];
    assert!(!broken.is_serving);
    assert!(
        broken
            .problems
            .to_string()
            .contains("may not start a command")
    );
}
