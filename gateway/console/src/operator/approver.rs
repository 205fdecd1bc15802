//! What a person may do with one request for approval: see it, vote on it, or withdraw a vote.

use std::sync::Arc;

use mcp_pep_policy::Approval;
use mcp_pep_state::approval::{Approver, Request, State, Vote};

use super::Operator;
use crate::error::ConsoleError;

impl Operator {
    pub(super) fn can_see(&self, request: &Request) -> bool {
        if self.is_auditor() {
            return true;
        }
        let rules = self.rules_of(request);
        let person = self.as_approver(request, &rules);
        // Whoever has voted may see how it ended, even if the rule is gone by then.
        request.is_for(&person)
            || is_named(request, &rules, &person)
            || request.has_vote_of(&person)
    }

    /// Returns what `rules` ask of this person, as it stands for this request.
    pub(super) fn as_approver(&self, request: &Request, rules: &[Arc<Approval>]) -> Approver {
        let mut roles = self.roles.clone();
        roles.retain(|role| rules.iter().any(|rule| rule.roles.contains(role)));
        Approver {
            issuer: self.issuer().to_owned(),
            user: self.user.clone(),
            name: self.name.clone(),
            roles,
            same: self.claims.in_common_with(&request.claims),
            has_callers_client: self.client.is_some()
                && (self.client == request.client || self.client == request.agent),
            in_client: false,
        }
    }

    /// Returns the request's rules as they stand today. A reload may have taken some away.
    pub(super) fn rules_of(&self, request: &Request) -> Vec<Arc<Approval>> {
        let Some(policy) = self.services.policy_of(&request.server) else {
            return Vec::new();
        };
        request.rules_in(&policy)
    }

    /// Returns the vote that this person may take back.
    pub(super) fn check_can_withdraw<'a>(
        &self,
        request: &'a Request,
        person: &Approver,
    ) -> Result<&'a Vote, ConsoleError> {
        if matches!(request.state, State::Used | State::Withdrawn) {
            return Err(already_settled(request));
        }
        // Withdrawing a rejection would let the call ask again.
        self.check_not_blocked(person)?;
        let vote = request.vote_of(person);
        vote.ok_or_else(|| ConsoleError::conflict("You have no vote on this request."))
    }

    /// A blocked admin is let into the console, but has no say on calls.
    fn check_not_blocked(&self, person: &Approver) -> Result<(), ConsoleError> {
        if self.voters().is_blocked(person) {
            return Err(ConsoleError::forbidden(
                "You are blocked, so your vote does not count.",
            ));
        }
        Ok(())
    }

    /// Checks that this person may vote now. `rules` are the request's rules as they stand today.
    pub(super) fn check_can_decide(
        &self,
        request: &Request,
        rules: &[Arc<Approval>],
    ) -> Result<(), ConsoleError> {
        if request.state != State::Pending {
            return Err(already_settled(request));
        }
        if rules.len() < request.rules.len() {
            return Err(ConsoleError::conflict(
                "The policy has changed since this request; the agent must call again.",
            ));
        }
        let person = self.as_approver(request, rules);
        if !is_named(request, rules, &person) {
            return Err(not_an_approver());
        }
        self.check_not_blocked(&person)?;
        let vote_would_count = rules
            .iter()
            .any(|rule| request.accepts(rule, &person, self.voters()));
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
            return Err(ConsoleError::conflict("You have already approved this."));
        }
        Ok(())
    }
}

/// Whether any of `rules` makes this person one of the request's approvers.
pub(super) fn is_named(request: &Request, rules: &[Arc<Approval>], person: &Approver) -> bool {
    rules
        .iter()
        .any(|rule| request.lists_approver(rule, person))
}

pub(super) fn not_an_approver() -> ConsoleError {
    ConsoleError::forbidden("You are not one of this request's approvers.")
}

/// Says how a request that is no longer pending was settled.
pub(super) fn already_settled(request: &Request) -> ConsoleError {
    let last_voter = request
        .votes
        .last()
        .map_or("Someone", |vote| vote.by.shown_name());
    let how = match request.state {
        State::Pending | State::Approved => {
            format!("{last_voter} approved it, and the call runs when its agent repeats it")
        }
        State::Used => format!("{last_voter} approved it, and the call has been sent"),
        State::Rejected => format!("{last_voter} rejected it"),
        State::Withdrawn => "the vote that decided it was withdrawn".to_owned(),
    };
    ConsoleError::conflict(format!("This request is already settled: {how}."))
}
