//! Finding the primary that has the gateway's keys, and connecting to it.

use std::sync::Arc;

use redis::aio::MultiplexedConnection;
use redis::{AsyncCommands, ErrorKind, RedisError};
use tokio::task::JoinSet;

use super::RedisConfig;
use super::address::Address;
use super::cluster::{ClusterNode, redirect_addresses};
use super::entries::space_keys;
use super::info::{NodeInfo, Role};
use crate::store::{META, Store};

#[derive(Debug, thiserror::Error)]
pub(super) enum ConnectError {
    /// Redis did not answer, and may do so later.
    #[error("{0}")]
    Unreachable(RedisError),
    #[error("it is a read-only replica; unless a failover is under way, name the primary")]
    Replica(Role),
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

/// A new connection to a primary, whose settings have not been checked yet.
pub(super) struct Primary {
    pub(super) connection: MultiplexedConnection,
    pub(super) info: NodeInfo,
    /// Whether the node has a store's mark, and so has been used by a gateway.
    pub(super) has_mark: bool,
}

/// Asks the configured node and a cluster's `peers` all at once, so that a node that does not
/// answer delays none of the others. The error is the configured node's.
pub(super) async fn find_primary(
    config: &Arc<RedisConfig>,
    peers: &[Address],
) -> Result<Primary, ConnectError> {
    let configured = connect_through(config.clone(), Address::configured(config));
    let others = peers
        .iter()
        .map(|peer| connect_through(config.clone(), peer.clone()));
    first_success(configured, others).await
}

/// Connects to the node at `address`, or to the node of its cluster to which it redirects.
async fn connect_through(
    config: Arc<RedisConfig>,
    address: Address,
) -> Result<Primary, ConnectError> {
    let mut connection = address.connect(&config).await?;
    let error = match inspect(&config, connection.clone()).await {
        Err(ConnectError::Unreachable(error)) => error,
        outcome => return outcome,
    };
    let Some((endpoint, _slot)) = error.redirect_node() else {
        return Err(error.into());
    };
    let nodes = ClusterNode::list(&mut connection).await;
    let addresses = redirect_addresses(&nodes, endpoint, &config.url);
    let mut attempts = addresses
        .into_iter()
        .map(|address| connect_to(config.clone(), address));
    match attempts.next() {
        Some(first) => first_success(first, attempts).await,
        None => Err(error.into()),
    }
}

async fn connect_to(config: Arc<RedisConfig>, address: Address) -> Result<Primary, ConnectError> {
    inspect(&config, address.connect(&config).await?).await
}

/// Fails unless the node is a primary that serves the gateway's keys.
async fn inspect(
    config: &RedisConfig,
    mut connection: MultiplexedConnection,
) -> Result<Primary, ConnectError> {
    let info = NodeInfo::read(&mut connection).await?;
    let [meta_values, _] = space_keys(&config.key_prefix(), META);
    // This comes before the role, since a cluster's replica answers it with its primary's address.
    let has_mark = connection.hexists(meta_values, Store::MARK_KEY).await?;
    if info.role != Role::Primary {
        return Err(ConnectError::Replica(info.role));
    }
    Ok(Primary {
        connection,
        info,
        has_mark,
    })
}

/// Makes all of the attempts at once. If each of them fails, the error is that of `first`.
async fn first_success<F>(
    first: F,
    others: impl Iterator<Item = F>,
) -> Result<Primary, ConnectError>
where
    F: Future<Output = Result<Primary, ConnectError>> + Send + 'static,
{
    let mut others: JoinSet<_> = others.collect();
    let another = async {
        while let Some(outcome) = others.join_next().await {
            if let Ok(Ok(primary)) = outcome {
                return Some(primary);
            }
        }
        None
    };
    tokio::pin!(first, another);
    tokio::select! {
        outcome = &mut first => match outcome {
            Ok(primary) => Ok(primary),
            Err(error) => another.await.ok_or(error),
        },
        found = &mut another => match found {
            Some(primary) => Ok(primary),
            None => first.await,
        },
    }
}
