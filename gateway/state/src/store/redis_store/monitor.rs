//! Keeping a connection to the primary through failovers, and judging the primary's settings.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use redis::aio::MultiplexedConnection;

use super::RedisConfig;
use super::address::Address;
use super::cluster::{ClusterNode, peer_addresses};
use super::connection::{ConnectError, Primary, find_primary};
use super::info::{NodeInfo, Role, configured_eviction_policy};

const RECONNECT_INTERVAL: Duration = Duration::from_millis(250);
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// What the monitor shares with the store.
#[derive(Default)]
pub(super) struct SharedConnection {
    /// The current connection. It is `None` from a failure until the monitor has made another.
    pub(super) connection: ArcSwapOption<Connection>,
    /// Whether the primary would forget its data in a restart, and the store is not `volatile`.
    pub(super) lacks_durability: AtomicBool,
}

pub(super) struct Connection {
    pub(super) multiplexed: MultiplexedConnection,
    /// The connections are numbered from 1, in the order in which they were made.
    pub(super) number: u64,
}

pub(super) struct Monitor {
    config: Arc<RedisConfig>,
    /// A cluster's nodes as last seen, for when the configured one has died.
    peers: Vec<Address>,
    connections_made: u64,
    logged_cause: String,
}

impl Monitor {
    pub(super) fn new(config: RedisConfig) -> Self {
        Self {
            config: Arc::new(config),
            peers: Vec::new(),
            connections_made: 0,
            logged_cause: String::new(),
        }
    }

    /// Checks the connection at intervals, and replaces a failed one, until the store is dropped.
    pub(super) async fn run(mut self, shared: Weak<SharedConnection>) {
        let mut checked_at = Instant::now();
        while let Some(shared) = shared.upgrade() {
            let outcome = match shared.connection.load_full() {
                None => self.reconnect(&shared).await,
                Some(connection) if checked_at.elapsed() >= CHECK_INTERVAL => {
                    checked_at = Instant::now();
                    self.check(&shared, &connection).await
                }
                Some(_) => Ok(()),
            };
            if let Err(error) = outcome {
                shared.connection.store(None);
                self.log_failure(error.to_string());
            }
            drop(shared);
            tokio::time::sleep(RECONNECT_INTERVAL).await;
        }
    }

    pub(super) async fn connect(&mut self, shared: &SharedConnection) -> Result<(), ConnectError> {
        let primary = find_primary(&self.config, &self.peers).await?;
        self.adopt(shared, primary).await
    }

    async fn reconnect(&mut self, shared: &SharedConnection) -> Result<(), ConnectError> {
        self.connect(shared).await?;
        self.logged_cause.clear();
        tracing::info!("the store is connected");
        Ok(())
    }

    fn log_failure(&mut self, cause: String) {
        if cause != self.logged_cause {
            tracing::error!(
                cause,
                "the store cannot be used; calls that need it are refused"
            );
            self.logged_cause = cause;
        }
    }

    /// Makes this primary's connection the current one, unless its settings would lose data.
    async fn adopt(
        &mut self,
        shared: &SharedConnection,
        primary: Primary,
    ) -> Result<(), ConnectError> {
        let Primary {
            mut connection,
            mut info,
            has_mark,
        } = primary;
        if info.eviction_policy.is_none() {
            info.eviction_policy = configured_eviction_policy(&mut connection).await;
        }
        check_eviction(&info)?;
        if self.connections_made == 0 {
            // A promoted replica has no replica of its own for a while. So only a store that no
            // gateway has used yet is refused for that.
            if !has_mark && self.lacks_durability(&info) {
                let cause = "a restart would make it forget budgets and blocks; set `appendonly yes` or add a replica; to accept the loss, write `store: { url: ..., volatile: true }`";
                return Err(ConnectError::Misconfigured(cause.to_owned()));
            }
            self.warn_of_hidden_settings(&info);
        }
        self.note_state(shared, &mut connection, &info).await;
        self.connections_made += 1;
        shared.connection.store(Some(Arc::new(Connection {
            multiplexed: connection,
            number: self.connections_made,
        })));
        Ok(())
    }

    /// Fails if the connected node is no longer fit. A demoted primary goes on answering reads, and
    /// a replaced one may never learn that it was replaced.
    async fn check(
        &mut self,
        shared: &SharedConnection,
        current: &Connection,
    ) -> Result<(), ConnectError> {
        let mut connection = current.multiplexed.clone();
        let info = NodeInfo::read(&mut connection).await?;
        if info.role != Role::Primary {
            return Err(ConnectError::Replica(info.role));
        }
        check_eviction(&info)?;
        self.note_state(shared, &mut connection, &info).await;

        // Outside a cluster, only a new connection shows that the address now leads to another
        // primary. A cluster's node says itself that its slot has moved.
        if self.peers.is_empty()
            && info.run_id.is_some()
            && let Ok(named) = find_primary(&self.config, &[]).await
            && named.info.run_id != info.run_id
            && named.has_mark
        {
            tracing::info!(
                "the store's address leads to another primary, which is used from now on"
            );
            self.adopt(shared, named).await?;
        }
        Ok(())
    }

    /// Notes the primary's durability, and the nodes of its cluster.
    async fn note_state(
        &mut self,
        shared: &SharedConnection,
        connection: &mut MultiplexedConnection,
        info: &NodeInfo,
    ) {
        let lacks_now = self.lacks_durability(info);
        let lacked_before = shared.lacks_durability.swap(lacks_now, Ordering::Relaxed);
        if lacks_now && !lacked_before {
            tracing::warn!(
                "the store has neither a replica nor an append-only file, so a restart would make it forget budgets and blocks"
            );
        } else if lacked_before && !lacks_now {
            tracing::info!("the store is durable again");
        }

        if info.is_cluster != Some(false) {
            let nodes = ClusterNode::list(connection).await;
            if !nodes.is_empty() {
                self.peers = peer_addresses(nodes, &self.config.url);
            }
        }
    }

    fn lacks_durability(&self, info: &NodeInfo) -> bool {
        info.is_durable == Some(false) && !self.config.volatile
    }

    fn warn_of_hidden_settings(&self, info: &NodeInfo) {
        if info.eviction_policy.is_none() {
            tracing::warn!(
                "the store does not show its maxmemory-policy; check that it is noeviction, since an evicted key would refill a budget"
            );
        }
        if info.is_durable.is_none() && !self.config.volatile {
            tracing::warn!(
                "the store does not show whether it has a replica or an append-only file; check that it keeps its data through a restart"
            );
        }
    }
}

fn check_eviction(info: &NodeInfo) -> Result<(), ConnectError> {
    match info.eviction_policy.as_deref() {
        None | Some("noeviction") => Ok(()),
        Some(policy) => Err(ConnectError::Misconfigured(format!(
            "its maxmemory-policy is {policy}, and an evicted key would refill a budget; set it to noeviction"
        ))),
    }
}
