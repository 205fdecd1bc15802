//! Noticing that the store has lost its data. An empty store would lift every block and refill
//! every budget.
//!
//! The store has a random mark, and each gateway keeps a copy in its `state_dir`. A store whose
//! mark is gone stays marked as lost, for all replicas, until an admin accepts the loss.

use std::path::{Path, PathBuf};

use mcp_pep_common::id::unique_id;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::mark_file::MarkFile;
use super::{Action, META, NEVER, RedisConfig, Step, Store, now};
use crate::error::StoreError;

const KEY: &str = "mark";
// A mark is one of these prefixes, and a random id. After a loss, it ends with the time at which
// the loss was noticed.
const NEW_PREFIX: &str = "new ";
const LOST_PREFIX: &str = "lost ";
const ACCEPTED_PREFIX: &str = "accepted ";

/// What this gateway knows of its store's mark.
pub(super) struct Continuity {
    path: PathBuf,
    store: String,
    is_volatile: bool,
    /// Whether each write checks the mark. Only Redis needs that, since an open SQLite file cannot
    /// be emptied under the gateway.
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
    /// The mark is the one that this gateway knows.
    Intact,
    /// This gateway has not used this store before.
    FirstUse,
    /// The mark is gone, is another store's, or says that the data is lost.
    Lost,
    /// The data was lost, and the loss has been accepted.
    Accepted,
}

/// A mark of the store. Whatever is good only once is tied to it, since a store with another mark
/// does not know what has been used.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Mark(String);

impl Mark {
    /// The step that fails unless the store still has this mark.
    pub(crate) fn check(&self) -> Step {
        Action::Expect(Some(self.0.clone())).at(META, KEY)
    }

    /// When the store's last loss of data was noticed, in milliseconds since the epoch.
    pub(crate) fn lost_at(&self) -> Option<i64> {
        self.0.split(' ').nth(2)?.parse().ok()
    }
}

impl Continuity {
    pub(super) fn load(state_dir: &Path, redis: Option<&RedisConfig>) -> Result<Self, String> {
        let path = state_dir.join("store-mark.json");
        let store = match redis {
            Some(config) => format!("redis {}", config.prefix),
            None => "sqlite".to_owned(),
        };
        let file = MarkFile::read(&path)
            .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let mark = match file {
            Some(file) if file.store == store => Some(file.mark),
            _ => None,
        };
        Ok(Self {
            path,
            store,
            is_volatile: redis.is_some_and(|config| config.volatile),
            checks_each_write: redis.is_some(),
            state: Mutex::new(MarkState {
                mark,
                is_lost: false,
            }),
        })
    }

    /// Whether this gateway has used the store before.
    pub(super) fn knows_mark(&self) -> bool {
        self.state.lock().mark.is_some()
    }

    /// The step that makes a write fail in a store that has just been emptied, if one is needed.
    /// Fails while the data is known to be lost, or the mark is not known yet.
    pub(super) fn guard(&self) -> Result<Option<Step>, StoreError> {
        if self.is_volatile {
            return Ok(None);
        }
        let state = self.state.lock();
        if state.is_lost {
            return Err(StoreError::Lost);
        }
        let Some(mark) = &state.mark else {
            return Err(StoreError::Unavailable);
        };
        if !self.checks_each_write {
            return Ok(None);
        }
        Ok(Some(Mark(mark.clone()).check()))
    }

    /// Makes `mark` the known mark, in memory and in the file.
    async fn save_mark(&self, mark: String) {
        *self.state.lock() = MarkState {
            mark: Some(mark.clone()),
            is_lost: false,
        };
        let path = self.path.clone();
        let file = MarkFile::new(self.store.clone(), mark);
        let written = tokio::task::spawn_blocking(move || file.write(&path)).await;
        if let Ok(Err(error)) = written {
            tracing::warn!(%error, "cannot write store-mark.json in state_dir");
        }
    }
}

impl Store {
    /// The key of the mark, in the space [`META`].
    pub const MARK_KEY: &str = KEY;

    /// Whether this gateway has seen a loss of the data that is not accepted yet.
    pub fn is_lost(&self) -> bool {
        self.continuity.state.lock().is_lost
    }

