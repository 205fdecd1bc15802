//! Drafting a policy from observed calls.

use std::collections::BTreeSet;
use std::sync::Arc;

use mcp_pep_policy::learn::{
    Draft, DraftSettings, Grouping, Learner, LeftOut, SeenCall, SeenCaller, SeenValue, TooLarge,
};
use mcp_pep_policy::pins::{Pins, Section};
use mcp_pep_policy::yaml::Source;
use mcp_pep_policy::{Case, Kind, Policy, Simulation, Target};
use mcp_pep_wire::Decimal;
use mcp_pep_wire::json::quoted;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::support::*;

const ISSUER: &str = "https://issuer.test";

fn seen<'a>(roles: &[&'a str], tool: &'a str, x: SeenValue<'a>) -> SeenCall<'a> {
    SeenCall {
        caller: SeenCaller {
            issuer: ISSUER,
            user: "u",
            agent: None,
            roles: roles.to_vec(),
        },
        kind: Kind::Tool,
        target: tool,
        arguments: Some(vec![("args.x", x)]),
    }
}

fn source(text: &str) -> Source {
    Source {
        name: "draft.yaml".into(),
        text: text.into(),
    }
}

/// Compiles the draft, and asserts that it has no finding and passes its cases.
fn checked(draft: &Draft, pins: Option<Arc<Pins>>) -> Policy {
    let sources = [source(&draft.policy)];
    let findings = Policy::review(&sources, pins.clone()).unwrap();
    assert_eq!(findings, [], "{}", draft.policy);
    let policy = Policy::compile_pinned(&sources, pins).unwrap();
    let cases = Case::read_all(&source(&draft.cases)).unwrap();
    assert_eq!(cases.len(), draft.case_count);
    for call in cases.iter().flat_map(|case| &case.calls) {
        let simulated = Simulation::default().run(&policy, &call.request, None);
        assert_eq!(call.failure(&simulated), None, "{}", draft.cases);
    }
    policy
}

