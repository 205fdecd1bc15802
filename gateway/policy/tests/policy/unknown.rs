//! Conditions that are neither true nor false.

use crate::support::{allow_when, call, deny_when, truth};

#[test]
fn combines_as_in_sql() {
    let values = [("1", Some(true)), ("0", Some(false)), ("null", None)];
    for ((a, left), (b, right)) in values.into_iter().flat_map(|a| values.map(|b| (a, b))) {
        let unless = |decisive| {
            if [left, right].contains(&Some(decisive)) {
                Some(decisive)
            } else {
                left.and(right)
            }
        };
        let arguments = format!(r#"{{"a":{a},"b":{b}}}"#);
        for (when, expected) in [
            ("args.a: { eq: 1 }, args.b: { eq: 1 }", unless(false)),
            (
                "all_of: [{ args.a: { eq: 1 } }, { args.b: { eq: 1 } }]",
                unless(false),
            ),
            (
                "any_of: [{ args.a: { eq: 1 } }, { args.b: { eq: 1 } }]",
                unless(true),
            ),
            ("not: { args.a: { eq: 1 } }", left.map(|value| !value)),
        ] {
            assert_eq!(
                truth(when, "", &arguments),
                expected,
                "`{when}` of {arguments}"
            );
        }
    }
}

#[test]
fn each_kind_names_the_argument_and_what_it_must_be() {
    let case = "must be spelled in this letter case and no other";
    for (when, arguments, expected) in [
        ("args.k: { gt: 1 }", "{}", "k must be a number"),
        (
            "args.k: { gt: 1 }",
            r#"{"k":"250000"}"#,
            "k must be a number",
        ),
        (
            "args.k: { eq: true }",
            r#"{"k":null}"#,
            "k must be true or false",
        ),
        (
            "args.k: { gt: 1 }",
            r#"{"k":0,"K":5000}"#,
            &format!("k {case}"),
        ),
        (
            "args.k: { gt: 1, default: 0 }",
            r#"{"\u212a":5000}"#,
            &format!("k {case}"),
        ),
        (
            "args.k: { gt: 1, optional: true }",
            r#"{"K":5000}"#,
            &format!("k {case}"),
        ),
        (
            "args.a.k: { exists: true }",
            r#"{"A":{"k":1}}"#,
            &format!("a.k {case}"),
        ),
        (
            "args.k: { gt: 1, default: 0 }",
            r#"{"__proto__":{"k":9}}"#,
            "k must be sent without a `__proto__` key beside it",
        ),
        (
            "args.a.k: { gt: 1, optional: true }",
            r#"{"a":"{\"k\":9}"}"#,
            "a.k must be inside an object",
        ),
        (
            "'args.a[*]': { any: { gt: 1 } }",
            r#"{"a":9}"#,
            "a[*] must be inside a list",
        ),
        (
            "'args.a[*]': { all: { gt: 1 } }",
            r#"{"a":[]}"#,
            "a[*] must be in a list that is not empty",
        ),
        (
            "'args.a[*][*]': { all: { gt: 1 } }",
            r#"{"a":[[2],[]]}"#,
            "a[*][*] must be in a list that is not empty",
        ),
        (
            "args.p: { under: /a }",
            r#"{"p":"a"}"#,
            "p must be an absolute file path, with no backslash or percent-encoding",
        ),
        (
            "args.u: { host_in: a.test }",
            r#"{"u":"http://b@a.test"}"#,
            "u must be an http or https URL, with no user name or backslash",
        ),
        (
            "caller.user: { eq: { ref: args.owner } }",
            r#"{"owner":1}"#,
            "owner must be a string",
        ),
    ] {
        for policy in [allow_when(when), deny_when(when)] {
            assert_eq!(
                call(&policy, "", arguments),
                expected,
                "`{when}` of {arguments}"
            );
        }
    }
}

#[test]
fn a_claim_is_blamed_where_other_arguments_would_not_help() {
    let both = "args.x: { gt: 1 }, claims.tier: { eq: gold }";
    let either = "any_of: [{ args.x: { gt: 1 } }, { claims.tier: { eq: gold } }]";
    assert_eq!(call(&allow_when(both), "", "{}"), "not granted");
    assert_eq!(call(&allow_when(either), "", "{}"), "x must be a number");
    assert_eq!(call(&deny_when(both), "", "{}"), "x must be a number");
    assert_eq!(call(&deny_when(either), "", "{}"), "lacks claims.tier");
    assert_eq!(
        call(&deny_when("args.x: { ne: { ref: claims.id } }"), "", "{}"),
        "lacks claims.id"
    );
    let contains = deny_when("args.x: { contains: { ref: claims.id } }");
    assert_eq!(
        call(&contains, r#""id":{}"#, r#"{"x":["a"]}"#),
        "lacks claims.id"
    );
}

#[test]
fn absent_roles_are_not_an_empty_list() {
    for when in [
        "caller.roles: { contains: intern }",
        "'caller.roles[*]': { any: { eq: intern } }",
    ] {
        assert_eq!(truth(when, "", "{}"), None);
        assert_eq!(truth(when, r#""roles":[]"#, "{}"), Some(false));
    }
    assert_eq!(
        truth(
            "'caller.roles[*]': { all: { eq: intern } }",
            r#""roles":[]"#,
            "{}"
        ),
        None
    );
    assert_eq!(
        truth("caller.roles: { contains: intern, default: [] }", "", "{}"),
        Some(false)
    );
}

#[test]
fn comparing_two_long_lists_is_unknown() {
    let when = r#""args.a[*]": { all: { in: { ref: args.b } } }"#;
    let arguments = |count| {
        let list = vec!["true"; count].join(",");
        format!(r#"{{"a":[{list}],"b":[{list}]}}"#)
    };
    assert_eq!(truth(when, "", &arguments(2500)), Some(true));
    assert_eq!(truth(when, "", &arguments(3500)), None);
}
