//! One approval and one charge cover all the rounds of a multi-round-trip call.

use std::borrow::Cow;

use mcp_pep_audit::record::{ApprovalSummary, Members};
use mcp_pep_policy::{Denial, Obligations};
use mcp_pep_state::approval::Round;
use mcp_pep_wire::json::{
    Depth, Document, Splices, Value, write_canonical_members, write_readable_members,
};
use mcp_pep_wire::{Message, Method, Subject};

use super::{Fulfilment, approval_rules};
use crate::pipeline::draft::Draft;
use crate::pipeline::elicitation::messages::connect_round;
use crate::pipeline::{Call, DecisionDetails};
use crate::refusal::Refusal;

pub(super) fn has_ticket(message: &Message<'_>) -> bool {
    message
        .request_state
        .and_then(Value::text)
        .is_some_and(|state| Round::is_ticket(&state))
}

/// Whether later rounds must repeat this very call, because some result rule applies to this call
/// and not to all. A server goes on from its own `requestState`, whichever tool a later round names.
pub(super) fn are_tied_by_results(
    call: &Call<'_>,
    decision_details: Option<&DecisionDetails>,
) -> bool {
    let summary = decision_details.and_then(|details| details.summary.as_deref());
    let has_state = || {
        call.message
            .is_some_and(|message| message.request_state.is_some())
    };
    summary.is_some_and(|summary| summary.has_own_entries) && (call.stateless || has_state())
}

impl Fulfilment<'_> {
    /// Returns the round, if the call's rounds must be tied together, or it continues such a call.
    pub(super) async fn approve_and_charge(
        &mut self,
        draft: &mut Draft,
    ) -> Result<Option<Round>, Refusal> {
        let is_guarded = !self.obligations.approvals.is_empty()
            || !self.obligations.charges.is_empty()
            || are_tied_by_results(self.call, self.decision_details);
        // For the server, the round that answers the gateway's own question is the first.
        let state = self.message.request_state;
        let answers_gateway = draft.own_answer.is_some() || connect_round(self.message).is_some();
        match state.filter(|_| !answers_gateway) {
            Some(state) if is_guarded || has_ticket(self.message) => {
                self.later_round(state, &mut draft.splices).await.map(Some)
            }
            None if is_guarded => self.first_round(draft).await.map(Some),
            _ => Ok(None),
        }
    }

    async fn first_round(&mut self, draft: &Draft) -> Result<Round, Refusal> {
        let Obligations {
            approvals, charges, ..
        } = self.obligations;
        let rules = approval_rules(self.obligations);
        let budgets = charges
            .iter()
            .map(|charge| charge.budget.name.clone())
            .collect();
        let store = self.call.context.store();
        let mut round = Round::first(store, self.fingerprint(), rules, budgets);
        if !approvals.is_empty() {
            let mut arguments = String::new();
            write_readable_members(&mut arguments, argument_members(self.message));
            let asked = self.ask_user(&round.fingerprint, &arguments, draft).await?;
            let approval = self
                .obtain_approval(&round.fingerprint, &arguments, asked)
                .await?;
            round.approval = Some(approval.to_json());
            self.recorder.report_ending_to(&approval.id);
            self.note_approval(approval);
        } else if !charges.is_empty() {
            self.charge_with(Vec::new(), Vec::new()).await?;
        }
        Ok(round)
    }

    /// Uses up the ticket in `state`, and gives the server its own `requestState` back.
    async fn later_round(
        &mut self,
        state: Value<'_>,
        splices: &mut Splices,
    ) -> Result<Round, Refusal> {
        let context = self.call.context;
        let round = state
            .text()
            .and_then(|ticket| Round::open(&ticket, context.keys(), self.call.owner()));
        let round = round
            .filter(|round| self.is_covered_by(round))
            .ok_or_else(invalid_ticket)?;
        let (steps, undo) = round.use_steps(context.store());
        let applied = self
            .reservations
            .take(&context.services().state, steps, vec![vec![undo]])
            .await?;
        applied.map_err(|_| invalid_ticket())?;

        if let Some(servers_state) = &round.state {
            splices.replace(state, servers_state.clone());
        } else if let Some(params) = self.message.params {
            splices.retain_members(params, |key| key != "requestState");
        }
        if let Some(json) = &round.approval
            && let Ok(approval) = Document::parse(json.as_bytes(), Depth::whole(Depth::MAX))
        {
            let approval = ApprovalSummary::from_object(approval.root());
            self.recorder.report_ending_to(&approval.id);
            self.note_approval(approval);
        }
        Ok(round)
    }

    /// Whether the first round was this very call, and met all that the policy asks of it now.
    fn is_covered_by(&self, round: &Round) -> bool {
        let Obligations {
            approvals, charges, ..
        } = self.obligations;
        round.fingerprint == self.fingerprint()
            && approvals
                .iter()
                .all(|approval| round.rules.contains(&approval.rule))
            && charges
                .iter()
                .all(|charge| round.budgets.contains(&charge.budget.name))
    }

    /// Names the caller, the server, the target and the exact arguments, and reveals none of them.
    fn fingerprint(&self) -> String {
        let mut arguments = String::new();
        write_canonical_members(&mut arguments, argument_members(self.message));
        let name = match &self.message.subject {
            Subject::Tool(name) | Subject::Prompt(name) => name,
            _ => "",
        };
        self.call.context.keys().fingerprint(
            self.call.owner(),
            &[&self.message.method_name, name, &arguments],
        )
    }
}

pub(super) fn invalid_ticket() -> Denial {
    let expected = "the one that the server just returned for this very call, used once; leave it out to start again";
    Denial::InvalidArgument {
        rule: None,
        argument: "requestState".into(),
        expected: expected.into(),
        fails_only_schema: false,
    }
}

/// What an approver is shown, and what the approval is for.
fn argument_members<'a>(message: &Message<'a>) -> Vec<(Cow<'a, str>, Value<'a>)> {
    let mut members = Vec::new();
    if let Some(arguments) = message.arguments {
        members.extend(arguments.members());
    }
    if let (Subject::Resource(_), Some(params)) = (&message.subject, message.params) {
        members.extend(params.members().filter(|(key, _)| key == "uri"));
    }
    if message.method == Method::Extension {
        // An extension's arguments are its params, of which these differ from one attempt to the next.
        members.retain(|(key, _)| !matches!(&**key, "_meta" | "requestState" | "inputResponses"));
    }
    members
}
