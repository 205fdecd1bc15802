//! A store that replicas share: Redis or Valkey, alone or as a cluster. Each operation is one script.

mod address;
mod buckets;
mod cluster;
mod config;
mod connection;
mod entries;
mod info;
mod monitor;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use redis::{FromRedisValue, RedisError, ScriptInvocation};

use crate::error::StoreError;
use connection::ConnectError;
use info::Role;
use monitor::{Monitor, SharedConnection};

pub use buckets::{Bucket, BucketGroup};
#[cfg(feature = "fuzzing")]
pub(crate) use cluster::{ClusterNode, peer_addresses, redirect_addresses};
pub use config::RedisConfig;

/// The errors with which a node refuses a script before the script has written anything.
const REFUSALS: [&str; 9] = [
    "ASK",
    "CLUSTERDOWN",
    "LOADING",
    "MASTERDOWN",
    "MOVED",
    "NOREPLICAS",
    "OOM",
    "READONLY",
    "TRYAGAIN",
];

pub struct Redis {
    prefix: String,
    shared: Arc<SharedConnection>,
}

impl Redis {
    /// Fails if Redis is misconfigured. One that is unreachable or failing over is retried in the
    /// background. `is_known` says whether this gateway has used the store before.
    pub(super) async fn open(config: RedisConfig, is_known: bool) -> Result<Self, String> {
        let prefix = config.key_prefix();
        let shared = Arc::new(SharedConnection::default());
        let mut monitor = Monitor::new(config);
        match monitor.connect(&shared).await {
            Ok(()) | Err(ConnectError::Unreachable(_)) => {}
            Err(ConnectError::Replica(role)) if is_known || role == Role::OrphanedReplica => {}
            Err(error) => return Err(format!("the store cannot be used: {error}")),
        }
        tokio::spawn(monitor.run(Arc::downgrade(&shared)));
        Ok(Self { prefix, shared })
    }

    /// Whether a restart of Redis would lose data that the operator has not agreed to lose.
    pub(crate) fn lacks_durability(&self) -> bool {
        self.shared.lacks_durability.load(Ordering::Relaxed)
    }

    /// The current connection's number. Under another number, the latest writes may be missing.
    pub(crate) fn connection_number(&self) -> Option<u64> {
        Some(self.shared.connection.load().as_ref()?.number)
    }

    /// Runs a script once. After most failures the script may have run, so it is not repeated, and
    /// the error is a timeout.
    async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T, StoreError> {
        let current = &self.shared.connection;
        let connection = current.load_full().ok_or(StoreError::Unavailable)?;
        let error = match script
            .invoke_async(&mut connection.multiplexed.clone())
            .await
        {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        if current.load().is_some() {
            tracing::warn!(%error, "the store failed");
        }
        if !leaves_connection_usable(&error) {
            current.compare_and_swap(&connection, None);
        }
        match error.code() {
            Some(code) if REFUSALS.contains(&code) => Err(StoreError::Unavailable),
            _ => Err(StoreError::Timeout),
        }
    }
}

/// Whether only this script failed, as on a damaged entry or on full memory. Redis 6 reports a
/// demotion inside an `ERR`.
fn leaves_connection_usable(error: &RedisError) -> bool {
    matches!(
        error.code(),
        Some("ERR" | "NOREPLICAS" | "OOM" | "WRONGTYPE")
    ) && !error.to_string().contains("READONLY")
}
