//! Who may decide on a request, whose votes count, and what a vote changes.

use std::sync::Arc;

use mcp_pep_audit::record::{ActionRecord, Text};
use mcp_pep_policy::{Approval, Policy};

use super::{Approver, Request, State, Vote, Voters};
use crate::store;

impl Request {
    /// The request's rules as they stand in `policy`. A reload may have taken some away.
    pub fn rules_in(&self, policy: &Policy) -> Vec<Arc<Approval>> {
        let rules = self.rules.iter().filter_map(|name| policy.approval(name));
        rules.cloned().collect()
    }

    /// The call's own user, as they would answer a form in their client.
    pub fn user_in_client(&self) -> Approver {
        Approver {
            issuer: self.issuer.clone(),
            user: self.user.clone(),
            name: self.user_name.clone(),
            in_client: true,
            ..Approver::default()
        }
    }

    /// The vote that this person has cast in the same way: in the console, or in their client.
    pub fn vote_of(&self, person: &Approver) -> Option<&Vote> {
        self.votes.iter().find(|vote| vote.is_by(person))
    }

    pub fn has_vote_of(&self, person: &Approver) -> bool {
        self.vote_of(person).is_some()
    }

    /// Whether the call is made for this person.
    pub fn is_for(&self, person: &Approver) -> bool {
        person.user == self.user && person.issuer == self.issuer
    }

    /// Whether `rule` makes this person one of the request's approvers.
    pub fn lists_approver(&self, rule: &Approval, person: &Approver) -> bool {
        if rule.only_self {
            return self.is_for(person);
        }
        let has_same_claim = match &rule.same {
            Some(path) => person.same.iter().any(|same| same == path.as_str()),
            None => true,
        };
        has_same_claim && rule.names(&person.user, &person.roles)
    }

    /// Whether this person's vote counts under `rule`.
    pub fn accepts(&self, rule: &Approval, person: &Approver, voters: Voters<'_>) -> bool {
        if voters.is_blocked(person) {
            return false;
        }
        if person.in_client {
            return rule.in_client && self.is_for(person);
        }
        if person.issuer != voters.issuer || !self.lists_approver(rule, person) {
            return false;
        }
        if rule.only_self {
            // An agent's client may be able to get its user's token for the console too.
            return !person.has_callers_client;
        }
        // The requester's name is barred at every issuer, since two issuers may know one person.
        rule.allow_self || person.user != self.user
    }

    /// How many more people must approve under `rule`.
    pub fn missing_approvals(&self, rule: &Approval, voters: Voters<'_>) -> usize {
        let approvals = self
            .votes
            .iter()
            .filter(|vote| vote.approves && self.accepts(rule, &vote.by, voters));
        rule.count.saturating_sub(approvals.count())
    }

    /// Whether the request still needs an approval that this person could give.
    pub fn needs(&self, person: &Approver, rules: &[Arc<Approval>], voters: Voters<'_>) -> bool {
        let would_count = |rule: &Arc<Approval>| {
            self.missing_approvals(rule, voters) > 0 && self.accepts(rule, person, voters)
        };
        self.state == State::Pending && !self.has_vote_of(person) && rules.iter().any(would_count)
    }

    /// Whether the request was made under each of these rules, and has enough approvals for each.
    pub fn satisfies(&self, rules: &[Arc<Approval>], voters: Voters<'_>) -> bool {
        rules.iter().all(|rule| {
            self.rules.contains(&rule.rule) && self.missing_approvals(rule, voters) == 0
        })
    }

    /// Whether the policy still has all of the request's `rules`, and each has enough approvals.
    pub fn has_enough_approvals(&self, rules: &[Arc<Approval>], voters: Voters<'_>) -> bool {
        rules.len() == self.rules.len() && self.satisfies(rules, voters)
    }

    /// Who has yet to approve, in words that complete "approval by". It is empty if nobody has to.
    pub fn waits_for(&self, rules: &[Arc<Approval>], voters: Voters<'_>) -> String {
        let mut descriptions = Vec::new();
        for rule in rules {
            let missing = self.missing_approvals(rule, voters);
            let approvers = rule.remaining_approvers(missing);
            if missing > 0 && !descriptions.contains(&approvers) {
                descriptions.push(approvers);
            }
        }
        descriptions.join(", and by ")
    }

    /// Adds a vote, and settles the request if that vote decides it. A settled request gets a new
    /// expiry, so that the agent has a full period to come back.
    pub fn add_vote(&mut self, vote: Vote, rules: &[Arc<Approval>], voters: Voters<'_>) {
        let approves = vote.approves;
        self.votes.push(vote);
        if approves && !self.satisfies(rules, voters) {
            return;
        }
        self.state = if approves {
            State::Approved
        } else {
            State::Rejected
        };
        let shortest_period = rules.iter().map(|rule| rule.expires).min();
        self.expires = store::after(shortest_period.unwrap_or_default());
    }

    /// Takes a person's vote back. A settled request has no arguments left that anyone could
    /// decide on, so it ends here, unless the other votes settle it as well.
    pub fn withdraw_vote(&mut self, withdrawal: Vote, rules: &[Arc<Approval>], voters: Voters<'_>) {
        self.votes.retain(|vote| !vote.is_by(&withdrawal.by));
        self.withdrawals.retain(|vote| !vote.is_by(&withdrawal.by));
        self.withdrawals.push(withdrawal);
        let is_still_settled = match self.state {
            State::Approved => self.has_enough_approvals(rules, voters),
            State::Rejected => self.votes.iter().any(|vote| !vote.approves),
            State::Pending | State::Used | State::Withdrawn => return,
        };
        if !is_still_settled {
            self.state = State::Withdrawn;
        }
    }

    /// What the trail says of a vote on this request, without the voter.
    pub fn vote_record(&self, approves: bool) -> ActionRecord {
        let vote = if approves { "approve" } else { "reject" };
        ActionRecord {
            approval_id: Some(Text::from(&self.id)),
            asked_in: Some(Text::from(&self.call_id)),
            server: Some(Text::from(&self.server)),
            target: Some(Text::from(&self.target)),
            vote: Some(vote.into()),
            ..ActionRecord::default()
        }
    }
}
