//! Asking the authorizers that a decision names, before anything is spent on the call.

use jiff::Timestamp;
use mcp_pep_policy::{Answer, Denial, Question, Verdict};
use tokio::time::Instant;

use super::Call;
use crate::authzen::{Action, Consultation, Evaluation};
use crate::clearance::Allowed;
use crate::deadline::Deadline;
use crate::message::ParsedMessage;
use crate::recorder::CallRecorder;
use crate::refusal::Refusal;

/// Narrows `decision` by its authorizers' answers. Then asks `shadow_questions`, whose answers
/// only go into the record.
pub(super) async fn consult(
    call: &Call<'_>,
    decision: Result<Allowed, Refusal>,
    shadow_questions: &[Question],
    recorder: &mut CallRecorder,
) -> Result<Allowed, Refusal> {
    let Some(message) = call.message else {
        return decision;
    };
    let mut consultation = consultation(call, message);
    let mut deadline = call.deadline;
    let mut permitted = Ok(());
    if let Ok(allowed) = &decision {
        deadline.shorten(allowed.timeout());
        let questions = &allowed.obligations().questions;
        permitted = ask_live(&mut consultation, questions, deadline, recorder).await;
    }
    if !shadow_questions.is_empty() {
        ask_shadow(&mut consultation, shadow_questions, deadline, recorder).await;
    }
    permitted.and(decision)
}

/// Asks once more, for a call that has waited for its approval since it was first permitted.
pub(super) async fn confirm(
    call: &Call<'_>,
    message: &ParsedMessage<'_>,
    questions: &[Question],
    recorder: &mut CallRecorder,
) -> Result<(), Refusal> {
    ask_live(
        &mut consultation(call, message),
        questions,
        call.deadline,
        recorder,
    )
    .await
}

fn consultation<'a>(call: &Call<'a>, message: &'a ParsedMessage<'_>) -> Consultation<'a> {
    let evaluation = Evaluation {
        context: call.policy_context(Timestamp::now()),
        action: Action::Send(&message.method_name),
        target: message.target(),
        arguments: message.arguments.map(|arguments| arguments.raw()),
    };
    Consultation::new(call.context, evaluation)
}

async fn ask_live(
    consultation: &mut Consultation<'_>,
    questions: &[Question],
    deadline: Deadline,
    recorder: &mut CallRecorder,
) -> Result<(), Refusal> {
    if questions.is_empty() {
        return Ok(());
    }
    let refused = consultation
        .first_not_allowed(questions, Some(deadline.at()))
        .await;
    recorder.note(|decision| decision.authorizers = Some(consultation.records()));
    let Some((check, answer)) = refused else {
        return Ok(());
    };
    recorder.note(|decision| {
        if let (Some(shadow), Some(verdict)) =
            (&mut decision.shadow, Verdict::of_answer(check, answer))
        {
            shadow.live = verdict.decision.into();
        }
    });
    Err(match answer {
        Answer::Deny => Denial::by_authorizer(check).into(),
        _ => Refusal::AuthorizerUnavailable {
            rule: check.rule.clone(),
            sent: false,
        },
    })
}

/// A shadow policy refuses nothing, so its authorizers get at most half of the call's remaining time.
async fn ask_shadow(
    consultation: &mut Consultation<'_>,
    questions: &[Question],
    deadline: Deadline,
    recorder: &mut CallRecorder,
) {
    let now = Instant::now();
    let give_up_at = now + deadline.at().saturating_duration_since(now) / 2;
    let refused = consultation
        .first_not_allowed(questions, Some(give_up_at))
        .await;
    let Some(Verdict { decision, rule }) =
        refused.and_then(|(check, answer)| Verdict::of_answer(check, answer))
    else {
        return;
    };
    recorder.note(|record| {
        if let Some(shadow) = &mut record.shadow {
            shadow.decision = decision.into();
            shadow.rule = rule.map(Into::into);
        }
    });
}
