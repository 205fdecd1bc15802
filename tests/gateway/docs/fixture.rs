//! Stand-ins for the files and variables that an example names.

use rcgen::{CertificateParams, KeyPair};
use regex::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

pub(super) struct ExampleFixture {
    folder: TempDir,
    variables: Vec<(String, &'static str)>,
}

impl ExampleFixture {
    pub(super) fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            variables: Vec::new(),
        }
    }

    pub(super) fn write(&self, name: &str, text: &str) {
        let path = self.folder.path().join(name);
        assert!(
            !name.starts_with('/') && !name.contains(".."),
            "{name} is outside the test's folder"
        );
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    /// Makes what `file` names, below `base`. Returns its `text`, with absolute paths made relative.
    pub(super) fn create_named_files(&mut self, base: &str, text: &str, file: &Value) -> String {
        for found in Regex::new(r"\$\{(\w+)\}").unwrap().captures_iter(text) {
            let value = if found[1].ends_with("URL") {
                "https://example.com"
            } else {
                "a-synthetic-secret"
            };
            self.variables.push((found[1].to_owned(), value));
        }
        let mut text = text.to_owned();
        for (path, content) in named_files(file) {
            let relative = path.trim_start_matches('/');
            text = text.replace(&path, relative);
            let relative = self
                .variables
                .iter()
                .fold(relative.to_owned(), |path, (name, value)| {
                    path.replace(&format!("${{{name}}}"), value)
                });
            match content {
                Some(content) => self.write(&format!("{base}/{relative}"), &content),
                None => self.write(&format!("{base}/{relative}/.keep"), ""),
            }
        }
        text
    }

    pub(super) async fn run(&self, name: &str) -> CommandOutput {
        let mut command = mcp_pep(self.folder.path());
        command.arg(name).envs(self.variables.clone());
        CommandOutput::of(command).await
    }
}

/// Each path in `value`, with a content that suits its key. A folder has none.
fn named_files(value: &Value) -> Vec<(String, Option<String>)> {
    let members = match value {
        Value::Object(members) => members,
        Value::Array(items) => return items.iter().flat_map(named_files).collect(),
        _ => return Vec::new(),
    };
    let mut files = Vec::new();
    let identity = std::cell::LazyCell::new(|| pem(value["alg"].as_str()));
    for (key, value) in members {
        files.extend(named_files(value));
        let content = match key.as_str() {
            "policy" | "shadow_policy" | "baseline" => Some("rules: []".to_owned()),
            "pins" => Some(
                json!({ "version": 1, "approved_by": "", "approved_at": "", "tools": {}, "prompts": {}, "resourceTemplates": {} })
                    .to_string(),
            ),
            "jwks_file" => Some(json!({ "keys": [TestKey::new("first").jwk()] }).to_string()),
            "file" | "token_file" => Some("a-synthetic-secret".to_owned()),
            "keys_file" => continue,
            "servers_dir" | "cwd" => None,
            key if key.ends_with("_file") => Some(identity.clone()),
            _ => continue,
        };
        let paths = value
            .as_array()
            .cloned()
            .unwrap_or_else(|| vec![value.get("path").unwrap_or(value).clone()]);
        files.extend(
            paths
                .iter()
                .filter_map(Value::as_str)
                .map(|path| (path.to_owned(), content.clone())),
        );
    }
    files
}

/// A certificate and its key, which serves as either.
fn pem(algorithm: Option<&str>) -> String {
    let key = KeyPair::generate_for(match algorithm {
        None | Some("ES256") => &rcgen::PKCS_ECDSA_P256_SHA256,
        Some("ES384") => &rcgen::PKCS_ECDSA_P384_SHA384,
        Some("EdDSA") => &rcgen::PKCS_ED25519,
        Some(_) => &rcgen::PKCS_RSA_SHA256,
    });
    let key = key.unwrap();
    CertificateParams::new(["example.com".to_owned()])
        .unwrap()
        .self_signed(&key)
        .unwrap()
        .pem()
        + &key.serialize_pem()
}
