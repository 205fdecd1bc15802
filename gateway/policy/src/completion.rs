//! Deciding whether a caller may get a server's suggestions for an argument.

use mcp_pep_wire::case::eq_ignore_case;

use crate::condition::Arguments;
use crate::effective_scopes::EffectiveScopes;
use crate::rule::{Effect, Rule};
use crate::target::Pattern;
use crate::{Context, Denial, Policy, Target};

/// What to do with a `completion/complete`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    Forward,
    /// The server's suggestions could name values that this caller may not use.
    Empty,
}

impl Policy {
    pub fn complete_prompt(
        &self,
        context: &Context<'_>,
        prompt: &str,
        argument: &str,
    ) -> Result<Completion, Denial> {
        let selection = self.select(Target::Prompt(prompt), None);
        let mut rules = selection.matches.iter().map(|found| found.rule);
        self.usable(context, rules.clone())?;
        if rules.any(|rule| reads(rule, Some(argument))) {
            return Ok(Completion::Empty);
        }
        Ok(Completion::Forward)
    }

    pub fn complete_template(
        &self,
        context: &Context<'_>,
        template: &str,
        argument: &str,
    ) -> Result<Completion, Denial> {
        let template = Pattern::of_server_template(template).ok_or(Denial::NOT_GRANTED)?;
        self.usable_template(context, &template)?;
        let scopes = EffectiveScopes::new(self, context);
        let mut wholly_granted = false;
        for (rule, pattern) in self.overlapping(&template) {
            let covers = pattern.covers(&template, !rule.grants());
            // Variables are told apart by name only where both sides use the same template.
            let argument = (pattern.text == template.text).then_some(argument);
            let restricts_part = !rule.grants() && !covers;
            if reads(rule, argument) || restricts_part {
                return Ok(Completion::Empty);
            }
            wholly_granted |= rule.grants()
                && covers
                && scopes.count_missing(rule) == 0
                && rule.evaluate(context, &Arguments::Unbound).is_true;
        }
        Ok(if wholly_granted {
            Completion::Forward
        } else {
            Completion::Empty
        })
    }
}

/// Whether the rule reads this argument, or with `None` any at all. An authorizer reads them all.
fn reads(rule: &Rule, argument: Option<&str>) -> bool {
    if matches!(rule.effect, Effect::ExternalAuthz(_)) {
        return true;
    }
    let mut read = rule.reads.iter().filter_map(|path| path.argument());
    read.any(|name| argument.is_none_or(|argument| eq_ignore_case(name, argument)))
}
