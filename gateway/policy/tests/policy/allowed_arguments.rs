//! An allow's `only_args` and `message`.

use mcp_pep_policy::{Context, History, Target};

use crate::support::{
    brief, call, caller, context, findings, json, load_error, policy, rules, rules_text,
};

const ANALYST: &str = r#""roles":["analyst"]"#;
const SMALL: &str = "name: small, effect: allow, tools: t, message: At most 10., \
    when: { caller.roles: { contains: analyst }, args.n: { lte: 10 } }";

#[test]
fn only_args_refuses_every_other_argument() {
    let policy = rules(&["name: mail, effect: allow, tools: t, only_args: [to, body]"]);
    for arguments in [
        "{}",
        r#"{"to":"a"}"#,
        r#"{"body":{"bcc":1},"t\u006f":null}"#,
    ] {
        assert_eq!(call(&policy, "", arguments), "allowed by mail");
    }
    for arguments in [
        r#"{"to":"a","bcc":"b"}"#,
        r#"{"bcc":null}"#,
        r#"{"To":"a"}"#,
    ] {
        assert_eq!(
            call(&policy, "", arguments),
            "mail says: This call may have only these arguments: `to`, `body`."
        );
    }
    assert_eq!(call(&policy, "", r#"["a"]"#), "not granted");
    assert!(policy.lists(&context(&caller("")), Target::Tool("t")));
    let none = rules(&["name: bare, effect: allow, tools: t, only_args: []"]);
    assert_eq!(
        call(&none, "", r#"{"a":1}"#),
        "bare says: This call may have no arguments."
    );
}

#[test]
fn a_message_is_given_only_where_other_arguments_would_pass() {
    let policy = rules(&[SMALL]);
    assert_eq!(call(&policy, ANALYST, r#"{"n":10}"#), "allowed by small");
    for arguments in [r#"{"n":11}"#, r#"{"n":"1"}"#, "{}"] {
        assert_eq!(call(&policy, ANALYST, arguments), "small says: At most 10.");
        assert_eq!(call(&policy, r#""roles":[]"#, arguments), "not granted");
        assert_eq!(call(&policy, "", arguments), "not granted");
    }
    let scoped = rules(&[&format!("{SMALL}, scopes: s")]);
    assert_eq!(call(&scoped, ANALYST, r#"{"n":11}"#), "not granted");
}

#[test]
fn another_rule_that_decides_comes_before_a_message() {
    for (other, expected) in [
        ("effect: allow", "allowed by z"),
        ("effect: deny", "denied by z"),
        ("effect: allow, scopes: more", "needs more"),
    ] {
        let policy = rules(&[SMALL, &format!("name: z, tools: t, {other}")]);
        assert_eq!(call(&policy, ANALYST, r#"{"n":11}"#), expected);
    }
}

#[test]
fn a_label_is_not_blamed_on_an_argument() {
    let rule = "name: a, effect: allow, tools: t, message: Less., \
        when: { not: { caller.labels: { contains: tainted } }, args.n: { lte: 1 } }";
    let policy = policy(&(rules_text(&[rule]) + "labels: [{ name: tainted, tools: f }]"));
    let caller = caller("");
    let arguments = json(r#"{"n":2}"#);
    for (labels, expected) in [
        (vec![], "a says: Less."),
        (vec!["tainted".into()], "not granted"),
    ] {
        let mut history = History::default();
        history.labels = Some(labels);
        let context = Context {
            history: &history,
            ..context(&caller)
        };
        let selection = policy.select(Target::Tool("t"), Some(arguments.root()));
        assert_eq!(brief(selection.decide(&context)), expected);
    }
}

#[test]
fn likely_mistakes_are_reported() {
    let text = |keys: &str| rules_text(&[format!("name: a, tools: t, {keys}")]);
    assert!(load_error(&text("effect: deny, only_args: a")).contains("no meaning"));
    assert!(load_error(&text("effect: allow, only_args: args.a")).contains("name of an argument"));
    assert!(findings(&text("effect: allow, message: No."))[0].contains("never shown"));
    let unlisted = text("effect: allow, only_args: a, when: { args.b: { eq: 1 } }");
    assert!(findings(&unlisted)[0].contains("`args.b`, which `only_args` does not list"));
    assert!(findings(&rules_text(&[SMALL])).is_empty());
}
