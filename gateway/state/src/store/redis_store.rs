//! A store that replicas share: Redis or Valkey, alone or as a cluster. Each operation is one script.

use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo};
use redis::{
    AsyncConnectionConfig, Client, FromRedisValue, InfoDict, RedisResult, Script, ScriptInvocation,
    TlsCertificates,
};

use super::{
    Action, Applied, Mode, PAGE_SIZE, Page, Step, TIMEOUT, encode_amount, now, with_timeout,
};
use crate::error::StoreError;

const RECONNECT_INTERVAL: Duration = Duration::from_millis(250);
static STEPS_SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("steps.lua")));
static RATE_SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("rate.lua")));

#[derive(Clone, PartialEq, Eq)]
pub struct RedisConfig {
    pub url: String,
    pub prefix: String,
    /// The operator accepts a store that forgets when it restarts.
    pub volatile: bool,
    /// PEM texts.
    pub authority: Option<Vec<u8>>,
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

pub struct Bucket {
    pub name: String,
    pub interval: Duration,
    pub burst: u32,
    pub group: Option<BucketGroup>,
}

/// The buckets that one caller has drawn on. One more than `max_buckets` counts as empty.
pub struct BucketGroup {
    pub name: String,
    pub max_buckets: usize,
}

#[derive(Clone)]
enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

enum ConnectError {
    Unreachable(redis::RedisError),
    Misconfigured(String),
}

pub struct Redis {
    /// Names the format, and keeps all keys in one slot of a cluster, as a script needs.
    prefix: String,
    connection: Arc<ArcSwapOption<Connection>>,
}

impl Redis {
    pub(super) async fn open(config: RedisConfig) -> Result<Self, String> {
        let mut peers = Vec::new();
        let first = match connect(&config, &mut peers).await {
            Err(ConnectError::Misconfigured(reason)) => {
                return Err(format!("the store cannot be used: {reason}"));
            }
            connected => connected.ok(),
        };
        let shared = Self {
            prefix: format!("{{{}}}:1:", config.prefix),
            connection: Arc::new(ArcSwapOption::from_pointee(first)),
        };
        tokio::spawn(reconnect_loop(
            Arc::downgrade(&shared.connection),
            config,
            peers,
        ));
        Ok(shared)
    }

    async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T, StoreError> {
        let connection = self.connection.load_full().ok_or(StoreError::Unavailable)?;
        let result = match Connection::clone(&connection) {
            Connection::Single(mut single) => script.invoke_async(&mut single).await,
            Connection::Cluster(mut cluster) => script.invoke_async(&mut cluster).await,
        };
        // Nothing is repeated, since the script may have run. The next connection is checked anew.
        let drop_connection = |error: &redis::RedisError| {
            if self
                .connection
                .compare_and_swap(&connection, None)
                .is_some()
            {
                tracing::warn!(%error, "the store failed");
            }
        };
        result
            .inspect_err(drop_connection)
            .map_err(|_| StoreError::Timeout)
    }

    fn space(&self, name: &str) -> [String; 2] {
        ["values", "expiries"].map(|part| format!("{}{name}:{part}", self.prefix))
    }

    pub(super) async fn apply(&self, steps: &[Step], mode: Mode) -> Result<Applied, StoreError> {
        let mut script = STEPS_SCRIPT.prepare_invoke();
        script.arg(now()).arg(if mode == Mode::Commit {
            "commit"
        } else {
            "try"
        });
        for Step { space, key, action } in steps {
            let none = String::new;
            let (name, value, limit, expires) = match action.clone() {
                Action::Expect(None) => ("absent", none(), none(), 0),
                Action::Expect(Some(value)) => ("equal", value, none(), 0),
                Action::Fewer(max_entries) => ("fewer", none(), max_entries.to_string(), 0),
                Action::Put { value, expires } => ("put", value, none(), expires),
                Action::Keep { value, expires } => ("keep", value, none(), expires),
                Action::Delete => ("delete", none(), none(), 0),
                Action::Clear => ("clear", none(), none(), 0),
                Action::Spend {
                    amount,
                    max,
                    expires,
                } => ("spend", encode_amount(amount), encode_amount(max), expires),
                Action::Refund(amount) => ("refund", encode_amount(amount), none(), 0),
            };
            script
                .key(&self.space(space))
                .arg((name, key, value, limit, expires));
        }
        Ok(self
            .run::<usize>(&script)
            .await?
            .checked_sub(1)
            .map_or(Ok(()), Err))
    }

