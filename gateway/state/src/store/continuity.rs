//! Noticing that the store has lost its data. An empty store would lift every block and refill
//! every budget.
//!
//! The store holds a random mark, and each gateway keeps a copy in its `state_dir`. A store whose
//! mark is gone stays marked as lost, for all replicas, until an admin accepts the loss.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use mcp_pep_common::id::unique_id;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Action, META, Mode, NEVER, RedisConfig, Step, Store};
use crate::error::StoreError;

const KEY: &str = "mark";
const FORMAT: u32 = 1;
/// A mark is one of these words, and a random id.
const NEW_PREFIX: &str = "new ";
const LOST_PREFIX: &str = "lost ";
const ACCEPTED_PREFIX: &str = "accepted ";

#[derive(Serialize, Deserialize)]
struct MarkFile {
    version: u32,
    /// Another kind of store, or another prefix, is a deliberate fresh start.
    store: String,
    mark: String,
}

pub(super) struct Continuity {
    path: PathBuf,
    store: String,
    is_volatile: bool,
    /// An open SQLite file cannot be emptied under the gateway, so only Redis is checked at each write.
    checks_each_write: bool,
    state: Mutex<MarkState>,
}

#[derive(Default)]
struct MarkState {
    mark: Option<String>,
    is_lost: bool,
}

/// What the store's mark says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkStatus {
    Intact,
    /// This gateway has not used this store before.
    FirstUse,
    Lost,
    /// It was lost, and that has been accepted.
    Accepted,
}

impl Continuity {
    pub(super) fn load(state_dir: &Path, redis: Option<&RedisConfig>) -> Result<Self, String> {
        let path = state_dir.join("store-mark.json");
        let store = redis.map_or("sqlite".to_owned(), |config| {
            format!("redis {}", config.prefix)
        });
        let unreadable =
            |cause: &dyn std::fmt::Display| format!("cannot read {}: {cause}", path.display());
        let file = match std::fs::read(&path) {
            Ok(text) => Some(
                serde_json::from_slice::<MarkFile>(&text).map_err(|error| unreadable(&error))?,
            ),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(unreadable(&error)),
        };
        if let Some(newer) = file.as_ref().filter(|file| file.version > FORMAT) {
            return Err(unreadable(&format!("it has format {}", newer.version)));
        }
        let mark = file
            .filter(|file| file.store == store)
            .map(|file| file.mark);
        let is_volatile = redis.is_some_and(|config| config.volatile);
        let state = Mutex::new(MarkState {
            mark,
            is_lost: false,
        });
        Ok(Self {
            path,
            store,
            is_volatile,
            checks_each_write: redis.is_some(),
            state,
        })
    }

    /// The step that makes a write fail in a store that has just been emptied.
    pub(super) fn guard(&self) -> Result<Option<Step>, StoreError> {
        let state = self.state.lock();
        match &state.mark {
            _ if self.is_volatile => Ok(None),
            _ if state.is_lost => Err(StoreError::Lost),
            Some(mark) if self.checks_each_write => {
                Ok(Some(Action::Expect(Some(mark.clone())).at(META, KEY)))
            }
            Some(_) => Ok(None),
            None => Err(StoreError::Unavailable),
        }
    }

    async fn save_mark(&self, mark: String) {
        *self.state.lock() = MarkState {
            mark: Some(mark.clone()),
            is_lost: false,
        };
        let (path, file) = (
            self.path.clone(),
            MarkFile {
                version: FORMAT,
                store: self.store.clone(),
                mark,
            },
        );
        let write = move || -> io::Result<()> {
            let folder = path.parent().unwrap_or(Path::new("."));
            std::fs::create_dir_all(folder)?;
            let mut temp_file = tempfile::NamedTempFile::new_in(folder)?;
            temp_file.write_all(&serde_json::to_vec(&file)?)?;
            temp_file.as_file().sync_all()?;
            temp_file.persist(path)?;
            Ok(())
        };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(write).await {
            tracing::warn!(%error, "cannot keep the store's mark in state_dir");
        }
    }
}

impl Store {
    pub const MARK_KEY: &str = KEY;

    pub fn is_lost(&self) -> bool {
        self.continuity.state.lock().is_lost
    }

    pub fn says_lost(mark: &str) -> bool {
        mark.starts_with(LOST_PREFIX)
    }

    pub fn is_volatile(&self) -> bool {
        self.continuity.is_volatile
    }

    pub fn judge_mark(&self, found: Option<&str>) -> MarkStatus {
        match (self.continuity.state.lock().mark.as_deref(), found) {
            (_, Some(found)) if Self::says_lost(found) => MarkStatus::Lost,
            (Some(known), Some(found)) if known == found => MarkStatus::Intact,
            (None, _) => MarkStatus::FirstUse,
            (Some(_), Some(found)) if found.starts_with(ACCEPTED_PREFIX) => MarkStatus::Accepted,
            (Some(_), _) => MarkStatus::Lost,
        }
    }

    pub async fn is_intact(&self) -> Result<bool, StoreError> {
        Ok(self.judge_mark(self.get(META, KEY).await?.as_deref()) == MarkStatus::Intact)
    }

    /// Goes on with the store as it is, and gives it a mark if it has none.
    pub async fn adopt(&self, found: Option<&str>) -> Result<(), StoreError> {
        match found {
            Some(mark) => self.continuity.save_mark(mark.to_owned()).await,
            None => {
                _ = self
                    .apply_even_if_lost(replace_mark(None, NEW_PREFIX), Mode::Commit)
                    .await?
            }
        }
        Ok(())
    }

    /// From now on nothing that depends on the store is done, by any replica.
    pub async fn declare_lost(&self, found: Option<&str>) -> Result<(), StoreError> {
        self.continuity.state.lock().is_lost = true;
        if !found.is_some_and(Self::says_lost) {
            self.apply_even_if_lost(replace_mark(found, LOST_PREFIX), Mode::Commit)
                .await?
                .ok();
        }
        Ok(())
    }

    /// The steps that accept the loss, if the store is marked as lost.
    pub async fn acceptance(&self) -> Result<Option<Vec<Step>>, StoreError> {
        let lost = self
            .get(META, KEY)
            .await?
            .filter(|mark| Self::says_lost(mark));
        Ok(lost.map(|mark| replace_mark(Some(&mark), ACCEPTED_PREFIX)))
    }
}

fn replace_mark(old: Option<&str>, prefix: &str) -> Vec<Step> {
    let put = Action::Put {
        value: format!("{prefix}{}", unique_id()),
        expires: NEVER,
    };
    vec![
        Action::Expect(old.map(str::to_owned)).at(META, KEY),
        put.at(META, KEY),
    ]
}