fn learned_with(settings: DraftSettings, calls: &[SeenCall<'_>]) -> (Draft, Policy) {
    let pins = settings.pins.clone();
    let mut learner = Learner::new(settings);
    for call in calls {
        assert_eq!(learner.add(call), Ok(None));
    }
    let draft = learner.finish().unwrap();
    let policy = checked(&draft, pins);
    (draft, policy)
}

fn learned(calls: &[SeenCall<'_>]) -> (Draft, Policy) {
    learned_with(DraftSettings::default(), calls)
}

fn allows(policy: &Policy, claims: &str, tool: &str, arguments: &str) -> bool {
    decide(policy, claims, Target::Tool(tool), arguments).starts_with("allowed")
}

#[test]
fn each_kind_of_value_gets_its_bound() {
    use SeenValue::{Absent, Boolean, Number, Other, String as Text};
    let paths: Vec<_> = (0..9).map(|at| format!("/srv/app/{at}/a")).collect();
    let words: Vec<_> = (1..=9).map(|length| "é".repeat(length)).collect();
    for (values, bound) in [
        (vec![Number("7"), Number("-0.5")], "gte: -0.5, lte: 7"),
        (vec![Text("5"), Text("no")], r#"in: ["5", "no"]"#),
        (vec![Boolean(true), Absent], "in: [true], optional: true"),
        (vec![Absent], "exists: false"),
        (
            paths.iter().map(|path| Text(path)).collect(),
            r#"under: "/srv/app""#,
        ),
        (
            words.iter().map(|word| Text(word)).collect(),
            "max_length: 9",
        ),
        (vec![Number("5"), Text("5")], ""),
        (vec![Number("5"), Other], ""),
        (vec![Number("9007199254740993")], ""),
    ] {
        let calls: Vec<_> = values.iter().map(|x| seen(&["a"], "t", *x)).collect();
        let (draft, _) = learned(&calls);
        let mut lines = draft.policy.lines();
        let written = lines.find_map(|line| line.trim().strip_prefix("args.x: { "));
        assert_eq!(written.unwrap_or_default().trim_end_matches(" }"), bound);
        assert_eq!(draft.cases.contains("limits args.x"), !bound.is_empty());
    }
}

#[test]
fn an_argument_that_some_call_did_not_reveal_is_not_bounded_but_a_completion_changes_nothing() {
    let revealed = || seen(&[], "t", SeenValue::Number("1"));
    for (arguments, is_bounded) in [(Some(Vec::new()), false), (None, true)] {
        let other = SeenCall {
            arguments,
            ..revealed()
        };
        let (_, policy) = learned(&[other, revealed()]);
        assert_eq!(allows(&policy, "", "t", r#"{"x":2}"#), !is_bounded);
    }
}

#[test]
fn a_grant_needs_all_the_roles_unless_fewer_did_the_same() {
    let (draft, policy) = learned(&[
        seen(&["staff"], "read", SeenValue::Number("5")),
        seen(&["staff", "lead"], "read", SeenValue::Number("5")),
        seen(&["staff"], "pay", SeenValue::Number("5")),
        seen(&["staff", "lead"], "pay", SeenValue::Number("900")),
    ]);
    assert_eq!(draft.rule_count, 2, "{}", draft.policy);
    assert!(draft.policy.contains("\"read\"    # 2 calls"));
    for (roles, is_allowed) in [
        (r#""staff","lead""#, true),
        (r#""staff""#, false),
        (r#""lead""#, false),
    ] {
        let claims = format!(r#""roles":[{roles}]"#);
        assert_eq!(allows(&policy, &claims, "pay", r#"{"x":900}"#), is_allowed);
    }
}

#[test]
fn chosen_roles_and_issuers_tell_callers_apart() {
    let settings = DraftSettings {
        grouping: Grouping::Roles(vec!["lead".into()]),
        names_issuer: true,
        ..DraftSettings::default()
    };
    let mut foreign = seen(&["lead"], "other", SeenValue::Other);
    foreign.caller.issuer = "https://other.test";
    let own = seen(&["staff", "lead"], "t", SeenValue::Other);
    let (_, policy) = learned_with(settings, &[own, foreign]);
    assert!(allows(&policy, r#""roles":["lead"]"#, "t", "{}"));
    assert!(!allows(&policy, r#""roles":["lead"]"#, "other", "{}"));
}

#[test]
fn bounds_and_cases_fit_the_pinned_schemas() {
    let mut pins = Pins::default();
    for (name, schema) in [
        (
            "optional",
            r#""properties":{"x":{"type":"number"},"kind":{"enum":["a"]}},"required":["kind"]"#,
        ),
        ("undeclared", r#""properties":{}"#),
        ("unused", r#""properties":{}"#),
    ] {
        let entry = format!(r#"{{"name":"{name}","inputSchema":{{"type":"object",{schema}}}}}"#);
        pins.add(Section::Tools, &entry).unwrap();
    }
    let pins = Arc::new(pins);
    let settings = || DraftSettings {
        pins: Some(pins.clone()),
        ..DraftSettings::default()
    };
    let calls = [
        seen(&["a"], "optional", SeenValue::Number("3")),
        seen(&["a"], "undeclared", SeenValue::Absent),
    ];
    let (draft, _) = learned_with(settings(), &calls);
    assert!(draft.policy.contains("lte: 3, exists: true"));
    assert!(
        draft
            .cases
            .contains("{\"kind\": \"a\", \"x\": 3}\n    expect: allow")
    );
    assert!(draft.cases.contains("\"unused\"\n    expect: deny"));
    let removed = seen(&["a"], "removed", SeenValue::Absent);
    assert_eq!(
        Learner::new(settings()).add(&removed),
        Ok(Some(LeftOut::NotPinned))
    );
}

#[test]
fn one_caller_cannot_fill_the_draft_and_too_many_callers_are_refused() {
    let mut learner = Learner::new(DraftSettings::default());
    let names: Vec<_> = (0..=1000).map(|number| number.to_string()).collect();
    let mut add = |role: &str, tool: &str| learner.add(&seen(&[role], tool, SeenValue::Absent));
    for name in &names[..1000] {
        assert_eq!(add("0", name), Ok(None));
        assert_eq!(add(name, "0"), Ok(None));
    }
    assert_eq!(add("0", "1000"), Ok(Some(LeftOut::TooManyNames)));
    assert_eq!(add("1000", "0"), Err(TooLarge::Grantees));
}

/// Text made of what means something to YAML, to a pattern or in a path.
fn awkward_text() -> impl Strategy<Value = String> {
    let pieces = select(vec![
        "a",
        "b",
        "*",
        "?",
        "\"",
        "'",
        "\\",
        "\n",
        "\r",
        "\t",
        " ",
        "#",
        ": ",
        "- ",
        "[",
        "]",
        "{",
        "}",
        ",",
        "&x",
        "!",
        "null",
        "true",
        "007",
        "${HOME}",
        "/",
        "/..",
        ".",
        "args.x",
        "\0",
        "\u{85}",
        "\u{2028}",
        "\u{feff}",
        "\u{202e}",
        "\u{ffff}",
        "\u{e0001}",
        "é",
        "e\u{301}",
        "\n---\n",
        "\"\n  - \"*",
        "file:",
        "C:",
        "%2e",
    ]);
    let piece =
        prop_oneof![6 => pieces.prop_map(str::to_owned), 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec(piece, 1..5).prop_map(|pieces| pieces.concat())
}

/// The values of one argument, in JSON. Most lists have one type, so that they get a bound.
fn values() -> impl Strategy<Value = Vec<String>> {
    let text = || awkward_text().prop_map(|text| quoted(&text));
    let path = awkward_text().prop_map(|text| quoted(&format!("/srv/{text}")));
    let number = || "-?(0|[1-9][0-9]{0,17})(\\.[0-9]{1,22})?(e-?[0-9])?";
    let any = prop_oneof![text(), number(), "true|false|null|\\[1\\]"];
    prop_oneof![
        prop::collection::vec(text(), 1..24),
        prop::collection::vec(path, 1..24),
        prop::collection::vec(number(), 1..8),
        prop::collection::vec(any, 1..4),
    ]
}

/// The value as the trail gives it back. `text` keeps what it borrows.
fn revealed<'a>(value: &str, text: &'a mut String) -> SeenValue<'a> {
    if let Some(string) = json(value).root().text() {
        *text = string.into_owned();
        return SeenValue::String(text);
    }
    if let Some(number) = Decimal::parse(value) {
        *text = number.to_string();
        return SeenValue::Number(text);
    }
    match value {
        "null" => SeenValue::Absent,
        _ => value.parse().map_or(SeenValue::Other, SeenValue::Boolean),
    }
}

#[test]
fn a_caller_with_no_role_opens_nothing_to_the_other_users_of_its_agent() {
    let mut call = seen(&[], "t", SeenValue::Absent);
    call.caller.agent = Some("shared");
    let (draft, _) = learned_with(DraftSettings::default(), &[call]);
    assert!(
        draft.policy.contains(r#"caller.user: { eq: "u" }"#),
        "{}",
        draft.policy
    );
    assert!(!draft.policy.contains("caller.agent"), "{}", draft.policy);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_draft_allows_what_was_seen_and_no_other_name(
        roles in prop::collection::vec(awkward_text(), 3),
        agent in awkward_text(),
        is_by_agent: bool,
        uses in prop::collection::vec((any::<Index>(), awkward_text(), values()), 1..5),
    ) {
        let grouping = if is_by_agent { Grouping::Agent } else { Grouping::default() };
        let mut learner = Learner::new(DraftSettings { grouping, ..DraftSettings::default() });
        let mut kept = Vec::new();
        for (count, tool, values) in &uses {
            let held: Vec<_> = roles[..count.index(4)].iter().map(String::as_str).collect();
            let listed: Vec<_> = held.iter().map(|role| quoted(role)).collect();
            let claims = format!(r#""client_id":{},"roles":[{}]"#, quoted(&agent), listed.join(","));
            // The second name is shared, so that one set of roles may cover another's calls.
            for (tool, value) in values.iter().flat_map(|value| [(tool.as_str(), value), ("t", value)]) {
                let mut text = String::new();
                let mut call = seen(&held, tool, revealed(value, &mut text));
                call.caller.agent = Some(&agent);
                match learner.add(&call).unwrap() {
                    None => kept.push((claims.clone(), tool, format!(r#"{{"x":{value}}}"#))),
                    Some(why) => {
                        prop_assert_eq!(why, LeftOut::Unspellable);
                        let has_syntax = tool.contains(['*', '?', '[', ']', '{', '}', ',', '|', '^']);
                        prop_assert!(has_syntax || tool.trim() != tool);
                    }
                }
            }
        }
        let draft = learner.finish().unwrap();
        let policy = checked(&draft, None);

        for (claims, tool, arguments) in &kept {
            prop_assert!(allows(&policy, claims, tool, arguments), "{claims} {arguments}\n{}", draft.policy);
            let other_name = tool.replace(['*', '?'], "z") + "z";
            prop_assert!(!allows(&policy, claims, &other_name, arguments));
            // Every caller here is one user, who has a rule of their own once they lack a role.
            let is_open_to_others = allows(&policy, r#""client_id":"z","roles":["z"]"#, tool, arguments);
            prop_assert!(!is_open_to_others || draft.policy.contains("caller.user:"));
        }
        let used: BTreeSet<_> = kept.iter().map(|(_, tool, _)| *tool).collect();
        prop_assert_eq!(policy.allowed_names(Kind::Tool), used);
        prop_assert_eq!(policy.rule_count(), draft.rule_count);
        prop_assert!(draft.cases.matches("expect: allow").count() >= draft.rule_count);
        let is_hidden = |letter| letter != '\n' && mcp_pep_wire::is_invisible(letter);
        prop_assert!(!draft.policy.contains(is_hidden) && !draft.cases.contains(is_hidden));
    }
}
