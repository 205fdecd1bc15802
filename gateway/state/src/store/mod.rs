//! State that must outlive a process, or be shared by replicas: named spaces of expiring entries,
//! changed by lists of steps that happen whole or not at all.

mod continuity;
mod mark_file;
mod redis_store;
mod sqlite;
mod step;
mod time;

use std::collections::BTreeMap;
use std::path::Path;

use mcp_pep_policy::Amount;

use crate::error::StoreError;
use continuity::Continuity;
use sqlite::Sqlite;
use time::with_timeout;

pub(crate) use continuity::Mark;
pub use continuity::MarkStatus;
pub use redis_store::{Bucket, BucketGroup, Redis, RedisConfig};
#[cfg(feature = "fuzzing")]
pub(crate) use redis_store::{ClusterNode, peer_addresses, redirect_addresses};
pub use step::{Action, Applied, Mode, Step, decode_amount};
pub use time::{NEVER, after, as_rfc3339, now};

/// About how many entries one read returns, so that no read delays the calls behind it.
const PAGE_SIZE: usize = 500;
/// The same for a read of a whole large space, which is many reads in a row that no call needs.
const SCAN_PAGE_SIZE: usize = 100;
/// What stands for stored bytes that are not UTF-8.
pub(crate) const NOT_UTF8: &str = "\u{1a}";
/// The space of the few entries that describe the store itself.
pub const META: &str = "meta";
/// The SQLite store's file in the state folder.
pub const SQLITE_FILE: &str = "store.sqlite";

/// Reads a stored key or value. Bytes that are not UTF-8 become control characters, which no JSON
/// or amount may hold. So the entry reads as damaged, and the other entries can still be read.
fn stored_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| {
        let text = String::from_utf8_lossy(error.as_bytes());
        text.replace(char::REPLACEMENT_CHARACTER, NOT_UTF8)
    })
}

/// Some of a space's entries, as keys and values.
#[derive(Default)]
pub struct Page {
    pub entries: Vec<(String, String)>,
    /// Where the next page starts, if there may be one.
    pub next: Option<String>,
}

/// The store, on SQLite or on Redis.
pub struct Store {
    backend: Backend,
    continuity: Continuity,
}

enum Backend {
    Sqlite(Sqlite),
    Redis(Redis),
}

impl Store {
    /// Opens the store. A Redis that cannot be reached is no error here: the calls that need it are
    /// refused until it answers.
    pub async fn open(state_dir: &Path, redis: Option<&RedisConfig>) -> Result<Self, String> {
        let continuity = Continuity::load(state_dir, redis)?;
        let backend = match redis {
            Some(config) => {
                Backend::Redis(Redis::open(config.clone(), continuity.knows_mark()).await?)
            }
            None => Backend::Sqlite(Sqlite::open(&state_dir.join(SQLITE_FILE))?),
        };
        Ok(Self {
            backend,
            continuity,
        })
    }

    /// The Redis backend, if replicas share this store.
    pub fn shared(&self) -> Option<&Redis> {
        match &self.backend {
            Backend::Redis(store) => Some(store),
            Backend::Sqlite(_) => None,
        }
    }

    pub fn is_shared(&self) -> bool {
        self.shared().is_some()
    }

    /// Applies all of the steps, or none. Fails if the store has lost its data, since the steps
    /// would be checked against nothing.
    pub async fn apply(&self, mut steps: Vec<Step>, mode: Mode) -> Result<Applied, StoreError> {
        let Some(guard) = self.continuity.guard()? else {
            return self.apply_even_if_lost(steps, mode).await;
        };
        steps.insert(0, guard);
        match self.apply_even_if_lost(steps, mode).await? {
            Ok(()) => Ok(Ok(())),
            // The guard is step 0, and the caller's steps follow it.
            Err(0) => Err(StoreError::Lost),
            Err(index) => Ok(Err(index - 1)),
        }
    }

    /// Applies all of the steps, or none, whether or not the store has lost its data.
    pub async fn apply_even_if_lost(
        &self,
        steps: Vec<Step>,
        mode: Mode,
    ) -> Result<Applied, StoreError> {
        match &self.backend {
            Backend::Sqlite(store) => with_timeout(store.apply(steps, mode)).await,
            Backend::Redis(store) => with_timeout(store.apply(&steps, mode)).await,
        }
    }

    /// Commits as [`Self::apply_even_if_lost`] does. Returns whether the steps were applied.
    pub(crate) async fn commit_even_if_lost(&self, steps: Vec<Step>) -> Result<bool, StoreError> {
        let applied = self.apply_even_if_lost(steps, Mode::Commit).await?;
        Ok(applied.is_ok())
    }

    /// Fails if the store has lost its data, which a read cannot tell.
    pub async fn check_not_lost(&self) -> Result<(), StoreError> {
        if self.continuity.guard()?.is_some() {
            Box::pin(self.apply(Vec::new(), Mode::Try)).await?.ok();
        }
        Ok(())
    }

    pub async fn get(&self, space: &str, key: &str) -> Result<Option<String>, StoreError> {
        match &self.backend {
            Backend::Sqlite(store) => with_timeout(store.get(space, key)).await,
            Backend::Redis(store) => Box::pin(with_timeout(store.get(space, key))).await,
        }
    }

    /// Reads the first page, or the one that an earlier page named as its `next`. An entry that is
    /// there throughout is on some page, and rarely on two.
    pub async fn page(&self, space: &str, start: Option<&str>) -> Result<Page, StoreError> {
        self.page_of_size(space, start, PAGE_SIZE).await
    }

    /// As [`Self::page`], in smaller pages, so that calls wait less behind a long scan.
    pub async fn scan_page(&self, space: &str, start: Option<&str>) -> Result<Page, StoreError> {
        self.page_of_size(space, start, SCAN_PAGE_SIZE).await
    }

    async fn page_of_size(
        &self,
        space: &str,
        start: Option<&str>,
        size: usize,
    ) -> Result<Page, StoreError> {
        match &self.backend {
            Backend::Sqlite(store) => with_timeout(store.page(space, start, size)).await,
            // Redis's futures are several times as large, and would be copied with every call's.
            Backend::Redis(store) => Box::pin(with_timeout(store.page(space, start, size))).await,
        }
    }

    /// The sum of the amounts in each of these spaces, in their order.
    pub async fn totals(&self, spaces: Vec<String>) -> Result<Vec<Amount>, StoreError> {
        match &self.backend {
            Backend::Sqlite(store) => with_timeout(store.totals(spaces)).await,
            Backend::Redis(store) => with_timeout(store.totals(&spaces)).await,
        }
    }

    /// All the live entries of a space.
    pub async fn list(&self, space: &str) -> Result<BTreeMap<String, String>, StoreError> {
        self.read_pages(space, PAGE_SIZE).await
    }

    /// As [`Self::list`], for a large space that an operator reads.
    pub async fn scan(&self, space: &str) -> Result<BTreeMap<String, String>, StoreError> {
        self.read_pages(space, SCAN_PAGE_SIZE).await
    }

    async fn read_pages(
        &self,
        space: &str,
        size: usize,
    ) -> Result<BTreeMap<String, String>, StoreError> {
        let mut entries = BTreeMap::new();
        let mut start = None;
        loop {
            let page = self.page_of_size(space, start.as_deref(), size).await?;
            entries.extend(page.entries);
            start = page.next;
            if start.is_none() {
                return Ok(entries);
            }
        }
    }
}
