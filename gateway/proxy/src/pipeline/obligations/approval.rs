//! A call that needs approval is told to wait, and is then let through exactly once.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mcp_pep_audit::record::ApprovalSummary;
use mcp_pep_policy::{Context, Denial, History, Obligations};
use mcp_pep_state::approval::{Request, SharedClaims, State, StoredRequest, Voters};
use tokio::time::Instant;

use super::{Fulfilment, approval_rules};
use crate::clearance::PolicyQuery;
use crate::pipeline::{authorizers, history};
use crate::refusal::{PendingApproval, Refusal};
use crate::services::Phase;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

impl<'a> Fulfilment<'a> {
    /// Uses up the approval and charges the budgets, or refuses. Returns who approved.
    /// `waited_for` is the request about which this call has asked its user.
    pub(super) async fn obtain_approval(
        &mut self,
        fingerprint: &str,
        arguments: &str,
        mut waited_for: Option<Request>,
    ) -> Result<ApprovalSummary, Refusal> {
        let context = self.call.context;
        let rules = &self.obligations.approvals;
        let wait = rules.iter().map(|rule| rule.wait).max().unwrap_or_default();
        // A call that is approved at the last moment still needs time to run.
        let give_up_at = context.started + wait.min(self.call.deadline.timeout() / 2);
        loop {
            let stored = StoredRequest::for_call(context.store(), fingerprint).await?;
            let pending = match (stored.as_ref().map(|stored| &stored.request), &waited_for) {
                (Some(request), _) if request.state == State::Rejected => {
                    return Err(self.refusal_for(request));
                }
                (Some(request), _) if self.is_approved_for_this_call(request) => {
                    if waited_for.is_some() {
                        let questions = &self.obligations.questions;
                        authorizers::confirm(self.call, self.message, questions, self.recorder)
                            .await?;
                    }
                    if self.use_approval(request, stored.as_ref()).await? {
                        return Ok(request.summary());
                    }
                    continue;
                }
                (Some(request), _) if self.is_pending_for_this_call(request) => request.clone(),
                // Another copy of this call took the approval. This one does not ask anew by itself.
                (_, Some(request)) => return Err(self.refusal_for(request)),
                (_, None) => {
                    self.check_user_can_sign_in()?;
                    match self
                        .store_new_request(fingerprint, arguments, stored)
                        .await?
                    {
                        Some(request) => request,
                        None => continue,
                    }
                }
            };
            if Instant::now() >= give_up_at || !self.wait_for_next_poll(give_up_at).await? {
                return Err(self.refusal_for(&pending));
            }
            waited_for = Some(pending);
        }
    }

    /// Waits until the request is due to be read again. Returns whether the call may go on waiting.
    pub(super) async fn wait_for_next_poll(&self, give_up_at: Instant) -> Result<bool, Refusal> {
        tokio::time::sleep_until(give_up_at.min(Instant::now() + POLL_INTERVAL)).await;
        let recalled = history::read_live(self.call).await?;
        let history = recalled
            .as_ref()
            .map_or(History::not_read(), |recalled| &recalled.history);
        if let (Some(pins), Some(target)) = (&self.call.backend().pins, self.message.target()) {
            pins.check_target(target)?;
        }
        Ok(self.is_decision_current(history))
    }

    /// Whether the request has an unused approval that meets the rules and claims that hold now.
    pub(super) fn is_approved_for_this_call(&self, request: &Request) -> bool {
        matches!(request.state, State::Pending | State::Approved)
            && request.claims == self.shared_claims()
            && request.satisfies(&self.obligations.approvals, self.voters())
    }

