//! Approvers and their votes, as a request stores them.

use mcp_pep_audit::record::{Text, VoteSummary};
use serde::{Deserialize, Serialize};

use crate::blocks::Blocks;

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
    pub(super) fn is_by(&self, person: &Approver) -> bool {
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
