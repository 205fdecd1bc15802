//! Explaining to a person how each rule evaluates for one call.

use mcp_pep_wire::json::quoted;

use crate::condition::{Condition, Environment, Lookup, Test, Truth, display_value};
use crate::decide::Match;
use crate::effective_scopes::EffectiveScopes;
use crate::{Context, Selection};

/// One rule that is about a call.
#[derive(Debug)]
pub struct RuleExplanation {
    pub name: String,
    pub effect: &'static str,
    /// Whether the rule's condition holds; `None` if that is unknown.
    pub holds: Option<bool>,
    pub scopes: Vec<String>,
    pub has_scopes: bool,
    /// For an approval, who must give it.
    pub approvers: Option<String>,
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

impl Selection<'_> {
    /// How each rule that is about the call evaluates.
    pub fn explain(&self, context: &Context<'_>) -> Vec<RuleExplanation> {
        let scopes = EffectiveScopes::new(self.policy, context);
        let mut explanations = Vec::new();
        let entries = self.policy.select_entries(self.target, self.arguments);
        // A condition on the result has nothing to read yet.
        let on_call = entries
            .matches
            .iter()
            .filter(|found| !found.rule.when.reads_result());
        for found in self.matches.iter().chain(on_call) {
            let rule = found.rule;
            let env = rule.env(context, &found.arguments);
            let mut conditions = Vec::new();
            explain_condition(&rule.when, &env, rule.favours_caller(), 0, &mut conditions);
            explanations.push(RuleExplanation {
                name: rule.name.clone(),
                effect: rule.effect_name(),
                holds: rule.evaluate(context, &found.arguments).to_option(),
                scopes: rule.scope_names(),
                has_scopes: scopes.count_missing(rule) == 0,
                approvers: rule
                    .approval()
                    .map(|approval| approval.approvers_for_operator()),
                conditions,
            });
        }
        explanations
    }

    /// The rules whose target and condition the call meets.
    pub fn reached(&self, context: &Context<'_>) -> impl Iterator<Item = &str> {
        self.matches
            .iter()
            .filter(|found| found.rule.evaluate(context, &found.arguments).is_true)
            .map(|found| found.rule.name.as_str())
    }

    /// The parts of one rule's condition that the call meets, with none of the call's values.
    pub fn conditions_met(&self, rule_name: &str, context: &Context<'_>) -> Vec<String> {
        let mut met = Vec::new();
        for Match {
            rule, arguments, ..
        } in &self.matches
        {
            if rule.name == rule_name && met.is_empty() {
                let env = rule.env(context, arguments);
                add_met_parts(&rule.when, &env, rule.favours_caller(), &mut met);
            }
        }
        met
    }
}

fn add_met_parts<'a>(
    condition: &'a Condition,
    env: &Environment<'a>,
    favourable: bool,
    met: &mut Vec<String>,
) {
    if !condition.evaluate(env, favourable).is_true {
        return;
    }
    match condition {
        Condition::AllOf(parts) | Condition::AnyOf(parts) => {
            for part in parts {
                add_met_parts(part, env, favourable, met);
            }
        }
        _ => met.push(condition.to_string()),
    }
}

/// Appends a line for `condition`, and then lines for its parts.
fn explain_condition<'a>(
    condition: &'a Condition,
    env: &Environment<'a>,
    favourable: bool,
    depth: usize,
    out: &mut Vec<ConditionExplanation>,
) {
    let truth = condition.evaluate(env, favourable);
    let line = |text, because| ConditionExplanation {
        depth,
        text,
        holds: truth.to_option(),
        because,
    };
    let (heading, parts, favourable) = match condition {
        Condition::AllOf(parts) if depth == 0 || parts.len() == 1 => {
            for part in parts {
                explain_condition(part, env, favourable, depth, out);
            }
            return;
        }
        Condition::AllOf(parts) => ("all of", parts.as_slice(), favourable),
        Condition::AnyOf(parts) => ("any of", parts.as_slice(), favourable),
        Condition::Not(part) => ("not", std::slice::from_ref(&**part), !favourable),
        Condition::Test(test) => {
            out.push(line(test.to_string(), reasons(test, env, truth)));
            return;
        }
        Condition::OnlyArguments(only) => {
            let other = only.first_other(env.arguments);
            let because = other.map(|name| format!("the call has the argument {}", quoted(&name)));
            out.push(line(only.to_string(), because.unwrap_or_default()));
            return;
        }
    };
    out.push(line(heading.to_owned(), String::new()));
    for part in parts {
        explain_condition(part, env, favourable, depth + 1, out);
    }
}

/// The values that a test read and, if it is unknown, why.
fn reasons(test: &Test, env: &Environment<'_>, truth: Truth<'_>) -> String {
    let mut reasons = Vec::new();
    for path in test.paths() {
        let name = path.as_str();
        path.visit(env, &mut |found| match found {
            Lookup::Value(value) => {
                reasons.push(format!("{name} is {}", display_value(path.root, &value)));
                let operators = test.operators.iter().filter(|_| *path == test.path);
                reasons.extend(operators.filter_map(|operator| operator.failure_detail(&value)));
            }
            Lookup::Absent => reasons.push(format!("{name} is absent")),
            _ => {}
        });
    }
    if let Some(cause) = truth.cause {
        reasons.push(format!(
            "{} must be {}",
            cause.path.as_str(),
            cause.expected
        ));
    }
    reasons.join("; ")
}
