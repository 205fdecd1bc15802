//! Labels and known values: what gives them, and how rules read them.

use mcp_pep_policy::{
    Context, History, Kind, Origin, Policy, SimulatedCall, SimulatedCaller, Simulation, Target,
};
use serde_json::{Value, json};

use crate::results::{both, judge, judge_text, summary, text_block};
use crate::support::{call, caller, context, deny_when, load_error, policy};

const PAYMENTS: &str = "
rules:
  - { name: all, effect: allow, tools: '*' }
  - name: hold
    effect: require_approval
    tools: pay
    when: { caller.labels: { contains: untrusted }, not: { args.to: { known: payees } } }
    approvers: { roles: [lead] }
labels: [{ name: untrusted, tools: fetch, expires: 1h }]
known: [{ name: payees, tools: list, values: [result..to], per: [agent] }]
";

/// The decision on a call by the agent `agent` of `user`, at an hour of the day.
fn run(
    simulation: &mut Simulation,
    (user, agent, hour): (&str, &str, u8),
    tool: &str,
    data: Value,
) -> &'static str {
    let caller = SimulatedCaller {
        user: Some(user.into()),
        agent: Some(agent.into()),
        ..SimulatedCaller::default()
    };
    let now = format!("2027-01-04T{hour:02}:00:00Z").parse().unwrap();
    let call = SimulatedCall::new(&caller, Kind::Tool, tool, &data.to_string(), now).unwrap();
    simulation
        .run(&policy(PAYMENTS), &call, Some(&data.to_string()))
        .verdict
        .decision
}

#[test]
fn a_label_holds_for_its_person_until_it_expires_and_a_known_value_lifts_it() {
    let simulation = &mut Simulation::default();
    let first = ("u", "a", 1);
    assert_eq!(run(simulation, first, "pay", json!({ "to": "x" })), "allow");
    run(simulation, first, "fetch", json!({}));
    run(
        simulation,
        first,
        "list",
        json!({ "paid": [{ "to": "k" }, { "to": 5 }] }),
    );
    for (who, to, expected) in [
        (first, json!("x"), "require_approval"),
        (first, json!("k"), "allow"),
        (first, json!("K"), "require_approval"),
        (first, json!(5.0), "allow"),
        (first, json!("5"), "require_approval"),
        (first, json!(["k"]), "invalid_arguments"),
        (("u", "b", 1), json!("k"), "require_approval"),
        (("v", "a", 1), json!("x"), "allow"),
        (("u", "a", 2), json!("x"), "allow"),
    ] {
        assert_eq!(
            run(simulation, who, "pay", json!({ "to": to })),
            expected,
            "{who:?} {to}"
        );
    }
}

