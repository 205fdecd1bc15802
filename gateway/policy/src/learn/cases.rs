//! The cases of a draft: a call for each grant, and calls just beyond the grants.

use std::collections::{BTreeMap, BTreeSet};

use mcp_pep_wire::json::quoted;

use super::bounds::Example;
use super::quote::quote;
use super::rules::LearnedRule;
use super::{DraftSettings, NamedTarget, Usage};
use crate::cases::DEFAULT_TIME;
use crate::pins::Section;
use crate::target::Pattern;
use crate::{Kind, Path, Policy, SimulatedCall, SimulatedCaller, Simulation};

const UNUSED_TOOL: &str = "a_tool_that_nobody_used";

/// A caller, and the same in YAML.
type CaseCaller = (SimulatedCaller, String);

/// An object of arguments.
#[derive(Clone, Default)]
struct Arguments(BTreeMap<String, Argument>);

#[derive(Clone)]
enum Argument {
    Value(Example),
    Object(Arguments),
}

struct Candidate<'a> {
    name: String,
    caller: &'a CaseCaller,
    kind: Kind,
    target: &'a str,
    arguments: &'a Arguments,
    is_granted: bool,
}

/// Returns the text of each case.
pub(super) fn for_rules(
    rules: &[LearnedRule],
    policy: &Policy,
    settings: &DraftSettings,
) -> Vec<String> {
    let mut cases = Vec::new();
    let stranger = (SimulatedCaller::default(), "{}".to_owned());
    for rule in rules {
        let caller = rule.grantee.example();
        for (index, (target, usage)) in rule.targets.iter().enumerate() {
            let arguments = Arguments::within_bounds(target, usage, settings);
            let granted = Candidate {
                name: format!("{} allows what was seen", rule.name),
                caller: &caller,
                kind: target.kind,
                target: &example_name(target),
                arguments: &arguments,
                is_granted: true,
            };
            cases.extend(granted.text_if_it_holds(policy));
            // A rule's targets share its conditions, so its first target is enough to test them.
            if index == 0 {
                cases.extend(beyond_bounds(rule, usage, &granted, policy));
                let by_stranger = Candidate {
                    name: format!("{} is for no other caller", rule.name),
                    caller: &stranger,
                    is_granted: false,
                    ..granted
                };
                cases.extend(by_stranger.text_if_it_holds(policy));
            }
        }
    }
    let caller = rules.first().map(|rule| rule.grantee.example());
    let unused = Candidate {
        name: "a tool that nobody used is refused".to_owned(),
        caller: caller.as_ref().unwrap_or(&stranger),
        kind: Kind::Tool,
        target: &unused_tool(rules, settings),
        arguments: &Arguments::default(),
        is_granted: false,
    };
    cases.extend(unused.text_if_it_holds(policy));
    cases
}

pub(super) fn file_text(cases: &[String]) -> String {
    let header = "# Drafted by `mcp-pep learn`. `mcp-pep test` runs these, offline.";
    format!("{header}\n\ncases:\n{}", cases.join("\n"))
}

/// For each bound, a case that differs from `granted` in that argument alone.
fn beyond_bounds(
    rule: &LearnedRule,
    usage: &Usage,
    granted: &Candidate<'_>,
    policy: &Policy,
) -> Vec<String> {
    let mut cases = Vec::new();
    for (path, bound) in usage.bounds.iter() {
        let Some(example) = bound.example_outside() else {
            continue;
        };
        let mut arguments = granted.arguments.clone();
        arguments.set(path, example);
        let candidate = Candidate {
            name: format!("{} limits {path}", rule.name),
            arguments: &arguments,
            is_granted: false,
            ..*granted
        };
        cases.extend(candidate.text_if_it_holds(policy));
    }
    cases
}

fn example_name(target: &NamedTarget) -> String {
    match Pattern::parse(target.kind, &target.name) {
        Ok(pattern) => pattern.example(),
        Err(_) => target.name.clone(),
    }
}

