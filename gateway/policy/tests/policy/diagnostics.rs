//! The errors that a bad policy gets.

use crate::support::compile;

const RULE: &str = "rules:\n  - name: a\n    effect: allow\n    tools: [t]\n";

/// Checks the only error in `text`, as it is shown.
#[track_caller]
fn check(text: &str, line: usize, underlined: &str, message: &str, hint: &str) {
    let problems = compile(&[text]).expect_err(text);
    assert_eq!(problems.0.len(), 1, "{problems}");
    let shown = problems.to_string();
    let rows: Vec<_> = shown.lines().collect();
    let marked = rows[3]
        .chars()
        .zip(rows[4].chars())
        .filter(|(_, mark)| *mark == '^');
    let marked: String = marked.map(|(letter, _)| letter).collect();
    assert!(rows[0].contains(message), "{shown}");
    assert!(rows[1].contains(&format!("a.yaml:{line}:")), "{shown}");
    assert_eq!(marked, underlined, "{shown}");
    assert!(
        rows.get(5).map_or(hint.is_empty(), |row| !hint.is_empty()
            && row.contains(hint)),
        "{shown}"
    );
}

#[test]
fn an_error_shows_its_place_whatever_the_line_ends() {
    let text = "# é😀\nrules:\n  - { name: é, efect: allow }\n";
    let expected = "unknown key `efect`
 --> a.yaml:3:16
  |
3 |   - { name: é, efect: allow }
  |                ^^^^^
  = hint: did you mean `effect`?";
    for text in [
        text.into(),
        format!("\u{feff}{text}"),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
    ] {
        assert_eq!(
            compile(&[&text]).unwrap_err().to_string(),
            expected,
            "{text:?}"
        );
    }
}

#[test]
fn mistakes_in_a_rule() {
    for (rule, underlined, message, hint) in [
        (
            "effect: alow, tools: t",
            "alow",
            "unknown effect `alow`",
            "did you mean `allow`?",
        ),
        (
            "effect:allow",
            "effect:allow",
            "unknown key",
            "put a space after the colon",
        ),
        (
            "effect: deny, tools: t, scopes: x",
            "scopes",
            "`scopes` has no meaning with this effect",
            "",
        ),
        (
            "effect: deny, tools: 'a|b'",
            "'a|b'",
            "the wildcards `*` and `?` and no others",
            "",
        ),
        ("effect: deny, tools: []", "[]", "this list is empty", ""),
        (
            "effect: deny, tools: t, tools: u",
            "tools",
            "`tools` appears twice",
            "join the two",
        ),
        (
            "effect: allow, methods: 'tools/*'",
            "'tools/*'",
            "is MCP's own",
            "name what it acts on",
        ),
        (
            "effect: allow, tools: t, scopes: user/A.sr",
            "user/A.sr",
            "letters of `cruds` in that order",
            "",
        ),
        (
            "effect: allow, tools: t, timeout: 30",
            "30",
            "expected a time above zero",
            "30s",
        ),
        (
            "effect: deny, resources: 'a://{id}', when: { args.ids: { eq: a } }",
            "'a://{id}'",
            "no template here has `{ids}`",
            "did you mean `id`?",
        ),
    ] {
        check(
            &format!("rules:\n  - {{ name: a, {rule} }}\n"),
            2,
            underlined,
            message,
            hint,
        );
    }
    check(
        "rules:\n  - name: a\n    effect: deny\n",
        2,
        "name: a",
        "the rule `a` has no target",
        "add `tools`",
    );
    check(
        "rules:\n  - name: a\n    tools: t\n",
        2,
        "name: a",
        "`effect` is missing here",
        "",
    );
}

