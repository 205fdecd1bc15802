//! Approving and rejecting a request, and taking a vote back.

use std::sync::Arc;

use jiff::Timestamp;
use mcp_pep_audit::record::ActionRecord;
use mcp_pep_policy::Approval;
use mcp_pep_state::approval::{Approver, ListedRequest, Request, State, StoredRequest, Vote};

use super::action::AdminActionKind;
use super::approval_view::{Detail, UNREADABLE_ARGUMENTS};
use super::approver::already_settled;
use super::{ApprovalView, Operator};
use crate::error::ConsoleError;

impl Operator {
    /// Casts this person's vote. It starts over whenever another change to the request comes first.
    pub(crate) async fn decide(
        &self,
        id: &str,
        approves: bool,
        reason: &str,
    ) -> Result<ApprovalView, ConsoleError> {
        loop {
            let stored = self.request_to_change(id).await?;
            let rules = self.rules_of(&stored.request);
            self.check_can_decide(&stored.request, &rules)?;
            if approves {
                self.check_arguments_readable(&stored.request, &rules)
                    .await?;
            }

            let mut request = stored.request.clone();
            let vote = new_vote(self.as_approver(&request, &rules), approves, reason);
            request.add_vote(vote, &rules, self.voters());
            let details = request.vote_record(approves);
            if let Some(view) = self.save_vote(&stored, request, details, reason).await? {
                return Ok(view);
            }
        }
    }

    /// Takes this person's vote back, as long as the call has not been sent.
    pub(crate) async fn withdraw(
        &self,
        id: &str,
        reason: &str,
    ) -> Result<ApprovalView, ConsoleError> {
        loop {
            let stored = self.request_to_change(id).await?;
            let mut request = stored.request.clone();
            let rules = self.rules_of(&request);
            let person = self.as_approver(&request, &rules);
            let approved = self.check_can_withdraw(&request, &person)?.approves;

            request.withdraw_vote(new_vote(person, approved, reason), &rules, self.voters());
            let details = ActionRecord {
                vote: Some("withdraw".into()),
                ..request.vote_record(approved)
            };
            if let Some(view) = self.save_vote(&stored, request, details, reason).await? {
                return Ok(view);
            }
        }
    }

    async fn request_to_change(&self, id: &str) -> Result<StoredRequest, ConsoleError> {
        if let Some(stored) = self.current_request(id).await? {
            return Ok(stored);
        }
        let past = self.archived_request(id).await?;
        if past.state == State::Approved {
            return Err(ConsoleError::conflict(
                "This request is already settled: it was approved, but the approval has lapsed unused.",
            ));
        }
        Err(already_settled(&past))
    }

    /// Stores `request` in place of `stored`. Returns `None` if another change came first.
    async fn save_vote(
        &self,
        stored: &StoredRequest,
        request: Request,
        details: ActionRecord,
        reason: &str,
    ) -> Result<Option<ApprovalView>, ConsoleError> {
        let steps = request.replace_steps(Some(stored));
        let kind = AdminActionKind::Vote;
        if !self.apply_action(kind, reason, details, steps).await? {
            return Ok(None);
        }
        // The change is made, whether or not the store answers again.
        let call = self.call_view(&request, Detail::Whole).await;
        let listed = ListedRequest {
            request,
            ending: None,
            is_past: false,
        };
        Ok(Some(
            self.approval_view_with(listed, call.unwrap_or_default()),
        ))
    }

    /// Checks that this replica can show the arguments, since nobody may approve them unseen.
    async fn check_arguments_readable(
        &self,
        request: &Request,
        rules: &[Arc<Approval>],
    ) -> Result<(), ConsoleError> {
        let arguments = request.arguments(self.store(), self.keys()).await?;
        if arguments.is_some() {
            return Ok(());
        }
        // Another vote may just have settled the request, which erases its arguments.
        let current = self.request_to_change(&request.id).await?;
        self.check_can_decide(&current.request, rules)?;
        Err(ConsoleError::conflict(UNREADABLE_ARGUMENTS))
    }
}

fn new_vote(by: Approver, approves: bool, reason: &str) -> Vote {
    Vote {
        approves,
        by,
        time: format!("{:.0}", Timestamp::now()),
        reason: reason.to_owned(),
    }
}
