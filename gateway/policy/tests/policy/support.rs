//! Helpers that compile a policy and decide a call.

use mcp_pep_policy::yaml::{Problems, Source};
use mcp_pep_policy::{Caller, ClaimNames, Context, Denial, Grant, History, Policy, Target, Uri};
use mcp_pep_wire::json::{Depth, Document, quoted};
use proptest::test_runner::{Config, RngSeed};

pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

pub(crate) fn compile(files: &[&str]) -> Result<Policy, Problems> {
    let source = |(text, name): (&&str, char)| Source {
        name: format!("{name}.yaml"),
        text: (*text).into(),
    };
    Policy::compile(&files.iter().zip('a'..).map(source).collect::<Vec<_>>())
}

pub(crate) fn policy(text: &str) -> Policy {
    compile(&[text]).unwrap_or_else(|problems| panic!("{problems}"))
}

/// A policy of rules, each given as the inside of a flow mapping.
pub(crate) fn rules_text(rules: &[impl AsRef<str>]) -> String {
    let rules: Vec<_> = rules
        .iter()
        .map(|rule| format!("{{ {} }}", rule.as_ref()))
        .collect();
    format!("rules: [{}]\n", rules.join(",\n  "))
}

pub(crate) fn rules(rules: &[&str]) -> Policy {
    policy(&rules_text(rules))
}

/// The message of the first thing wrong with a policy.
pub(crate) fn load_error(text: &str) -> String {
    compile(&[text]).expect_err(text).0.remove(0).message
}

pub(crate) fn json(text: &str) -> Document<'static> {
    Document::parse(text.as_bytes(), Depth::whole(32))
        .unwrap()
        .into_owned()
}

/// The user `u`, with these claims besides.
pub(crate) fn caller(claims: &str) -> Caller {
    let claims = format!(
        r#"{{"sub":"u"{}{claims}}}"#,
        if claims.is_empty() { "" } else { "," }
    );
    Caller::from_claims("https://issuer.test", json(&claims), &ClaimNames::default()).unwrap()
}

/// A Friday, at 23:30 UTC.
pub(crate) fn context(caller: &Caller) -> Context<'_> {
    Context {
        caller,
        workload: None,
        now: "2026-07-03T23:30:59Z".parse().unwrap(),
        history: History::not_read(),
    }
}

/// A decision in a few words.
pub(crate) fn brief(decision: Result<Grant<'_>, Denial>) -> String {
    match decision {
        Ok(grant) => format!("allowed by {}", grant.rule),
        Err(Denial::Denied { rule: None, .. }) => "not granted".into(),
        Err(Denial::Denied {
            rule: Some(rule), ..
        }) => format!("denied by {rule}"),
        Err(Denial::ArgumentsNotAllowed { rule, message }) => format!("{rule} says: {message}"),
        Err(Denial::DefinitionChanged) => "definition changed".into(),
        Err(Denial::MissingClaim { claim, .. }) => format!("lacks {claim}"),
        Err(Denial::InsufficientScope { scopes, .. }) => format!("needs {}", scopes.join(" ")),
        Err(Denial::InvalidArgument {
            argument, expected, ..
        }) => format!("{argument} must be {expected}"),
    }
}

pub(crate) fn decide(policy: &Policy, claims: &str, target: Target<'_>, arguments: &str) -> String {
    brief(
        policy
            .select(target, Some(json(arguments).root()))
            .decide(&context(&caller(claims))),
    )
}

/// Calls the tool `t`.
pub(crate) fn call(policy: &Policy, claims: &str, arguments: &str) -> String {
    decide(policy, claims, Target::Tool("t"), arguments)
}

pub(crate) fn read(policy: &Policy, claims: &str, uri: &str) -> String {
    decide(
        policy,
        claims,
        Target::Resource(&Uri::parse(uri).unwrap()),
        "{}",
    )
}

/// A policy that allows the tool `t` when the condition holds.
pub(crate) fn allow_when(when: &str) -> Policy {
    rules(&[&format!(
        "name: a, effect: allow, tools: t, when: {{ {when} }}"
    )])
}

/// A policy that allows the tool `t` unless the condition holds.
pub(crate) fn deny_when(when: &str) -> Policy {
    rules(&[
        "name: a, effect: allow, tools: t",
        &format!("name: d, effect: deny, tools: t, when: {{ {when} }}"),
    ])
}

/// A condition's value, `None` for unknown, as both an allow and a deny see it.
pub(crate) fn truth(when: &str, claims: &str, arguments: &str) -> Option<bool> {
    let passes = |policy| call(&policy, claims, arguments) == "allowed by a";
    match (passes(allow_when(when)), passes(deny_when(when))) {
        (true, true) => panic!("`{when}` is both true and false of {arguments}"),
        (false, false) => None,
        (holds, _) => Some(holds),
    }
}

/// The value of a test, given as the inside of a flow mapping, for a string argument.
pub(crate) fn truth_of(test: &str, text: &str) -> Option<bool> {
    truth(
        &format!("args.x: {{ {test} }}"),
        "",
        &format!(r#"{{"x":{}}}"#, quoted(text)),
    )
}

/// Checks a test against the strings for which it is true, false and unknown.
#[track_caller]
pub(crate) fn check(test: &str, holds: &[&str], fails: &[&str], unknown: &[&str]) {
    for (texts, expected) in [(holds, Some(true)), (fails, Some(false)), (unknown, None)] {
        for text in texts {
            assert_eq!(truth_of(test, text), expected, "`{test}` of {text:?}");
        }
    }
}

/// The messages of what `check` finds in a policy that has no pins.
pub(crate) fn findings(text: &str) -> Vec<String> {
    let source = Source {
        name: "a.yaml".into(),
        text: text.into(),
    };
    let findings = Policy::review(&[source], None).unwrap();
    findings
        .into_iter()
        .map(|found| found.problem.message)
        .collect()
}
