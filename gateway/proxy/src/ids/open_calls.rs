//! The unanswered requests whose ids were replaced, so that a cancellation can name the right one.
//!
//! A cancellation may reach another replica than its request did. So with a shared store, a request
//! that is not answered promptly is also noted there. A quick call never touches the store.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use compact_str::CompactString;
use foldhash::HashMap;
use http::HeaderValue;
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::Keys;
use mcp_pep_state::store::{self, Action, Mode, Step, Store};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::request_id::{RequestIds, UpstreamId};
use crate::cause::Cause;

const SPACE: &str = "open-calls";
/// How often the requests that are still open are noted in a shared store.
const PUBLISH_INTERVAL: Duration = Duration::from_millis(250);
const STEPS_PER_WRITE: usize = 200;
/// How many of one caller's unanswered requests are kept after their responses have ended.
const MAX_DETACHED: usize = 100;

pub(crate) struct Entry {
    pub(crate) ids: RequestIds,
    pub(crate) session: Option<HeaderValue>,
    deadline: Instant,
    publication: Publication,
}

/// How far a request is on its way into a shared store.
#[derive(Clone, Copy)]
enum Publication {
    New,
    /// The request was open at the last interval too.
    Due,
    Published,
}

#[derive(Default)]
pub(crate) struct OpenCalls(Mutex<HashMap<Owner, CallerRequests>>);

/// One caller's requests, oldest first.
#[derive(Default)]
struct CallerRequests {
    /// The responses to these are under way.
    attached: Vec<Entry>,
    /// The responses to these have ended. The client may still resume the stream, or cancel.
    detached: VecDeque<Entry>,
}

impl CallerRequests {
    fn is_empty(&self) -> bool {
        self.attached.is_empty() && self.detached.is_empty()
    }

    fn remove(&mut self, is_wanted: impl Fn(&Entry) -> bool) -> Option<Entry> {
        if let Some(index) = self.attached.iter().position(&is_wanted) {
            return Some(self.attached.remove(index));
        }
        let index = self.detached.iter().position(&is_wanted)?;
        self.detached.remove(index)
    }

    fn detach(&mut self, is_wanted: impl Fn(&Entry) -> bool) {
        let Some(index) = self.attached.iter().position(is_wanted) else {
            return;
        };
        if self.detached.len() == MAX_DETACHED {
            self.detached.pop_front();
        }
        self.detached.push_back(self.attached.remove(index));
    }
}

/// One request whose response is under way.
pub(crate) struct OpenCall {
    pub(crate) ids: RequestIds,
    owner: Owner,
    table: Arc<OpenCalls>,
    is_answered: AtomicBool,
}

impl OpenCall {
    pub(crate) fn mark_answered(&self) {
        self.is_answered.store(true, Ordering::Relaxed);
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        let is_this = |entry: &Entry| entry.ids.call_id == self.ids.call_id;
        if *self.is_answered.get_mut() {
            self.table.remove(&self.owner, is_this);
        } else if let Some(requests) = self.table.0.lock().get_mut(&self.owner) {
            requests.detach(is_this);
        }
    }
}

impl Entry {
    /// Moves the request on by one interval. Returns the step that publishes it, if that is due.
    fn advance_publication(&mut self, keys: &Keys, owner: &Owner, now: Instant) -> Option<Step> {
        match self.publication {
            Publication::New => {
                self.publication = Publication::Due;
                None
            }
            Publication::Due => {
                self.publication = Publication::Published;
                let key = store_key(keys, owner, self.session.as_ref(), &self.ids.client_id);
                let put = Action::Put {
                    value: self.ids.call_id.to_string(),
                    expires: store::after(self.deadline - now),
                };
                Some(put.at(SPACE, key))
            }
            Publication::Published => None,
        }
    }
}

/// What this replica knows of the request that a cancellation names.
enum LocalMatch {
    Found(CompactString),
    Ambiguous,
    Unknown,
}

fn store_key(keys: &Keys, owner: &Owner, session: Option<&HeaderValue>, client_id: &str) -> String {
    let session = String::from_utf8_lossy(session.map(HeaderValue::as_bytes).unwrap_or_default());
    keys.fingerprint(owner, &[&session, client_id])
}

