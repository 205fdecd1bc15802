//! Reads a gateway's audit trail, as its operator would.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{ALLOW_ALL, TestEnv, eventually};

pub const PAYMENTS: &str = r#"
rules:
  - { name: pay, effect: allow, tools: [issue_payment], when: { args.amount: { gt: 0 } } }
  - { name: ceiling, effect: deny, tools: [issue_payment], when: { args.amount: { gt: 1000000 } } }
audit:
  reveal: [args.amount, args.supplier]
"#;

pub async fn search_trail(env: &TestEnv, filters: &[&str]) -> Vec<Value> {
    env.run(&[&["audit", "search", "--json"], filters].concat())
        .await
        .json_lines()
}

/// Waits for `count` records, since an outcome is written a moment after its answer.
pub async fn wait_for_records(env: &TestEnv, filters: &[&str], count: usize) -> Vec<Value> {
    let found = eventually("the records", async || {
        let found = search_trail(env, filters).await;
        (found.len() >= count).then_some(found)
    })
    .await;
    assert_eq!(found.len(), count, "{found:#?}");
    found
}

/// Runs `audit verify`, which must pass, and returns its report for each chain.
pub async fn verify_trail(env: &TestEnv) -> Vec<Value> {
    let reports = env.run(&["audit", "verify", "--json"]).await.json_lines();
    assert!(
        !reports.is_empty() && reports.iter().all(|report| report["ok"] == true),
        "{reports:?}"
    );
    reports
}

pub fn trail_files(env: &TestEnv) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(env.path("state/audit")) else {
        return Vec::new();
    };
    let mut files = Vec::new();
    for entry in entries {
        let path = entry.unwrap().path();
        if path
            .extension()
            .is_some_and(|extension| extension == "jsonl")
        {
            files.push(path);
        }
    }
    files.sort();
    files
}

fn copy_folder(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &to.join(entry.file_name()));
        } else {
            std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

pub async fn env_with_old_trail() -> TestEnv {
    let env = TestEnv::new(ALLOW_ALL).await;
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/gateway/audit/format-1");
    copy_folder(&sample, &env.path("state"));
    env.save();
    env
}

impl TestEnv {
    /// Returns every file of the audit trail, as one text. The trail's folder must exist.
    pub fn trail_text(&self) -> String {
        std::fs::read_dir(self.path("state/audit")).expect("there is no audit trail");
        trail_files(self)
            .iter()
            .map(|file| std::fs::read_to_string(file).unwrap())
            .collect()
    }
}
