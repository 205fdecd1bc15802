//! The archive of settled requests, and how their calls ended. It is there for people to read. No
//! call is ever let through on what it holds.

use std::time::Duration;

use mcp_pep_audit::record::{Members, Outcome};
use mcp_pep_wire::json::{Depth, Document};
use serde::{Deserialize, Serialize};

use super::request::fingerprint;
use super::{Request, State};
use crate::error::StoreError;
use crate::store::{self, Action, Mode, Step, Store};

/// The space of the requests by their ids, and of their endings. It ends in the format's version.
pub(super) const SPACE: &str = "settled-1";
/// What follows a request's id in the key of its ending.
pub(super) const ENDING_SUFFIX: &str = "/ending";
const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);
/// The archive's size. A request and its ending are two entries.
const MAX_ENTRIES: usize = 10_000;
/// How many requests one caller has in the archive, so that it cannot push out everyone else's.
const MAX_PER_CALLER: usize = 200;

/// How an approved call ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub time: String,
    /// The members of the call's `outcome` record, without those about the result's contents.
    #[serde(flatten)]
    members: serde_json::Map<String, serde_json::Value>,
}

impl Ending {
    pub fn new(outcome: &Outcome) -> Self {
        let kept = Outcome {
            call_id: outcome.call_id.clone(),
            outcome: outcome.outcome,
            code: outcome.code,
            status: outcome.status,
            reason: outcome.reason.clone(),
            sent: outcome.sent,
            duration_us: outcome.duration_us,
            ..Outcome::default()
        };
        Self {
            time: format!("{:.0}", jiff::Timestamp::now()),
            members: serde_json::from_str(&kept.to_json()).unwrap_or_default(),
        }
    }

    pub fn outcome(&self) -> Outcome {
        let json = serde_json::to_vec(&self.members).unwrap_or_default();
        match Document::parse(&json, Depth::whole(Depth::MAX)) {
            Ok(document) => Outcome::from_object(document.root()),
            Err(_) => Outcome::default(),
        }
    }

    /// Stores this as the ending of a request's call, in place of an earlier round's.
    pub async fn save(&self, store: &Store, request_id: &str) -> Result<(), StoreError> {
        let put = retained(serde_json::to_string(self).unwrap_or_default());
        let steps = vec![put.at(SPACE, ending_key(request_id))];
        store.apply(steps, Mode::Commit).await?.ok();
        Ok(())
    }

    pub async fn of(store: &Store, request_id: &str) -> Result<Option<Self>, StoreError> {
        let text = store.get(SPACE, &ending_key(request_id)).await?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()))
    }
}

impl Request {
    /// Reads a settled request, even if it has expired or its call has asked again since.
    pub async fn archived(store: &Store, id: &str) -> Result<Option<Self>, StoreError> {
        let text = store.get(SPACE, id).await?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()))
    }

    /// The steps that copy this settled request into the archive. None of them can fail.
    pub(super) fn archive_steps(&self, previous: Option<&Self>) -> Vec<Step> {
        let index_entry = IndexEntry {
            changed: store::now(),
            was_sent: self.state == State::Used,
        };
        let index_entry = serde_json::to_string(&index_entry).unwrap_or_default();
        let mut steps = vec![
            retained(self.text()).at(SPACE, &self.id),
            retained(index_entry).at(index_space(&self.queue), &self.id),
        ];
        if self.state == State::Used {
            // An earlier attempt may have failed before it reached the server.
            steps.push(Action::Delete.at(SPACE, ending_key(&self.id)));
        }
        if previous.is_none_or(|previous| previous.state == State::Pending) {
            steps.push(Action::Trim(MAX_ENTRIES).at(SPACE, ""));
        }
        steps
    }
}

/// What a caller's own index says of one of its settled requests.
#[derive(Default, Serialize, Deserialize)]
struct IndexEntry {
    changed: i64,
    was_sent: bool,
}

/// The ids of one caller's settled requests at one server, the most recent first.
pub struct CallerArchive {
    space: String,
    entries: Vec<(String, IndexEntry)>,
}

impl CallerArchive {
    /// `queue` is the caller's [`Request::queue_of`].
    pub async fn read(store: &Store, queue: &str) -> Result<Self, StoreError> {
        let space = index_space(queue);
        let mut entries: Vec<(String, IndexEntry)> = Vec::new();
        for (id, text) in store.list(&space).await? {
            entries.push((id, serde_json::from_str(&text).unwrap_or_default()));
        }
        entries.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.changed));
        Ok(Self { space, entries })
    }

    /// The id of the last request under which the call with this fingerprint was sent.
    pub fn last_sent(&self, call_fingerprint: &str) -> Option<&str> {
        let mut entries = self.entries.iter();
        let (id, _) =
            entries.find(|(id, entry)| entry.was_sent && fingerprint(id) == call_fingerprint)?;
        Some(id)
    }

    /// The steps that forget the caller's oldest requests, to make room for a new one.
    pub fn eviction_steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        for (id, _) in self.entries.iter().skip(MAX_PER_CALLER - 1) {
            steps.push(Action::Delete.at(&self.space, id));
            steps.push(Action::Delete.at(SPACE, id));
            steps.push(Action::Delete.at(SPACE, ending_key(id)));
        }
        steps
    }
}

fn retained(value: String) -> Action {
    Action::Put {
        value,
        expires: store::after(RETENTION),
    }
}

fn ending_key(request_id: &str) -> String {
    format!("{request_id}{ENDING_SUFFIX}")
}

fn index_space(queue: &str) -> String {
    format!("{SPACE}:{queue}")
}
