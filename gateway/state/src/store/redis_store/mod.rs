//! A store that replicas share: Redis or Valkey, alone or as a cluster. Each operation is one script.

mod buckets;
mod config;
mod connection;
mod entries;

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use redis::{FromRedisValue, ScriptInvocation};

use crate::error::StoreError;
use connection::{ConnectError, Connection, connect, reconnect_loop};

pub use buckets::{Bucket, BucketGroup};
pub use config::RedisConfig;

pub struct Redis {
    /// The start of every key. It names the format, and keeps all keys in one slot of a cluster, as
    /// a script needs.
    prefix: String,
    /// The current connection. It is `None` from a failure until `reconnect_loop` has made another.
    connection: Arc<ArcSwapOption<Connection>>,
}

impl Redis {
    /// Fails if Redis is misconfigured. One that is only unreachable is retried in the background.
    pub(super) async fn open(config: RedisConfig) -> Result<Self, String> {
        let mut peers = Vec::new();
        let first_connection = match connect(&config, &mut peers).await {
            Ok(connection) => Some(connection),
            Err(ConnectError::Unreachable(_)) => None,
            Err(ConnectError::Misconfigured(reason)) => {
                return Err(format!("the store cannot be used: {reason}"));
            }
        };
        let prefix = format!("{{{}}}:1:", config.prefix);
        let connection = Arc::new(ArcSwapOption::from_pointee(first_connection));
        tokio::spawn(reconnect_loop(Arc::downgrade(&connection), config, peers));
        Ok(Self { prefix, connection })
    }

    /// Runs a script once. After a failure the script may have run, so it is not repeated, and the
    /// error is a timeout. The connection is dropped, so that Redis's settings are checked again.
    async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T, StoreError> {
        let connection = self.connection.load_full().ok_or(StoreError::Unavailable)?;
        let result = match Connection::clone(&connection) {
            Connection::Single(mut single) => script.invoke_async(&mut single).await,
            Connection::Cluster(mut cluster) => script.invoke_async(&mut cluster).await,
        };
        match result {
            Ok(value) => Ok(value),
            Err(error) => {
                let previous = self.connection.compare_and_swap(&connection, None);
                if previous.is_some() {
                    tracing::warn!(%error, "the store failed");
                }
                Err(StoreError::Timeout)
            }
        }
    }
}