#[test]
fn a_rule_refuses_where_the_history_was_not_read_and_hides_nothing_from_a_list() {
    for when in [
        "caller.labels: { contains: l }",
        "args.a: { known: s }",
        "not: { args.a: { known: s } }",
    ] {
        let policy = deny_when(when);
        assert_ne!(call(&policy, "", r#"{"a":1}"#), "allowed by a", "{when}");
        let caller = caller("");
        let context = Context {
            history: History::deferred(),
            ..context(&caller)
        };
        assert!(policy.lists(&context, Target::Tool("t")), "{when}");
    }
}

fn labelled_when(when: &str) -> Policy {
    policy(&format!(
        "labels: [{{ name: l, tools: t, when: {{ {when} }} }}]"
    ))
}

#[test]
fn a_label_on_the_result_is_given_unless_its_condition_is_false() {
    let policy = labelled_when("'result.mails[*].from': { any: { ne: boss } }");
    let is_given = |result: Value| !judge(&policy, &result).labels.is_empty();
    assert!(!is_given(both(&json!({ "mails": [{ "from": "boss" }] }))));
    assert!(!is_given(both(&json!({ "mails": [] }))));
    assert!(is_given(both(
        &json!({ "mails": [{ "from": "boss" }, { "from": "other" }] })
    )));
    assert!(is_given(both(&json!({ "mails": [{}] }))));
    assert!(is_given(json!({ "content": [text_block("prose")] })));
    let other = text_block(json!({ "mails": [{ "from": "other" }] }));
    assert!(is_given(
        json!({ "content": [other], "structuredContent": { "mails": [] } })
    ));
}

#[test]
fn text_before_the_result_or_in_its_place_can_give_a_label() {
    let policy = labelled_when("result: { finds: email }");
    let call = summary(&policy, Target::Tool("t"), "{}");
    let is_given = |message: Value| {
        !judge_text(&policy, Origin::Call(&call), &message.to_string())
            .labels
            .is_empty()
    };
    let progress = |params| json!({ "method": "notifications/progress", "params": params });
    assert!(is_given(progress(
        json!({ "progress": 1, "message": "ann@example.com" })
    )));
    assert!(!is_given(progress(
        json!({ "progress": 1, "message": "half" })
    )));
    assert!(is_given(
        json!({ "id": 1, "error": { "code": 1, "message": "no ann@example.com" } })
    ));
}

#[test]
fn a_label_that_the_call_decides_needs_no_reading() {
    let policy = labelled_when("args.url: { ne: home }");
    let of = |arguments| summary(&policy, Target::Tool("t"), arguments);
    assert_eq!((of("{}").labels.len(), of("{}").needs_reading), (1, false));
    assert!(of(r#"{"url":"home"}"#).labels.is_empty());
}

fn learned(keys: &str, result: &Value) -> Vec<String> {
    let policy = policy(&format!("known: [{{ name: s, tools: t, {keys} }}]"));
    judge(&policy, result)
        .known
        .into_iter()
        .flat_map(|known| known.values)
        .collect()
}

#[test]
fn only_the_named_values_of_a_sound_result_become_known() {
    let data =
        json!({ "to": "a", "rows": [{ "to": ["b", "a"], "subject": r#"{"to":"planted"}"# }] });
    assert_eq!(
        learned("values: [result..to]", &both(&data)),
        [r#""b""#, r#""a""#]
    );
    let mut error = both(&data);
    error["isError"] = true.into();
    assert!(learned("values: [result..to]", &error).is_empty());
    for when in ["result.ok: { eq: true }", "args.ok: { eq: true }"] {
        assert!(
            learned(
                &format!("values: [result..to], when: {{ {when} }}"),
                &both(&data)
            )
            .is_empty(),
            "{when}"
        );
    }
    let prose = json!({ "content": [text_block("See www.example.com/a, or not.")] });
    assert_eq!(
        learned("values: [result], finds: url", &prose),
        [r#""www.example.com/a""#]
    );
}

#[test]
fn each_trusts_the_elements_of_a_list_one_by_one() {
    let files = [
        json!({ "id": "theirs", "owner": "other" }),
        json!({ "id": "mine", "owner": "me" }),
        json!({ "id": "unowned" }),
        json!({ "id": "ambiguous", "owner": "me", "Owner": "other" }),
    ];
    let blocks = json!({ "content": files.each_ref().map(text_block) });
    let folders = json!({ "folders": [{ "files": files[..1] }, { "files": files[1..] }] });
    for (list, result) in [
        ("result.files", both(&json!({ "files": files }))),
        ("result", both(&json!({ "result": files }))),
        ("result", blocks),
        ("result.folders[*].files", both(&folders)),
    ] {
        let keys = format!("each: '{list}', when: {{ item.owner: {{ eq: me }} }}, values: item.id");
        assert_eq!(learned(&keys, &result), [r#""mine""#], "{result}");
    }
}

#[test]
fn a_value_that_the_caller_does_not_get_does_not_become_known() {
    let rows = json!({ "rows": [{ "id": "E-1", "owner": "me" }, { "id": "E-2", "owner": "me" }] });
    let source = "each: result.rows, when: { item.owner: { eq: me } }, values: item.id";
    for (edit, expected) in [
        (
            "keep: { result.rows: { item.id: { eq: E-1 } } }",
            &[r#""E-1""#][..],
        ),
        ("max_items: { result.rows: 1 }", &[r#""E-1""#]),
        ("redact: [{ name: id, matches: E-2 }]", &[r#""E-1""#]),
        ("mask: [result..id]", &[]),
        ("remove: [result..id]", &[]),
        // The source's condition still reads the result as it was sent.
        ("remove: [result..owner]", &[r#""E-1""#, r#""E-2""#]),
    ] {
        let policy = policy(&format!(
            "known: [{{ name: s, tools: t, {source} }}]\nresults: [{{ name: e, tools: t, {edit} }}]"
        ));
        let known = judge(&policy, &both(&rows)).known;
        let values: Vec<_> = known.into_iter().flat_map(|known| known.values).collect();
        assert_eq!(values, expected, "{edit}");
    }
}

#[test]
fn a_source_is_trusted_only_under_its_exact_name_and_a_label_under_any_spelling() {
    let policy =
        policy("known: [{ name: s, tools: t, values: result }]\nlabels: [{ name: l, tools: t }]");
    let other_case = summary(&policy, Target::Tool("T"), "{}");
    assert_eq!(
        (other_case.needs_reading, other_case.labels.len()),
        (false, 1)
    );
}

#[test]
fn history_that_cannot_be_kept_does_not_load() {
    for (text, error) in [
        ("labels: [{ name: l }]", "has no target"),
        (
            "labels: [{ name: l, tools: t, per: [tool] }]",
            "narrowed by",
        ),
        ("known: [{ name: s, tools: t }]", "`values` is missing"),
        (
            "known: [{ name: s, tools: t, each: result.files, values: result..id }]",
            "starts with `item`",
        ),
        (
            "known: [{ name: s, tools: t, when: { item.a: { eq: 1 } }, values: result }]",
            "only `keep` and `each` have one",
        ),
        (
            "known: [{ name: s, tools: t, values: result }, { name: s, tools: u, values: result, per: agent }]",
            "must agree",
        ),
        (
            "rules: [{ name: r, effect: deny, tools: t, when: { args.a: { known: s, ignore_case: true } } }]",
            "compares exactly",
        ),
    ] {
        assert!(
            load_error(text).contains(error),
            "{text}: {}",
            load_error(text)
        );
    }
}
