//! The docs and the editors' schemas, checked against the binary.

mod fixture;
mod links;
mod schemas;
mod yaml_examples;

use std::path::{Path, PathBuf};

use mcp_pep_policy::yaml::Source;
use pulldown_cmark::{Event, Options, Parser};
use serde_json::Value;

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .canonicalize()
        .unwrap()
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    paths
}

/// The README and its neighbours, and all of `docs/`.
fn pages() -> Vec<PathBuf> {
    [
        files_in(&repository(), "md"),
        files_in(&repository().join("docs"), "md"),
    ]
    .concat()
}

fn markdown(text: &str) -> impl Iterator<Item = Event<'_>> {
    Parser::new_ext(text, Options::ENABLE_TABLES)
}

fn yaml(text: &str) -> Result<Value, String> {
    let source = Source {
        name: "yaml".into(),
        text: text.into(),
    };
    let json = source
        .parse()
        .and_then(|root| root.to_json())
        .map_err(|problem| problem.to_string())?;
    Ok(serde_json::from_str(&json).unwrap())
}

/// The name that `mcp-pep schema` has for a whole file with these keys.
fn kind_of(file: &Value) -> Option<&'static str> {
    let marks: [(_, &[_]); 4] = [
        ("gateway", &["servers", "servers_dir"]),
        ("server", &["policy"]),
        ("cases", &["cases"]),
        ("policy", &["rules", "rate_limits", "budgets", "handles"]),
    ];
    marks
        .into_iter()
        .find(|(_, keys)| keys.iter().any(|key| file.get(key).is_some()))
        .map(|(kind, _)| kind)
}
