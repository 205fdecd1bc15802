//! A compiled rule. Budgets and handles are rules too, so that one index finds them all.

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;

use crate::condition::{Arguments, Condition, Environment, Truth, UnknownCause};
use crate::entry::Entry;
use crate::target::Pattern;
use crate::{
    Approval, Budget, Context, ExternalCheck, Handle, Obligations, Path, Question, Scope, Target,
};

/// What a rule does to a call that it matches. Only `Allow` grants; the others restrict.
#[derive(Debug)]
pub(crate) enum Effect {
    Allow,
    Deny,
    RequireApproval(Arc<Approval>),
    ExternalAuthz(Arc<ExternalCheck>),
    /// Charges a budget. With no `sum`, each call counts as one.
    Charge {
        budget: Arc<Budget>,
        sum: Option<Path>,
        as_number: bool,
    },
    IssueHandle(Arc<Handle>),
    UseHandle(Arc<Handle>),
    /// Acts on the call's result, and plays no part in the decision.
    OnResult(Box<Entry>),
}

#[derive(Debug)]
pub(crate) struct Rule {
    pub(crate) name: String,
    pub(crate) effect: Effect,
    pub(crate) targets: Vec<Pattern>,
    pub(crate) scopes: Vec<Scope>,
    pub(crate) when: Condition,
    /// The arguments and claims that `when` reads.
    pub(crate) reads: Vec<Path>,
    pub(crate) message: Option<String>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) timezone: TimeZone,
}

impl Rule {
    /// A rule with no condition.
    pub(crate) fn new(
        name: &str,
        effect: Effect,
        targets: Vec<Pattern>,
        timezone: &TimeZone,
    ) -> Self {
        Self {
            name: name.to_owned(),
            effect,
            targets,
            scopes: Vec::new(),
            when: Condition::AllOf(Vec::new()),
            reads: Vec::new(),
            message: None,
            timeout: None,
            timezone: timezone.clone(),
        }
    }

    pub(crate) fn grants(&self) -> bool {
        matches!(self.effect, Effect::Allow)
    }

    /// Whether a match helps the caller, and so counts only for the exact name and a sure condition.
    pub(crate) fn favours_caller(&self) -> bool {
        self.grants() || matches!(self.entry(), Some(Entry::Known(_)))
    }

    pub(crate) fn entry(&self) -> Option<&Entry> {
        match &self.effect {
            Effect::OnResult(entry) => Some(entry),
            _ => None,
        }
    }

    pub(crate) fn approval(&self) -> Option<&Arc<Approval>> {
        match &self.effect {
            Effect::RequireApproval(approval) => Some(approval),
            _ => None,
        }
    }

    pub(crate) fn effect_name(&self) -> &'static str {
        match self.effect {
            Effect::Allow => "allow",
            Effect::Deny => "deny",
            Effect::RequireApproval(_) => "require_approval",
            Effect::ExternalAuthz(_) => "external_authz",
            Effect::Charge { .. } => "budget",
            Effect::IssueHandle(_) => "issues_handle",
            Effect::UseHandle(_) => "needs_handle",
            Effect::OnResult(ref entry) => match **entry {
                Entry::Result(_) => "results",
                Entry::Label(_) => "labels",
                Entry::Known(_) => "known",
            },
        }
    }

    pub(crate) fn scope_names(&self) -> Vec<String> {
        self.scopes
            .iter()
            .map(|scope| scope.as_str().to_owned())
            .collect()
    }

    /// Whether the rule was written under `rules`, rather than `budgets` or `handles`.
    pub(crate) fn is_plain(&self) -> bool {
        matches!(
            self.effect,
            Effect::Allow | Effect::Deny | Effect::RequireApproval(_) | Effect::ExternalAuthz(_)
        )
    }

    pub(crate) fn env<'a>(
        &'a self,
        context: &'a Context<'a>,
        arguments: &'a Arguments<'a>,
    ) -> Environment<'a> {
        Environment {
            timezone: &self.timezone,
            ..Environment::new(context, arguments)
        }
    }

    /// Adds what the rule requires of a call that meets its condition.
    pub(crate) fn add_obligations(
        &self,
        obligations: &mut Obligations,
        env: &Environment<'_>,
        target: Target<'_>,
    ) -> Result<(), UnknownCause<'_>> {
        match &self.effect {
            Effect::Allow | Effect::Deny | Effect::OnResult(_) => {}
            Effect::RequireApproval(approval) => obligations.add_approval(approval, env)?,
            Effect::ExternalAuthz(check) => {
                Question::add_to(&mut obligations.questions, check, target, env.arguments);
            }
            Effect::Charge {
                budget,
                sum,
                as_number,
            } => {
                obligations.add_charge(budget, sum, *as_number, env, target)?;
            }
            Effect::IssueHandle(handle) => obligations.handles_issued.push(handle.clone()),
            Effect::UseHandle(handle) => obligations.add_used_handle(handle, env)?,
        }
        Ok(())
    }

    /// What this allow, which is not true, tells a caller who could meet it with other arguments.
    pub(crate) fn correction(
        &self,
        context: &Context<'_>,
        arguments: &Arguments<'_>,
    ) -> Option<String> {
        let message = match (&self.message, self.when.only_arguments()) {
            (Some(message), _) => message.clone(),
            (None, Some(only)) if only.first_other(arguments).is_some() => only.message(),
            (None, _) => return None,
        };
        let could_pass = self.evaluate(context, &Arguments::Corrected).is_true;
        could_pass.then_some(message)
    }

    pub(crate) fn evaluate<'a>(
        &'a self,
        context: &'a Context<'a>,
        arguments: &'a Arguments<'a>,
    ) -> Truth<'a> {
        self.when
            .evaluate(&self.env(context, arguments), self.favours_caller())
    }
}
