//! The YAML tree and its single values.

use std::time::Duration;

use mcp_pep_policy::yaml::Source;

use crate::support::{call, load_error, policy};

const ANCHORED: &str = "rules:
  - &base
    name: a
    effect: allow
    tools: &tools [t]
    when:
      args.n: { lte: 10_000 }
  - <<: *base
    name: d
    effect: deny
    tools: *tools
    when:
      args.n: { lt: 0 }
";

#[test]
fn anchors_merges_byte_order_marks_and_crlf_all_load() {
    for text in [
        ANCHORED.into(),
        format!("\u{feff}---\n{ANCHORED}...\n"),
        ANCHORED.replace('\n', "\r\n"),
    ] {
        let policy = policy(&text);
        for (n, expected) in [
            (10_000, "allowed by a"),
            (10_001, "not granted"),
            (-1, "denied by d"),
        ] {
            assert_eq!(call(&policy, "", &format!(r#"{{"n":{n}}}"#)), expected);
        }
    }
}

#[test]
fn expansion_and_nesting_are_bounded() {
    let mut text = "a0: &a0 [x, x]\n".to_owned();
    for level in 1..40 {
        text += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
    }
    assert_eq!(
        load_error(&text),
        "aliases expand to more than 1,000,000 values or 64 levels"
    );
    assert_eq!(
        load_error("rules: &a [*a]"),
        "this alias points at a value that holds it"
    );
    assert_eq!(
        load_error(&("[".repeat(70) + &"]".repeat(70))),
        "nesting is deeper than 64 levels"
    );
}

#[test]
fn a_long_text_counts_as_many_values_when_aliases_repeat_it() {
    let long = "x".repeat(64_000);
    let aliases = ["*a"; 1100].join(",");
    for anchored in [format!("'{long}'"), format!("{{ ? '{long}' : 1 }}")] {
        assert_eq!(
            load_error(&format!("a: &a {anchored}\nb: [{aliases}]")),
            "aliases expand to more than 1,000,000 values or 64 levels"
        );
    }
}

#[test]
fn numbers_times_and_sizes_as_people_type_them() {
    let source = |text: &str| Source {
        name: "a".into(),
        text: text.into(),
    };
    for (text, number) in [
        ("+1_000.50", Some("1000.5")),
        ("-.5", Some("-0.5")),
        ("1e3", Some("1000")),
        ("0x10", None),
        ("1,000", None),
        ("--1", None),
    ] {
        assert_eq!(
            source(text)
                .parse()
                .unwrap()
                .number()
                .ok()
                .map(|n| n.to_string())
                .as_deref(),
            number
        );
    }
    for (text, milliseconds) in [
        ("500ms", Some(500)),
        ("1.5 h", Some(5_400_000)),
        ("0s", None),
        ("-1s", None),
        ("5", None),
        ("1M", None),
    ] {
        assert_eq!(
            source(text).parse().unwrap().duration().ok(),
            milliseconds.map(Duration::from_millis),
            "{text}"
        );
    }
    for (text, bytes) in [
        ("16MiB", Some(16 << 20)),
        ("1.5 kB", Some(1500)),
        ("512", Some(512)),
        ("0", None),
        ("1M", None),
    ] {
        assert_eq!(source(text).parse().unwrap().size().ok(), bytes, "{text}");
    }
}

#[test]
fn pasted_quotes_and_spaces_cannot_disarm_a_deny() {
    let deny = |rest: &str| format!("rules: [{{ name: d, effect: deny, {rest} }}]");
    for (rest, told) in [
        ("tools: [“delete*”]", "a curly quote (U+201C)"),
        ("tools: delete\u{200b}", "an invisible character (U+200B)"),
        (
            "tools: t, when: { args.x: { in: [a,\u{a0}b] } }",
            "an invisible character (U+00A0)",
        ),
        ("tools:\u{a0}t", "an invisible character (U+00A0)"),
    ] {
        assert!(load_error(&deny(rest)).starts_with(told), "{rest}");
    }
    for message in ["\"“Quoted”\u{a0}\"", "Don’t pay 10\u{a0}000 ⚠\u{fe0f}"] {
        assert_eq!(
            call(
                &policy(&deny(&format!("tools: t, message: {message}"))),
                "",
                "{}"
            ),
            "denied by d"
        );
    }
    let source = Source {
        name: "a".into(),
        text: "rules:\n  -\u{a0}name: a\n    effect: deny".into(),
    };
    assert!(
        source
            .parse()
            .unwrap_err()
            .to_string()
            .contains("no-break space")
    );
}

#[test]
fn items_that_run_together_cannot_disarm_a_deny() {
    let deny = |rest: &str| format!("rules:\n  - name: d\n    effect: deny\n    {rest}\n");
    for (rest, told) in [
        (
            "tools:\n      - t\n        - u",
            "these lines would be read as the one item `t - u`",
        ),
        (
            "tools:\r\n      - t\r\n        u",
            "these lines would be read as the one item `t u`",
        ),
        (
            "tools: t\n    when: { args.x: { in: [a\n        b] } }",
            "these lines would be read as the one item `a b`",
        ),
        ("tools: [t u]", "`t u` would be read as one name"),
        ("tools: t\n      - u", "`t - u` would be read as one name"),
    ] {
        assert!(load_error(&deny(rest)).starts_with(told), "{rest}");
    }
    assert_eq!(
        call(
            &policy(&deny("tools:\n      - t\n\n      - \"u v\"")),
            "",
            "{}"
        ),
        "denied by d"
    );
    let allow = "rules:\n  - name: a\n    effect: allow\n    tools: t\n    scopes: read,write";
    assert!(load_error(allow).starts_with("`read,write` would be read as one scope"));
}
