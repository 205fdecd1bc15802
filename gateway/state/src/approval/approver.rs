//! Who may decide on a request, and whose votes count.

use std::sync::Arc;

use mcp_pep_audit::record::{ActionRecord, Text, VoteSummary};
use mcp_pep_policy::{Approval, Policy};
use serde::{Deserialize, Serialize};

use super::{Request, State};
use crate::blocks::Blocks;
use crate::store;

/// What decides whose votes can count now: the console's issuer, and the blocks in force.
#[derive(Clone, Copy)]
pub struct Voters<'a> {
    /// The issuer whose users the console signs in.
    pub issuer: &'a str,
    pub blocks: &'a Blocks,
}

impl Voters<'_> {
    pub fn is_blocked(&self, person: &Approver) -> bool {
        self.blocks.is_user_blocked(&person.issuer, &person.user)
    }
}

/// A person who may vote on one request, with the facts about them that its rules test.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Approver {
    pub issuer: String,
    pub user: String,
    /// The name to show for `user`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Those of the person's roles that the rules ask for.
    pub roles: Vec<String>,
    /// The claims in which the person equals the caller.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub same: Vec<String>,
    /// Whether the person's token was issued to the client or agent that made the call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_callers_client: bool,
    /// Whether the person answers in a form of the client that made the call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_client: bool,
}

impl Approver {
    /// The person's name, or their id if their token had no name.
    pub fn shown_name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.user)
    }

    /// How the trail says that a vote came from a form.
    pub fn via(&self) -> Option<Text> {
        self.in_client.then(|| "client".into())
    }
}

/// One person's approval or rejection of a request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vote {
    pub approves: bool,
    #[serde(flatten)]
    pub by: Approver,
    pub time: String,
    pub reason: String,
}

impl Vote {
    fn is_by(&self, person: &Approver) -> bool {
        self.by.user == person.user && self.by.in_client == person.in_client
    }

    pub(super) fn summary(&self) -> VoteSummary {
        VoteSummary {
            approves: self.approves,
            issuer: Text::from(&self.by.issuer),
            reason: Text::from(&self.reason),
            time: Text::from(&self.time),
            user: Text::from(&self.by.user),
            via: self.by.via(),
        }
    }
}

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
    pub fn names(&self, rule: &Approval, person: &Approver) -> bool {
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
        if person.issuer != voters.issuer || !self.names(rule, person) {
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

    /// What the trail says of a vote on this request, but for who cast it.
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
