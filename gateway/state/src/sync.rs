//! Keeping a gateway in step with its store: whether the data is still there, the blocks, and what
//! other replicas have found changed.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use mcp_pep_audit::record::{Record, StoreLost};
use mcp_pep_audit::writer::Trail;
use mcp_pep_auth::keys::Keys;
use mcp_pep_policy::Caller;

use crate::blocks::Blocks;
use crate::budget::hide_claims_in_old_accounts;
use crate::error::StoreError;
use crate::findings::{Findings, REVISION_KEY};
use crate::metrics::StoreMetrics;
use crate::store::{Action, META, MarkStatus, Mode, NEVER, Store};

const SYNC_INTERVAL: Duration = Duration::from_millis(250);
/// Under this key the store says that its accounts hold claims only as pseudonyms.
const ACCOUNTS_FORMAT_KEY: &str = "accounts";
const ACCOUNTS_FORMAT: &str = "2";

/// The store, and this replica's copies of what calls must not wait for.
pub struct SharedState {
    pub store: Store,
    pub blocks: Blocks,
    /// The findings of each server that has pins.
    findings: ArcSwap<Vec<Arc<Findings>>>,
    keys: Arc<Keys>,
    trail: Arc<Trail>,
    metrics: StoreMetrics,
    /// This is locked during a sync, so that syncs take turns.
    syncing: tokio::sync::Mutex<()>,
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

    /// Replaces the findings that each sync exchanges with the store.
    pub fn track_findings(&self, findings: Vec<Arc<Findings>>) {
        self.findings.store(Arc::new(findings));
    }

    /// Fails while the list of blocks is not known.
    pub fn is_blocked(&self, caller: &Caller) -> Result<bool, StoreError> {
        self.blocks.is_blocked(caller).map_err(|error| {
            if self.store.is_lost() {
                StoreError::Lost
            } else {
                error
            }
        })
    }

    pub async fn follow_store(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SYNC_INTERVAL).await;
            self.sync_with_store().await;
        }
    }

    /// While replicas are being upgraded, the older ones still open accounts in the old format.
    pub async fn migrate_late_accounts(self: Arc<Self>) {
        while hide_claims_in_old_accounts(&self.store, &self.keys)
            .await
            .is_err()
        {
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
    }

    pub async fn sync_with_store(&self) {
        let _guard = self.syncing.lock().await;
        let is_up = matches!(self.try_sync().await, Ok(()) | Err(StoreError::Lost));
        self.metrics.up.set(is_up.into());
        self.metrics.lost.set(self.store.is_lost().into());
    }

    async fn try_sync(&self) -> Result<(), StoreError> {
        let store = &self.store;
        let meta = loop {
            let meta = store.list(META).await?;
            let mark = meta.get(Store::MARK_KEY).map(String::as_str);
            match store.judge_mark(mark) {
                // It has been restored from a backup.
                MarkStatus::Intact if store.is_lost() => store.adopt(mark).await?,
                MarkStatus::Intact => break meta,
                MarkStatus::FirstUse => store.adopt(mark).await?,
                MarkStatus::Accepted => {
                    self.handle_loss().await?;
                    store.adopt(mark).await?;
                    tracing::info!(
                        "the loss of the store's data is accepted, and the gateway goes on"
                    );
                }
                MarkStatus::Lost => {
                    // It may be emptied again before the loss is accepted.
                    if !store.is_lost() || !mark.is_some_and(Store::says_lost) {
                        self.handle_loss().await?;
                    }
                    store.declare_lost(mark).await?;
                    if !store.is_volatile() {
                        break meta;
                    }
                    let steps = store.acceptance().await?.unwrap_or_default();
                    store.apply_even_if_lost(steps, Mode::Commit).await?.ok();
                }
            }
        };

        // No call is served before the blocks are known, and so none before this is done.
        if !store.is_lost()
            && meta
                .get(ACCOUNTS_FORMAT_KEY)
                .is_none_or(|format| format != ACCOUNTS_FORMAT)
        {
            hide_claims_in_old_accounts(store, &self.keys).await?;
            let done = Action::Put {
                value: ACCOUNTS_FORMAT.to_owned(),
                expires: NEVER,
            };
            store
                .apply(vec![done.at(META, ACCOUNTS_FORMAT_KEY)], Mode::Commit)
                .await?
                .ok();
        }
        self.blocks.refresh(store).await?;
        let revision = meta.get(REVISION_KEY).map_or("", String::as_str);
        for findings in self.findings.load_full().iter() {
            findings.sync(store, revision).await?;
        }
        Ok(())
    }

    /// Puts back what this replica still knows, and records the loss unless it has done so.
    async fn handle_loss(&self) -> Result<(), StoreError> {
        let restored = self.blocks.restore(&self.store).await?;
        for findings in self.findings.load().iter() {
            findings.mark_unsaved();
        }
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
