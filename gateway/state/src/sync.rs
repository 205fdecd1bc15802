//! Keeping a gateway in step with its store: whether the data is still there, the blocks, and what
//! other replicas have found changed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use mcp_pep_audit::record::{Record, StoreLost};
use mcp_pep_audit::writer::Trail;
use mcp_pep_auth::keys::Keys;
use mcp_pep_policy::Caller;

use crate::blocks::Blocks;
use crate::budget::migrate_old_accounts;
use crate::error::StoreError;
use crate::findings::{Findings, REVISION_KEY};
use crate::metrics::StoreMetrics;
use crate::store::{Action, META, MarkStatus, Mode, NEVER, Redis, Store};

const SYNC_INTERVAL: Duration = Duration::from_millis(250);
const MIGRATION_RETRY_DELAY: Duration = Duration::from_secs(5);
/// The key of the budget accounts' format. In format 2, they have claims only as pseudonyms.
const ACCOUNTS_FORMAT_KEY: &str = "accounts";
const ACCOUNTS_FORMAT: &str = "2";

/// The store, and this replica's copies of what calls must not wait for.
pub struct SharedState {
    pub store: Store,
    pub blocks: Blocks,
    /// The findings of each server that has pins.
    findings: ArcSwap<Vec<Arc<Findings>>>,
    pub(crate) keys: Arc<Keys>,
    pub(crate) trail: Arc<Trail>,
    metrics: StoreMetrics,
    /// This is locked during a sync, so that syncs take turns. It holds the number of the last
    /// Redis connection that a sync has seen.
    syncing: tokio::sync::Mutex<Option<u64>>,
}

impl SharedState {
    pub fn new(store: Store, keys: Arc<Keys>, trail: Arc<Trail>, metrics: StoreMetrics) -> Self {
        Self {
            store,
            blocks: Blocks::default(),
            findings: ArcSwap::default(),
            keys,
            trail,
            metrics,
            syncing: tokio::sync::Mutex::default(),
        }
    }

    /// What the last sync found.
    pub fn metrics(&self) -> &StoreMetrics {
        &self.metrics
    }

    /// Replaces the findings that each sync exchanges with the store.
    pub fn track_findings(&self, findings: Vec<Arc<Findings>>) {
        self.findings.store(Arc::new(findings));
    }

    /// Whether a block applies to this caller. Fails while the list of blocks is not known.
    pub fn is_blocked(&self, caller: &Caller) -> Result<bool, StoreError> {
        match self.blocks.is_blocked(caller) {
            Err(_) if self.store.is_lost() => Err(StoreError::Lost),
            outcome => outcome,
        }
    }

    /// Syncs with the store at intervals, for as long as the gateway runs.
    pub async fn sync_loop(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SYNC_INTERVAL).await;
            self.sync_with_store().await;
        }
    }

    /// Migrates the budget accounts once more, and retries until that works. While replicas are
    /// being upgraded, the older ones still open accounts in the old format.
    pub async fn migrate_late_accounts(self: Arc<Self>) {
        while migrate_old_accounts(&self.store, &self.keys).await.is_err() {
            tokio::time::sleep(MIGRATION_RETRY_DELAY).await;
        }
    }

    /// Syncs once, and sets the store's metrics by the outcome.
    pub async fn sync_with_store(&self) {
        let mut last_connection = self.syncing.lock().await;
        if let Some(current) = self.store.shared().and_then(Redis::connection_number) {
            let previous = last_connection.replace(current);
            // A failover may have dropped the latest writes.
            if previous.is_some_and(|previous| previous != current) {
                self.mark_findings_unsaved();
            }
        }
        let is_up = matches!(self.try_sync().await, Ok(()) | Err(StoreError::Lost));
        self.metrics.up.set(is_up.into());
        self.metrics.lost.set(self.store.is_lost().into());
        let lacks_durability = self.store.shared().is_some_and(Redis::lacks_durability);
        self.metrics.durable.set((!lacks_durability).into());
    }

    async fn try_sync(&self) -> Result<(), StoreError> {
        let meta = self.check_for_loss().await?;

        // No call is served before the blocks are known, and so none before the migration is done.
        let accounts_format = meta.get(ACCOUNTS_FORMAT_KEY).map(String::as_str);
        if !self.store.is_lost() && accounts_format != Some(ACCOUNTS_FORMAT) {
            self.migrate_accounts().await?;
        }
        self.blocks.refresh(&self.store).await?;

        let revision = meta.get(REVISION_KEY).map_or("", String::as_str);
        for findings in self.findings.load_full().iter() {
            findings.sync(&self.store, revision).await?;
        }
        Ok(())
    }

    /// Acts on the store's mark until the store is either intact or waits for an admin. Returns the
    /// entries of `META` as last read.
    async fn check_for_loss(&self) -> Result<BTreeMap<String, String>, StoreError> {
        let store = &self.store;
        loop {
            let meta = store.list(META).await?;
            let mark = meta.get(Store::MARK_KEY).map(String::as_str);
            match store.mark_status(mark) {
                // The store has been restored from a backup.
                MarkStatus::Intact if store.is_lost() => store.adopt(mark).await?,
                MarkStatus::Intact => return Ok(meta),
                MarkStatus::FirstUse => store.adopt(mark).await?,
                MarkStatus::Accepted => {
                    self.handle_loss().await?;
                    store.adopt(mark).await?;
                    tracing::info!(
                        "the loss of the store's data is accepted, and the gateway goes on"
                    );
                }
                MarkStatus::Lost => {
                    // The store may be emptied again before the loss is accepted.
                    let is_handled = store.is_lost() && mark.is_some_and(Store::is_lost_mark);
                    if !is_handled {
                        if !store.confirm_mark(mark).await? {
                            continue;
                        }
                        self.handle_loss().await?;
                    }
                    store.declare_lost(mark).await?;
                    if !store.is_volatile() {
                        return Ok(meta);
                    }
                    let steps = store.accept_loss_steps().await?.unwrap_or_default();
                    // These steps fail only if the mark has changed again, which the next pass sees.
                    store.commit_even_if_lost(steps).await?;
                }
            }
        }
    }

    /// Migrates the budget accounts, and records in the store that this is done.
    async fn migrate_accounts(&self) -> Result<(), StoreError> {
        migrate_old_accounts(&self.store, &self.keys).await?;
        let put = Action::Put {
            value: ACCOUNTS_FORMAT.to_owned(),
            expires: NEVER,
        };
        let steps = vec![put.at(META, ACCOUNTS_FORMAT_KEY)];
        self.store.apply(steps, Mode::Commit).await?.ok();
        Ok(())
    }

    fn mark_findings_unsaved(&self) {
        for findings in self.findings.load().iter() {
            findings.mark_unsaved();
        }
    }

    /// Puts back what this replica still knows, and records the loss unless it has done so.
    async fn handle_loss(&self) -> Result<(), StoreError> {
        let restored = self.blocks.restore(&self.store).await?;
        self.mark_findings_unsaved();
        if self.store.is_lost() {
            return Ok(());
        }
        let is_volatile = self.store.is_volatile();
        self.trail.append(&Record::StoreLost(StoreLost {
            blocks_restored: restored as u64,
            volatile: is_volatile,
        }));
        if is_volatile {
            tracing::warn!(
                restored,
                "the store has lost its data, so budgets are refilled and approvals are gone"
            );
        } else {
            tracing::error!(
                blocks_restored = restored,
                "the store has lost its data; calls that depend on it are refused until an admin runs `mcp-pep store accept-loss`"
            );
        }
        Ok(())
    }
}
