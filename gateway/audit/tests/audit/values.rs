//! The values in a decision: how they are hidden, and how long lists are cut.

use std::borrow::Cow;

use mcp_pep_audit::record::{Decision, RecordedValue, Verdict};
use mcp_pep_policy::{Caller, ClaimNames, Context, History, Policy, Target};
use mcp_pep_wire::json::{Depth, Document};

use crate::support::{TestEnv, source};

const POLICY: &str = "
rules: [{ name: a, effect: allow, tools: t, when: { args.id: { exists: true } } }]
audit: { reveal: [args.list, args.note], mask: args.name }";

fn json(text: &str) -> Document<'static> {
    let document = Document::parse(text.as_bytes(), Depth::whole(8));
    document.unwrap().into_owned()
}

fn decide(env: &TestEnv, arguments: &str, verdict: Verdict) -> Decision {
    let policy = Policy::compile(&[source(POLICY)]).unwrap();
    let claims = json(r#"{"sub":"u"}"#);
    let caller =
        Caller::from_claims("https://issuer.test", claims, &ClaimNames::default()).unwrap();
    let context = Context {
        caller: &caller,
        workload: None,
        now: jiff::Timestamp::UNIX_EPOCH,
        history: History::not_read(),
    };
    let arguments = json(arguments);
    let selection = policy.select(Target::Tool("t"), Some(arguments.root()));
    let mut decision = Decision::default();
    decision.set_values(&selection, &context, &env.keys);
    decision.set_verdict(verdict);
    decision
}

fn only_value(env: &TestEnv, arguments: &str) -> RecordedValue {
    let mut values = decide(env, arguments, Verdict::Allow).values.unwrap();
    assert_eq!(values.len(), 1);
    values.remove(0)
}

#[test]
fn a_value_is_a_pseudonym_unless_the_policy_says_otherwise() {
    let env = TestEnv::new();
    let expected = RecordedValue {
        name: "args.id".into(),
        pseudonym: Some(env.keys.pseudonym("p-1").into()),
        ..RecordedValue::default()
    };
    assert_eq!(only_value(&env, r#"{"id":"p-1","unread":"x"}"#), expected);
    assert_eq!(
        decide(&env, r#"{"unread":"x"}"#, Verdict::Allow).values,
        None
    );
}

#[test]
fn a_mask_keeps_initials_and_no_digit() {
    let env = TestEnv::new();
    let value = only_value(&env, r#"{"name":"Émile de Ré 1980-01-02"}"#);
    assert_eq!(value.masked.unwrap(), "É**** ** ** ****-**-**");
    assert_eq!(
        value.pseudonym.unwrap(),
        env.keys.pseudonym("Émile de Ré 1980-01-02")
    );
    assert_eq!(value.clear, None);
}

#[test]
fn a_revealed_text_gets_a_pseudonym_only_if_it_is_cut() {
    let env = TestEnv::new();
    let fits = "é".repeat(128);
    let value = only_value(&env, &format!(r#"{{"note":"{fits}"}}"#));
    assert_eq!(value.clear.unwrap(), fits);
    assert_eq!(value.pseudonym, None);

    let value = only_value(&env, &format!(r#"{{"note":"{fits}a"}}"#));
    assert_eq!(value.clear.unwrap(), format!("{fits}…"));
    assert_eq!(
        value.pseudonym.unwrap(),
        env.keys.pseudonym(&format!("{fits}a"))
    );
}

#[test]
fn a_long_list_is_cut_and_the_next_argument_stays() {
    let env = TestEnv::new();
    for (verdict, length, kept, seen) in [
        (Verdict::Allow, 999, 999, None),
        (Verdict::Allow, 1500, 1000, Some(1501)),
        (Verdict::Deny, 5, 5, None),
        (Verdict::Deny, 6, 5, Some(7)),
        (Verdict::Deny, 1500, 5, Some(1501)),
    ] {
        let list: Vec<_> = (0..length).map(|number| format!("v{number}")).collect();
        let decision = decide(&env, &format!(r#"{{"list":{list:?},"id":1}}"#), verdict);
        let mut values = decision.values.unwrap();
        assert_eq!(values.pop().unwrap().name, "args.id");
        let stored: Vec<_> = values
            .into_iter()
            .map(|value| value.clear.unwrap())
            .collect();
        assert_eq!(stored, list[..kept], "{verdict:?} {length}");
        assert_eq!(decision.values_seen, seen, "{verdict:?} {length}");
    }
}

#[test]
fn subscriptions_are_cut_in_the_same_way() {
    let env = TestEnv::new();
    for (verdict, length, kept, seen) in [
        (Verdict::Allow, 1000, 1000, None),
        (Verdict::Allow, 1001, 1000, Some(1001)),
        (Verdict::Deny, 5, 5, None),
        (Verdict::Deny, 6, 5, Some(6)),
    ] {
        let uris: Vec<Cow<'_, str>> = (0..length).map(|id| format!("a://b/{id}").into()).collect();
        let mut decision = Decision::default();
        decision.set_subscriptions(&uris, &env.keys);
        decision.set_verdict(verdict);
        let expected: Vec<_> = uris[..kept]
            .iter()
            .map(|uri| env.keys.pseudonym(uri))
            .collect();
        assert_eq!(decision.subscriptions.unwrap(), expected);
        assert_eq!(decision.values_seen, seen, "{verdict:?} {length}");
    }
}
