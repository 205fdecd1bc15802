//! Between the decision and its record: handles, budgets and approvals, against the store.

use std::sync::Arc;

use mcp_pep_policy::{Denial, Handle, Obligations};
use mcp_pep_wire::json::{Value, write_canonical_members};
use mcp_pep_wire::{Message, Method, Subject};
use tokio::time::timeout_at;

use super::Exchange;
use super::outbound::Draft;
use crate::approval::Round;
use crate::identity::Identity;
use crate::limits::Reservation;
use crate::refusal::{Outage, Refusal};
use crate::relay::ownership;
use crate::store::{Applied, Mode, Step};

/// What must be done to the answer of a call that had duties.
#[derive(Default)]
pub(crate) struct ResponseObligations {
    pub(crate) round: Option<Round>,
    pub(crate) handles: Vec<Arc<Handle>>,
}

impl Exchange {
    /// Most calls have no duty, and never touch the store.
    pub(super) async fn fulfil(
        &mut self,
        identity: &Identity,
        message: Option<&Message<'_>>,
        obligations: Obligations,
        draft: &mut Draft,
    ) -> Result<Option<Box<ResponseObligations>>, Refusal> {
        let has_ticket = |message: &Message<'_>| {
            message
                .request_state
                .and_then(Value::text)
                .is_some_and(|state| Round::is_ticket(&state))
        };
        let Some(message) = message.filter(|message| {
            !obligations.is_empty() || message.method == Method::ListTasks || has_ticket(message)
        }) else {
            return Ok(None);
        };
        let (deadline, has_ticket) = (self.deadline, has_ticket(message));
        let work = async {
            self.check_ownership(identity, message, &obligations)
                .await?;
            let is_guarded = !obligations.approvals.is_empty() || !obligations.charges.is_empty();
            let round = match message.request_state {
                Some(state) if is_guarded || has_ticket => Some(
                    self.later_round(identity, message, state, &obligations, draft)
                        .await?,
                ),
                None if is_guarded => {
                    Some(self.first_round(identity, message, &obligations).await?)
                }
                _ => None,
            };
            Ok(Some(Box::new(ResponseObligations {
                round,
                handles: obligations.handles_issued.clone(),
            })))
        };
        Box::pin(timeout_at(deadline, work))
            .await
            .unwrap_or(Err(Refusal::OUT_OF_TIME))
    }

    async fn check_ownership(
        &self,
        identity: &Identity,
        message: &Message<'_>,
        obligations: &Obligations,
    ) -> Result<(), Refusal> {
        let store = &self.gateway.store;
        if message.method == Method::ListTasks {
            self.gateway.tasks.recall(store, &identity.owner).await?;
        }
        // Also for a call that only issues handles: it should not run if they could not be kept.
        if obligations.handles_used.is_empty() && obligations.handles_issued.is_empty() {
            return Ok(());
        }
        let keys = &self.route.common.keys;
        let steps = obligations
            .handles_used
            .iter()
            .map(|(handle, value)| ownership::holds(keys, &identity.owner, handle, value));
        match store
            .apply(steps.collect(), Mode::Try)
            .await?
            .err()
            .and_then(|place| obligations.handles_used.get(place))
        {
            Some((handle, _)) => {
                let message = format!(
                    "That `{}` was not issued to you, or it has expired.",
                    handle.name
                );
                Err(Denial::Denied {
                    rule: Some(handle.name.clone()),
                    message: Some(message),
                }
                .into())
            }
            None => Ok(()),
        }
    }

    async fn first_round(
        &mut self,
        identity: &Identity,
        message: &Message<'_>,
        obligations: &Obligations,
    ) -> Result<Round, Refusal> {
        let arguments = arguments(message);
        let rules = obligations
            .approvals
            .iter()
            .map(|approval| approval.rule.clone())
            .collect();
        let budgets = obligations
            .charges
            .iter()
            .map(|charge| charge.budget.name.clone())
            .collect();
        let mut round = Round::first(
            self.fingerprint(identity, message, &arguments),
            rules,
            budgets,
        );
        if obligations.approvals.is_empty() {
            self.reserve(identity, obligations, Vec::new(), Vec::new())
                .await?
                .map_err(|_| Outage::Store)?;
        } else {
            round.approval = Some(
                self.obtain_approval(
                    identity,
                    message,
                    obligations,
                    &round.fingerprint,
                    &arguments,
                )
                .await?,
            );
        }
        Ok(round)
    }

    async fn later_round(
        &mut self,
        identity: &Identity,
        message: &Message<'_>,
        state: Value<'_>,
        obligations: &Obligations,
        draft: &mut Draft,
    ) -> Result<Round, Refusal> {
        let expected = "the one that the server just returned for this very call, used once; leave it out to start again";
        let invalid = || Denial::InvalidArgument {
            rule: None,
            argument: "requestState".into(),
            expected: expected.into(),
        };
        let covers = |round: &Round| {
            round.fingerprint == self.fingerprint(identity, message, &arguments(message))
                && obligations
                    .approvals
                    .iter()
                    .all(|approval| round.rules.contains(&approval.rule))
                && obligations
                    .charges
                    .iter()
                    .all(|charge| round.budgets.contains(&charge.budget.name))
        };
        let round = state
            .text()
            .and_then(|ticket| Round::open(&ticket, &self.route.common.keys, &identity.owner));
        let round = round.filter(covers).ok_or_else(invalid)?;
        let (steps, undo) = round.spending();
        self.reservations
            .take(&self.gateway, steps, vec![vec![undo]])
            .await?
            .map_err(|_| invalid())?;
        match (&round.state, message.params) {
            (Some(own), _) => draft.splices.replace(state, own.clone()),
            (None, params) => params.into_iter().for_each(|params| {
                draft
                    .splices
                    .retain_members(params, |key| key != "requestState")
            }),
        }
        round
            .approval
            .iter()
            .for_each(|approval| _ = self.audit_record.json("approval", approval));
        Ok(round)
    }

    fn reservation<'a>(
        &self,
        identity: &Identity,
        obligations: &'a Obligations,
    ) -> Reservation<'a> {
        Reservation::new(
            &self.route.config,
            &self.route.common.keys,
            &identity.owner,
            &obligations.charges,
        )
    }

    /// Refuses a call that does not fit its budgets, and charges nothing.
    pub(super) async fn check_budgets(
        &self,
        identity: &Identity,
        obligations: &Obligations,
    ) -> Result<(), Refusal> {
        let (store, reservation) = (&self.gateway.store, self.reservation(identity, obligations));
        match store.apply(reservation.steps(), Mode::Try).await? {
            Ok(()) => Ok(()),
            Err(place) => Err(reservation.refusal(store, place).await),
        }
    }

    /// Charges the budgets and applies `also` in one step. The inner error is a place in `also`.
    /// `undo_also` is applied if the call is never sent.
    pub(super) async fn reserve(
        &mut self,
        identity: &Identity,
        obligations: &Obligations,
        mut also: Vec<Step>,
        undo_also: Vec<Step>,
    ) -> Result<Applied, Refusal> {
        let (reservation, others) = (self.reservation(identity, obligations), also.len());
        also.extend(reservation.steps());
        let applied = self
            .reservations
            .take(&self.gateway, also, vec![reservation.refunds(), undo_also])
            .await?;
        match applied.err().and_then(|place| place.checked_sub(others)) {
            Some(place) => Err(reservation.refusal(&self.gateway.store, place).await),
            None => Ok(applied),
        }
    }

    /// Names the caller, the server, the target and the exact arguments, and reveals none of them.
    fn fingerprint(&self, identity: &Identity, message: &Message<'_>, arguments: &str) -> String {
        let name = if let Subject::Tool(name) | Subject::Prompt(name) = &message.subject {
            name
        } else {
            ""
        };
        self.route
            .common
            .keys
            .fingerprint(&identity.owner, &[&message.method_name, name, arguments])
    }
}

/// What an approver is shown, and what the approval is for: JSON with one spelling for each value.
fn arguments(message: &Message<'_>) -> String {
    let mut members: Vec<_> = message
        .arguments
        .into_iter()
        .flat_map(Value::members)
        .collect();
    if let (Subject::Resource(_), Some(params)) = (&message.subject, message.params) {
        members.extend(params.members().filter(|(key, _)| key == "uri"));
    }
    // An extension's arguments are its params, of which these differ from one attempt to the next.
    members.retain(|(key, _)| {
        message.method != Method::Extension
            || !matches!(&**key, "_meta" | "requestState" | "inputResponses")
    });
    let mut text = String::new();
    write_canonical_members(&mut text, members);
    text
}
