//! Each operator of a condition.

use crate::support::{
    allow_when, brief, call, caller, context, deny_when, load_error, policy, truth,
};
use mcp_pep_policy::{Context, Target};

/// Checks a test on `args.x` against the values for which it is true, false and unknown.
#[track_caller]
pub(crate) fn check(test: &str, holds: &[&str], fails: &[&str], unknown: &[&str]) {
    let claims = r#""limit":100,"almost":1.99999999999999999999,"home":"/home/u","teams":["a","b"],"empty":"","object":{}"#;
    for (values, expected) in [(holds, Some(true)), (fails, Some(false)), (unknown, None)] {
        for value in values {
            let found = truth(
                &format!("args.x: {{ {test} }}"),
                claims,
                &format!(r#"{{"x":{value}}}"#),
            );
            assert_eq!(found, expected, "`{test}` of {value}");
        }
    }
}

#[test]
fn equality() {
    check(
        "eq: 5",
        &["5", "5.0", "50e-1"],
        &["6", "-5"],
        &[r#""5""#, "[5]", "true", "{}", "null"],
    );
    check("eq: '5'", &[r#""5""#, r#""\u0035""#], &[r#""5.0""#], &["5"]);
    check("eq: true", &["true"], &["false"], &["1", r#""true""#]);
    check(
        "ne: a",
        &[r#""A""#, r#""""#],
        &[r#""a""#],
        &["1", r#"["a"]"#, "null"],
    );
    check("in: [a, b]", &[r#""b""#], &[r#""c""#], &["1", r#"["a"]"#]);
    check("not_in: [1, 2]", &["3"], &["2.0"], &[r#""1""#, "null"]);
}

#[test]
fn order() {
    let not_numbers = [
        r#""5000""#,
        "[5000]",
        "true",
        "1e400",
        "-1e400",
        "1e-400",
        "null",
    ];
    check(
        "gt: 100",
        &["100.000000000001", "1e3", "18446744073709551617"],
        &["100", "-200"],
        &not_numbers,
    );
    check("gte: 10_000", &["1e4"], &["9999.999"], &not_numbers);
    check("lt: -0.5", &["-0.51"], &["-0.5", "-0"], &not_numbers);
    check("lte: .25", &["0.250"], &["0.2501"], &not_numbers);
    check("gt: 0, lt: 10", &["5"], &["0", "10"], &[]);
}

#[test]
fn text() {
    check(
        "prefix: ab",
        &[r#""abc""#],
        &[r#""Abc""#, r#""cab""#],
        &["1", r#"["ab"]"#],
    );
    check(
        "suffix: [.md, .txt]",
        &[r#""a.txt""#],
        &[r#""a.txt\n""#],
        &["1"],
    );
    check(
        "max_length: 2",
        &[r#""é😀""#, "[1,2]", "[]"],
        &[r#""abc""#, "[1,2,3]"],
        &["12", "{}"],
    );
    check(
        "contains: b",
        &[r#""abc""#, r#"["b"]"#, r#"[1,"b"]"#],
        &[r#""B""#, r#"["abc"]"#, "[]"],
        &["1", r#"[["b"]]"#],
    );
    check(
        "contains: 2",
        &["[1,2]"],
        &["[12]"],
        &[r#""12""#, r#"["2"]"#],
    );
    check(
        "matches: 'a|b.c'",
        &[r#""a""#, r#""b\nc""#],
        &[r#""ab""#, r#""a\n""#, r#""xb.c""#],
        &["1"],
    );
    check("matches: '(?m)^a$'", &[r#""a""#], &[r#""b\na""#], &[]);
}

#[test]
fn presence() {
    check(
        "exists: true",
        &["0", "false", r#""""#, "{}"],
        &["null"],
        &[],
    );
    check("exists: false", &["null"], &["[]"], &[]);
    check("exists: true, gt: 5", &["6"], &["null", "5"], &[r#""6""#]);
}

#[test]
fn folders() {
    check(
        "under: /srv/data/",
        &[
            r#""/srv/data""#,
            r#""/srv//data/./a""#,
            r#""/etc/../srv/data/a""#,
            r#""/srv/data/..a""#,
        ],
        &[
            r#""/srv/database""#,
            r#""/srv/data/../x""#,
            r#""/srv/Data/a""#,
            r#""/""#,
        ],
        &[
            r#""data/a""#,
            r#""~/a""#,
            r#""/srv/data/..\\x""#,
            r#""/srv/data/%2E%2e/x""#,
            r#""/srv/data/.. ""#,
            r#""/srv/data/a\u0000""#,
            "1",
        ],
    );
}

#[test]
fn hosts() {
    check(
        "host_in: [example.com, '*.api.test']",
        &[
            r#""https://example.com""#,
            r#""HTTP://EXAMPLE.com.:8443/a@b""#,
            r#""https://a.b.api.test/""#,
        ],
        &[
            r#""https://api.test""#,
            r#""https://xapi.test""#,
            r#""https://example.com.other.test""#,
            r#""https://other.test#@example.com""#,
        ],
        &[
            r#""https://example.com@other.test""#,
            r#""https://example.com\\.other.test""#,
            r#""example.com""#,
            r#""ftp://example.com""#,
            r#""https:///example.com""#,
            r#""https://exam\tple.com""#,
            r#""https://%65xample.com""#,
            r#"" https://example.com""#,
            "1",
        ],
    );
    let spellings = [
        r#""http://3221225985""#,
        r#""http://0xc0.0.2.1""#,
        r#""http://[::ffff:192.0.2.1]""#,
    ];
    check(
        "host_in: 192.0.2.1",
        &spellings,
        &[r#""http://192.0.2.10""#],
        &[],
    );
}

#[test]
fn references() {
    check(
        "lte: { ref: claims.limit }",
        &["100"],
        &["101"],
        &[r#""1""#],
    );
    check(
        "in: { ref: claims.teams }",
        &[r#""a""#],
        &[r#""c""#],
        &["1"],
    );
    check(
        "under: { ref: claims.home }",
        &[r#""/home/u/a""#],
        &[r#""/home/uv""#],
        &[],
    );
    check("eq: { ref: caller.user }", &[r#""u""#], &[r#""v""#], &[]);
    check("ne: { ref: claims.absent }", &[], &[], &[r#""a""#, "null"]);
    check("eq: { ref: claims.object }", &[], &[], &["{}"]);
}

#[test]
fn an_empty_claim_is_no_prefix_suffix_or_substring() {
    for operator in ["prefix", "suffix", "contains", "under", "host_in"] {
        check(
            &format!("{operator}: {{ ref: claims.empty }}"),
            &[],
            &[],
            &[r#""/a""#, r#""https://a.test""#],
        );
    }
}

#[test]
fn part_of_a_claim_that_may_be_a_list_of_one_grants_nothing() {
    let when = "claims.groups: { contains: admin }";
    assert_eq!(
        call(&allow_when(when), r#""groups":"admin""#, "{}"),
        "allowed by a"
    );
    assert_eq!(
        call(&allow_when(when), r#""groups":"former-admins""#, "{}"),
        "not granted"
    );
    assert_eq!(
        call(&deny_when(when), r#""groups":"former-admins""#, "{}"),
        "denied by d"
    );
    let unless = deny_when(&format!("not: {{ {when} }}"));
    assert_eq!(
        call(&unless, r#""groups":"former-admins""#, "{}"),
        "lacks claims.groups"
    );
    assert_eq!(
        truth(
            "claims.email: { contains: '@a.' }",
            r#""email":"u@a.test""#,
            "{}"
        ),
        Some(true)
    );
}

#[test]
fn modifiers() {
    check("gt: 5, default: 9", &["null", "6"], &["5"], &[r#""6""#]);
    check("contains: a, default: []", &[r#"["a"]"#], &["null"], &[]);
    let loose = [
        r#""1e5""#,
        r#"" 200""#,
        r#""0200""#,
        r#""1,000""#,
        r#""0x200""#,
        r#""""#,
        "true",
    ];
    check(
        "gt: 100, as: number",
        &[r#""100.01""#, "101"],
        &[r#""100""#],
        &loose,
    );
    check(
        "in: [1, 2], as: number",
        &[r#""2.0""#],
        &[r#""3""#],
        &[r#""two""#],
    );
    for test in [
        "eq: key",
        "in: [KEY]",
        "prefix: kE",
        "suffix: eY",
        "contains: KE",
        "matches: k.y",
    ] {
        check(
            &format!("{test}, ignore_case: true"),
            &[r#""KEY""#, r#""\u212aey""#],
            &[r#""lock""#],
            &["1"],
        );
    }
    check(
        "under: /Srv, ignore_case: true",
        &[r#""/sRV/a""#],
        &[r#""/a""#],
        &[],
    );
}

#[test]
fn an_optional_value_does_no_harm_by_its_absence() {
    for when in [
        "args.x: { gt: 5, optional: true }",
        "not: { args.x: { gt: 5, optional: true } }",
    ] {
        for policy in [allow_when(when), deny_when(when)] {
            assert_eq!(call(&policy, "", "{}"), "allowed by a");
            assert_eq!(call(&policy, "", r#"{"x":null}"#), "allowed by a");
            assert_eq!(call(&policy, "", r#"{"x":"9"}"#), "x must be a number");
        }
    }
}

#[test]
fn if_empty_says_what_all_is_of_an_empty_list_and_of_nothing_else() {
    for (modifiers, list, expected) in [
        ("optional: true", "[]", None),
        ("if_empty: true", "[]", Some(true)),
        ("if_empty: false", "[]", Some(false)),
        ("if_empty: true", "[0]", Some(false)),
        ("if_empty: false", "[1]", Some(true)),
        ("if_empty: true", "null", None),
        ("if_empty: true", r#""""#, None),
        ("if_empty: true", "{}", None),
    ] {
        let when = format!("'args.a[*]': {{ all: {{ gt: 0 }}, {modifiers} }}");
        let found = truth(&when, "", &format!(r#"{{"a":{list}}}"#));
        assert_eq!(found, expected, "{modifiers} of {list}");
    }
    for when in [
        "args.a: { gt: 0, if_empty: true }",
        "'args.a[*]': { any: { gt: 0, if_empty: true } }",
    ] {
        let rule = format!("rules: [{{ name: r, effect: deny, tools: t, when: {{ {when} }} }}]");
        assert_eq!(load_error(&rule), "`if_empty` has no meaning without `all`");
    }
}

#[test]
fn paths_into_lists_and_objects() {
    for (when, arguments, expected) in [
        (
            "'args.a[*].n': { all: { gt: 0 } }",
            r#"{"a":[{"n":1},{"n":2}]}"#,
            Some(true),
        ),
        (
            "'args.a[*].n': { all: { gt: 0 } }",
            r#"{"a":[{},{"n":0}]}"#,
            Some(false),
        ),
        (
            "'args.a[*].n': { all: { gt: 0 } }",
            r#"{"a":[{"n":1},{}]}"#,
            None,
        ),
        (
            "'args.a[*].n': { all: { gt: 0 }, default: 1 }",
            r#"{"a":[{"n":1},{}]}"#,
            Some(true),
        ),
        (
            "'args.a[*]': { any: { gt: 0 } }",
            r#"{"a":["x",1]}"#,
            Some(true),
        ),
        ("'args.a[*]': { any: { gt: 0 } }", r#"{"a":["x",0]}"#, None),
        (
            "'args.a[*]': { any: { gt: 0 } }",
            r#"{"a":[]}"#,
            Some(false),
        ),
        (
            "'args.a[*]': { any: { gt: 0, lt: 5 } }",
            r#"{"a":[0,9]}"#,
            Some(false),
        ),
        (
            "'args.a[*][*]': { any: { eq: 2 } }",
            r#"{"a":[[],[1,2]]}"#,
            Some(true),
        ),
        ("'args.a[1]': { eq: 2 }", r#"{"a":[1,2]}"#, Some(true)),
        (
            "'args.a[2]': { exists: true }",
            r#"{"a":[1,2]}"#,
            Some(false),
        ),
        (
            r#"'args["a.b"].c': { eq: 1 }"#,
            r#"{"a.b":{"c":1},"a":{"b":{"c":2}}}"#,
            Some(true),
        ),
        (
            "args.to: { gte: { ref: args.from } }",
            r#"{"from":2,"to":1}"#,
            Some(false),
        ),
    ] {
        assert_eq!(
            truth(when, "", arguments),
            expected,
            "`{when}` of {arguments}"
        );
    }
}

#[test]
fn the_caller_and_the_clock() {
    let claims = r#""azp":"7","act":{"sub":"bot"},"roles":["admin"]"#;
    for (when, expected) in [
        (
            "caller.client: { eq: 7 }, caller.agent: { eq: bot }, caller.issuer: { suffix: .test }",
            Some(true),
        ),
        ("caller.roles: { contains: admin }", Some(true)),
        ("caller.roles: { contains: adm }", Some(false)),
        ("'caller.roles[*]': { any: { prefix: adm } }", Some(true)),
        ("caller.workload: { eq: w }", None),
        ("now.weekday: { in: [Mon, friday] }", Some(true)),
        ("now.time: { gte: '23:30', lte: '23:30' }", Some(true)),
        ("now.time: { gt: '9:00', lt: '23:30' }", Some(false)),
    ] {
        assert_eq!(truth(when, claims, "{}"), expected, "{when}");
    }
}

#[test]
fn the_clock_is_read_in_the_policys_time_zone() {
    let policy = policy(
        "timezone: Europe/Lisbon\nrules: [{ name: a, effect: allow, tools: t,
          when: { now.weekday: { eq: sat }, now.time: { eq: '00:30' }, caller.workload: { eq: w } } }]",
    );
    let caller = caller("");
    for (now, expected) in [
        ("2026-07-03T23:30:00Z", "allowed by a"),
        ("2026-01-02T23:30:00Z", "not granted"),
    ] {
        let context = Context {
            workload: Some("w"),
            now: now.parse().unwrap(),
            ..context(&caller)
        };
        assert_eq!(
            brief(policy.select(Target::Tool("t"), None).decide(&context)),
            expected
        );
    }
}
