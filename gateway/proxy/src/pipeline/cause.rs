//! Finding the call whose result a response will carry.

use mcp_pep_auth::keys::SealKind;
use mcp_pep_wire::{Method, Subject};

use super::{Call, DecisionDetails};
use crate::cause::Cause;
use crate::refusal::Refusal;

/// Returns this very call or, for a request about a task, the call that started the task.
pub(super) async fn find(
    call: &Call<'_>,
    decision_details: Option<&DecisionDetails>,
) -> Result<Cause, Refusal> {
    if let Some(summary) = decision_details.and_then(|details| details.summary.clone()) {
        return Ok(Cause::Call(summary));
    }
    let context = call.context;
    if matches!(call.method(), Some(Method::GetTask | Method::TaskResult))
        && context.policy().judges_results()
        && let Some(Subject::Task(sealed)) = call.message.map(|message| &message.subject)
    {
        let task = context
            .keys()
            .sealer
            .open(SealKind::Task, call.owner(), sealed.as_bytes());
        let task = String::from_utf8(task.ok_or(Refusal::UnknownTask)?)
            .map_err(|_| Refusal::UnknownTask)?;
        let loading = Cause::of_task(
            context.store(),
            context.keys(),
            context.policy(),
            call.owner(),
            &task,
        );
        return Ok(call.deadline.before_send_boxed(loading).await??);
    }
    Ok(Cause::Other)
}
