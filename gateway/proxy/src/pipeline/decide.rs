//! Rate limits, the history, the policy, the pins and the authorizers, applied to one message.

use std::sync::Arc;

use http::HeaderMap;
use mcp_pep_audit::record::{ShadowDecision, Text};
use mcp_pep_policy::{Context, Denial, History, Selection, Target, Verdict};
use mcp_pep_state::rate::{Traffic, count_shared};
use mcp_pep_wire::Method;

use super::history::{self, Histories};
use super::{Call, DecisionDetails, authorizers, observe};
use crate::backend::Principal;
use crate::clearance::{Allowed, PolicyQuery};

use crate::recorder::CallRecorder;
use crate::refusal::Refusal;

/// An allowed call. Most calls have no `DecisionDetails`.
pub(super) type Decided = (Allowed, Option<Box<DecisionDetails>>);

pub(super) async fn decide(
    call: &Call<'_>,
    headers: &HeaderMap,
    recorder: &mut CallRecorder,
) -> Result<Decided, Refusal> {
    let mut context = call.policy_context(call.now);
    let query = PolicyQuery::new(call.context.policy(), call.message);
    // In `mode: observe`, `query` has only the rules that are still enforced. The record and the
    // history follow the policy as it is written.
    let observed_policy = call.backend().settings.observed.as_deref();
    let observed =
        observed_policy.map(|policy| (policy, Box::new(PolicyQuery::new(policy, call.message))));
    let written = observed.as_ref().map_or(&query, |(_, written)| written);
    if let Some((target, selection)) = written.selected() {
        recorder.note_selection(target, selection, &context);
    }
    if Traffic::of(call.method()) == Traffic::Call {
        let target = query.selected().map(|(target, _)| target);
        count_call(call, &context, target).await?;
    }
    let mut histories = None;
    if history::is_read_for(call) {
        let read = histories.insert(
            call.deadline
                .before_send_boxed(history::read(call, written))
                .await??,
        );
        read.note_in(recorder);
        context.history = &read.live;
    }

    if let Some((policy, written)) = &observed {
        observe::record(call, policy, written, &context, recorder);
    }
    let decision = query.decide(&context);
    if let Err(refusal) = &decision {
        recorder.note_nearest_rules(query.selected(), &context, refusal);
    }
    let mut decision_details =
        collect_details(call, &query, &decision, histories.as_deref(), recorder);
    if let (Some(details), Some(histories)) = (&mut decision_details, histories) {
        details.labels = histories.labels;
    }
    let mut decision = check_pins(call, &query, decision, headers).await;
    if !call.backend().settings.authorizers.is_empty() {
        let shadow_questions = decision_details
            .as_deref()
            .map_or(&[][..], |details| &details.shadow_questions);
        decision = Box::pin(authorizers::consult(
            call,
            decision,
            shadow_questions,
            recorder,
        ))
        .await;
    }
    Ok((decision?, decision_details))
}

/// Collects what the later steps need from the decision, and records what the shadow policy would say.
fn collect_details(
    call: &Call<'_>,
    query: &PolicyQuery<'_>,
    decision: &Result<Allowed, Refusal>,
    histories: Option<&Histories>,
    recorder: &mut CallRecorder,
) -> Option<Box<DecisionDetails>> {
    let shadow = call.backend().settings.shadow.as_ref();
    if shadow.is_none() && histories.is_none() && !call.context.policy().judges_results() {
        return None;
    }
    let message = call.message?;
    let (target, selection) = query.selected_call()?;
    let context_with = |history| Context {
        history,
        ..call.policy_context(call.now)
    };
    let context = context_with(histories.map_or(History::not_read(), |read| &read.live));
    // A skill's entry is a definition, and its files are read by calls of their own.
    let has_result = decision.is_ok() && message.method != Method::GetSkill;
    let summarize = |selection: &Selection<'_>, context: &Context<'_>| {
        has_result
            .then(|| selection.summarize(context))
            .flatten()
            .map(Arc::new)
    };
    let mut decision_details = DecisionDetails {
        // The caller moves the labels in, once nothing borrows the history any more.
        labels: Vec::new(),
        summary: summarize(selection, &context),
        shadow_summary: None,
        shadow_questions: Vec::new(),
    };
    if let Some((policy, text)) = shadow {
        let shadow_context =
            context_with(histories.map_or(History::not_read(), |read| &read.shadow));
        let shadow_selection = policy.select(target, message.arguments);
        let shadow_decision = shadow_selection.decide(&shadow_context);
        let verdict = Verdict::of(&shadow_decision);
        if let Ok(grant) = shadow_decision {
            decision_details.shadow_questions = grant.obligations.questions;
        }
        let record = ShadowDecision {
            policy: Text::from(&text.digest),
            live: Verdict::of(&selection.decide(&context)).decision.into(),
            decision: verdict.decision.into(),
            rule: verdict.rule.map(Text::from),
        };
        recorder.note(|decision| decision.shadow = Some(Box::new(record)));
        decision_details.shadow_summary = summarize(&shadow_selection, &shadow_context);
    }
    Some(Box::new(decision_details))
}

async fn check_pins(
    call: &Call<'_>,
    query: &PolicyQuery<'_>,
    decision: Result<Allowed, Refusal>,
    headers: &HeaderMap,
) -> Result<Allowed, Refusal> {
    let Some(message) = call.message else {
        return decision;
    };
    let pins = call.backend().pins.as_deref();
    let Some((target, selection)) = query.selected_call() else {
        if let Some(pins) = pins
            && decision.is_ok()
            && message.method != Method::Unsubscribe
        {
            pins.check_subject(&message.subject)?;
        }
        return decision;
    };
    let Some(pins) = pins else { return decision };

    // Arguments that fit a changed schema are not the caller's mistake.
    if let Err(Refusal::Policy(
        Denial::InvalidArgument { .. } | Denial::ArgumentsNotAllowed { .. },
    )) = decision
    {
        pins.check_target(target)?;
    }
    let allowed = decision?;
    if call.backend().settings.credential.of_user().is_some() {
        pins.invalidate_if_unread_by_other(target, call.owner());
    }
    if pins.needs_check() {
        // The check is made with this user's credential, where the server takes each user's own.
        super::connect::require(call).await?;
        let check = pins.check_now(
            call.backend(),
            call.context.services(),
            Principal::Caller(call.caller),
        );
        if let Err(error) = call.deadline.before_send_boxed(check).await? {
            let refusing = super::connect::after_failed_check(call, error);
            return Err(call.deadline.before_send_boxed(refusing).await?);
        }
    }
    pins.check_target(target)?;
    pins.check_compared(target)?;
    if let Some(pin) = selection.pin {
        for argument in pin.mirrored() {
            let is_required = call.stateless && pin.always_mirrors(argument);
            argument.check(headers, message.arguments, is_required)?;
        }
    }
    Ok(allowed)
}

/// Counts a call against the policy's rate limits. Replicas that share a store share the buckets.
async fn count_call(
    call: &Call<'_>,
    context: &Context<'_>,
    target: Option<Target<'_>>,
) -> Result<(), Refusal> {
    let backend = call.backend();
    let policy = &backend.settings.policy;
    match call.context.store().shared() {
        None => backend
            .rate_limiters
            .count(policy, context, target, call.owner())?,
        Some(store) => {
            let counting = count_shared(
                store,
                &backend.settings.name,
                policy,
                context,
                target,
                call.owner(),
            );
            call.deadline.before_send_boxed(counting).await??;
        }
    }
    Ok(())
}
