//! A decision and a policy, laid open for people.

use crate::condition::{Condition, Environment, Lookup, Truth, display_value};
use crate::decide::EffectiveScopes;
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
                .map_or(("allow", Some(grant.rule)), |approval| {
                    ("require_approval", Some(&approval.rule))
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

fn to_option(truth: Truth<'_>) -> Option<bool> {
    (truth.is_true || truth.is_false).then_some(truth.is_true)
}

impl Rule {
    fn effect_name(&self) -> &'static str {
        match self.effect {
            Effect::Allow => "allow",
            Effect::Deny => "deny",
            Effect::RequireApproval(_) => "require_approval",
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
    pub fn explain(&self, context: &Context<'_>) -> Vec<RuleAccount> {
        let scopes = EffectiveScopes::new(self.policy, context);
        let account = |found: &crate::decide::Match<'_>| {
            let (rule, mut conditions) = (found.rule, Vec::new());
            explain_condition(
                &rule.when,
                &rule.env(context, &found.arguments),
                rule.grants(),
                0,
                &mut conditions,
            );
            let holds = to_option(rule.evaluate(context, &found.arguments));
            RuleAccount {
                name: rule.name.clone(),
                effect: rule.effect_name(),
                holds,
                scopes: rule.scope_names(),
                has_scopes: scopes.count_missing(rule) == 0,
                conditions,
            }
        };
        self.matches.iter().map(account).collect()
    }

    /// The rules whose target and condition the call meets.
    pub fn reached(&self, context: &Context<'_>) -> impl Iterator<Item = &str> {
        self.matches
            .iter()
            .filter(|found| found.rule.evaluate(context, &found.arguments).is_true)
            .map(|found| found.rule.name.as_str())
    }
}

fn explain_condition<'a>(
    condition: &'a Condition,
    env: &Environment<'a>,
    favourable: bool,
    depth: usize,
    out: &mut Vec<ConditionExplanation>,
) {
    let truth = condition.evaluate(env, favourable);
    let mut line = |text: &str, because| {
        out.push(ConditionExplanation {
            depth,
            text: text.to_owned(),
            holds: to_option(truth),
            because,
        })
    };
    let (heading, parts, favourable) = match condition {
        Condition::AllOf(parts) if depth == 0 || parts.len() == 1 => {
            return parts
                .iter()
                .for_each(|part| explain_condition(part, env, favourable, depth, out));
        }
        Condition::AllOf(parts) => ("all of", parts.as_slice(), favourable),
        Condition::AnyOf(parts) => ("any of", parts.as_slice(), favourable),
        Condition::Not(part) => ("not", std::slice::from_ref(&**part), !favourable),
        Condition::Test(test) => {
            let mut reasons = Vec::new();
            for path in test.paths() {
                path.visit(env, &mut |found| match found {
                    Lookup::Value(value) => reasons.push(format!(
                        "{} is {}",
                        path.as_str(),
                        display_value(path.root, &value)
                    )),
                    Lookup::Absent => reasons.push(format!("{} is absent", path.as_str())),
                    _ => {}
                });
            }
            reasons.extend(
                truth
                    .cause
                    .map(|cause| format!("{} must be {}", cause.path.as_str(), cause.expected)),
            );
            return line(&test.to_string(), reasons.join("; "));
        }
    };
    line(heading, String::new());
    parts
        .iter()
        .for_each(|part| explain_condition(part, env, favourable, depth + 1, out));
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
