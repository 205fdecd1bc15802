//! Which values the audit trail keeps, and in what form.

use mcp_pep_policy::{Exposure, Target, Uri};

use crate::support::{caller, context, json, policy};

const RULES: &str = "rules:
  - { name: a, effect: allow, tools: t, when: { args.id: { eq: { ref: claims.id } } } }
  - { name: b, effect: allow, resources: 'a://{id}/{part}' }
  - { name: c, effect: allow, tools: other, when: { args.note: { exists: true } } }";

fn visited(audit: &str, target: Target<'_>, arguments: Option<&str>) -> Vec<String> {
    let policy = policy(&format!("{RULES}\naudit: {{ {audit} }}"));
    let arguments = arguments.map(json);
    let mut visits = Vec::new();
    let mut visit = |name: &str, value: &str, exposure: Option<Exposure>| {
        visits.push(format!(
            "{name}={value}{}",
            exposure.map_or(String::new(), |how| format!(" {how:?}"))
        ));
    };
    let selection = policy.select(target, arguments.as_ref().map(|arguments| arguments.root()));
    selection.visit_values(&context(&caller(r#""id":"me""#)), &mut visit);
    visits
}

#[test]
fn visits_what_rules_read_and_what_the_policy_names() {
    let arguments = Some(r#"{"id":"x","n":1.50e1,"to":["a","b"],"note":"private"}"#);
    assert_eq!(
        visited("", Target::Tool("t"), arguments),
        ["args.id=x", "claims.id=me"]
    );
    assert_eq!(
        visited(
            "reveal: [args.n, args.absent, claims.id], mask: args.to",
            Target::Tool("t"),
            arguments
        ),
        [
            "args.n=15 Clear",
            "claims.id=me Clear",
            "args.to=a Masked",
            "args.to=b Masked",
            "args.id=x"
        ]
    );
}

#[test]
fn visits_the_variables_of_a_uri() {
    let uri = Uri::parse("a://p%2D1/%23labs").unwrap();
    assert_eq!(
        visited("reveal: args.part", Target::Resource(&uri), None),
        ["args.id=p-1", "args.part=#labs Clear"]
    );
}

#[test]
fn a_masked_value_is_not_revealed_by_another_path() {
    let arguments = Some(r#"{"who":{"name":"secret","age":3},"to":["secret"]}"#);
    for audit in [
        r#"reveal: args.to, mask: 'args["to"]'"#,
        "reveal: args.who, mask: args.who.name",
        "reveal: args.who.name, mask: args.who",
        "reveal: args.to, mask: 'args.to[*]'",
        "reveal: 'args.to[0]', mask: 'args.to[*]'",
    ] {
        let mut visits = visited(audit, Target::Tool("t"), arguments);
        visits.retain(|visit| visit.contains("secret"));
        assert!(
            !visits.is_empty() && visits.iter().all(|visit| visit.ends_with(" Masked")),
            "{visits:?}"
        );
    }
    let siblings = visited(
        "reveal: args.who.age, mask: args.who.name",
        Target::Tool("t"),
        arguments,
    );
    assert_eq!(siblings[0], "args.who.age=3 Clear");
}

#[test]
fn reveals_only_what_is_named_and_not_masked() {
    let policy = policy(&format!(
        "{RULES}\naudit: {{ reveal: [claims.id, claims.a.b], mask: claims.a }}"
    ));
    let revealed =
        ["claims.id", "claims.a.b", "claims.a", "claims.other"].map(|path| policy.reveals(path));
    assert_eq!(revealed, [true, false, false, false]);
}
