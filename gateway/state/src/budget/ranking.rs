//! Reading how full every account is.
//!
//! The store keeps no order by fullness, since that would cost every charge. So a background task
//! reads all accounts, slowly enough to leave the store to the calls.

use std::sync::Arc;
use std::time::Duration;

use mcp_pep_policy::Amount;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::{Account, ListedAccount};
use crate::error::StoreError;
use crate::store::Store;

/// How many accounts one read adds up. Each has up to 288 amounts, and calls wait meanwhile.
const ACCOUNTS_PER_READ: usize = 50;
/// A ranking of fewer accounts is quick, and is made anew each time.
const MIN_ACCOUNTS_TO_KEEP: usize = 2000;
const KEEP_FOR: Duration = Duration::from_secs(60);
/// The most accounts in a ranking, which bounds its memory.
const MAX_ACCOUNTS: usize = 500_000;

/// Where a ranking gets its accounts, and what the policies say of each.
pub trait AccountSource: Send + Sync + 'static {
    fn store(&self) -> &Store;

    /// Returns `None` for an account that is to be left out.
    fn rank(&self, listed: &ListedAccount, spent: Amount) -> Option<RankedAccount>;
}

pub struct RankedAccount {
    fullness: f64,
    searched_text: Box<str>,
    /// The [`ListedAccount`] as JSON, which takes far less memory.
    listed: Box<str>,
}

impl RankedAccount {
    pub fn new(listed: &ListedAccount, spent: Amount, max: Amount, searched_text: String) -> Self {
        Self {
            fullness: spent.0 as f64 / max.0.max(1) as f64,
            searched_text: searched_text.into(),
            listed: serde_json::to_string(listed).unwrap_or_default().into(),
        }
    }

    pub fn listed(&self) -> Option<ListedAccount> {
        serde_json::from_str(&self.listed).ok()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RankingProgress {
    #[default]
    Reading,
    Complete,
    /// There are more accounts than a ranking holds.
    Truncated,
}

/// The accounts that have been read so far.
#[derive(Clone, Default)]
pub struct Ranking {
    /// The accounts in the batches in which they were read, so that a copy is cheap.
    batches: Vec<Arc<[RankedAccount]>>,
    pub progress: RankingProgress,
    failure: Option<StoreError>,
}

impl Ranking {
    pub fn count(&self) -> usize {
        self.batches.iter().map(|batch| batch.len()).sum()
    }

    /// Returns the accounts whose searched text passes `filter`, the fullest first.
    pub fn sorted(&self, filter: impl Fn(&str) -> bool) -> Vec<&RankedAccount> {
        let all = self.batches.iter().flat_map(|batch| batch.iter());
        let mut accounts: Vec<_> = all
            .filter(|account| filter(&account.searched_text))
            .collect();
        accounts.sort_unstable_by(|left, right| {
            let by_fullness = right.fullness.total_cmp(&left.fullness);
            by_fullness.then_with(|| left.listed.cmp(&right.listed))
        });
        // Redis may list an account twice.
        accounts.dedup_by(|left, right| left.listed == right.listed);
        accounts
    }

    fn has_ended(&self) -> bool {
        self.progress != RankingProgress::Reading || self.failure.is_some()
    }
}

/// The ranking that is being made or was just made, which all readers share.
#[derive(Clone, Default)]
pub struct SharedRanking(Arc<Mutex<Option<watch::Receiver<Ranking>>>>);

impl SharedRanking {
    /// Begins a ranking unless there is one. Returns it once it has ended, or as it is after `wait`.
    pub async fn get(
        &self,
        source: impl AccountSource,
        wait: Duration,
    ) -> Result<Ranking, StoreError> {
        let begin = || {
            let (ranking, updates) = watch::channel(Ranking::default());
            tokio::spawn(self.clone().make(source, ranking));
            updates
        };
        let mut updates = self.0.lock().get_or_insert_with(begin).clone();
        timeout(wait, updates.wait_for(Ranking::has_ended))
            .await
            .ok();
        let ranking = updates.borrow().clone();
        match ranking.failure {
            Some(error) => Err(error),
            None => Ok(ranking),
        }
    }

    async fn make(self, source: impl AccountSource, ranking: watch::Sender<Ranking>) {
        let end = read_accounts(&source, &ranking).await;
        let announce_end = || {
            ranking.send_modify(|ranking| match end {
                Ok(progress) => ranking.progress = progress,
                Err(error) => ranking.failure = Some(error),
            });
        };
        let is_kept = end.is_ok() && ranking.borrow().count() >= MIN_ACCOUNTS_TO_KEEP;
        if is_kept {
            announce_end();
            sleep(KEEP_FOR).await;
            self.0.lock().take();
        } else {
            // In this order, a reader who comes straight back cannot be given this ranking again.
            self.0.lock().take();
            announce_end();
        }
    }
}

async fn read_accounts(
    source: &impl AccountSource,
    ranking: &watch::Sender<Ranking>,
) -> Result<RankingProgress, StoreError> {
    let mut start = None;
    let mut count = 0;
    while count < MAX_ACCOUNTS {
        let began = Instant::now();
        let (page, next) = Account::page(source.store(), start.as_deref()).await?;
        let mut batch = Vec::with_capacity(page.len());
        for accounts in page.chunks(ACCOUNTS_PER_READ) {
            let totals = Account::totals(source.store(), accounts).await?;
            for (listed, spent) in accounts.iter().zip(totals) {
                batch.extend(source.rank(listed, spent));
            }
        }
        count += page.len();
        ranking.send_modify(|ranking| ranking.batches.push(batch.into()));
        if next.is_none() {
            return Ok(RankingProgress::Complete);
        }
        start = next;
        if count >= MIN_ACCOUNTS_TO_KEEP {
            // A long ranking takes at most a third of the store's time.
            sleep(began.elapsed() * 2).await;
        }
    }
    Ok(RankingProgress::Truncated)
}