    /// The first `message` among the rules.
    pub(super) fn rule_message(&self) -> Option<&'a str> {
        let mut rules = self.obligations.approvals.iter();
        rules.find_map(|rule| rule.message.as_deref())
    }

    pub(super) fn voters(&self) -> Voters<'a> {
        self.call.context.voters()
    }

    pub(super) fn shared_claims(&self) -> SharedClaims {
        SharedClaims::of(
            &self.call.caller.identity.caller,
            &self.obligations.approvals,
            self.call.context.keys(),
        )
    }

    /// Whether the request is pending, and was made under the rules and claims that hold now.
    pub(super) fn is_pending_for_this_call(&self, request: &Request) -> bool {
        let rules = self.obligations.approvals.iter().map(|rule| &rule.rule);
        request.state == State::Pending
            && request.rules.iter().eq(rules)
            && request.claims == self.shared_claims()
    }

    /// Refuses a call that only its user may approve, if the console cannot know that user.
    fn check_user_can_sign_in(&self) -> Result<(), Denial> {
        let issuer = &*self.call.caller.identity.caller.issuer;
        let mut rules = self.obligations.approvals.iter();
        match rules.find(|rule| rule.only_self) {
            Some(rule) if issuer != self.voters().issuer => Err(Denial::Denied {
                rule: Some(rule.rule.clone()),
                message: Some(
                    "This call needs its user's own approval, but the gateway's console signs in only another issuer's users; do not retry it."
                        .to_owned(),
                ),
            }),
            _ => Ok(()),
        }
    }

    pub(super) fn note_approval(&mut self, approval: ApprovalSummary) {
        self.recorder
            .note(|decision| decision.approval = Some(Box::new(approval)));
    }

    /// Returns false if the request changed meanwhile.
    async fn use_approval(
        &mut self,
        request: &Request,
        stored: Option<&StoredRequest>,
    ) -> Result<bool, Refusal> {
        let used = Request {
            state: State::Used,
            ..request.clone()
        };
        let unused = Request {
            state: State::Approved,
            ..request.clone()
        };
        self.charge_with(
            used.replace_steps(stored),
            unused.replace_steps(Some(&used.stored())),
        )
        .await
    }

    /// A call is not let through on a decision that a reload, a block, an expiry, a label or the
    /// clock has overtaken.
    fn is_decision_current(&self, history: &History) -> bool {
        let context = self.call.context;
        let identity = &self.call.caller.identity;
        let now = Timestamp::now();
        let successor = context.proxy.successor_of(&context.endpoint);
        let is_in_force =
            successor.is_some_and(|successor| Arc::ptr_eq(&successor, &context.endpoint));
        let decide = || {
            PolicyQuery::new(context.policy(), Some(self.message)).decide(&Context {
                history,
                ..self.call.policy_context(now)
            })
        };
        is_in_force
            && context.services().current_phase() == Phase::Serving
            && identity.is_valid(now)
            && context.services().state.is_blocked(&identity.caller) == Ok(false)
            && decide().is_ok_and(|allowed| asks_the_same(allowed.obligations(), self.obligations))
    }

    pub(super) fn refusal_for(&mut self, request: &Request) -> Refusal {
        self.note_approval(request.summary());
        let id = request.id.clone();
        let rule = request.rules.first().cloned().unwrap_or_default();
        match request.votes.iter().find(|vote| !vote.approves) {
            Some(vote) => Refusal::ApprovalRejected {
                id,
                rule,
                reason: vote.reason.clone(),
            },
            None => Refusal::ApprovalPending(Box::new(PendingApproval {
                url: self.call.context.endpoint.common.approval_url(&id),
                note: self.rule_message().map(str::to_owned),
                approvers: request.waits_for(&self.obligations.approvals, self.voters()),
                expires: request.expiry(),
                input_required: None,
                id,
                rule,
            })),
        }
    }
}

fn asks_the_same(left: &Obligations, right: &Obligations) -> bool {
    let charges = |obligations: &Obligations| -> Vec<_> {
        obligations
            .charges
            .iter()
            .map(|charge| (charge.budget.name.clone(), charge.amount))
            .collect()
    };
    approval_rules(left) == approval_rules(right)
        && charges(left) == charges(right)
        && left.questions == right.questions
}
