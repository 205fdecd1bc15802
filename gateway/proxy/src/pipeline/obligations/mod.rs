//! What a decision still requires before its call is sent: handles, budgets and approvals.

mod approval;
mod ask_user;
mod budgets;
mod handles;
mod new_request;
mod reservations;
mod rounds;

pub(super) use reservations::Reservations;

use mcp_pep_policy::Obligations;
use mcp_pep_wire::Method;

use super::draft::Draft;
use super::{Call, DecisionDetails};
use crate::clearance::Allowed;
use crate::message::ParsedMessage;
use crate::recorder::CallRecorder;
use crate::refusal::Refusal;
use crate::response::ResponseObligations;

/// One call's obligations, while they are being met.
struct Fulfilment<'a> {
    call: &'a Call<'a>,
    message: &'a ParsedMessage<'a>,
    obligations: &'a Obligations,
    decision_details: Option<&'a DecisionDetails>,
    reservations: &'a mut Reservations,
    recorder: &'a mut CallRecorder,
}

/// Returns what is left to do to the response. Most calls have no obligation, and never touch the store.
pub(super) async fn fulfil(
    call: &Call<'_>,
    allowed: &Allowed,
    decision_details: Option<&DecisionDetails>,
    draft: &mut Draft,
    reservations: &mut Reservations,
    recorder: &mut CallRecorder,
) -> Result<Option<Box<ResponseObligations>>, Refusal> {
    let obligations = allowed.obligations();
    let Some(message) = call.message else {
        return Ok(None);
    };
    if obligations.is_empty()
        && !rounds::are_tied_by_results(call, decision_details)
        && message.method != Method::ListTasks
        && !rounds::has_ticket(message)
    {
        return Ok(None);
    }
    let fulfilment = Fulfilment {
        call,
        message,
        obligations,
        decision_details,
        reservations,
        recorder,
    };
    let for_response = call
        .deadline
        .before_send_boxed(fulfilment.run(draft))
        .await??;
    Ok(Some(Box::new(for_response)))
}

impl Fulfilment<'_> {
    /// The checks come before the charges, so that a call which they refuse has spent nothing.
    async fn run(mut self, draft: &mut Draft) -> Result<ResponseObligations, Refusal> {
        let context = self.call.context;
        if self.message.method == Method::ListTasks {
            context
                .proxy
                .tasks
                .load_from_store(context.store(), self.call.owner())
                .await?;
        }
        self.check_handles().await?;
        let round = self.approve_and_charge(draft).await?;
        Ok(ResponseObligations {
            round,
            handles: self.obligations.handles_issued.clone(),
        })
    }
}

/// Returns the names of the rules that require approval.
fn approval_rules(obligations: &Obligations) -> Vec<String> {
    let approvals = obligations.approvals.iter();
    approvals.map(|approval| approval.rule.clone()).collect()
}
