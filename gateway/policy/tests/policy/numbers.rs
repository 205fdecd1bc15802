//! Numbers that one server reads exactly and another as doubles.

use std::sync::Arc;

use mcp_pep_policy::Policy;
use mcp_pep_policy::pins::{Pins, Section};
use mcp_pep_policy::yaml::Source;
use proptest::prelude::*;
use proptest::sample::select;

use crate::operators::check;
use crate::support::{call, deny_when, policy, seeded, truth};

#[test]
fn a_test_is_unknown_where_rounding_changes_it() {
    let near = [
        "42.00000000000000000001",
        "41.99999999999999999999",
        "4200000000000000000001e-20",
    ];
    check(
        "eq: 42",
        &["42.000000000000000000000"],
        &["42.00000000000001"],
        &near,
    );
    check("ne: 42", &["43.00000000000000000001"], &["4.2e1"], &near);
    check("in: [7, 42]", &["42"], &["8"], &near);
    check("not_in: [7, 42]", &["8"], &["42"], &near);
    check(
        "contains: 42",
        &["[42.00000000000000000001,42]"],
        &["[1]"],
        &["[1,42.00000000000000000001]"],
    );
    check(
        "eq: 42, as: number",
        &[r#""42.0""#],
        &[r#""4""#],
        &[r#""42.00000000000000000001""#],
    );
    let below = "99.99999999999999999999";
    let above = "100.00000000000000000001";
    check("gte: 100", &[above], &["99.99999999999999"], &[below]);
    check("gt: 100", &["100.00000000000002"], &[below], &[above]);
    check("lt: 100", &[], &[above], &[below]);
    check("lte: { ref: claims.limit }", &[below], &[], &[above]);
    check(
        "lte: -100",
        &["-100.00000000000000000001"],
        &[],
        &["-99.99999999999999999999"],
    );
    check(
        "eq: 0",
        &["-0", "-0.0", "0e400"],
        &["1e-300"],
        &["1e-400", "-1e-400", "1e400"],
    );
    check(
        "max_length: { ref: claims.almost }",
        &["[1]"],
        &["[1,2,3]"],
        &["[1,2]"],
    );
    assert_eq!(
        call(
            &deny_when("args.x: { contains: 42 }"),
            "",
            r#"{"x":[42.00000000000000000001]}"#
        ),
        "x must be a number that compares the same when it is rounded to a 64-bit float"
    );
}

#[test]
fn a_digit_far_behind_the_point_decides_a_tie() {
    let halfway = "9007199254740993.".to_owned() + &"0".repeat(2000);
    check(
        "eq: 9007199254740994",
        &[],
        &[&halfway],
        &[&format!("{halfway}1")],
    );
}

#[test]
fn ordinary_numbers_equal_themselves() {
    for number in [
        "0.1",
        "19.99",
        "0.30000000000000004",
        "1e30",
        "9007199254740993",
        "18446744073709551615",
    ] {
        check(
            &format!("eq: {number}, gte: {number}, lte: {number}"),
            &[number],
            &["1"],
            &[],
        );
    }
}

#[test]
fn a_large_id_is_not_taken_for_its_neighbour() {
    let neighbours = [
        "9007199254740992",
        "9007199254740993.0",
        "9.007199254740993e15",
    ];
    check(
        "eq: 9007199254740993",
        &["9007199254740993"],
        &["9007199254740995"],
        &neighbours,
    );
    check(
        "eq: 9007199254740992",
        &["9007199254740992.0"],
        &[],
        &["9007199254740993"],
    );
    let arguments = r#"{"from":9007199254740993,"to":9007199254740992}"#;
    assert_eq!(
        truth("args.from: { ne: { ref: args.to } }", "", arguments),
        None
    );
    assert_eq!(
        truth(
            "claims.id: { eq: { ref: args.from } }",
            r#""id":9007199254740992"#,
            arguments
        ),
        None
    );
}

#[test]
fn a_handle_may_not_be_written_so_that_it_is_rounded() {
    let policy = policy(
        "rules: [{ name: a, effect: allow, tools: [t, u] }]
handles: [{ name: h, issued_by: u, used_by: t, result: id, argument: args.id }]",
    );
    assert_eq!(
        call(&policy, "", r#"{"id":9007199254740993}"#),
        "allowed by a"
    );
    assert_eq!(
        call(&policy, "", r#"{"id":9007199254740993.0}"#),
        "id must be an integer with no point or exponent"
    );
}

/// Whether a tool whose argument `x` is pinned with `schema` takes `value`.
fn takes(schema: &str, value: &str) -> bool {
    let mut pins = Pins::default();
    let tool = format!(r#"{{"name":"t","inputSchema":{{"properties":{{"x":{schema}}}}}}}"#);
    pins.add(Section::Tools, &tool).unwrap();
    let source = Source {
        name: "a.yaml".into(),
        text: "rules: [{ name: a, effect: allow, tools: t }]".into(),
    };
    let policy = Policy::compile_pinned(&[source], Some(Arc::new(pins))).unwrap();
    call(&policy, "", &format!(r#"{{"x":{value}}}"#)) == "allowed by a"
}

#[test]
fn a_pinned_schema_must_hold_for_both_readings() {
    let cases: [(&str, &[&str], &[&str]); 9] = [
        (
            r#"{"type":"integer"}"#,
            &[
                "42",
                "42.0",
                "-0",
                "9007199254740993",
                "123456789012345678901234567890",
            ],
            &[
                "42.00000000000000000001",
                "41.99999999999999999999",
                "1e-400",
                "9007199254740993.5",
            ],
        ),
        (
            r#"{"type":"number"}"#,
            &["0.10000000000000001", "12345678901234567890.1", "1e-400"],
            &["1e400"],
        ),
        (
            r#"{"maximum":100}"#,
            &["99.99999999999999999999"],
            &["100.00000000000000000001", "1e400"],
        ),
        (
            r#"{"exclusiveMaximum":100}"#,
            &["99.99999999999999"],
            &["99.99999999999999999999"],
        ),
        (r#"{"minimum":0}"#, &["-0.0"], &["-1e-400"]),
        (
            r#"{"items":{"enum":[0.1,42]}}"#,
            &["[0.1,42]"],
            &["[42.00000000000000000001]"],
        ),
        (
            r#"{"type":["integer","null"],"maximum":9}"#,
            &["null"],
            &["1e400"],
        ),
        (
            r#"{"maximum":9007199254740992}"#,
            &["9007199254740992.0"],
            &["9007199254740993.0"],
        ),
        (
            r#"{"const":3.14159265358979323846}"#,
            &["3.14159265358979323846"],
            &["3.14"],
        ),
    ];
    for (schema, taken, refused) in cases {
        for value in taken {
            assert!(takes(schema, value), "{schema} refuses {value}");
        }
        for value in refused {
            assert!(!takes(schema, value), "{schema} takes {value}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_comparison_is_known_exactly_where_both_readings_agree(
        bound in prop_oneof![1..1000_i128, select(&[1, 10, 100, 1 << 40][..])],
        (step, places) in (-99..=99_i128, 0..=20_u32),
        operator in select(&["eq", "ne", "gt", "gte", "lt", "lte"][..]),
    ) {
        let one = 10_i128.pow(20);
        let units = bound * one + step * 10_i128.pow(20 - places);
        let value = format!("{units}e-20");
        let holds = |order: std::cmp::Ordering| match operator {
            "eq" => order.is_eq(),
            "ne" => order.is_ne(),
            "gt" => order.is_gt(),
            "gte" => order.is_ge(),
            "lt" => order.is_lt(),
            _ => order.is_le(),
        };
        let exact = holds(units.cmp(&(bound * one)));
        let rounded = holds(value.parse::<f64>().unwrap().total_cmp(&(bound as f64)));
        let found = truth(&format!("args.x: {{ {operator}: {bound} }}"), "", &format!(r#"{{"x":{value}}}"#));
        prop_assert_eq!(found, (exact == rounded).then_some(exact));
    }
}
