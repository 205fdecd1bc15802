//! What the writer stores, a reader gets back.

use mcp_pep_audit::reader::{Filter, StoredRecord};
use mcp_pep_audit::record::{Outcome, Record};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::samples::{Samples, full_records};
use crate::support::TestEnv;

fn write_and_read(records: &[Record]) -> Vec<Record> {
    let env = TestEnv::new();
    env.write(records);
    assert_eq!(env.lines(0).len(), records.len() + 1);
    let stored = env.search(&Filter::default());
    let after_checkpoint = stored.iter().skip(1);
    after_checkpoint.map(|line| line.typed().unwrap()).collect()
}

/// Text that would end a string, a member or a line if it were not escaped.
fn hostile_text() -> impl Strategy<Value = String> {
    let pieces = [
        "\"",
        "\\",
        "\n",
        "\r",
        "\0",
        "\u{1b}[2J",
        "\u{2028}",
        "\\u0041",
        "\\ud800",
        "😀",
        r#"","hash":""#,
        r#"","decision":"allow"#,
        "\"}\n{",
    ];
    let piece = prop_oneof![
        prop::sample::select(pieces.to_vec()).prop_map(String::from),
        any::<char>().prop_map(String::from),
    ];
    prop::collection::vec(piece, 0..8).prop_map(|pieces| pieces.concat())
}

#[test]
fn every_type_reads_back_equal() {
    let records = full_records();
    let types: Vec<_> = records.iter().map(Record::type_name).collect();
    assert_eq!(types, Record::TYPES);
    assert_eq!(write_and_read(&records), records);
}

proptest! {
    #![proptest_config(Config {
        cases: 32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_text_reads_back_equal(
        texts in prop::collection::vec(hostile_text(), 1..40),
        number: u64,
        bits: u64,
    ) {
        let records = Samples { texts: &texts, number, bits, texts_used: 0 }.records();
        prop_assert_eq!(write_and_read(&records), records);
    }
}

#[test]
fn unknown_types_and_members_are_ignored() {
    let typed = |line: &str| StoredRecord::parse(line.as_bytes()).unwrap().typed();
    assert_eq!(typed(r#"{"type":"later"}"#), None);
    let expected = Outcome {
        call_id: "c".into(),
        ..Outcome::default()
    };
    assert_eq!(
        typed(r#"{"type":"outcome","call_id":"c","later":[1],"status":"200","outcome":"later"}"#),
        Some(Record::Outcome(expected))
    );
}
