//! Rotation and retention, which the maintenance thread does by itself.

use std::sync::Arc;
use std::time::Duration;

use mcp_pep_audit::record::{Record, Retention};
use mcp_pep_audit::writer::AuditConfig;

use crate::support::{TestEnv, append_and_flush, block_on, member, outcome};

/// Runs a trail that has written `records` until `is_done`. The limit only keeps a failure from
/// hanging.
fn run_until(env: &TestEnv, config: AuditConfig, records: &[Record], is_done: impl Fn() -> bool) {
    let trail = Arc::new(env.open_with(config));
    append_and_flush(&trail, records);
    let maintenance = trail.start_threads().unwrap();
    for _ in 0..3000 {
        if is_done() {
            return block_on(maintenance.close());
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    panic!("the maintenance thread did not act");
}

#[test]
fn a_full_file_is_followed_by_one_that_starts_with_a_checkpoint() {
    let env = TestEnv::new();
    let config = AuditConfig {
        stdout: false,
        retention: None,
        file_size: 4096,
    };
    run_until(&env, config, &[outcome(&"a".repeat(4096))], || {
        env.files().len() == 2
    });
    assert_eq!(env.lines(0).len(), 2);
    assert_eq!(member(&env.lines(1)[0], "type"), "checkpoint");
    assert_eq!(env.verdict(), "ok");
}

#[test]
fn an_expired_file_is_recorded_and_removed() {
    let env = TestEnv::new();
    env.write(&[outcome("a")]);
    let expired = env.files().remove(0);
    let config = AuditConfig {
        stdout: false,
        retention: Some(Duration::ZERO),
        file_size: 1 << 20,
    };
    run_until(&env, config, &[], || !expired.exists());
    assert_eq!(
        env.records(),
        [Record::Retention(Retention {
            file: 1,
            through: 2
        })]
    );
    assert_eq!(env.verdict(), "ok");
}
