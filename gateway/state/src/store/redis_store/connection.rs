//! Connecting and reconnecting to Redis, and refusing one whose settings would lose data.

use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, SlotAddr};
use redis::{
    AsyncConnectionConfig, Client, ErrorKind, FromRedisValue, InfoDict, RedisError, RedisResult,
};

use super::RedisConfig;
use crate::store::time::TIMEOUT;

const RECONNECT_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(super) enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ConnectError {
    /// Redis did not answer, and may do so later.
    #[error("{0}")]
    Unreachable(RedisError),
    /// An operator must change the settings of Redis or of the gateway.
    #[error("{0}")]
    Misconfigured(String),
}

impl From<RedisError> for ConnectError {
    fn from(error: RedisError) -> Self {
        let has_bad_settings = matches!(
            error.kind(),
            ErrorKind::AuthenticationFailed | ErrorKind::InvalidClientConfig
        );
        let lacks_permission = matches!(error.code(), Some("NOAUTH" | "NOPERM"));
        if has_bad_settings || lacks_permission {
            Self::Misconfigured(error.to_string())
        } else {
            Self::Unreachable(error)
        }
    }
}

/// A new connection whose settings have not been checked yet.
struct Connected {
    connection: Connection,
    /// The `INFO` of the node that has the gateway's keys.
    info: InfoDict,
    /// The URLs of the cluster's nodes, if it is a cluster.
    peers: Vec<String>,
}

/// Puts a new connection in `current` whenever it has none, until the store is dropped.
pub(super) async fn reconnect_loop(
    current: Weak<ArcSwapOption<Connection>>,
    config: RedisConfig,
    mut peers: Vec<String>,
) {
    let mut logged_cause = String::new();
    while let Some(current) = current.upgrade() {
        if current.load().is_none() {
            match connect(&config, &mut peers).await {
                Ok(connection) => {
                    current.store(Some(Arc::new(connection)));
                    logged_cause.clear();
                    tracing::info!("the store is connected");
                }
                Err(error) => {
                    let cause = error.to_string();
                    if cause != logged_cause {
                        tracing::error!(
                            cause,
                            "the store cannot be used; calls that need it are refused"
                        );
                        logged_cause = cause;
                    }
                }
            }
        }
        drop(current);
        tokio::time::sleep(RECONNECT_INTERVAL).await;
    }
}

/// Connects, and checks Redis's settings. `peers` are the URLs of a cluster's nodes as last seen,
/// for when the configured one has died.
pub(super) async fn connect(
    config: &RedisConfig,
    peers: &mut Vec<String>,
) -> Result<Connection, ConnectError> {
    let connected = connect_to_any_node(config, peers).await?;
    *peers = connected.peers;
    check_settings(&connected.info, config).map_err(ConnectError::Misconfigured)?;
    Ok(connected.connection)
}

/// Tries the configured node, and then each peer. The error is the configured node's.
async fn connect_to_any_node(config: &RedisConfig, peers: &[String]) -> RedisResult<Connected> {
    let error = match connect_to_node(config, &config.url).await {
        Ok(connected) => return Ok(connected),
        Err(error) => error,
    };
    for peer in peers {
        if let Ok(connected) = connect_to_node(config, peer).await {
            return Ok(connected);
        }
    }
    Err(error)
}

/// Connects to one node, and through it to the whole cluster if it is part of one.
async fn connect_to_node(config: &RedisConfig, url: &str) -> RedisResult<Connected> {
    let client = match config.certificates() {
        Some(certificates) => Client::build_with_tls(url, certificates)?,
        None => Client::open(url)?,
    };
    let timeouts = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(TIMEOUT))
        .set_response_timeout(Some(TIMEOUT / 2));
    let mut node = client
        .get_multiplexed_async_connection_with_config(&timeouts)
        .await?;
    let info: InfoDict = redis::cmd("INFO").query_async(&mut node).await?;
    if info.get("cluster_enabled") == Some(1_u8) {
        return connect_to_cluster(config, url, node).await;
    }
    Ok(Connected {
        connection: Connection::Single(node),
        info,
        peers: Vec::new(),
    })
}

/// Connects to the cluster that the node at `url` is part of.
async fn connect_to_cluster(
    config: &RedisConfig,
    url: &str,
    mut node: MultiplexedConnection,
) -> RedisResult<Connected> {
    let mut builder = ClusterClient::builder([url])
        .retries(0)
        .connection_timeout(TIMEOUT)
        .response_timeout(TIMEOUT / 2);
    if let Some(certificates) = config.certificates() {
        builder = builder.certs(certificates);
    }
    let mut cluster = builder.build()?.get_async_connection().await?;

    let nodes: String = redis::cmd("CLUSTER")
        .arg("NODES")
        .query_async(&mut node)
        .await?;
    let peers = nodes.lines().filter_map(|line| node_url(line, url));

    let route = Route::with_key(&config.prefix, SlotAddr::Master);
    let slot_owner = RoutingInfo::SingleNode(SingleNodeRoutingInfo::SpecificNode(route));
    let info = cluster
        .route_command(redis::cmd("INFO"), slot_owner)
        .await?;
    Ok(Connected {
        connection: Connection::Cluster(cluster),
        info: InfoDict::from_redis_value(info)?,
        peers: peers.collect(),
    })
}

/// The URL of the node in a line of `CLUSTER NODES`, which reads `id ip:port@bus ...`. The scheme
/// and the credentials are those of `seed_url`.
fn node_url(line: &str, seed_url: &str) -> Option<String> {
    let address = line.split([' ', '@']).nth(1)?;
    let (ip, port) = address.rsplit_once(':')?;
    let mut url = url::Url::parse(seed_url).ok()?;
    url.set_ip_host(ip.parse().ok()?).ok()?;
    url.set_port(port.parse().ok()).ok()?;
    Some(url.into())
}

/// Fails, with the reason and the remedy, if this Redis cannot be written to or could lose keys.
fn check_settings(info: &InfoDict, config: &RedisConfig) -> Result<(), String> {
    if info.get::<String>("role").as_deref() == Some("slave") {
        return Err("it is a read-only replica; name the primary".into());
    }
    if let Some(policy) = info.get::<String>("maxmemory_policy")
        && policy != "noeviction"
    {
        return Err(format!(
            "its maxmemory-policy is {policy}, and an evicted key would refill a budget; set it to noeviction"
        ));
    }
    let has_append_only_file = info.get::<u64>("aof_enabled").unwrap_or(0) > 0;
    let has_replica = info.get::<u64>("connected_slaves").unwrap_or(0) > 0;
    if !has_append_only_file && !has_replica && !config.volatile {
        let remedy = "set `appendonly yes` or add a replica; to accept the loss, write `store: { url: ..., volatile: true }`";
        return Err(format!(
            "a restart would make it forget budgets and blocks; {remedy}"
        ));
    }
    Ok(())
}