    pub(super) async fn get(&self, space: &str, key: &str) -> Result<Option<String>, StoreError> {
        self.run(
            STEPS_SCRIPT
                .key(&self.space(space))
                .arg(now())
                .arg("get")
                .arg(key),
        )
        .await
    }

    pub(super) async fn page(&self, space: &str, start: Option<&str>) -> Result<Page, StoreError> {
        // A cursor may come from a URL, and Redis answers a bad one with an error.
        let Ok(cursor) = start.map_or(Ok(0), str::parse::<u64>) else {
            return Ok(Page::default());
        };
        let mut script = STEPS_SCRIPT.key(&self.space(space));
        let (next, entries): (String, _) = self
            .run(script.arg(now()).arg("page").arg(cursor).arg(PAGE_SIZE))
            .await?;
        Ok(Page {
            entries,
            next: Some(next).filter(|next| next != "0"),
        })
    }

    /// Takes a call from every bucket. If one is empty, it takes none, and tells which and for how long.
    pub async fn take(&self, buckets: &[Bucket]) -> Result<Option<(usize, Duration)>, StoreError> {
        let mut script = RATE_SCRIPT.prepare_invoke();
        for Bucket {
            name,
            interval,
            burst,
            group,
        } in buckets
        {
            let (group, size) = group
                .as_ref()
                .map_or((name, 0), |group| (&group.name, group.max_buckets));
            script.key(&[name, group].map(|name| format!("{}rate:{name}", self.prefix)));
            script
                .arg(interval.as_secs_f64() * 1e6)
                .arg(burst)
                .arg(size);
        }
        let (empty, wait): (usize, u64) = with_timeout(self.run(&script)).await?;
        Ok(empty
            .checked_sub(1)
            .map(|index| (index, Duration::from_micros(wait))))
    }
}

async fn reconnect_loop(
    slot: Weak<ArcSwapOption<Connection>>,
    config: RedisConfig,
    mut peers: Vec<String>,
) {
    let mut logged_cause = String::new();
    while let Some(slot) = slot.upgrade() {
        if slot.load().is_none() {
            match connect(&config, &mut peers).await {
                Ok(connection) => {
                    slot.store(Some(Arc::new(connection)));
                    logged_cause.clear();
                    tracing::info!("the store is connected");
                }
                Err(error) => {
                    let cause = match error {
                        ConnectError::Unreachable(error) => error.to_string(),
                        ConnectError::Misconfigured(reason) => reason,
                    };
                    if std::mem::replace(&mut logged_cause, cause) != logged_cause {
                        tracing::error!(
                            cause = logged_cause,
                            "the store cannot be used; calls that need it are refused"
                        );
                    }
                }
            }
        }
        drop(slot);
        tokio::time::sleep(RECONNECT_INTERVAL).await;
    }
}

/// `peers` are the URLs of a cluster's nodes as last seen, for when the configured one has died.
async fn connect(
    config: &RedisConfig,
    peers: &mut Vec<String>,
) -> Result<Connection, ConnectError> {
    let mut result = connect_to_node(config, &config.url).await;
    for peer in peers.iter() {
        if let Err(error) = result {
            result = connect_to_node(config, peer).await.or(Err(error));
        }
    }
    let (connection, info);
    (connection, info, *peers) = result.map_err(|error| match (error.kind(), error.code()) {
        (redis::ErrorKind::AuthenticationFailed | redis::ErrorKind::InvalidClientConfig, _)
        | (_, Some("NOAUTH" | "NOPERM")) => ConnectError::Misconfigured(error.to_string()),
        _ => ConnectError::Unreachable(error),
    })?;
    if info
        .get::<String>("role")
        .is_some_and(|role| role == "slave")
    {
        return Err(ConnectError::Misconfigured(
            "it is a read-only replica; name the primary".into(),
        ));
    }
    let number = |name| info.get::<u64>(name).unwrap_or_default();
    let eviction = info
        .get::<String>("maxmemory_policy")
        .filter(|policy| policy != "noeviction");
    if let Some(policy) = eviction {
        return Err(ConnectError::Misconfigured(format!(
            "its maxmemory-policy is {policy}, and an evicted key would refill a budget; set it to noeviction"
        )));
    }
    if number("aof_enabled") == 0 && number("connected_slaves") == 0 && !config.volatile {
        let remedy = "set `appendonly yes` or add a replica; to accept the loss, write `store: { url: ..., volatile: true }`";
        return Err(ConnectError::Misconfigured(format!(
            "a restart would make it forget budgets and blocks; {remedy}"
        )));
    }
    Ok(connection)
}

/// Connects, and asks the node that will hold our keys about itself.
async fn connect_to_node(
    config: &RedisConfig,
    url: &str,
) -> RedisResult<(Connection, InfoDict, Vec<String>)> {
    let client_tls =
        config
            .identity
            .clone()
            .map(|(client_cert, client_key)| redis::ClientTlsConfig {
                client_cert,
                client_key,
            });
    let tls = Some(TlsCertificates {
        client_tls,
        root_cert: config.authority.clone(),
    })
    .filter(|tls| tls.root_cert.is_some() || tls.client_tls.is_some());
    let client = match tls.clone() {
        Some(tls) => Client::build_with_tls(url, tls)?,
        None => Client::open(url)?,
    };
    let timeouts = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(TIMEOUT))
        .set_response_timeout(Some(TIMEOUT / 2));
    let mut single = client
        .get_multiplexed_async_connection_with_config(&timeouts)
        .await?;
    let info: InfoDict = redis::cmd("INFO").query_async(&mut single).await?;
    if info.get("cluster_enabled") != Some(1_u8) {
        return Ok((Connection::Single(single), info, Vec::new()));
    }
    let builder = ClusterClient::builder([url])
        .retries(0)
        .connection_timeout(TIMEOUT)
        .response_timeout(TIMEOUT / 2);
    let mut cluster = tls
        .into_iter()
        .fold(builder, |builder, tls| builder.certs(tls))
        .build()?
        .get_async_connection()
        .await?;
    let nodes: String = redis::cmd("CLUSTER")
        .arg("NODES")
        .query_async(&mut single)
        .await?;
    let slot_owner = RoutingInfo::SingleNode(SingleNodeRoutingInfo::SpecificNode(Route::with_key(
        &config.prefix,
        redis::cluster_routing::SlotAddr::Master,
    )));
    let info = InfoDict::from_redis_value(
        cluster
            .route_command(redis::cmd("INFO"), slot_owner)
            .await?,
    )?;
    Ok((
        Connection::Cluster(cluster),
        info,
        nodes
            .lines()
            .filter_map(|node| node_url(node, url))
            .collect(),
    ))
}

/// `seed`, with the address in a line of `CLUSTER NODES`: `id ip:port@bus ...`.
fn node_url(node: &str, seed: &str) -> Option<String> {
    let (ip, port) = node.split([' ', '@']).nth(1)?.rsplit_once(':')?;
    let mut url = url::Url::parse(seed).ok()?;
    url.set_ip_host(ip.parse().ok()?)
        .and(url.set_port(port.parse().ok()))
        .ok()?;
    Some(url.into())
}
