//! Deep, long and huge queries. The tests would abort or hang if a bound were missing.

use sqlparser::keywords::ALL_KEYWORDS;

use super::{DIALECTS, allows, decision};
use crate::support::allow_when;

fn on_small_stack(test: impl Fn(&mcp_pep_policy::Policy) + Sync) {
    for dialect in DIALECTS {
        let policy = allow_when(&format!("args.x: {{ sql: {{ dialect: {dialect} }} }}"));
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(2 << 20);
            thread.spawn_scoped(scope, || test(&policy)).unwrap();
        });
    }
}

#[test]
fn a_long_chain_is_read_or_refused_at_any_depth() {
    let links = [
        "+1",
        " OR 1",
        " UNION SELECT 1",
        " INTERSECT VALUES(1)",
        "::int",
        "[1]",
        "[]",
        ".a",
        " IS NULL",
        " DIV 1",
        " GLOB 1",
        " REGEXP 1",
        " IN (1)",
        " COLLATE a",
        " AT TIME ZONE 'a'",
        " JOIN t",
        " NATURAL JOIN t",
        " ON 1 JOIN t",
        " PIVOT(f(a) FOR a IN (1))",
        " -",
        " NOT",
    ];
    on_small_stack(|policy| {
        assert!(allows(policy, &format!("SELECT 1{}", "+1".repeat(1990))));
        assert!(allows(
            policy,
            &format!("SELECT 1{}", " UNION SELECT 1".repeat(990))
        ));
        assert!(allows(
            policy,
            &format!("SELECT 1 IN (1{})", ",1".repeat(20_000))
        ));
        for link in links {
            for start in ["SELECT a", "SELECT a::int", "SELECT 1 FROM t"] {
                for (length, depth) in [(63, 23), (980, 0), (1950, 12)] {
                    let chain =
                        format!("{}{start}{}", "SELECT (".repeat(depth), link.repeat(length));
                    // The parser drops what it has built when it meets the error at the end.
                    assert!(!allows(policy, &format!("{chain} (")), "{link}");
                    decision(policy, &format!("{chain}{}", ")".repeat(depth)));
                }
                assert!(!allows(policy, &format!("{start}{}", link.repeat(2001))));
            }
        }
    });
}

#[test]
fn deep_nesting_is_refused() {
    let nestings = [
        ("SELECT ", "(", "1", ")"),
        ("", "(", "SELECT 1", ")"),
        ("", "SELECT 1 FROM (", "SELECT 1", ") t"),
        ("", "WITH t AS (", "SELECT 1", ") SELECT 1"),
        ("SELECT 1 FROM ", "(t JOIN ", "t", ")"),
        ("SELECT ", "CASE WHEN ", "1", " THEN 1 END"),
        ("SELECT ", "abs(", "1", ")"),
        ("SELECT ", "- ", "1", ""),
        ("SELECT ARRAY", "[", "1", "]"),
        ("SELECT CAST(1 AS ", "ARRAY<", "int", " >"),
    ];
    on_small_stack(|policy| {
        for (start, open, middle, close) in nestings {
            for depth in [60, 400, 30_000] {
                let query = format!(
                    "{start}{}{middle}{}",
                    open.repeat(depth),
                    close.repeat(depth)
                );
                assert!(decision(policy, &query).starts_with("x must be"), "{open}");
            }
        }
        assert!(allows(
            policy,
            &format!(
                "{}SELECT 1{}",
                "SELECT 1 FROM (".repeat(20),
                ") t".repeat(20)
            )
        ));
        assert!(decision(policy, &format!("SELECT '{}'", "a".repeat(1 << 20))).contains("64 KiB"));
    });
}

/// The parser tries some keywords first as syntax and then as a function, at each level.
#[test]
fn no_nested_keyword_stalls_the_parser() {
    on_small_stack(|policy| {
        for word in ALL_KEYWORDS {
            let query = format!(
                "SELECT {}f(1){}",
                format!("{word}(").repeat(40),
                ")".repeat(40)
            );
            assert!(!allows(policy, &query), "{word}");
        }
    });
}

#[test]
fn a_long_list_is_not_parsed_again_and_again() {
    let cast = format!("CAST(1 AS t(1{}))", ",1".repeat(30_000));
    let query = format!("SELECT {}{cast}{}", "position(".repeat(30), ")".repeat(30));
    on_small_stack(|policy| assert!(decision(policy, &query).contains("nested less deeply")));
}

#[test]
fn a_short_query_gets_only_a_few_retries() {
    let nested = |depth| format!("SELECT {}1{}", "CAST(".repeat(depth), ")".repeat(depth));
    // Each of these is read as `position(… IN …)`, and then again as a plain call.
    let calls = ["position(position(a, b), c)"; 10].join(", ");
    on_small_stack(|policy| {
        assert!(decision(policy, &nested(12)).contains("nested less deeply"));
        assert!(!decision(policy, &format!("SELECT {calls}")).contains("nested less deeply"));
    });
}
