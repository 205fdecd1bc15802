//! Format 1: the exact lines, and the members that docs/audit.md lists.

use std::collections::BTreeSet;

use mcp_pep_audit::reader::StoredRecord;
use mcp_pep_audit::record::{ActionRecord, Outcome, OutcomeKind, PartyRecord, Record, Stop};

use crate::samples::full_records;
use crate::support::{TestEnv, member};

const MANUAL: &str = include_str!("../../../../docs/audit.md");

/// The line that stores `record`, with `TIME` and `HASH` for the two members that vary.
fn stored_line(record: Record) -> String {
    let env = TestEnv::new();
    env.write(&[record]);
    let line = env.lines(0).remove(1);
    let time = member(&line, "time");
    let hash = member(&line, "hash");
    assert_eq!(
        time.replace(char::is_numeric, "0"),
        "0000-00-00T00:00:00.000Z"
    );
    assert_eq!(hash.len(), 43);
    line.replace(&time, "TIME").replace(&hash, "HASH")
}

/// The members that a type can have, in their stored order.
fn members_of(type_name: &str) -> Vec<String> {
    let records = full_records();
    let record = records
        .iter()
        .find(|record| record.type_name() == type_name);
    let json = record.unwrap().members().finish();
    let stored = StoredRecord::parse(json.as_bytes()).unwrap();
    stored.root().members().map(|(key, _)| key.into()).collect()
}

/// The cells of each row of the first table after `heading`.
fn table(heading: &str) -> Vec<Vec<&'static str>> {
    let (_, section) = MANUAL.split_once(&format!("# {heading}\n")).unwrap();
    let from_table = section.lines().skip_while(|line| !line.starts_with('|'));
    let rows = from_table.take_while(|line| line.starts_with('|')).skip(2);
    rows.map(|row| row.split('|').skip(1).collect()).collect()
}

fn code_spans(cell: &str) -> Vec<&str> {
    cell.split('`').skip(1).step_by(2).collect()
}

fn first_column(heading: &str) -> BTreeSet<&'static str> {
    table(heading)
        .iter()
        .flat_map(|row| code_spans(row[0]))
        .collect()
}

#[test]
fn a_record_without_members_has_only_those_of_every_line() {
    assert_eq!(
        stored_line(Record::Stop(Stop)),
        r#"{"v":1,"seq":2,"time":"TIME","type":"stop","hash":"HASH"}"#
    );
}

#[test]
fn an_outcome_leaves_out_what_does_not_apply() {
    let outcome = Outcome {
        call_id: "c".into(),
        outcome: Some(OutcomeKind::Error),
        code: Some(-32601),
        duration_us: 25,
        ..Outcome::default()
    };
    assert_eq!(
        stored_line(Record::Outcome(outcome)),
        r#"{"v":1,"seq":2,"time":"TIME","type":"outcome","call_id":"c","outcome":"error","code":-32601,"duration_us":25,"hash":"HASH"}"#
    );
}

#[test]
fn a_block_at_every_issuer_has_a_null_issuer() {
    let block = ActionRecord {
        party: Some(PartyRecord {
            kind: "agent".into(),
            name: "bot".into(),
            issuer: None,
        }),
        act_id: "a".into(),
        issuer: "i".into(),
        user: "u".into(),
        why: "\"é\"\n\t".into(),
        ..ActionRecord::default()
    };
    assert_eq!(
        stored_line(Record::Block(Box::new(block))),
        r#"{"v":1,"seq":2,"time":"TIME","type":"block","party":{"kind":"agent","name":"bot","issuer":null},"act_id":"a","issuer":"i","user":"u","why":"\"é\"\n\u0009","hash":"HASH"}"#
    );
}

