//! State that must outlive a process, or be shared by replicas: named spaces of expiring entries,
//! changed by lists of steps that happen whole or not at all.

mod continuity;
mod redis_store;
mod sqlite;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use mcp_pep_policy::Amount;

use continuity::Continuity;
pub(crate) use continuity::MarkStatus;
pub(crate) use redis_store::{Bucket, BucketGroup, Redis, RedisConfig};
use sqlite::Sqlite;

use crate::config::StartupSettings;
use crate::refusal::Outage;

/// How long any one operation may take.
const TIMEOUT: Duration = Duration::from_secs(2);
/// About how many entries one read returns, so that no read holds up the calls behind it.
const PAGE_SIZE: usize = 500;
/// The space of the few entries that describe the store itself.
pub(crate) const META: &str = "meta";
/// An expiry that never comes, and that a double still holds exactly.
pub(crate) const NEVER: i64 = 1 << 47;

/// Times are milliseconds since the epoch.
#[derive(Clone, Debug)]
pub(crate) enum Action {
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
pub(crate) struct Step {
    space: String,
    key: String,
    action: Action,
}

impl Action {
    pub(crate) fn at(self, space: impl Into<String>, key: impl Into<String>) -> Step {
        Step {
            space: space.into(),
            key: key.into(),
            action: self,
        }
    }
}

/// Every step that can fail is judged before any step writes. The error is the first one's place.
pub(crate) type Applied = Result<(), usize>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Commit,
    /// Judges the steps and writes nothing.
    Try,
}

/// Some of a space's entries, as keys and values.
#[derive(Default)]
pub(crate) struct Page {
    pub(crate) entries: Vec<(String, String)>,
    /// Where the next page starts, if there may be one.
    pub(crate) next: Option<String>,
}

pub(crate) struct Store {
    engine: Engine,
    continuity: Continuity,
}

enum Engine {
    Sqlite(Sqlite),
    Redis(Redis),
}

pub(crate) fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

pub(crate) fn after(duration: Duration) -> i64 {
    now()
        .saturating_add(i64::try_from(duration.as_millis()).unwrap_or(NEVER))
        .min(NEVER)
}

/// Of one width, so that amounts compare as text.
fn stored(amount: Amount) -> String {
    format!("{:039}", amount.0)
}

pub(crate) fn stored_amount(text: &str) -> Amount {
    Amount(text.parse().unwrap_or(u128::MAX))
}

async fn with_timeout<T>(operation: impl Future<Output = Result<T, Outage>>) -> Result<T, Outage> {
    tokio::time::timeout(TIMEOUT, operation)
        .await
        .unwrap_or(Err(Outage::StoreTimeout))
}

impl Store {
    /// A shared store that cannot be reached is no error here: calls that need it wait for it.
    pub(crate) async fn open(startup: &StartupSettings) -> Result<Self, String> {
        let state_dir = &startup.storage.state_dir;
        let engine = match &startup.store {
            Some(config) => Engine::Redis(Redis::open(config.clone()).await?),
            None => Engine::Sqlite(Sqlite::open(&state_dir.join("store.sqlite"))?),
        };
        Ok(Self {
            engine,
            continuity: Continuity::load(state_dir, startup.store.as_ref())?,
        })
    }

    pub(crate) fn shared(&self) -> Option<&Redis> {
        match &self.engine {
            Engine::Redis(store) => Some(store),
            Engine::Sqlite(_) => None,
        }
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.shared().is_some()
    }

    /// Fails if the store has lost its data, since the steps would be judged against nothing.
    pub(crate) async fn apply(&self, mut steps: Vec<Step>, mode: Mode) -> Result<Applied, Outage> {
        let Some(guard) = self.continuity.guard()? else {
            return self.apply_even_if_lost(steps, mode).await;
        };
        steps.insert(0, guard);
        match self.apply_even_if_lost(steps, mode).await? {
            Ok(()) => Ok(Ok(())),
            Err(place) => place.checked_sub(1).map(Err).ok_or(Outage::StoreLost),
        }
    }

    pub(crate) async fn apply_even_if_lost(
        &self,
        steps: Vec<Step>,
        mode: Mode,
    ) -> Result<Applied, Outage> {
        match &self.engine {
            Engine::Sqlite(store) => with_timeout(store.apply(steps, mode)).await,
            Engine::Redis(store) => with_timeout(store.apply(&steps, mode)).await,
        }
    }

    pub(crate) async fn get(&self, space: &str, key: &str) -> Result<Option<String>, Outage> {
        match &self.engine {
            Engine::Sqlite(store) => with_timeout(store.get(space, key)).await,
            Engine::Redis(store) => with_timeout(store.get(space, key)).await,
        }
    }

    /// The first page, or the one that an earlier page named as its `next`. An entry that is there
    /// throughout is on some page, and rarely on two.
    pub(crate) async fn page(&self, space: &str, start: Option<&str>) -> Result<Page, Outage> {
        match &self.engine {
            Engine::Sqlite(store) => with_timeout(store.page(space, start)).await,
            Engine::Redis(store) => with_timeout(store.page(space, start)).await,
        }
    }

    /// All the live entries of a space.
    pub(crate) async fn list(&self, space: &str) -> Result<BTreeMap<String, String>, Outage> {
        let (mut all, mut start) = (BTreeMap::new(), None);
        loop {
            let page = self.page(space, start.as_deref()).await?;
            all.extend(page.entries);
            start = page.next;
            if start.is_none() {
                return Ok(all);
            }
        }
    }
}