#[test]
fn mistakes_in_a_condition() {
    for (when, underlined, message, hint) in [
        (
            "amount: { gt: 1 }",
            "amount",
            "a path starts with `args.`",
            "did you mean `args.amount`?",
        ),
        (
            "claim.x: { gt: 1 }",
            "claim.x",
            "a path starts with `args.`",
            "did you mean `claims.x`?",
        ),
        (
            "caller.role: { contains: a }",
            "caller.role",
            "unknown path",
            "did you mean `caller.roles`?",
        ),
        (
            "claims.https://a.test/b: { eq: a }",
            "claims.https://a.test/b",
            "is not a path",
            r#"`claims["odd.key"]`"#,
        ),
        (
            "anyof: []",
            "anyof",
            "unknown key `anyof`",
            "did you mean `any_of`?",
        ),
        (
            "args.a: 5",
            "5",
            "expected an operator",
            "write `{ eq: 5 }`",
        ),
        (
            "args.a: { optional: true }",
            "{ optional: true }",
            "there is no operator here",
            "add one",
        ),
        (
            "args.a: { contain: a }",
            "contain",
            "unknown key",
            "did you mean `contains`?",
        ),
        (
            "args.a: { gt: 10,000 }",
            "000",
            "unknown key `000`",
            "10_000",
        ),
        (
            "args.a: { gt: 010 }",
            "010",
            "`010` is not a number",
            "no leading zero",
        ),
        (
            "args.a: { eq: 007 }",
            "007",
            "could be read in two ways",
            "put the text in quotes",
        ),
        (
            "args.a: { eq: no }",
            "no",
            "could be read in two ways",
            "write `true` or `false`",
        ),
        (
            "args.a: { eq: [a, b] }",
            "[a, b]",
            "expected one value, found a list",
            "use `in`",
        ),
        (
            "args.a: { eq: null }",
            "eq",
            "expected a value, found nothing",
            "use `exists`",
        ),
        (
            "args.a: { eq: claims.id }",
            "claims.id",
            "looks like a path",
            "write `{ ref: claims.id }`",
        ),
        (
            "args.a: { in: [1, a] }",
            "[1, a]",
            "this list mixes types",
            "put quotes",
        ),
        (
            "args.a: { max_length: -1 }",
            "-1",
            "a length is a whole number",
            "",
        ),
        (
            "args.a: { matches: 'a)|(b' }",
            "'a)|(b'",
            "not a regular expression: unopened group",
            "",
        ),
        (
            "args.a: { under: data }",
            "data",
            "expected an absolute folder",
            "",
        ),
        (
            "args.a: { host_in: 'https://a.test' }",
            "'https://a.test'",
            "expected a host, such as",
            "",
        ),
        (
            "args.a: { gt: 1, default: 0, optional: true }",
            "0",
            "both say what absence means",
            "keep one",
        ),
        (
            "args.a: { all: { gt: 1 } }",
            "args.a",
            "need a path with `[*]`",
            "write `args.a[*]`",
        ),
        (
            "args.a[*]: { gt: 1 }",
            "args.a[*]",
            "takes either `all:` or `any:`",
            "{ all: { gt: 0 } }",
        ),
        (
            "args.a[*]: { any: { gt: 1 }, lt: 5 }",
            "lt",
            "operators go inside",
            "",
        ),
        (
            "args.a[*]: { any: { gt: 1 }, default: [] }",
            "[]",
            "stands in for one element",
            "`optional: true`",
        ),
        (
            "caller.roles: { eq: a }",
            "eq",
            "cannot be used on `caller.roles`",
            "{ contains: ROLE }",
        ),
        (
            "now.weekday: { eq: fryday }",
            "fryday",
            "unknown weekday",
            "did you mean `friday`?",
        ),
        (
            "now.time: { gt: 9am }",
            "9am",
            "expected a time of day",
            "09:00",
        ),
        (
            "now.time: { gte: 22:00, lt: 06:00 }",
            "{ gte: 22:00, lt: 06:00 }",
            "no time of day is in this range",
            "`any_of`",
        ),
    ] {
        check(
            &format!("{RULE}    when:\n      {when}\n"),
            6,
            underlined,
            message,
            hint,
        );
    }
}

#[test]
fn mistakes_in_a_file() {
    check(
        "rule: []",
        1,
        "rule",
        "unknown key `rule`",
        "did you mean `rules`?",
    );
    check("{}", 1, "{}", "this policy is empty", "`rules: []`");
    check(
        "timezone: Europe/Lisbonn",
        1,
        "Europe/Lisbonn",
        "unknown time zone",
        "`Europe/Lisbon`",
    );
    check(
        "audit: { reveal: caller.user }",
        1,
        "caller.user",
        "only `args.` and `claims.` paths",
        "",
    );
    check(
        "rules:\n  name: a\n",
        2,
        "name: a",
        "expected a list, found a mapping",
        "start each item with `- `",
    );
    check(
        &format!("{RULE}---\nrules: []\n"),
        6,
        "rules: []",
        "a second YAML document",
        "remove the `---`",
    );
    check(
        &format!("{RULE}    prompts: !p x\n"),
        5,
        "x",
        "YAML tags are not supported",
        "quote text",
    );
    check(
        &format!("{RULE}    prompts: [*]\n"),
        5,
        "*",
        "this is not valid YAML",
        "put it in quotes",
    );
}

#[test]
fn a_half_written_file_is_an_error_where_yaml_can_tell() {
    check("rules:\n", 1, "rules", "expected a list, found nothing", "");
    check(
        &format!("{RULE}    when:\n"),
        5,
        "when",
        "found nothing",
        "",
    );
    check(
        &format!("{RULE}    scopes:"),
        5,
        "scopes",
        "expected a list, found nothing",
        "",
    );
    check(
        &format!("{RULE}  - name: d\n    effect: de"),
        6,
        "de",
        "unknown effect `de`",
        "did you mean `deny`?",
    );
    for tail in [
        "    scopes: [a, b",
        "    scopes: 'a",
        "    whe",
        "  -",
        "\0\0\0\0",
    ] {
        assert!(compile(&[&format!("{RULE}{tail}")]).is_err(), "{tail:?}");
    }
    for text in ["", "\u{feff}", "# a comment\n", "---\n"] {
        assert_eq!(compile(&[text]).unwrap_err().to_string(), "a.yaml is empty");
    }
}

#[test]
fn several_errors_are_told_at_once_up_to_twenty() {
    assert_eq!(
        compile(&["timezone: Mars\nlisting: all\nrules:\nrate_limits:\n"])
            .unwrap_err()
            .0
            .len(),
        4
    );
    assert_eq!(
        compile(&[&format!("rules:\n{}", "  - oops\n".repeat(50))])
            .unwrap_err()
            .0
            .len(),
        20
    );
}

#[test]
fn a_long_line_is_cut_around_the_error() {
    let text = format!(
        "rules: [{{ name: {}, effect: alow }}] # {}",
        "é".repeat(90),
        "x".repeat(900)
    );
    check(&text, 1, "alow", "unknown effect", "did you mean `allow`?");
    assert!(
        compile(&[&text])
            .unwrap_err()
            .to_string()
            .lines()
            .all(|row| row.chars().count() < 170)
    );
}
