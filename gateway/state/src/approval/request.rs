//! A request for approval, as the store keeps it. Its key is the fingerprint of the exact call.

use mcp_pep_audit::record::{ApprovalSummary, Text};
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{Keys, SealKind};
use mcp_pep_common::encoding::{hex, sha256_array};
use mcp_pep_common::text::truncated;
use serde::{Deserialize, Serialize};

use super::{Elicitation, SharedClaims, Vote};
use crate::error::StoreError;
use crate::history::StoredLabel;
use crate::store::{Action, Mode, NOT_UTF8, Step, Store, as_rfc3339};

pub(super) const SPACE: &str = "approvals";

/// How far a request has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Pending,
    Approved,
    Rejected,
    /// The call has been sent.
    Used,
    /// The vote that had settled it was taken back. The call must ask again.
    Withdrawn,
}

/// Why one rule held a call, as the rule stood then.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HoldReason {
    pub rule: String,
    pub message: Option<String>,
    /// The parts of the rule's condition that the call met.
    pub conditions: Vec<String>,
}

/// A request that people approve one call. Its JSON is its value in the store.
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
    /// The name to show for `user`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user_name: Option<String>,
    pub client: Option<String>,
    pub agent: Option<String>,
    /// The caller's claims that a rule's `same` compares.
    #[serde(default, skip_serializing_if = "SharedClaims::is_empty")]
    pub claims: SharedClaims,
    pub rules: Vec<String>,
    /// A request of version 0.1.0 has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<HoldReason>,
    pub votes: Vec<Vote>,
    /// Each person's last vote that they took back, with the time and the reason for doing so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withdrawals: Vec<Vote>,
    /// The one copy of the call that is asking its user, or that has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elicitation: Option<Elicitation>,
    /// The call that made the request.
    pub call_id: String,
    pub created: String,
    pub expires: i64,
    /// Whether the very same call was approved and ran a short while before.
    pub is_repeat: bool,
    /// The id of that earlier request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<String>,
    /// The length of the arguments' JSON. A request of format 1 may lack it.
    #[serde(default)]
    pub arguments_size: Option<usize>,
    /// The caller's labels, where a rule about the call read them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<StoredLabel>,
    /// The space that counts this caller's pending requests.
    pub queue: String,
}

/// A request, and its text in the store, so that a change can insist that nothing came between.
pub struct StoredRequest {
    pub request: Request,
    text: String,
}

impl StoredRequest {
    /// Reads the current request for the call with this fingerprint. A damaged request is removed,
    /// so that its call asks for approval again.
    pub async fn for_call(store: &Store, fingerprint: &str) -> Result<Option<Self>, StoreError> {
        let Some(text) = store.get(SPACE, fingerprint).await? else {
            return Ok(None);
        };
        if let Some(request) = parse(fingerprint, &text) {
            return Ok(Some(Self { request, text }));
        }
        let mut steps = Vec::new();
        // Another replica may have replaced the entry, but bytes that were not UTF-8 cannot be compared.
        if !text.contains(NOT_UTF8) {
            steps.push(Action::Expect(Some(text)).at(SPACE, fingerprint));
        }
        steps.push(Action::Delete.at(SPACE, fingerprint));
        store.apply(steps, Mode::Commit).await?.ok();
        Ok(None)
    }

    /// Reads the request with this id, unless a later one for the same call has replaced it.
    pub async fn with_id(store: &Store, id: &str) -> Result<Option<Self>, StoreError> {
        let current = Self::for_call(store, fingerprint(id)).await?;
        Ok(current.filter(|stored| stored.request.id == id))
    }

    /// Changes which copy of the call is asking its user. Returns false if the request has changed.
    pub async fn set_elicitation(
        &self,
        store: &Store,
        elicitation: Option<Elicitation>,
    ) -> Result<bool, StoreError> {
        let request = Request {
            elicitation,
            ..self.request.clone()
        };
        let steps = request.replace_steps(Some(self));
        Ok(store.apply(steps, Mode::Commit).await?.is_ok())
    }

    /// Reads the pending requests of one caller at one server.
    pub async fn pending_of(store: &Store, owner: &Owner) -> Result<Vec<Self>, StoreError> {
        let mut requests = Vec::new();
        for fingerprint in store.list(&Request::queue_of(owner)).await?.keys() {
            requests.extend(Self::for_call(store, fingerprint).await?);
        }
        Ok(requests)
    }
}

