//! What a Redis node says of itself in `INFO`. A managed service may leave any of it out.

use redis::aio::MultiplexedConnection;
use redis::{InfoDict, RedisResult};

/// A node's state and settings. Each optional member is `None` if the node does not state it.
pub(super) struct NodeInfo {
    /// An id that is new each time a Redis process starts.
    pub(super) run_id: Option<String>,
    pub(super) is_cluster: Option<bool>,
    pub(super) role: Role,
    pub(super) eviction_policy: Option<String>,
    /// Whether the node has an append-only file or a connected replica.
    pub(super) is_durable: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// A primary, or a node that does not state its role.
    Primary,
    Replica,
    /// A replica that has lost its primary, and so may be about to take its place.
    OrphanedReplica,
}

impl NodeInfo {
    pub(super) async fn read(connection: &mut MultiplexedConnection) -> RedisResult<Self> {
        let info = match redis::cmd("INFO").query_async(connection).await {
            Ok(info) => info,
            // The command is renamed or turned off.
            Err(error) if error.code() == Some("ERR") => InfoDict::new(""),
            Err(error) => return Err(error),
        };
        let text = |name| info.get::<String>(name);
        let is_set = |name| info.get::<u64>(name).map(|number| number > 0);
        let role = match (
            text("role").as_deref(),
            text("master_link_status").as_deref(),
        ) {
            (Some("slave" | "replica"), Some("down")) => Role::OrphanedReplica,
            (Some("slave" | "replica"), _) => Role::Replica,
            _ => Role::Primary,
        };
        let is_durable = match (is_set("aof_enabled"), is_set("connected_slaves")) {
            (Some(true), _) | (_, Some(true)) => Some(true),
            (Some(false), Some(false)) => Some(false),
            _ => None,
        };
        Ok(Self {
            run_id: text("run_id"),
            is_cluster: is_set("cluster_enabled"),
            role,
            eviction_policy: text("maxmemory_policy"),
            is_durable,
        })
    }
}

/// Asks for the eviction policy with `CONFIG`, which many services and ACLs refuse.
pub(super) async fn configured_eviction_policy(
    connection: &mut MultiplexedConnection,
) -> Option<String> {
    let mut command = redis::cmd("CONFIG");
    command.arg("GET").arg("maxmemory-policy");
    let mut name_and_value: Vec<String> = command.query_async(connection).await.ok()?;
    name_and_value.pop()
}
