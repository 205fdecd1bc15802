//! Rate limits, the policy and the pins, applied to one message.

use http::HeaderMap;
use mcp_pep_audit::record::{ShadowDecision, Text};
use mcp_pep_policy::{Context, Denial, Selection, Target};
use mcp_pep_state::rate::{Traffic, count_shared};
use mcp_pep_wire::{Message, Method};

use super::Call;
use crate::backend::Principal;
use crate::clearance::{Allowed, PolicyQuery};

use crate::recorder::CallRecorder;
use crate::refusal::Refusal;

pub(super) async fn decide(
    call: &Call<'_>,
    headers: &HeaderMap,

    recorder: &mut CallRecorder,
) -> Result<Allowed, Refusal> {
    let context = call.policy_context(call.now);
    let query = PolicyQuery::new(call.context.policy(), call.message);
    if let Some((target, selection)) = query.selected() {
        recorder.note_selection(target, selection, &context);
    }
    if Traffic::of(call.method()) == Traffic::Call {
        let target = query.selected().map(|(target, _)| target);
        count_call(call, &context, target).await?;
    }

    let decision = query.decide(&context);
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
    if let Some(shadow) = shadow_decision(call, message, target, selection) {
        recorder.note(|record| record.shadow = Some(shadow));
    }
    let Some(pins) = pins else { return decision };

    // Arguments that fit a changed schema are not the caller's mistake.
    if let Err(Refusal::Policy(Denial::InvalidArgument { .. })) = decision {
        pins.check_target(target)?;
    }
    let allowed = decision?;
    if pins.needs_check() {
        let check = pins.check_now(
            call.backend(),
            call.context.services(),
            Principal::Caller(call.caller),
        );
        call.deadline.before_send_boxed(check).await??;
    }
    pins.check_target(target)?;
    pins.check_compared(target)?;
    if let Some(definition) = selection.definition {
        for argument in definition.mirrored() {
            argument.check(headers, message.arguments, call.stateless)?;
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

/// What the shadow policy would say, beside what the live one says.
fn shadow_decision(
    call: &Call<'_>,
    message: &Message<'_>,
    target: Target<'_>,
    live: &Selection<'_>,
) -> Option<Box<ShadowDecision>> {
    use mcp_pep_policy::Verdict;

    let (policy, text) = call.backend().settings.shadow.as_ref()?;
    let context = call.policy_context(call.now);
    let shadow = Verdict::of(&policy.select(target, message.arguments).decide(&context));
    Some(Box::new(ShadowDecision {
        policy: Text::from(&text.digest),
        live: Verdict::of(&live.decide(&context)).decision.into(),
        decision: shadow.decision.into(),
        rule: shadow.rule.map(Text::from),
    }))
}
