//! Definitions that differ from their pins, as instances share them.

use std::sync::Arc;

use mcp_pep_policy::pins::{Pins, Section};
use mcp_pep_state::findings::Findings;
use mcp_pep_state::sightings::Sightings;
use mcp_pep_state::store::META;

use crate::support::{Instance, SERVER};

/// Findings against a lock file that pins the tool `pay`.
fn findings(digest: &str) -> Arc<Findings> {
    let mut pins = Pins::default();
    let tool = r#"{"name":"pay","inputSchema":{"type":"object"}}"#;
    pins.add(Section::Tools, tool).unwrap();
    Arc::new(Findings::new(SERVER, Arc::new(pins), digest))
}

fn tracked_findings(instance: &Instance) -> Arc<Findings> {
    let findings = findings("digest");
    instance.track_findings(vec![findings.clone()]);
    findings
}

#[tokio::test]
async fn changed_pins_and_new_templates_reach_another_instance() {
    let first = Instance::start().await;
    let second = first.start_peer().await;
    let at_first = tracked_findings(&first);
    let at_second = tracked_findings(&second);
    second.sync_with_store().await;

    assert!(at_first.add(Section::Tools, "pay"));
    assert!(at_first.add(Section::Tools, "unpinned"));
    assert!(at_first.add(Section::Templates, "file:///{path}"));
    first.sync_with_store().await;
    second.sync_with_store().await;

    assert!(at_second.contains(Section::Tools, "pay"));
    assert!(at_second.any(Section::Templates, |name| name == "file:///{path}"));
    assert!(!at_second.contains(Section::Tools, "unpinned"));
    assert!(!at_second.contains(Section::Prompts, "pay"));
}

#[tokio::test]
async fn a_finding_outlasts_a_restart_but_not_a_new_lock_file() {
    let instance = Instance::start().await;
    tracked_findings(&instance).add(Section::Tools, "pay");
    instance.sync_with_store().await;

    for (digest, expected) in [("digest", true), ("renewed", false)] {
        let loaded = findings(digest);
        loaded.read_once(&instance.store).await.unwrap();
        assert_eq!(loaded.contains(Section::Tools, "pay"), expected);
    }
}

#[tokio::test]
async fn findings_are_written_back_after_a_loss() {
    let instance = Instance::start().await;
    tracked_findings(&instance).add(Section::Tools, "pay");
    instance.sync_with_store().await;
    instance.erase(&[META, "findings:finance:digest"]).await;
    instance.sync_with_store().await;

    let loaded = findings("digest");
    loaded.read_once(&instance.store).await.unwrap();
    assert!(loaded.contains(Section::Tools, "pay"));
}

#[test]
fn invented_names_are_bounded_and_do_not_crowd_out_a_pinned_one() {
    let findings = findings("digest");
    assert!(!findings.add(Section::Tools, &"x".repeat(4097)));
    for index in 0..1000 {
        assert!(findings.add(Section::Tools, &format!("new-{index}")));
    }
    assert!(!findings.add(Section::Tools, "one-more"));
    assert!(findings.add(Section::Tools, "pay"));
    assert!(!findings.add(Section::Tools, "pay"));
}

#[tokio::test]
async fn sightings_are_bounded_in_each_process_and_in_the_store() {
    let instance = Instance::start().await;
    let large = Sightings::new(SERVER, "digest");
    let definition = "x".repeat(128 << 10);
    assert!(!large.add(Section::Tools, "larger", &format!("{definition}x")));
    let kept = (0..40).filter(|index| large.add(Section::Tools, &index.to_string(), &definition));
    assert_eq!(kept.count(), 32);

    let many = Sightings::new(SERVER, "digest");
    for index in 0..1500 {
        assert!(many.add(Section::Tools, &index.to_string(), "{}"));
    }
    many.save(&instance.store).await.unwrap();
    assert_eq!(many.read(&instance.store).await.unwrap().len(), 1000);
}
