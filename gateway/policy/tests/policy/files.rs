//! Several files as one policy.

use crate::support::{call, compile};

#[test]
fn their_rules_and_settings_join_in_any_order() {
    let baseline = "scope_implies: { admin: write }
rate_limits: [{ name: a, rate: 1/s }]
rules: [{ name: d, effect: deny, tools: '*', when: { args.n: { gt: 9 } } }]";
    let team = "rules: [{ name: a, effect: allow, tools: t, scopes: write }]";
    for files in [[baseline, team], [team, baseline]] {
        let policy = compile(&files).unwrap();
        assert_eq!((policy.rule_count(), policy.rate_limits().len()), (2, 1));
        assert_eq!(
            call(&policy, r#""scope":"admin""#, r#"{"n":9}"#),
            "allowed by a"
        );
        assert_eq!(
            call(&policy, r#""scope":"admin""#, r#"{"n":10}"#),
            "denied by d"
        );
    }
}

#[test]
fn a_time_zone_holds_for_its_own_file() {
    let tokyo = "timezone: Asia/Tokyo\nrules: [{ name: a, effect: allow, tools: t, when: { now.weekday: { eq: sat } } }]";
    let utc = "rules: [{ name: d, effect: deny, tools: t, when: { now.weekday: { eq: sat } } }]";
    assert_eq!(
        call(&compile(&[tokyo, utc]).unwrap(), "", "{}"),
        "allowed by a"
    );
}

#[test]
fn a_name_is_used_once_and_every_file_is_checked() {
    let file = "rules: [{ name: a, effect: allow, tools: t }]";
    let problems = compile(&[file, file, "# nothing yet\n"]).unwrap_err().0;
    assert_eq!(problems.len(), 2);
    assert!(
        problems[0]
            .to_string()
            .starts_with("another rule of this server is named `a`\n --> b.yaml:1:17")
    );
    assert_eq!(problems[1].message, "c.yaml is empty");
}
