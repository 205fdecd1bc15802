//! Reading a gateway's trail and metrics, as its operator would.

use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Agent, GatewayProcess, RequestExt, TestEnv, eventually, http};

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
    let enough =
        async || Some(search_trail(env, filters).await).filter(|found| found.len() >= count);
    let found = eventually("the records", enough).await;
    assert_eq!(found.len(), count, "{found:#?}");
    found
}

/// What a command that must succeed prints.
pub async fn stdout_of(env: &TestEnv, arguments: &[&str]) -> String {
    let output = env.run(arguments).await;
    assert_eq!(output.code, Some(0), "{output:?}");
    output.stdout
}

/// One report for each chain.
pub async fn verify_trail(env: &TestEnv) -> Vec<Value> {
    let reports = env.run(&["audit", "verify", "--json"]).await.json_lines();
    assert!(
        !reports.is_empty() && reports.iter().all(|report| report["ok"] == true),
        "{reports:?}"
    );
    reports
}

pub async fn stop_cleanly(gateway: &mut GatewayProcess) {
    assert!(gateway.stop(Signal::TERM).await.success());
}

pub fn trail_files(env: &TestEnv) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(env.path("state/audit"))
        .into_iter()
        .flatten();
    let paths = entries.map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|end| end == "jsonl"))
        .collect();
    files.sort();
    files
}

pub fn stored(env: &TestEnv) -> String {
    trail_files(env)
        .iter()
        .map(|file| std::fs::read_to_string(file).unwrap())
        .collect()
}

pub async fn make_calls(agent: &Agent, count: usize) {
    for _ in 0..count {
        assert_eq!(agent.call("work", json!({})).await.reason(), "ok");
    }
}

pub async fn admin_status(gateway: &GatewayProcess, path: &str) -> u16 {
    http()
        .get(format!("{}{path}", gateway.admin.as_ref().unwrap()))
        .fetch()
        .await
        .status
}

pub async fn scrape_metrics(gateway: &GatewayProcess) -> String {
    http()
        .get(format!("{}/metrics", gateway.admin.as_ref().unwrap()))
        .fetch()
        .await
        .body
}

/// The sum of the series that have this name and these labels, if there are any.
pub fn metric(scraped: &str, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
    let is_wanted = |series: &str| {
        series.split('{').next() == Some(name)
            && labels
                .iter()
                .all(|(label, value)| series.contains(&format!("{label}=\"{value}\"")))
    };
    let samples = scraped
        .lines()
        .filter_map(|line| line.rsplit_once(' '))
        .filter(|(series, _)| is_wanted(series));
    samples
        .map(|(_, value)| value.parse::<f64>().unwrap())
        .reduce(|sum, value| sum + value)
}

#[track_caller]
pub fn assert_has(record: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&record[key], value, "`{key}` of {record:#}");
    }
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

pub fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

pub fn sha256(text: &str) -> aws_lc_rs::digest::Digest {
    aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes())
}
