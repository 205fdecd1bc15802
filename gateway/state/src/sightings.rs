//! The definitions that a gateway saw and that are not as pinned, kept whole for `pin` to offer. A
//! server that adds tools during a session never shows them to `pin` itself.

use std::time::Duration;

use mcp_pep_policy::pins::Section;
use parking_lot::Mutex;

use crate::error::StoreError;
use crate::store::{Action, Store, after};

const MAX_DEFINITION_BYTES: usize = 128 << 10;
/// How much one process keeps for one lock file.
const MAX_TOTAL_BYTES: usize = 4 << 20;
/// The store takes no further write once it has this many for one lock file.
const MAX_STORED: usize = 1000;
const DEFINITIONS_PER_WRITE: usize = 20;
const LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// One definition as a server sent it, where that differs from the pin or has no pin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sighting {
    pub section: Section,
    pub name: String,
    pub json: String,
}

/// One server's sightings against one lock file.
pub struct Sightings {
    space: String,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    unsaved: Vec<Sighting>,
    /// The size of all that was ever queued.
    total_bytes: usize,
}

impl Sightings {
    /// `digest` is the digest of the lock file.
    pub fn new(server: &str, digest: &str) -> Self {
        Self {
            space: format!("sightings:{server}:{digest}"),
            queue: Mutex::default(),
        }
    }

    /// Queues a definition for the store, and returns whether there was room for it.
    pub fn add(&self, section: Section, name: &str, json: &str) -> bool {
        let mut queue = self.queue.lock();
        if json.len() > MAX_DEFINITION_BYTES || queue.total_bytes + json.len() > MAX_TOTAL_BYTES {
            return false;
        }
        queue.total_bytes += json.len();
        queue.unsaved.push(Sighting {
            section,
            name: name.to_owned(),
            json: json.to_owned(),
        });
        true
    }

    /// Writes the queued definitions. Those that a failure leaves stay queued.
    pub async fn save(&self, store: &Store) -> Result<(), StoreError> {
        let mut unsaved = std::mem::take(&mut self.queue.lock().unsaved);
        while !unsaved.is_empty() {
            let rest = unsaved.len().saturating_sub(DEFINITIONS_PER_WRITE);
            let mut steps = Vec::new();
            for sighting in unsaved.iter().skip(rest) {
                let key = key_of(sighting.section, &sighting.name);
                let put = Action::Put {
                    value: sighting.json.clone(),
                    expires: after(LIFETIME),
                };
                steps.push(Action::ExpectRoom(MAX_STORED).at(&self.space, &key));
                steps.push(put.at(&self.space, key));
            }
            if let Err(error) = store.commit_even_if_lost(steps).await {
                self.queue.lock().unsaved.append(&mut unsaved);
                return Err(error);
            }
            unsaved.truncate(rest);
        }
        Ok(())
    }

    /// What all replicas have saved.
    pub async fn read(&self, store: &Store) -> Result<Vec<Sighting>, StoreError> {
        let mut sightings = Vec::new();
        for (key, json) in store.list(&self.space).await? {
            if let Some((section, name)) = parse_key(&key) {
                let name = name.to_owned();
                sightings.push(Sighting {
                    section,
                    name,
                    json,
                });
            }
        }
        Ok(sightings)
    }
}

/// A definition's key in the store.
pub(crate) fn key_of(section: Section, name: &str) -> String {
    format!("{}:{name}", section.key())
}

pub(crate) fn parse_key(key: &str) -> Option<(Section, &str)> {
    let (section_key, name) = key.split_once(':')?;
    let section = Section::ALL
        .into_iter()
        .find(|section| section.key() == section_key)?;
    Some((section, name))
}
