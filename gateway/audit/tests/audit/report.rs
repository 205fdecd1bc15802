//! Summing up a trail.

use std::collections::BTreeMap;
use std::sync::Arc;

use mcp_pep_audit::reader::TrailError;
use mcp_pep_audit::record::{
    CallerFields, Decision, Flattened, Pairs, Record, Summary, Text, Verdict,
};
use mcp_pep_audit::report::{Report, ReportSettings, Row};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::{TestEnv, outcome};

fn caller(user: &str) -> Flattened<CallerFields> {
    Flattened(Some(Arc::new(CallerFields {
        user: user.into(),
        ..CallerFields::default()
    })))
}

fn call(user: &str, tool: &str, is_allowed: bool) -> Record {
    let verdict = if is_allowed {
        Verdict::Allow
    } else {
        Verdict::Deny
    };
    Record::Decision(Box::new(Decision {
        caller: caller(user),
        tool: Some(tool.into()),
        decision: Some(verdict),
        reason: (!is_allowed).then(|| "policy_denied".into()),
        ..Decision::default()
    }))
}

fn read(env: &TestEnv, table_bytes: usize) -> Result<Report, TrailError> {
    let settings = ReportSettings {
        table_bytes,
        ..ReportSettings::default()
    };
    Report::read(&env.reader(), settings, &mut |_| {})
}

/// Each row's user and target, or its reason, with its allowed and refused calls.
type Rows = Vec<(Vec<String>, (u64, u64))>;

fn rows(report: Report) -> Rows {
    let mut rows = Vec::new();
    let add = |row: Row<'_>| {
        let (key, tally) = match row {
            Row::Usage(key, tally) => (vec![key.user.into(), key.target.into()], tally),
            Row::Refusals(key, tally) => (vec![key.reason.into()], tally),
            Row::Unmet(..) | Row::Unused(..) => panic!("there is no policy"),
        };
        rows.push((key, (tally.allowed, tally.refused)));
        Ok(())
    };
    report.for_each_row(add).unwrap();
    rows.sort();
    rows
}

#[test]
fn refusals_that_were_only_counted_are_in_the_sums() {
    let summary = |caller, counts: &[(&str, u64)]| {
        let counts = counts
            .iter()
            .map(|(cause, count)| (Text::from(*cause), *count));
        Record::Summary(Summary {
            caller,
            unrecorded: Pairs(counts.collect()),
            ..Summary::default()
        })
    };
    let env = TestEnv::new();
    env.write(&[
        call("ana", "pay", false),
        summary(caller("ana"), &[("policy_denied", 40)]),
        summary(
            Flattened(None),
            &[("expired", 7), ("missing_from_stdout", 9)],
        ),
    ]);
    let row = |key: &[&str], refused| {
        (
            key.iter().map(|part| part.to_string()).collect(),
            (0, refused),
        )
    };
    let expected: Rows = vec![
        row(&["ana", ""], 40),
        row(&["ana", "pay"], 1),
        row(&["expired"], 7),
        row(&["policy_denied"], 41),
    ];
    assert_eq!(rows(read(&env, 1 << 20).unwrap()), expected);
}

#[test]
fn damage_is_counted_a_torn_line_is_not_and_a_newer_format_is_refused() {
    let env = TestEnv::new();
    env.write(&[
        call("a", "t", true),
        call("b", "t", true),
        call("c", "t", true),
    ]);
    env.edit(0, |lines| lines[1].truncate(90));
    env.tear(0);
    let report = read(&env, 1 << 20).unwrap();
    assert_eq!(report.unreadable, 1);
    assert_eq!(rows(report).len(), 2);

    env.edit(0, |lines| lines[2] = lines[2].replace("\"v\":1", "\"v\":2"));
    assert!(matches!(read(&env, 1 << 20), Err(TrailError::Format(_, 2))));
}

proptest! {
    #![proptest_config(Config { cases: 16, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// With a table of no bytes, every call becomes a run of its own.
    #[test]
    fn the_counts_are_exact_however_little_memory_they_get(
        calls in prop::collection::vec(("[ab\"\\x00é]{1,3}", "[ab,\\n]{0,2}", any::<bool>()), 200..400),
    ) {
        let mut records = Vec::new();
        let mut expected = BTreeMap::<_, (u64, u64)>::new();
        for (user, tool, is_allowed) in &calls {
            records.extend([call(user, tool, *is_allowed), outcome("a")]);
            let usage = expected.entry(vec![user.clone(), tool.clone()]).or_default();
            if *is_allowed {
                usage.0 += 1;
            } else {
                usage.1 += 1;
                expected.entry(vec!["policy_denied".to_owned()]).or_default().1 += 1;
            }
        }
        let env = TestEnv::new();
        env.write(&records);
        let expected: Rows = expected.into_iter().collect();
        for table_bytes in [0, 4 << 10, 1 << 20] {
            prop_assert_eq!(&rows(read(&env, table_bytes).unwrap()), &expected);
        }
    }
}