impl OpenCalls {
    pub(crate) fn open(
        self: &Arc<Self>,
        owner: Owner,
        session: Option<HeaderValue>,
        ids: RequestIds,
        deadline: Instant,
    ) -> OpenCall {
        let entry = Entry {
            ids: ids.clone(),
            session,
            deadline,
            publication: Publication::New,
        };
        self.0.lock().entry(owner).or_default().attached.push(entry);
        OpenCall {
            ids,
            owner,
            table: self.clone(),
            is_answered: AtomicBool::new(false),
        }
    }

    pub(crate) fn remove(
        &self,
        owner: &Owner,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> Option<RequestIds> {
        let mut table = self.0.lock();
        let requests = table.get_mut(owner)?;
        let removed = requests.remove(is_wanted)?;
        if requests.is_empty() {
            table.remove(owner);
        }
        Some(removed.ids)
    }

    pub(super) fn cause_of(
        &self,
        owner: &Owner,
        session: Option<&HeaderValue>,
        id: UpstreamId<'_>,
    ) -> Option<Cause> {
        let table = self.0.lock();
        let is_wanted =
            |entry: &&Entry| id.is_of(&entry.ids.call_id) && entry.session.as_ref() == session;
        let CallerRequests { attached, detached } = table.get(owner)?;
        let entry = attached.iter().chain(detached).find(is_wanted)?;
        Some(entry.ids.cause.clone())
    }

    /// Returns the call id of the request that a cancellation means. There is none if the client has
    /// several requests under way with that id, since cancelling the wrong one would be worse.
    pub(crate) async fn find(
        &self,
        store: &Store,
        keys: &Keys,
        owner: &Owner,
        session: Option<&HeaderValue>,
        client_id: &str,
    ) -> Option<CompactString> {
        match self.find_local(owner, session, client_id) {
            LocalMatch::Found(call_id) => return Some(call_id),
            LocalMatch::Unknown if store.is_shared() => {}
            LocalMatch::Unknown | LocalMatch::Ambiguous => return None,
        }
        // Another replica takes up to two intervals to publish the request.
        tokio::time::sleep(PUBLISH_INTERVAL * 3).await;
        let key = store_key(keys, owner, session, client_id);
        let call_id = store.get(SPACE, &key).await.ok()??;
        Some(call_id.into())
    }

    /// A request whose response is under way comes before the newest of the detached ones.
    fn find_local(
        &self,
        owner: &Owner,
        session: Option<&HeaderValue>,
        client_id: &str,
    ) -> LocalMatch {
        let table = self.0.lock();
        let Some(requests) = table.get(owner) else {
            return LocalMatch::Unknown;
        };
        let is_named =
            |entry: &&Entry| entry.ids.client_id == client_id && entry.session.as_ref() == session;
        let mut attached = requests.attached.iter().filter(is_named);
        let first_attached = attached.next();
        if attached.next().is_some() {
            return LocalMatch::Ambiguous;
        }
        match first_attached.or_else(|| requests.detached.iter().rfind(is_named)) {
            Some(entry) => LocalMatch::Found(entry.ids.call_id.clone()),
            None => LocalMatch::Unknown,
        }
    }

    /// Forgets the requests whose deadline has passed, and notes the slow ones in a shared store.
    pub(crate) async fn maintain(&self, store: &Store, keys: &Keys) {
        tokio::time::sleep(PUBLISH_INTERVAL).await;
        let now = Instant::now();
        let mut steps: Vec<Step> = Vec::new();
        self.0.lock().retain(|owner, requests| {
            requests.detached.retain(|entry| now < entry.deadline);
            if store.is_shared() {
                for entry in requests.attached.iter_mut().chain(&mut requests.detached) {
                    if let Some(step) = entry.advance_publication(keys, owner, now) {
                        steps.push(step);
                    }
                }
            }
            !requests.is_empty()
        });
        for batch in steps.chunks(STEPS_PER_WRITE) {
            // If this fails, only a cancellation through another replica is lost.
            store.apply(batch.to_vec(), Mode::Commit).await.ok();
        }
    }
}
