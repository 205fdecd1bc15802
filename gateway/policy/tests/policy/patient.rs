//! Rules that must tie an argument to the token's patient.

use crate::support::{call, compile, load_error, read, rules, rules_text};

const RULE: &str = "name: a, effect: allow, scopes: patient/Observation.r";
const TIE: &str = "args.id: { eq: { ref: claims.patient } }";

#[test]
fn the_patient_comes_from_the_token() {
    let policy = rules(&[&format!(
        "{RULE}, tools: t, resources: 'patient://{{id}}/labs', when: {{ {TIE} }}"
    )]);
    let launched = r#""scope":"patient/*.rs","patient":"p-1""#;
    for (claims, id, expected) in [
        (launched, "p-1", "allowed by a"),
        (launched, "p-2", "not granted"),
        (launched, "P-1", "not granted"),
        (r#""scope":"patient/*.rs""#, "p-1", "not granted"),
        (r#""patient":"p-1""#, "p-1", "needs patient/Observation.r"),
        ("", "p-1", "needs patient/Observation.r"),
    ] {
        assert_eq!(
            call(&policy, claims, &format!(r#"{{"id":"{id}"}}"#)),
            expected,
            "{claims} {id}"
        );
        assert_eq!(
            read(&policy, claims, &format!("patient://{id}/labs")),
            expected,
            "{claims} {id}"
        );
    }
}

#[test]
fn every_branch_must_tie_an_argument_to_the_patient() {
    let text = |when: &str| rules_text(&[format!("{RULE}, tools: t, when: {{ {when} }}")]);
    for when in [
        &format!("{TIE}, args.n: {{ gt: 0 }}"),
        &format!("any_of: [{{ {TIE} }}, {{ args.other: {{ eq: {{ ref: claims.patient }} }} }}]"),
        "claims.launch.patient: { eq: { ref: args.id } }",
        "'args.ids[*]': { all: { eq: { ref: claims.patient } } }",
    ] {
        assert!(compile(&[&text(when)]).is_ok(), "{when}");
    }
    for when in [
        &format!("any_of: [{{ {TIE} }}, {{ args.n: {{ gt: 0 }} }}]"),
        &format!("not: {{ {TIE} }}"),
        "args.id: { eq: p-1 }",
        "args.id: { eq: { ref: claims.sub } }",
        "args.id: { eq: { ref: args.patient } }",
        "args.id: { prefix: { ref: claims.patient } }",
        "args.id: { eq: { ref: claims.patient }, optional: true }",
        "args.id: { eq: { ref: claims.patient }, default: p-1 }",
        "args.id: { eq: { ref: claims.patient }, ignore_case: true }",
        "'args.ids[*]': { any: { eq: { ref: claims.patient } } }",
        "'args.ids[*]': { all: { eq: { ref: claims.patient } }, if_empty: true }",
    ] {
        assert_eq!(
            load_error(&text(when)),
            "this rule asks for a `patient/` scope, but would allow any patient"
        );
    }
}

#[test]
fn patient_bound_turns_the_check_off_or_on() {
    let glob = format!("{RULE}, tools: 'get_*', when: {{ {TIE} }}");
    assert_eq!(
        load_error(&rules_text(&[glob])),
        "a rule for one patient cannot use the glob `get_*`"
    );
    let unbound = rules(&[&format!("{RULE}, tools: '*', patient_bound: false")]);
    assert_eq!(
        call(&unbound, r#""scope":"patient/*.r""#, "{}"),
        "allowed by a"
    );
    for (value, expected) in [
        (
            "true",
            "this rule is `patient_bound`, but would allow any patient",
        ),
        ("maybe", "expected `true` or `false`"),
    ] {
        let rule = format!("name: a, effect: allow, tools: t, patient_bound: {value}");
        assert_eq!(load_error(&rules_text(&[rule])), expected);
    }
}