#[test]
fn a_decision_with_every_member() {
    let value = r#"{"name":"x","clear":"x","masked":"x","pseudonym":"x"}"#;
    let answer = r#"{"name":"x","answer":"x","reason":"x"}"#;
    let nearest = r#"{"rule":"x","effect":"x","because":["x","x"]}"#;
    let vote = r#"{"approves":true,"issuer":"x","reason":"x","time":"x","user":"x","via":"x"}"#;
    let expected = [
        r#"{"v":1,"seq":2,"time":"TIME","type":"decision","call_id":"x","server":"x","policy":"x""#,
        r#""mode":"observe""#,
        r#""endpoint":"x","address":"x","origin":"x","issuer":"x","user":"x","client":"x","agent":"x""#,
        r#""delegation":["x","x"],"workload":"x","method":"x","protocol":"x","tool":"x""#,
        r#""prompt":"x","subscriptions":["x","x"],"client_name":"x","client_version":"x""#,
        r#""session":"x","trace_id":"x","resource":"x","uri":"x""#,
        &format!(r#""values":[{value},{value}],"values_seen":7"#),
        r#""labels":["x","x"],"labels_given":["x","x"]"#,
        &format!(r#""authorizers":[{answer},{answer}]"#),
        r#""shadow":{"policy":"x","live":"x","decision":"x","rule":"x"}"#,
        r#""observed":{"decision":"x","rule":"x","granted_by":"x","roles":["x","x"]"#,
        r#""resources":["x","x"],"types":{"b":"x","a":"x"}},"resumes":"x""#,
        &format!(r#""approval":{{"id":"x","rules":["x","x"],"votes":[{vote},{vote}]}}"#),
        r#""decision":"allow","reason":"x","rule":"x","cause":"x","detail":"x""#,
        &format!(r#""nearest":[{nearest},{nearest}]"#),
        r#""unverified":{"b":"x","a":"x"},"hash":"HASH"}"#,
    ];
    assert_eq!(stored_line(full_records().remove(0)), expected.join(","));
}

#[test]
fn the_manual_lists_every_type_and_outcome() {
    let types: BTreeSet<_> = Record::TYPES.iter().copied().collect();
    assert_eq!(first_column("Records, format 1"), types);
    let outcomes: BTreeSet<_> = OutcomeKind::NAMES.iter().copied().collect();
    assert_eq!(first_column("Outcome"), outcomes);
}

#[test]
fn the_manual_lists_the_members_of_a_decision() {
    let mut listed = first_column("Decision");
    // The table need not list these two.
    listed.extend(["values_seen", "delegation"]);
    let members = members_of("decision");
    assert_eq!(listed, members.iter().map(String::as_str).collect());
}

#[test]
fn the_manual_lists_the_members_of_an_outcome() {
    let (_, from_heading) = MANUAL.split_once("### Outcome\n").unwrap();
    let (section, _) = from_heading.split_once("\n#").unwrap();
    let members = members_of("outcome");
    assert_eq!(members[0], "call_id");
    for member in &members[1..] {
        assert!(code_spans(section).contains(&member.as_str()), "{member}");
    }
}

#[test]
fn the_manual_lists_the_members_of_the_other_types() {
    let expected = [
        ("start", "version policies"),
        ("reload", "result policies detail"),
        (
            "pins",
            "server pins approved_by approved_at next_approved_by next_approved_at",
        ),
        (
            "definition_changed",
            "server kind tool prompt template skill change pins",
        ),
        ("team_file_broken", "server serving"),
        ("file_displaced", "file how through"),
        ("store_lost", "blocks_restored volatile"),
        ("sign_in", "issuer user"),
        ("sign_out", "issuer user"),
        ("retention", "file through"),
        ("checkpoint", "chain head signature key"),
        ("key_rotated", "kind from to"),
    ];
    let rows = table("Records, format 1");
    for (type_name, members) in expected {
        assert_eq!(members_of(type_name).join(" "), members);
        let row = rows
            .iter()
            .find(|row| code_spans(row[0]).contains(&type_name));
        let listed = code_spans(row.unwrap()[1]);
        for member in members.split(' ') {
            assert!(listed.contains(&member), "{type_name}: {member}");
        }
    }
}

#[test]
fn records_of_access_keep_their_members() {
    for type_name in ["consent", "connection", "revocation"] {
        assert_eq!(
            members_of(type_name).join(" "),
            "issuer user server client client_name resource scopes grant_id via cause"
        );
    }
}

#[test]
fn summaries_and_acts_keep_their_members() {
    assert_eq!(
        members_of("summary").join(" "),
        "server issuer user client agent delegation decision reason rule tool unrecorded"
    );
    assert_eq!(
        members_of("act_begun").join(" "),
        "approval_id asked_in server target vote via rule key party labels act result detail act_id issuer user why"
    );
}
