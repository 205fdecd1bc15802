//! A decision and a policy, laid open for people.

use crate::condition::{Condition, Facts, Found, Truth, shown};
use crate::decide::Held;
use crate::pins::Section;
use crate::rule::{Effect, Rule};
use crate::{Context, Denial, Grant, Kind, Policy, Selection};

/// A decision in a word or two, as tests expect it and the shadow policy records it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub decision: &'static str,
    pub rule: Option<String>,
}

impl Verdict {
    pub const DECISIONS: [&str; 6] = [
        "allow",
        "require_approval",
        "policy_denied",
        "insufficient_scope",
        "invalid_arguments",
        "definition_changed",
    ];

    pub fn of(decision: &Result<Grant<'_>, Denial>) -> Self {
        let (decision, rule) = match decision {
            Ok(grant) => grant
                .obligations
                .approvals
                .first()
                .map_or(("allow", Some(grant.rule)), |held| {
                    ("require_approval", Some(&held.rule))
                }),
            Err(denial) => (denial.reason(), denial.rule()),
        };
        Self {
            decision,
            rule: rule.map(str::to_owned),
        }
    }
}

/// One rule that is about a call.
#[derive(Debug)]
pub struct RuleExplanation {
    pub name: String,
    pub effect: &'static str,
    /// `None` is unknown.
    pub holds: Option<bool>,
    pub scopes: Vec<String>,
    pub has_scopes: bool,
    pub conditions: Vec<ConditionExplanation>,
}

#[derive(Debug)]
pub struct ConditionExplanation {
    pub depth: usize,
    pub text: String,
    pub holds: Option<bool>,
    /// The values that it read, or why it is unknown.
    pub because: String,
}

/// One thing that one rule says.
#[derive(Debug)]
pub struct Clause {
    pub kind: Kind,
    pub target: String,
    pub effect: &'static str,
    pub rule: String,
    pub scopes: Vec<String>,
    pub when: String,
}

fn three_valued(truth: Truth<'_>) -> Option<bool> {
    (truth.is_true || truth.is_false).then_some(truth.is_true)
}

impl Rule {
    fn effect_name(&self) -> &'static str {
        match self.effect {
            Effect::Allow => "allow",
            Effect::Deny => "deny",
            Effect::Hold(_) => "require_approval",
            Effect::Charge { .. } => "budget",
            Effect::IssueHandle(_) => "issues_handle",
            Effect::UseHandle(_) => "needs_handle",
        }
    }

    fn scope_names(&self) -> Vec<String> {
        self.scopes
            .iter()
            .map(|scope| scope.as_str().to_owned())
            .collect()
    }
}

impl Selection<'_> {
    pub fn explain(&self, context: &Context<'_>) -> Vec<RuleExplanation> {
        let held = Held::new(self.policy, context);
        let account = |found: &crate::decide::Match<'_>| {
            let (rule, mut conditions) = (found.rule, Vec::new());
            narrate(
                &rule.when,
                &rule.facts(context, &found.arguments),
                rule.grants(),
                0,
                &mut conditions,
            );
            let holds = three_valued(rule.judge(context, &found.arguments));
            RuleExplanation {
                name: rule.name.clone(),
                effect: rule.effect_name(),
                holds,
                scopes: rule.scope_names(),
                has_scopes: held.lacking(rule) == 0,
                conditions,
            }
        };
        self.matches.iter().map(account).collect()
    }

    /// The rules whose target and condition the call meets.
    pub fn reached(&self, context: &Context<'_>) -> impl Iterator<Item = &str> {
        self.matches
            .iter()
            .filter(|found| found.rule.judge(context, &found.arguments).is_true)
            .map(|found| found.rule.name.as_str())
    }
}

fn narrate<'a>(
    condition: &'a Condition,
    facts: &Facts<'a>,
    wanted: bool,
    depth: usize,
    out: &mut Vec<ConditionExplanation>,
) {
    let truth = condition.judge(facts, wanted);
    let mut line = |text: &str, because| {
        out.push(ConditionExplanation {
            depth,
            text: text.to_owned(),
            holds: three_valued(truth),
            because,
        })
    };
    let (heading, parts, wanted) = match condition {
        Condition::AllOf(parts) if depth == 0 || parts.len() == 1 => {
            return parts
                .iter()
                .for_each(|part| narrate(part, facts, wanted, depth, out));
        }
        Condition::AllOf(parts) => ("all of", parts.as_slice(), wanted),
        Condition::AnyOf(parts) => ("any of", parts.as_slice(), wanted),
        Condition::Not(part) => ("not", std::slice::from_ref(&**part), !wanted),
        Condition::Test(test) => {
            let mut facts_read = Vec::new();
            for path in test.paths() {
                path.visit(facts, &mut |found| match found {
                    Found::Value(value) => facts_read.push(format!(
                        "{} is {}",
                        path.as_str(),
                        shown(path.root, &value)
                    )),
                    Found::Absent => facts_read.push(format!("{} is absent", path.as_str())),
                    _ => {}
                });
            }
            facts_read.extend(
                truth
                    .doubt
                    .map(|doubt| format!("{} must be {}", doubt.path.as_str(), doubt.expected)),
            );
            return line(&test.to_string(), facts_read.join("; "));
        }
    };
    line(heading, String::new());
    parts
        .iter()
        .for_each(|part| narrate(part, facts, wanted, depth + 1, out));
}

impl Policy {
    pub fn rule_names(&self) -> impl Iterator<Item = &str> {
        self.rules
            .iter()
            .filter(|rule| rule.is_plain())
            .map(|rule| rule.name.as_str())
    }

    /// Who may do what, by target. With pins, globs are replaced by the names that they match.
    pub fn clauses(&self) -> Vec<Clause> {
        let mut clauses = Vec::new();
        for (rule, pattern) in self
            .rules
            .iter()
            .flat_map(|rule| rule.targets.iter().map(move |pattern| (rule, pattern)))
        {
            let names: Vec<_> = match self
                .pins
                .as_ref()
                .filter(|_| Section::of(pattern.kind).is_some())
            {
                Some(pins) => pins
                    .matching(pattern, !rule.grants())
                    .map(|definition| definition.name())
                    .collect(),
                None => vec![pattern.text.as_str()],
            };
            let (effect, when) = (rule.effect_name(), rule.when.to_string());
            let clause = |name: &str| Clause {
                kind: pattern.kind,
                target: name.to_owned(),
                effect,
                rule: rule.name.clone(),
                scopes: rule.scope_names(),
                when: when.clone(),
            };
            clauses.extend(names.into_iter().map(clause));
        }
        clauses.sort_by(|left, right| {
            (left.kind as u8, &left.target, left.effect).cmp(&(
                right.kind as u8,
                &right.target,
                right.effect,
            ))
        });
        clauses.dedup_by(|left, right| {
            (left.kind, &left.target, &left.rule, left.effect)
                == (right.kind, &right.target, &right.rule, right.effect)
        });
        clauses
    }
}
