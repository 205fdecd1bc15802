//! Loading a policy and its cases, and running the cases.

use std::sync::Arc;

use mcp_pep_policy::pins::{Pins, Section};
use mcp_pep_policy::yaml::{Problems, Source};
use mcp_pep_policy::{Case, Kind, Policy, Simulation};

use crate::pins::tool;
use crate::yaml::check_problem;

pub fn check(policy_file: &Source, cases_file: &Source, schema: &str) {
    let cases = loaded(Case::read_all(cases_file), cases_file).unwrap_or_default();
    let pins = pins_for(&cases, schema);
    let sources = std::slice::from_ref(policy_file);
    let Some(policy) = loaded(Policy::compile_pinned(sources, pins.clone()), policy_file) else {
        return;
    };
    // What the gateway serves, `mcp-pep check` must be able to review.
    for finding in Policy::review(sources, pins).unwrap() {
        check_problem(&finding.problem, policy_file);
    }
    for case in &cases {
        run(case, &policy);
    }
}

/// A load that fails must say why.
fn loaded<T>(outcome: Result<T, Problems>, source: &Source) -> Option<T> {
    if let Err(Problems(problems)) = &outcome {
        assert!(!problems.is_empty());
        for problem in problems {
            check_problem(problem, source);
        }
    }
    outcome.ok()
}

/// Pins `schema` for each tool that a case calls. There are no pins if it is not JSON.
fn pins_for(cases: &[Case], schema: &str) -> Option<Arc<Pins>> {
    let mut pins = Pins::default();
    for call in cases.iter().flat_map(|case| &case.calls) {
        let name = call.request.name();
        if !pins.contains(Section::Tools, name) {
            pins.add(Section::Tools, &tool(name, schema)?).ok()?;
        }
    }
    (!cases.is_empty()).then(|| Arc::new(pins))
}

/// A call that passes has an allow, and a tool that can be called is listed.
fn run(case: &Case, policy: &Policy) {
    let mut simulation = Simulation::default();
    for call in &case.calls {
        let request = &call.request;
        for label in &call.labels {
            simulation.assume_label(request, label);
        }
        let got = simulation.run(policy, request, call.result.as_deref());
        if got.verdict.decision == "allow" {
            assert!(request.has_allow_in(policy));
            assert!(request.kind() != Kind::Tool || request.is_listed_by(policy));
        } else if call.expect == "allow" {
            assert!(call.failure(&got).is_some());
        }
    }
}
