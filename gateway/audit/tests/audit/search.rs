//! Searching a trail, from its start.

use std::fs;

use mcp_pep_audit::reader::{Filter, StoredRecord, TrailError, TrailReader};
use mcp_pep_audit::record::{Decision, Record, RecordedValue, Verdict};

use crate::support::{TestEnv, decision, outcome};

fn requiring(keys: &'static [&'static str], text: &str) -> Filter {
    let mut filter = Filter::default();
    filter.require(keys, text);
    filter
}

/// The records as words such as `decision:a`.
fn brief(records: &[StoredRecord<'_>]) -> String {
    let mut words = Vec::new();
    for record in records {
        let call_id = record.text("call_id").unwrap_or_default();
        words.push(format!("{}:{call_id}", record.text("type").unwrap()));
    }
    words.join(" ")
}

fn three_calls() -> TestEnv {
    let env = TestEnv::new();
    env.write(&[
        decision("a", "read", Verdict::Allow),
        decision("b", "write", Verdict::Allow),
        decision("c", "read", Verdict::Deny),
        outcome("b"),
    ]);
    env.write(&[outcome("a")]);
    env
}

/// Two chains whose records alternate in time, one each second.
fn two_chains() -> TestEnv {
    let env = TestEnv::new();
    fs::create_dir(env.folder()).unwrap();
    let line = |second| {
        format!(
            r#"{{"v":1,"seq":1,"time":"2027-01-01T00:00:0{second}.000Z","type":"outcome","call_id":"{second}"}}"#
        )
    };
    for (chain, first, second) in [("a", 2, 4), ("b", 1, 3)] {
        let path = env.folder().join(format!("{chain}-000001.jsonl"));
        fs::write(path, format!("{}\n{}\n", line(first), line(second))).unwrap();
    }
    env
}

#[test]
fn a_decision_comes_with_its_outcome() {
    let env = three_calls();
    let mut filter = requiring(&["tool", "prompt"], "read");
    assert_eq!(
        brief(&env.search(&filter)),
        "decision:a decision:c outcome:a"
    );
    filter.require(&["decision"], "deny");
    assert_eq!(brief(&env.search(&filter)), "decision:c");
}

#[test]
fn a_text_must_be_whole_and_under_its_key() {
    let env = three_calls();
    assert_eq!(brief(&env.search(&requiring(&["tool"], "rea"))), "");
    assert_eq!(brief(&env.search(&requiring(&["user"], "read"))), "");
}

#[test]
fn an_escaped_element_of_a_list_is_found() {
    let env = TestEnv::new();
    env.write(&[Record::Decision(Box::new(Decision {
        call_id: "a".into(),
        subscriptions: Some(vec!["x".into(), "\"\n".into()]),
        ..Decision::default()
    }))]);
    let filter = requiring(&["uri", "subscriptions"], "\"\n");
    assert_eq!(brief(&env.search(&filter)), "decision:a");
}

#[test]
fn a_value_is_found_however_it_is_stored() {
    let env = TestEnv::new();
    let clear = |name: &str, text: &str| RecordedValue {
        name: name.into(),
        clear: Some(text.into()),
        ..RecordedValue::default()
    };
    let hidden = RecordedValue {
        name: "args.id".into(),
        pseudonym: Some(env.keys.pseudonym("p-1").into()),
        ..RecordedValue::default()
    };
    let values = vec![
        hidden,
        clear("args.sum", "1500"),
        clear("args.to[*]", "x"),
        clear("claims.team", "y"),
    ];
    env.write(&[Record::Decision(Box::new(Decision {
        values: Some(values),
        ..Decision::default()
    }))]);
    for (name, value, expected) in [
        ("id", "p-1", 1),
        ("args.id", "p-1", 1),
        ("id", "p-2", 0),
        ("i", "p-1", 0),
        ("sum", "1_500.0", 1),
        ("sum", "x", 0),
        ("to", "x", 1),
        ("claims.team", "y", 1),
        ("team", "y", 0),
    ] {
        let mut filter = Filter::default();
        filter.require_value(name, value, &env.keys);
        assert_eq!(env.search(&filter).len(), expected, "{name}={value}");
    }
}

#[test]
fn chains_are_merged_by_time() {
    let records = two_chains().search(&Filter::default());
    assert_eq!(brief(&records), "outcome:1 outcome:2 outcome:3 outcome:4");
}

#[test]
fn a_period_includes_its_start_and_not_its_end() {
    let time = |second| format!("2027-01-01T00:00:0{second}Z").parse().ok();
    let records = two_chains().search(&Filter::between(time(2), time(4)));
    assert_eq!(brief(&records), "outcome:2 outcome:3");
}

#[test]
fn the_caller_can_stop_a_search() {
    let mut count = 0;
    let env = three_calls();
    let result = env.reader().search(&Filter::default(), &mut |_| {}, |_| {
        count += 1;
        Ok(count < 2)
    });
    result.unwrap();
    assert_eq!(count, 2);
}

#[test]
fn a_damaged_line_is_counted_and_a_torn_one_is_not() {
    let env = three_calls();
    env.edit(0, |lines| lines.insert(1, "damage".into()));
    env.tear(0);
    let reader = env.reader();
    let mut bytes_read = 0;
    let unreadable = reader.search(&Filter::default(), &mut |bytes| bytes_read += bytes, |_| {
        Ok(true)
    });
    assert_eq!(unreadable.unwrap(), 1);
    assert_eq!(bytes_read, reader.size());
}

#[test]
fn a_newer_format_and_a_missing_trail_are_errors() {
    let env = TestEnv::new();
    assert!(matches!(
        TrailReader::open(&env.folder()),
        Err(TrailError::Empty(_))
    ));
    env.write(&[]);
    env.edit(0, |lines| lines.push(r#"{"v":2}"#.into()));
    let filter = Filter::default();
    let searched = env.reader().search(&filter, &mut |_| {}, |_| Ok(true));
    assert!(matches!(searched, Err(TrailError::Format(_, 2))));
}
