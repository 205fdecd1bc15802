//! Approving and rejecting a request.

use std::sync::Arc;

use jiff::Timestamp;
use mcp_pep_policy::Approval;
use mcp_pep_state::approval::{Request, State, Vote};

use super::action::AdminActionKind;
use super::approvals::{Arguments, UNREADABLE_ARGUMENTS, not_an_approver};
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
            let stored = self.find_request(id).await?;
            let rules = self.rules_of(&stored.request);
            self.check_can_decide(&stored.request, &rules)?;
            if approves {
                self.check_arguments_readable(&stored.request, &rules)
                    .await?;
            }

            let mut request = stored.request.clone();
            let vote = Vote {
                approves,
                by: self.as_approver(&request, &rules),
                time: format!("{:.0}", Timestamp::now()),
                reason: reason.to_owned(),
            };
            request.add_vote(vote, &rules, self.issuer());

            let details = request.vote_record(approves);
            let steps = request.replace_steps(Some(&stored));
            let is_applied = self
                .apply_action(AdminActionKind::Vote, reason, details, steps)
                .await?;
            if is_applied {
                // The vote counts, whether or not the store answers again.
                let arguments = self.arguments(&request, usize::MAX).await;
                let arguments = arguments.unwrap_or(Arguments::Unavailable);
                return Ok(self.approval_view(request, arguments));
            }
        }
    }

    /// Checks that this person may vote now. `rules` are the request's rules as they stand today.
    pub(super) fn check_can_decide(
        &self,
        request: &Request,
        rules: &[Arc<Approval>],
    ) -> Result<(), ConsoleError> {
        if request.state != State::Pending {
            return Err(ConsoleError::conflict("This request is already settled."));
        }
        if rules.len() < request.rules.len() {
            return Err(ConsoleError::conflict(
                "The policy has changed since this request; the agent must call again.",
            ));
        }
        let person = self.as_approver(request, rules);
        if !rules.iter().any(|rule| request.names(rule, &person)) {
            return Err(not_an_approver());
        }
        let vote_would_count = rules
            .iter()
            .any(|rule| request.accepts(rule, &person, self.issuer()));
        let needs_this_user = rules.iter().any(|rule| rule.only_self) && request.is_for(&person);
        if needs_this_user && person.has_callers_client {
            return Err(ConsoleError::forbidden(
                "This token was issued to the client that made the call. Sign in from a browser, or use a token of another client.",
            ));
        }
        if !vote_would_count {
            return Err(ConsoleError::forbidden(
                "This call is made for you, so someone else must decide on it.",
            ));
        }
        if request.has_vote_of(&person) {
            return Err(ConsoleError::conflict(
                "You have approved this; it waits for someone else.",
            ));
        }
        Ok(())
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
        let current = self.find_request(&request.id).await?;
        self.check_can_decide(&current.request, rules)?;
        Err(ConsoleError::conflict(UNREADABLE_ARGUMENTS))
    }
}
