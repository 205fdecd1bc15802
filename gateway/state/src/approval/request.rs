//! A request for approval, as the store holds it. Its key is the fingerprint of the exact call.

use std::sync::Arc;

use jiff::Timestamp;
use mcp_pep_audit::record::{ApprovalSummary, Text, VoteSummary};
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{Keys, Sealed};
use mcp_pep_common::encoding::sha256_array;
use mcp_pep_policy::Approval;
use serde::{Deserialize, Serialize};

use crate::error::StoreError;
use crate::store::{Action, Step, Store};

const SPACE: &str = "approvals";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Pending,
    Approved,
    Rejected,
    /// The call has run.
    Used,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vote {
    pub approves: bool,
    pub issuer: String,
    pub user: String,
    /// Those of the voter's roles that the rules asked for.
    pub roles: Vec<String>,
    pub time: String,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// The fingerprint, a dash, and what tells this request from an earlier one for the same call.
    pub id: String,
    pub state: State,
    pub server: String,
    pub method: String,
    /// A tool's or prompt's name, or else the method. A resource's URI is among the arguments.
    pub target: String,
    pub issuer: String,
    pub user: String,
    pub client: Option<String>,
    pub agent: Option<String>,
    pub rules: Vec<String>,
    pub votes: Vec<Vote>,
    /// The call that made the request.
    pub call_id: String,
    pub created: String,
    pub expires: i64,
    /// Whether the very same call was approved and ran a short while before.
    pub is_repeat: bool,
    /// The length of the arguments' JSON. A request of format 1 may lack it.
    #[serde(default)]
    pub arguments_size: Option<usize>,
    /// The space that counts this caller's pending requests.
    pub queue: String,
}

/// A request, and its text in the store, so that a change can insist that nothing came between.
pub struct Stored {
    pub request: Request,
    text: String,
}

impl Stored {
    fn parse(text: String) -> Result<Self, StoreError> {
        Ok(Self {
            request: serde_json::from_str(&text).map_err(|_| StoreError::Unavailable)?,
            text,
        })
    }

    pub async fn for_call(store: &Store, fingerprint: &str) -> Result<Option<Self>, StoreError> {
        store
            .get(SPACE, fingerprint)
            .await?
            .map(Self::parse)
            .transpose()
    }

    pub async fn with_id(store: &Store, id: &str) -> Result<Option<Self>, StoreError> {
        Ok(Self::for_call(store, fingerprint(id))
            .await?
            .filter(|stored| stored.request.id == id))
    }

    pub async fn all(store: &Store) -> Result<Vec<Request>, StoreError> {
        store
            .list(SPACE)
            .await?
            .into_values()
            .map(|text| Ok(Self::parse(text)?.request))
            .collect()
    }
}

fn fingerprint(id: &str) -> &str {
    id.split('-').next().unwrap_or_default()
}

impl Request {
    fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn stored(&self) -> Stored {
        Stored {
            request: self.clone(),
            text: self.text(),
        }
    }

    fn arguments_space(&self) -> String {
        format!("arguments:{}", fingerprint(&self.id))
    }

    fn seal_owner(&self) -> Owner {
        Owner(sha256_array(&self.id))
    }

    /// Puts this in place of `earlier`. Only the first step can fail. Settling erases the arguments.
    pub fn replacing(&self, previous: Option<&Stored>) -> Vec<Step> {
        let key = fingerprint(&self.id);
        let mut steps = vec![
            Action::Expect(previous.map(|previous| previous.text.clone())).at(SPACE, key),
            Action::Put {
                value: self.text(),
                expires: self.expires,
            }
            .at(SPACE, key),
        ];
        if self.state != State::Pending {
            steps.extend([
                Action::Delete.at(&self.queue, key),
                Action::Clear.at(self.arguments_space(), ""),
            ]);
        }
        steps
    }

    /// What a new request needs besides. Only the first step can fail: when the caller's queue is full.
    pub fn opening(&self, arguments: &str, keys: &Keys, max_pending: usize) -> Option<[Step; 3]> {
        let (key, expires) = (fingerprint(&self.id), self.expires);
        let sealed =
            keys.sealer
                .seal(Sealed::Arguments, &self.seal_owner(), arguments.as_bytes())?;
        Some([
            Action::Fewer(max_pending).at(&self.queue, ""),
            Action::Put {
                value: String::new(),
                expires,
            }
            .at(&self.queue, key),
            Action::Put {
                value: sealed,
                expires,
            }
            .at(self.arguments_space(), key),
        ])
    }

    /// The call's arguments as JSON, until the request is settled.
    pub async fn arguments(
        &self,
        store: &Store,
        keys: &Keys,
    ) -> Result<Option<String>, StoreError> {
        let sealed = store
            .get(&self.arguments_space(), fingerprint(&self.id))
            .await?;
        let open = |sealed: String| {
            String::from_utf8(keys.sealer.open(
                Sealed::Arguments,
                &self.seal_owner(),
                sealed.as_bytes(),
            )?)
            .ok()
        };
        Ok(sealed.and_then(open))
    }

    /// The requester's name is barred at every issuer, since two issuers may know one person.
    pub fn accepts(&self, rule: &Approval, user: &str, roles: &[String]) -> bool {
        rule.names(user, roles) && (rule.allow_self || user != self.user)
    }

    /// How many more people must approve under `rule`. `issuer` is the approvers' issuer today.
    pub fn lacking(&self, rule: &Approval, issuer: &str) -> usize {
        let counts = |vote: &&Vote| {
            vote.approves && vote.issuer == issuer && self.accepts(rule, &vote.user, &vote.roles)
        };
        rule.count
            .saturating_sub(self.votes.iter().filter(counts).count())
    }

    pub fn satisfies(&self, rules: &[Arc<Approval>], issuer: &str) -> bool {
        rules
            .iter()
            .all(|rule| self.rules.contains(&rule.rule) && self.lacking(rule, issuer) == 0)
    }

    /// Who decided, when and why, for the call's audit record.
    pub fn summary(&self) -> ApprovalSummary {
        let vote = |vote: &Vote| VoteSummary {
            approves: vote.approves,
            issuer: Text::from(&vote.issuer),
            reason: Text::from(&vote.reason),
            time: Text::from(&vote.time),
            user: Text::from(&vote.user),
        };
        ApprovalSummary {
            id: Text::from(&self.id),
            rules: self.rules.iter().map(Text::from).collect(),
            votes: self.votes.iter().map(vote).collect(),
        }
    }

    pub fn expiry(&self) -> String {
        format!(
            "{:.0}",
            Timestamp::from_millisecond(self.expires).unwrap_or(Timestamp::MAX)
        )
    }
}
