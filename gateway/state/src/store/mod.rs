//! State that must outlive a process, or be shared by replicas: named spaces of expiring entries,
//! changed by lists of steps that happen whole or not at all.

mod continuity;
mod redis_store;
mod scheduling;
mod sqlite;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use mcp_pep_policy::Amount;

use crate::error::StoreError;
use continuity::Continuity;
use sqlite::Sqlite;

pub use continuity::MarkStatus;
pub use redis_store::{Bucket, BucketGroup, Redis, RedisConfig};

/// How long any one operation may take.
const TIMEOUT: Duration = Duration::from_secs(2);
/// About how many entries one read returns, so that no read holds up the calls behind it.
const PAGE_SIZE: usize = 500;
/// The space of the few entries that describe the store itself.
pub const META: &str = "meta";
/// An expiry that never comes, and that a double still holds exactly.
pub const NEVER: i64 = 1 << 47;

/// Times are milliseconds since the epoch.
#[derive(Clone, Debug)]
pub enum Action {
    /// Fails unless the key has this value, or with `None` has none.
    Expect(Option<String>),
    /// Fails if the space has this many entries, unless the key is one of them.
    Fewer(usize),
    Put {
        value: String,
        expires: i64,
    },
    /// Like `Put`, but leaves alone an entry that lasts until `expires` already.
    Keep {
        value: String,
        expires: i64,
    },
    Delete,
    /// Removes the whole space.
    Clear,
    /// Adds to the key's amount. Fails if the space's amounts would add up to more than `max`.
    Spend {
        amount: Amount,
        max: Amount,
        expires: i64,
    },
    Refund(Amount),
}

#[derive(Clone, Debug)]
pub struct Step {
    space: String,
    key: String,
    action: Action,
}

impl Action {
    pub fn at(self, space: impl Into<String>, key: impl Into<String>) -> Step {
        Step {
            space: space.into(),
            key: key.into(),
            action: self,
        }
    }
}

/// Every step that can fail is judged before any step writes. The error is the first one's place.
pub type Applied = Result<(), usize>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Commit,
    /// Judges the steps and writes nothing.
    Try,
}

/// Some of a space's entries, as keys and values.
#[derive(Default)]
pub struct Page {
    pub entries: Vec<(String, String)>,
    /// Where the next page starts, if there may be one.
    pub next: Option<String>,
}

pub struct Store {
    backend: Backend,
    continuity: Continuity,
}

enum Backend {
    Sqlite(Sqlite),
    Redis(Redis),
}

pub fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

pub fn after(duration: Duration) -> i64 {
    now()
        .saturating_add(i64::try_from(duration.as_millis()).unwrap_or(NEVER))
        .min(NEVER)
}

/// Of one width, so that amounts compare as text.
fn encode_amount(amount: Amount) -> String {
    format!("{:039}", amount.0)
}

pub fn stored_amount(text: &str) -> Amount {
    Amount(text.parse().unwrap_or(u128::MAX))
}

async fn with_timeout<T>(
    operation: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    tokio::time::timeout(TIMEOUT, operation)
        .await
        .unwrap_or(Err(StoreError::Timeout))
}

impl Store {
    /// A shared store that cannot be reached is no error here: calls that need it wait for it.
    pub async fn open(state_dir: &Path, redis: Option<&RedisConfig>) -> Result<Self, String> {
        let backend = match redis {
            Some(config) => Backend::Redis(Redis::open(config.clone()).await?),
            None => Backend::Sqlite(Sqlite::open(&state_dir.join("store.sqlite"))?),
        };
        Ok(Self {
            backend,
            continuity: Continuity::load(state_dir, redis)?,
        })
    }

    pub fn shared(&self) -> Option<&Redis> {
        match &self.backend {
            Backend::Redis(store) => Some(store),
            Backend::Sqlite(_) => None,
        }
    }

    pub fn is_shared(&self) -> bool {
        self.shared().is_some()
    }

    /// Fails if the store has lost its data, since the steps would be judged against nothing.
    pub async fn apply(&self, mut steps: Vec<Step>, mode: Mode) -> Result<Applied, StoreError> {
        let Some(guard) = self.continuity.guard()? else {
            return self.apply_even_if_lost(steps, mode).await;
        };
        steps.insert(0, guard);
        match self.apply_even_if_lost(steps, mode).await? {
            Ok(()) => Ok(Ok(())),
            Err(index) => index.checked_sub(1).map(Err).ok_or(StoreError::Lost),
        }
    }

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

    pub async fn get(&self, space: &str, key: &str) -> Result<Option<String>, StoreError> {
        match &self.backend {
            Backend::Sqlite(store) => with_timeout(store.get(space, key)).await,
            Backend::Redis(store) => with_timeout(store.get(space, key)).await,
        }
    }

    /// The first page, or the one that an earlier page named as its `next`. An entry that is there
    /// throughout is on some page, and rarely on two.
    pub async fn page(&self, space: &str, start: Option<&str>) -> Result<Page, StoreError> {
        match &self.backend {
            Backend::Sqlite(store) => with_timeout(store.page(space, start)).await,
            Backend::Redis(store) => with_timeout(store.page(space, start)).await,
        }
    }

    /// All the live entries of a space.
    pub async fn list(&self, space: &str) -> Result<BTreeMap<String, String>, StoreError> {
        let (mut entries, mut start) = (BTreeMap::new(), None);
        loop {
            let page = self.page(space, start.as_deref()).await?;
            entries.extend(page.entries);
            start = page.next;
            if start.is_none() {
                return Ok(entries);
            }
        }
    }
}
