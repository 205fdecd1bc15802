//! Approving and rejecting a request.

use std::sync::Arc;

use jiff::Timestamp;
use mcp_pep_audit::record::{ActionRecord, Text};
use mcp_pep_policy::Approval;
use mcp_pep_state::approval::{Request, State, Vote};
use mcp_pep_state::store;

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
            request.votes.push(self.new_vote(approves, reason, &rules));
            if !approves {
                settle(&mut request, State::Rejected, &rules);
            } else if request.satisfies(&rules, self.issuer()) {
                settle(&mut request, State::Approved, &rules);
            }

            let details = vote_record(&request, approves);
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
        if !self.is_approver(rules) {
            return Err(not_an_approver());
        }
        let vote_would_count = rules
            .iter()
            .any(|rule| request.accepts(rule, &self.user, &self.roles));
        if !vote_would_count {
            return Err(ConsoleError::forbidden(
                "This call is made for you, so someone else must decide on it.",
            ));
        }
        if request.votes.iter().any(|vote| vote.user == self.user) {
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

    fn new_vote(&self, approves: bool, reason: &str, rules: &[Arc<Approval>]) -> Vote {
        let mut roles = self.roles.clone();
        roles.retain(|role| rules.iter().any(|rule| rule.roles.contains(role)));
        Vote {
            approves,
            issuer: self.issuer().to_owned(),
            user: self.user.clone(),
            roles,
            time: format!("{:.0}", Timestamp::now()),
            reason: reason.to_owned(),
        }
    }
}

/// Settles a request and renews its expiry, so that the agent has a full period to come back.
fn settle(request: &mut Request, state: State, rules: &[Arc<Approval>]) {
    let shortest_period = rules.iter().map(|rule| rule.expires).min();
    request.state = state;
    request.expires = store::after(shortest_period.unwrap_or_default());
}

fn vote_record(request: &Request, approves: bool) -> ActionRecord {
    let vote = if approves { "approve" } else { "reject" };
    ActionRecord {
        approval_id: Some(Text::from(&request.id)),
        asked_in: Some(Text::from(&request.call_id)),
        server: Some(Text::from(&request.server)),
        target: Some(Text::from(&request.target)),
        vote: Some(vote.into()),
        ..ActionRecord::default()
    }
}