/// Reads the entry under `key`. It is damaged if it is no request, or is another call's request.
pub(super) fn parse(key: &str, text: &str) -> Option<Request> {
    match serde_json::from_str::<Request>(text) {
        Ok(request) if fingerprint(&request.id) == key => Some(request),
        _ => {
            tracing::warn!(
                key = &*truncated(key),
                "a request for approval in the store is damaged; its call must be approved again"
            );
            None
        }
    }
}

/// The call's fingerprint, which is the first part of a request's id.
pub(super) fn fingerprint(id: &str) -> &str {
    id.split('-').next().unwrap_or_default()
}

impl Request {
    /// The space that counts one caller's pending requests at one server.
    pub fn queue_of(owner: &Owner) -> String {
        format!("pending:{}", hex(owner.0))
    }

    pub(super) fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// This request as the store has it once it is written.
    pub fn stored(&self) -> StoredRequest {
        StoredRequest {
            request: self.clone(),
            text: self.text(),
        }
    }

    pub(super) fn arguments_space(&self) -> String {
        format!("arguments:{}", fingerprint(&self.id))
    }

    /// The owner that the arguments are sealed for, so that they open for no other request.
    fn seal_owner(&self) -> Owner {
        Owner(sha256_array(&self.id))
    }

    /// The steps that put this request in place of `previous`. Only the first can fail: when the
    /// store has something else. A request that is no longer pending leaves its caller's queue for
    /// the archive, and its arguments are erased.
    pub fn replace_steps(&self, previous: Option<&StoredRequest>) -> Vec<Step> {
        let key = fingerprint(&self.id);
        let expect = Action::Expect(previous.map(|previous| previous.text.clone()));
        let put = Action::Put {
            value: self.text(),
            expires: self.expires,
        };
        let mut steps = vec![expect.at(SPACE, key), put.at(SPACE, key)];
        if self.state != State::Pending {
            steps.push(Action::Delete.at(&self.queue, key));
            steps.push(Action::Clear.at(self.arguments_space(), ""));
            steps.extend(self.archive_steps(previous.map(|previous| &previous.request)));
        }
        steps
    }

    /// The further steps of a new request, which queue it and store its encrypted arguments. Only
    /// the first can fail: when the caller's queue is full.
    pub fn creation_steps(
        &self,
        arguments: &str,
        keys: &Keys,
        max_pending: usize,
    ) -> Option<[Step; 3]> {
        let key = fingerprint(&self.id);
        let owner = self.seal_owner();
        let sealed = keys
            .sealer
            .seal(SealKind::Arguments, &owner, arguments.as_bytes())?;
        let put_arguments = Action::Put {
            value: sealed,
            expires: self.expires,
        };
        Some([
            Action::ExpectRoom(max_pending).at(&self.queue, ""),
            Action::put_empty(self.expires).at(&self.queue, key),
            put_arguments.at(self.arguments_space(), key),
        ])
    }

    /// Reads the call's arguments as JSON. They exist only while the request is pending.
    pub async fn arguments(
        &self,
        store: &Store,
        keys: &Keys,
    ) -> Result<Option<String>, StoreError> {
        let key = fingerprint(&self.id);
        let Some(sealed) = store.get(&self.arguments_space(), key).await? else {
            return Ok(None);
        };
        let owner = self.seal_owner();
        let plain = keys
            .sealer
            .open(SealKind::Arguments, &owner, sealed.as_bytes());
        Ok(plain.and_then(|bytes| String::from_utf8(bytes).ok()))
    }

    /// Who decided, when and why, for the call's audit record.
    pub fn summary(&self) -> ApprovalSummary {
        ApprovalSummary {
            id: Text::from(&self.id),
            rules: self.rules.iter().map(Text::from).collect(),
            votes: self.votes.iter().map(Vote::summary).collect(),
        }
    }

    /// The time of the last vote or withdrawal, or else of the request itself.
    pub fn last_change(&self) -> &str {
        let votes = self.votes.iter().chain(&self.withdrawals);
        votes.map(|vote| &vote.time).max().unwrap_or(&self.created)
    }

    /// When the request expires, in RFC 3339 and to the second.
    pub fn expiry(&self) -> String {
        as_rfc3339(self.expires)
    }
}