/// A pinned tool that no rule names, or else a made-up one.
fn unused_tool(rules: &[LearnedRule], settings: &DraftSettings) -> String {
    let targets = rules.iter().flat_map(|rule| &rule.targets);
    let used: BTreeSet<_> = targets.map(|(target, _)| target.name.as_str()).collect();
    let pins = settings.pins.iter();
    let mut pinned = pins.flat_map(|pins| pins.names(Section::Tools));
    if let Some(name) = pinned.find(|name| !used.contains(name)) {
        return name.to_owned();
    }
    let mut name = UNUSED_TOOL.to_owned();
    while used.contains(name.as_str()) {
        name.push('_');
    }
    name
}

impl Candidate<'_> {
    /// A made-up call may fail for a reason that the draft has no part in: the baseline or a pinned
    /// schema may want more of it. And another rule may allow what one bound excludes.
    fn text_if_it_holds(&self, policy: &Policy) -> Option<String> {
        let (caller, caller_text) = self.caller;
        let json = self.arguments.text(quoted);
        let call = SimulatedCall::new(caller, self.kind, self.target, &json, DEFAULT_TIME).ok()?;
        let verdict = Simulation::default().run(policy, &call, None).verdict;
        if verdict.is_refusal() == self.is_granted {
            return None;
        }
        let expect = if self.is_granted {
            verdict.decision
        } else {
            "deny"
        };
        let mut lines = vec![
            format!("name: {}", quote(&self.name)),
            format!("caller: {caller_text}"),
            format!("{}: {}", self.kind.noun(), quote(self.target)),
        ];
        if !self.arguments.0.is_empty() {
            lines.push(format!("args: {}", self.arguments.text(quote)));
        }
        lines.push(format!("expect: {expect}"));
        Some(format!("  - {}\n", lines.join("\n    ")))
    }
}

impl Arguments {
    /// The seen values, beside whatever else the target's pinned schema requires.
    fn within_bounds(target: &NamedTarget, usage: &Usage, settings: &DraftSettings) -> Self {
        let mut arguments = Self::default();
        let pin = settings.pin_of(target);
        if let Some(definition) = pin.and_then(|pin| pin.definitions().next()) {
            for (name, json) in definition.sample_arguments() {
                arguments
                    .0
                    .insert(name, Argument::Value(Example::Json(json)));
            }
        }
        for (path, bound) in usage.bounds.iter() {
            if let Some(example) = bound.example_inside() {
                arguments.set(path, example);
            }
        }
        arguments
    }

    fn set(&mut self, path: &str, example: Example) {
        let path = Path::of_argument_text(path);
        if let Some(keys) = path.as_ref().and_then(Path::argument_keys) {
            self.set_at(&keys, example);
        }
    }

    fn set_at(&mut self, keys: &[&str], example: Example) {
        let Some((key, rest)) = keys.split_first() else {
            return;
        };
        let argument = if rest.is_empty() {
            Argument::Value(example)
        } else {
            let mut inner = match self.0.remove(*key) {
                Some(Argument::Object(inner)) => inner,
                _ => Self::default(),
            };
            inner.set_at(rest, example);
            Argument::Object(inner)
        };
        self.0.insert((*key).to_owned(), argument);
    }

    /// The object in JSON or in YAML, which differ only in how `spell` writes a string.
    fn text(&self, spell: fn(&str) -> String) -> String {
        let member = |(name, argument): (&String, &Argument)| {
            let value = match argument {
                Argument::Value(Example::Text(text)) => spell(text),
                Argument::Value(Example::Json(json)) => json.clone(),
                Argument::Object(inner) => inner.text(spell),
            };
            format!("{}: {value}", spell(name))
        };
        let members: Vec<_> = self.0.iter().map(member).collect();
        format!("{{{}}}", members.join(", "))
    }
}
