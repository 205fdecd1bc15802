//! The definitions of one server that were found not to be as pinned.
//!
//! They are kept in the store under the lock file's digest, so that neither a restart nor another
//! replica forgives a change.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::{HashMap, HashSet};
use mcp_pep_common::id::unique_id;
use mcp_pep_common::text::truncated;
use mcp_pep_policy::pins::{Names, Pins, Section};
use parking_lot::{Mutex, RwLock};

use crate::error::StoreError;
use crate::sightings::{Sightings, key_of, parse_key};
use crate::store::{Action, META, NEVER, Step, Store};

/// The key of the findings' revision. It gets a new value whenever a replica has added a finding.
pub const REVISION_KEY: &str = "findings";
/// How many names a section keeps. A server can invent names without end; past this many they are
/// still refused, but not kept.
const MAX_NEW_NAMES: usize = 1000;
const MAX_NEW_NAME_BYTES: usize = 4096;
const STEPS_PER_WRITE: usize = 200;

/// This replica's copy of one server's findings against one lock file.
pub struct Findings {
    server: String,
    space: String,
    pins: Arc<Pins>,
    /// The names of the definitions that differ. They stay refused until they are pinned again,
    /// even if the server takes the change back.
    names: RwLock<HashMap<Section, HashSet<String>>>,
    /// Whether the next sync must write the findings to the store.
    is_unsaved: AtomicBool,
    /// The revision at which the store's findings were last read, if they have been.
    revision_read: Mutex<Option<String>>,
    pub sightings: Sightings,
}

impl Findings {
    pub fn new(server: &str, pins: Arc<Pins>, digest: &str) -> Self {
        Self {
            server: server.to_owned(),
            space: space_of(server, digest),
            pins,
            names: RwLock::default(),
            is_unsaved: AtomicBool::new(false),
            revision_read: Mutex::default(),
            sightings: Sightings::new(server, digest),
        }
    }

    /// What all replicas have saved against the lock file with this digest.
    pub async fn stored(store: &Store, server: &str, digest: &str) -> Result<Names, StoreError> {
        let entries = store.list(&space_of(server, digest)).await?;
        let names = entries.keys().filter_map(|key| parse_key(key));
        Ok(names
            .map(|(section, name)| (section, name.to_owned()))
            .collect())
    }

    pub fn contains(&self, section: Section, name: &str) -> bool {
        self.names
            .read()
            .get(&section)
            .is_some_and(|names| names.contains(name))
    }

    /// How many definitions differ. It only grows.
    pub fn count(&self) -> usize {
        self.names.read().values().map(HashSet::len).sum()
    }

    pub fn any(&self, section: Section, matches: impl Fn(&str) -> bool) -> bool {
        self.names
            .read()
            .get(&section)
            .is_some_and(|names| names.iter().any(|name| matches(name)))
    }

    /// Adds a finding, and returns whether it is new and was kept.
    pub fn add(&self, section: Section, name: &str) -> bool {
        let mut sections = self.names.write();
        let names = sections.entry(section).or_default();
        let has_room = names.len() < MAX_NEW_NAMES && name.len() <= MAX_NEW_NAME_BYTES;
        if !has_room && !self.is_pinned(section, name) {
            return false;
        }
        let is_added = names.insert(name.to_owned());
        if is_added && self.needs_sharing(section, name) {
            self.mark_unsaved();
        }
        is_added
    }

    /// Reads the store's findings, unless a sync has done so.
    pub async fn read_once(&self, store: &Store) -> Result<(), StoreError> {
        if self.revision_read.lock().is_none() {
            self.read(store).await?;
        }
        Ok(())
    }

    /// Makes the next sync write the findings to the store.
    pub(crate) fn mark_unsaved(&self) {
        self.is_unsaved.store(true, Ordering::Relaxed);
    }

    /// Writes this replica's findings to the store, and reads the others' if `revision` is new.
    pub async fn sync(&self, store: &Store, revision: &str) -> Result<(), StoreError> {
        let was_unsaved = self.is_unsaved.swap(false, Ordering::Relaxed);
        if was_unsaved && let Err(error) = self.save(store).await {
            self.mark_unsaved();
            return Err(error);
        }
        if self.revision_read.lock().as_deref() != Some(revision) {
            self.read(store).await?;
            *self.revision_read.lock() = Some(revision.to_owned());
        }
        // No call depends on the sightings, so their failure must not hold up other findings.
        self.sightings.save(store).await.ok();
        Ok(())
    }

    fn is_pinned(&self, section: Section, name: &str) -> bool {
        self.pins.contains(section, name)
    }

    /// Whether other replicas must learn of this finding. They refuse a tool or prompt that is not
    /// pinned anyway. A new template or skill matters to all, since they must refuse its URIs.
    fn needs_sharing(&self, section: Section, name: &str) -> bool {
        matches!(section, Section::Templates | Section::Skills) || self.is_pinned(section, name)
    }

    async fn save(&self, store: &Store) -> Result<(), StoreError> {
        for chunk in self.save_steps().chunks(STEPS_PER_WRITE) {
            store.commit_even_if_lost(chunk.to_vec()).await?;
        }
        Ok(())
    }

    /// The steps that write the findings. The new revision comes last, so that a replica that sees
    /// it also sees them.
    fn save_steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        for (section, names) in self.names.read().iter() {
            for name in names {
                if self.needs_sharing(*section, name) {
                    let key = key_of(*section, name);
                    steps.push(Action::put_empty(NEVER).at(&self.space, key));
                }
            }
        }
        let new_revision = Action::Put {
            value: unique_id().into(),
            expires: NEVER,
        };
        steps.push(new_revision.at(META, REVISION_KEY));
        steps
    }

    /// Adds the store's findings to this replica's.
    async fn read(&self, store: &Store) -> Result<(), StoreError> {
        let entries = store.list(&self.space).await?;
        for key in entries.keys() {
            let Some((section, name)) = parse_key(key) else {
                continue;
            };
            let is_new = self
                .names
                .write()
                .entry(section)
                .or_default()
                .insert(name.to_owned());
            if is_new {
                tracing::warn!(
                    server = self.server,
                    kind = section.noun(),
                    name = &*truncated(name),
                    "a definition was found changed earlier or by another replica, and is withheld until `mcp-pep pin` approves it"
                );
            }
        }
        Ok(())
    }
}

fn space_of(server: &str, digest: &str) -> String {
    format!("findings:{server}:{digest}")
}