    /// The mark that this gateway knows. Before the first sync, it matches no store.
    pub(crate) fn mark(&self) -> Mark {
        let state = self.continuity.state.lock();
        Mark(state.mark.clone().unwrap_or_default())
    }

    /// Whether a replica wrote this mark to declare a loss.
    pub(crate) fn is_lost_mark(mark: &str) -> bool {
        mark.starts_with(LOST_PREFIX)
    }

    /// Whether the operator has accepted any loss in advance.
    pub(crate) fn is_volatile(&self) -> bool {
        self.continuity.is_volatile
    }

    /// Compares the mark that was `found` in the store with the one that this gateway knows.
    pub(crate) fn mark_status(&self, found: Option<&str>) -> MarkStatus {
        match (self.continuity.state.lock().mark.as_deref(), found) {
            (_, Some(found)) if Self::is_lost_mark(found) => MarkStatus::Lost,
            (Some(known), Some(found)) if known == found => MarkStatus::Intact,
            (None, _) => MarkStatus::FirstUse,
            (Some(_), Some(found)) if found.starts_with(ACCEPTED_PREFIX) => MarkStatus::Accepted,
            (Some(_), _) => MarkStatus::Lost,
        }
    }

    /// Reads the store's mark, and returns whether it is the known one.
    pub async fn is_intact(&self) -> Result<bool, StoreError> {
        let found = self.get(META, KEY).await?;
        Ok(self.mark_status(found.as_deref()) == MarkStatus::Intact)
    }

    /// Goes on with the store as it is, and gives it a mark if it has none.
    pub async fn adopt(&self, found: Option<&str>) -> Result<(), StoreError> {
        match found {
            Some(mark) => self.continuity.save_mark(mark.to_owned()).await,
            None => {
                self.try_replace_mark(None, new_mark(NEW_PREFIX, None))
                    .await?
            }
        }
        Ok(())
    }

    /// Returns whether a node that takes writes has the mark that was `found`. A demoted primary
    /// answers reads too, and may be empty while the new primary is not.
    pub(crate) async fn confirm_mark(&self, found: Option<&str>) -> Result<bool, StoreError> {
        let steps = vec![
            Action::Expect(found.map(str::to_owned)).at(META, KEY),
            // This step changes nothing, but only a node that takes writes accepts it.
            Action::Delete.at(META, "unused"),
        ];
        self.commit_even_if_lost(steps).await
    }

    /// Marks the store as lost, so that every replica refuses the calls that depend on it.
    pub(crate) async fn declare_lost(&self, found: Option<&str>) -> Result<(), StoreError> {
        self.continuity.state.lock().is_lost = true;
        if !found.is_some_and(Self::is_lost_mark) {
            let mark = new_mark(LOST_PREFIX, Some(now()));
            self.try_replace_mark(found, mark).await?;
        }
        Ok(())
    }

    /// Replaces the mark, unless another replica has changed it first. That is no error, since the
    /// mark is read again afterwards.
    async fn try_replace_mark(&self, old: Option<&str>, new: String) -> Result<(), StoreError> {
        let steps = replace_mark(old, new);
        self.commit_even_if_lost(steps).await?;
        Ok(())
    }

    /// The steps that accept the loss, if the store is marked as lost.
    pub async fn accept_loss_steps(&self) -> Result<Option<Vec<Step>>, StoreError> {
        match self.get(META, KEY).await? {
            Some(mark) if Self::is_lost_mark(&mark) => {
                let lost_at = Mark(mark.clone()).lost_at().unwrap_or_else(now);
                let accepted = new_mark(ACCEPTED_PREFIX, Some(lost_at));
                Ok(Some(replace_mark(Some(&mark), accepted)))
            }
            _ => Ok(None),
        }
    }
}

fn new_mark(prefix: &str, lost_at: Option<i64>) -> String {
    match lost_at {
        Some(time) => format!("{prefix}{} {time}", unique_id()),
        None => format!("{prefix}{}", unique_id()),
    }
}

/// The steps that write a new mark, if the store still has the `old` one.
fn replace_mark(old: Option<&str>, new: String) -> Vec<Step> {
    let put = Action::Put {
        value: new,
        expires: NEVER,
    };
    vec![
        Action::Expect(old.map(str::to_owned)).at(META, KEY),
        put.at(META, KEY),
    ]
}
