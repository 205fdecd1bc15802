//! The session of a client of 2025 at an aggregate.
//!
//! What the client said in `initialize` is sealed into the session's id. What changes later is in the
//! store, so that any replica can serve the session, also after a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use http::HeaderValue;
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{Generation, SealKind, Sealer};
use mcp_pep_common::id::unique_id;
use mcp_pep_state::caller_space::{CallerSpace, Entry, SpaceKind};
use mcp_pep_state::error::StoreError;
use mcp_pep_wire::translate::ClientProfile;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::services::Services;

static STATES: SpaceKind = SpaceKind {
    name: "endpoint-sessions-1",
    seal: SealKind::SessionState,
    lifetime: Duration::from_secs(7 * 24 * 3600),
    max_entries: 1000,
};
/// Where replicas share the store, a session's state is read again once it is this old.
const MAX_STATE_AGE: Duration = Duration::from_secs(1);
/// How often a change is tried, while other replicas change the same session.
const MAX_ATTEMPTS: usize = 8;

pub(crate) struct EndpointSession {
    /// This is empty for the requests of a client that has sent no `initialize`.
    pub(crate) id: String,
    pub(crate) version: String,
    pub(crate) profile: ClientProfile,
    /// The secret that sealed the id. It also seals the ids of the members' requests, so that a
    /// cancellation still names its request after a rotation.
    pub(crate) generation: Option<Generation>,
    owner: Owner,
    pub(crate) state: watch::Sender<SessionState>,
    /// The URIs for which a stream in this replica listens to a stateless member.
    pub(crate) listened_to: watch::Sender<BTreeSet<String>>,
    read_at: Mutex<Option<Instant>>,
    /// This is held while the store is read or written, so that no older state replaces a newer one.
    syncing: tokio::sync::Mutex<()>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SessionState {
    pub(crate) has_ended: bool,
    pub(crate) log_level: Option<String>,
    /// For each server, the URIs that the client has subscribed to.
    pub(crate) subscriptions: BTreeMap<String, BTreeSet<String>>,
    /// For each HTTP server, the session that the gateway has opened with it for this client.
    pub(crate) members: BTreeMap<String, StoredMemberSession>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredMemberSession {
    /// The id as it is sealed for the caller at that server. Some servers give none.
    pub(crate) id: Option<String>,
    pub(crate) version: String,
}

impl EndpointSession {
    /// Returns the id of a new session, as its client gets it.
    pub(crate) fn new_id(
        sealer: &Sealer,
        owner: &Owner,
        version: &str,
        profile: &ClientProfile,
    ) -> Option<HeaderValue> {
        // None of these parts can hold a line end.
        let plain = [&unique_id(), version, &profile.capabilities, &profile.info].join("\n");
        let sealed = sealer.seal(SealKind::EndpointSession, owner, plain.as_bytes())?;
        HeaderValue::try_from(sealed).ok()
    }

    /// Returns `None` unless the id was sealed for `owner`.
    pub(crate) fn open(sealer: &Sealer, owner: &Owner, sealed: &[u8]) -> Option<Self> {
        let (plain, generation) =
            sealer.open_with_generation(SealKind::EndpointSession, owner, sealed)?;
        let plain = String::from_utf8(plain).ok()?;
        let mut parts = plain.splitn(4, '\n');
        let id = parts.next()?;
        let version = parts.next()?;
        let profile = ClientProfile {
            capabilities: parts.next()?.to_owned(),
            info: parts.next()?.to_owned(),
        };
        Some(Self {
            generation: Some(generation),
            ..Self::new(id, version, profile, owner)
        })
    }

    /// What stands for a session in the requests that name none.
    pub(crate) fn unnamed(owner: &Owner, version: &str) -> Self {
        Self::new("", version, ClientProfile::default(), owner)
    }

    fn new(id: &str, version: &str, profile: ClientProfile, owner: &Owner) -> Self {
        Self {
            id: id.to_owned(),
            version: version.to_owned(),
            profile,
            generation: None,
            owner: *owner,
            state: watch::Sender::default(),
            listened_to: watch::Sender::default(),
            read_at: Mutex::default(),
            syncing: tokio::sync::Mutex::default(),
        }
    }

    pub(crate) fn is_named(&self) -> bool {
        !self.id.is_empty()
    }

    pub(crate) fn log_level(&self) -> Option<String> {
        self.state.borrow().log_level.clone()
    }

    /// Whether the store may know more of the session than this replica does.
    pub(crate) fn is_stale(&self, services: &Services) -> bool {
        match *self.read_at.lock() {
            None => true,
            Some(time) => services.state.store.is_shared() && time.elapsed() >= MAX_STATE_AGE,
        }
    }

    /// Reads the state from the store. If that fails the last one stays, since it grants nothing.
    pub(crate) async fn refresh(&self, services: &Services) {
        let _syncing = self.syncing.lock().await;
        if self.is_stale(services) {
            self.read_from_store(services).await;
        }
    }

    /// Reads the state again, however lately it was read.
    pub(crate) async fn refresh_now(&self, services: &Services) {
        let _syncing = self.syncing.lock().await;
        self.read_from_store(services).await;
    }

    async fn read_from_store(&self, services: &Services) {
        if let Ok(entry) = self.space(services).get(&self.id).await {
            self.set_state(self.state_in(&entry));
        }
        *self.read_at.lock() = Some(Instant::now());
    }

    /// Changes the state in the store and here. If the store fails, it is changed only here.
    pub(crate) async fn update(
        &self,
        services: &Services,
        change: impl Fn(&mut SessionState),
    ) -> Result<(), StoreError> {
        let _syncing = self.syncing.lock().await;
        let updated = self.update_in_store(services, &change).await;
        if updated.is_err() {
            self.state.send_modify(change);
        }
        updated
    }

    async fn update_in_store(
        &self,
        services: &Services,
        change: &impl Fn(&mut SessionState),
    ) -> Result<(), StoreError> {
        let space = self.space(services);
        for _ in 0..MAX_ATTEMPTS {
            let entry = space.get(&self.id).await?;
            let mut state = self.state_in(&entry);
            change(&mut state);
            let json = serde_json::to_vec(&state).unwrap_or_default();
            if space.replace(&self.id, entry, &json).await? {
                self.set_state(state);
                return Ok(());
            }
        }
        Err(StoreError::Timeout)
    }

    /// An entry may have expired or been lost, and this replica then still knows the last state.
    fn state_in(&self, entry: &Entry) -> SessionState {
        let stored = entry.value.as_deref();
        let stored = stored.and_then(|json| serde_json::from_slice(json).ok());
        stored.unwrap_or_else(|| self.state.borrow().clone())
    }

    fn set_state(&self, new: SessionState) {
        self.state.send_if_modified(|state| {
            let is_changed = *state != new;
            *state = new;
            is_changed
        });
    }

    fn space<'a>(&'a self, services: &'a Services) -> CallerSpace<'a> {
        CallerSpace::new(&services.state.store, &services.keys, &STATES, &self.owner)
    }
}
