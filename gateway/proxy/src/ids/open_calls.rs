//! The unanswered requests whose ids were replaced, so that a cancellation can name the right one.
//!
//! A cancellation may reach another replica than its request did. So with a shared store, a request
//! that is not answered promptly is also noted there. A quick call never touches the store.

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

use super::request_id::RequestIds;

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
    /// Whether its response has ended. The client may still resume the stream, or cancel.
    is_detached: bool,
    publication: Publication,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Publication {
    New,
    /// It was open at the last interval too.
    Due,
    Published,
}

/// Each caller's requests, oldest first.
#[derive(Default)]
pub(crate) struct OpenCalls(Mutex<HashMap<Owner, Vec<Entry>>>);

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
            return;
        }
        let mut table = self.table.0.lock();
        let Some(entries) = table.get_mut(&self.owner) else {
            return;
        };
        if let Some(entry) = entries.iter_mut().find(|entry| is_this(entry)) {
            entry.is_detached = true;
        }
        if entries.iter().filter(|entry| entry.is_detached).count() > MAX_DETACHED {
            entries.extract_if(.., |entry| entry.is_detached).next();
        }
    }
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
            is_detached: false,
            publication: Publication::New,
        };
        self.0.lock().entry(owner).or_default().push(entry);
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
        let entries = table.get_mut(owner)?;
        let index = entries.iter().position(is_wanted)?;
        Some(entries.remove(index).ids)
    }

    /// The call id of the request that a cancellation means. There is none if the client has several
    /// requests under way with that id, since cancelling the wrong one would be worse than none.
    pub(crate) async fn find(
        &self,
        store: &Store,
        keys: &Keys,
        owner: &Owner,
        session: Option<&HeaderValue>,
        client_id: &str,
    ) -> Option<CompactString> {
        {
            let table = self.0.lock();
            let entries = table.get(owner).into_iter().flatten();
            let (detached, attached): (Vec<_>, Vec<_>) = entries
                .filter(|entry| {
                    entry.ids.client_id == client_id && entry.session.as_ref() == session
                })
                .partition(|entry| entry.is_detached);
            match (attached.as_slice(), detached.last()) {
                ([entry], _) | ([], Some(entry)) => return Some(entry.ids.call_id.clone()),
                ([], None) if store.is_shared() => {}
                _ => return None,
            }
        }
        tokio::time::sleep(PUBLISH_INTERVAL * 3).await;
        let found = store
            .get(SPACE, &store_key(keys, owner, session, client_id))
            .await;
        found.ok().flatten().map(CompactString::from)
    }

    /// Forgets the requests whose deadline has passed, and notes the slow ones in a shared store.
    pub(crate) async fn maintain(&self, store: &Store, keys: &Keys) {
        tokio::time::sleep(PUBLISH_INTERVAL).await;
        let now = Instant::now();
        let mut steps: Vec<Step> = Vec::new();
        self.0.lock().retain(|owner, entries| {
            entries.retain(|entry| !entry.is_detached || now < entry.deadline);
            for entry in entries.iter_mut().filter(|_| store.is_shared()) {
                if entry.publication == Publication::Due {
                    let key = store_key(keys, owner, entry.session.as_ref(), &entry.ids.client_id);
                    let expires = store::after(entry.deadline - now);
                    steps.push(
                        Action::Put {
                            value: entry.ids.call_id.to_string(),
                            expires,
                        }
                        .at(SPACE, key),
                    );
                }
                entry.publication = if entry.publication == Publication::New {
                    Publication::Due
                } else {
                    Publication::Published
                };
            }
            !entries.is_empty()
        });
        for steps in steps.chunks(STEPS_PER_WRITE) {
            // If this fails, only a cancellation through another replica is lost.
            store.apply(steps.to_vec(), Mode::Commit).await.ok();
        }
    }
}
