//! The entries that apply to a message.

use smallvec::SmallVec;

use super::{CallSummary, Withheld};
use crate::condition::{
    Arguments, ComparisonBudget, Condition, Environment, ResultScope, Root, Truth,
};
use crate::entry::{Entry, ResultEntry};
use crate::redact::Matcher;
use crate::rule::Rule;
use crate::{Context, Policy, Question, Target};

/// An entry, with the call's arguments as that entry reads them.
pub(super) struct Applied<'a> {
    pub(super) rule: &'a Rule,
    arguments: Arguments<'a>,
    /// All copies of a result share this, so that more blocks do not buy more work.
    pub(super) budget: ComparisonBudget,
}

impl<'a> Applied<'a> {
    fn new(rule: &'a Rule, arguments: Arguments<'a>) -> Self {
        Self {
            rule,
            arguments,
            budget: ComparisonBudget::default(),
        }
    }

    pub(super) fn of_call(policy: &'a Policy, call: &'a CallSummary) -> SmallVec<[Self; 2]> {
        let arguments = call.arguments.as_ref().map(|document| document.root());
        let mut applied = SmallVec::new();
        for found in policy.select_entries(call.target(), arguments).matches {
            let rule = found.rule;
            if !call.may_apply(rule) {
                continue;
            }
            let arguments = match found.arguments {
                // A template's variables come from the URI, which is always kept.
                variables @ Arguments::Variables(_) => variables,
                kept if call.has_arguments_for(rule) => kept,
                _ => Arguments::Forgotten,
            };
            applied.push(Self::new(rule, arguments));
        }
        applied
    }

    /// The entries that could apply to some call by this caller.
    pub(super) fn of_any_call(policy: &'a Policy, context: &Context<'_>) -> Vec<Self> {
        Self::unless_token_exempts(policy.entries.iter(), context)
    }

    /// The entries that could apply to some call of one tool by this caller.
    pub(super) fn of_tool(policy: &'a Policy, tool: &'a str, context: &Context<'_>) -> Vec<Self> {
        let matches = policy.select_entries(Target::Tool(tool), None).matches;
        Self::unless_token_exempts(matches.iter().map(|found| found.rule), context)
    }

    fn unless_token_exempts(
        rules: impl Iterator<Item = &'a Rule>,
        context: &Context<'_>,
    ) -> Vec<Self> {
        let may_change = |rule: &Rule| {
            rule.when.has_test(|test| {
                let mut roots = test.paths().map(|path| path.root);
                test.reads_history || roots.any(|root| matches!(root, Root::Time | Root::Weekday))
            })
        };
        rules
            .filter(|rule| {
                may_change(rule) || !rule.evaluate(context, &Arguments::Forgotten).is_false
            })
            .map(|rule| Self::new(rule, Arguments::Forgotten))
            .collect()
    }

    pub(super) fn name(&self) -> &'a str {
        &self.rule.name
    }

    pub(super) fn result_entry(&self) -> Option<&'a ResultEntry> {
        match self.rule.entry()? {
            Entry::Result(entry) => Some(entry),
            _ => None,
        }
    }

    /// What the entry redacts.
    pub(super) fn matchers(&self) -> &'a [Matcher] {
        self.result_entry().map_or(&[], |entry| &entry.redact)
    }

    /// Adds what the entry's authorizer, if it has one, is asked about the result of a call.
    pub(super) fn add_question(
        &self,
        target: Target<'_>,
        questions: &mut Vec<Question>,
    ) -> Result<(), Withheld> {
        let Some(check) = self
            .result_entry()
            .and_then(|entry| entry.external_check.as_ref())
        else {
            return Ok(());
        };
        if matches!(self.arguments, Arguments::Forgotten) {
            let cause = "the gateway no longer has the call's arguments for its authorizer";
            return Err(Withheld::because(Some(self.name()), cause));
        }
        Question::add_to(questions, check, target, &self.arguments);
        Ok(())
    }

    pub(super) fn env<'e>(
        &'e self,
        context: &'e Context<'e>,
        scope: &'e ResultScope<'e>,
    ) -> Environment<'e> {
        Environment {
            result: Some(scope),
            budget: Some(&self.budget),
            ..self.rule.env(context, &self.arguments)
        }
    }

    /// Evaluates a condition that must be true for something to pass; `None` if it is unknown.
    pub(super) fn passes(
        &self,
        condition: &Condition,
        context: &Context<'_>,
        scope: &ResultScope<'_>,
    ) -> Option<bool> {
        condition
            .evaluate(&self.env(context, scope), true)
            .to_option()
    }

    /// Evaluates the entry's own `when`; `None` if it is unknown.
    pub(super) fn holds(&self, context: &Context<'_>, scope: &ResultScope<'_>) -> Option<bool> {
        let env = self.env(context, scope);
        Truth::to_option(self.rule.when.evaluate(&env, self.rule.favours_caller()))
    }
}
