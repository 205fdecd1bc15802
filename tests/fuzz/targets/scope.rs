//! Scopes, against the SMART grammar written as a regular expression. The input is the needed
//! scope, then the held ones, with spaces between.
#![no_main]

use std::sync::LazyLock;

use mcp_pep_policy::{Scope, ScopeSet};
use regex::Regex;

static SMART: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x) \A (?:http://smarthealthit\.org/fhir/scopes/)?
        (patient|user|system) / (\*|[A-Z][A-Za-z0-9]*) \. (read|write|\*|c?r?u?d?s?)
        (?: \? ( [^&=]+ = [^&]+ (?: & [^&=]+ = [^&]+ )* ) )? \z";
    Regex::new(pattern).unwrap()
});

struct Smart<'a> {
    level: &'a str,
    resource: &'a str,
    letters: &'a str,
    constraints: Vec<&'a str>,
}

fn smart(text: &str) -> Option<Smart<'_>> {
    let groups = SMART.captures(text)?;
    let group = |at| groups.get(at).map_or("", |group| group.as_str());
    let letters = match group(3) {
        "" => return None,
        "read" => "rs",
        "write" => "cud",
        "*" => "cruds",
        letters => letters,
    };
    Some(Smart {
        level: group(1),
        resource: group(2),
        letters,
        constraints: group(4).split_terminator('&').collect(),
    })
}

fn covers(granted: &[&str], needed: &str) -> bool {
    let Some(needed) = smart(needed) else {
        return granted.contains(&needed);
    };
    let mut granted: Vec<_> = granted.iter().filter_map(|scope| smart(scope)).collect();
    granted.retain(|granted| {
        granted.level == needed.level
            && ["*", needed.resource].contains(&granted.resource)
            && granted
                .constraints
                .iter()
                .all(|constraint| needed.constraints.contains(constraint))
    });
    needed.letters.chars().all(|letter| {
        granted
            .iter()
            .any(|granted| granted.letters.contains(letter))
    })
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (needed, granted) = text.split_once(' ').unwrap_or((text, ""));
    let granted: Vec<_> = granted.split(' ').collect();
    let grants: ScopeSet = granted.iter().copied().collect();
    // A scope goes between the quotes of a `WWW-Authenticate` header.
    let is_quotable = needed
        .chars()
        .all(|letter| matches!(letter, '!' | '#'..='[' | ']'..='~'));
    let Ok(scope) = Scope::parse(needed) else {
        return assert!(!is_quotable || smart(needed).is_none());
    };
    assert!(is_quotable && !needed.is_empty());
    assert!(smart(needed).is_some() || !needed.starts_with("patient/"));
    assert_eq!(scope.as_str(), needed);
    assert!(ScopeSet::from_iter([needed]).covers(&scope));
    assert_eq!(grants.covers(&scope), covers(&granted, needed));
});
