//! Where a Redis node is, and opening a connection to it.

use std::net::{IpAddr, SocketAddr};

use redis::aio::MultiplexedConnection;
use redis::io::AsyncDNSResolver;
use redis::{AsyncConnectionConfig, Client, RedisFuture, RedisResult};

use super::RedisConfig;
use crate::store::time::TIMEOUT;

#[derive(Clone)]
pub(crate) struct Address {
    /// The node's URL. Under TLS, the node's certificate must be for its host.
    pub(crate) url: String,
    /// The IP address to connect to, in place of those that the host resolves to.
    pub(super) ip: Option<IpAddr>,
}

impl Address {
    pub(super) fn configured(config: &RedisConfig) -> Self {
        Self {
            url: config.url.clone(),
            ip: None,
        }
    }

    pub(super) async fn connect(&self, config: &RedisConfig) -> RedisResult<MultiplexedConnection> {
        let client = match config.certificates() {
            Some(certificates) => Client::build_with_tls(self.url.as_str(), certificates)?,
            None => Client::open(self.url.as_str())?,
        };
        let mut options = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT / 2));
        if let Some(ip) = self.ip {
            options = options.set_dns_resolver(FixedResolver(ip));
        }
        client
            .get_multiplexed_async_connection_with_config(&options)
            .await
    }
}

/// Resolves every name to one IP address.
struct FixedResolver(IpAddr);

impl AsyncDNSResolver for FixedResolver {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _host: &'b str,
        port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        let addresses: Box<dyn Iterator<Item = _> + Send> =
            Box::new(std::iter::once(SocketAddr::new(self.0, port)));
        Box::pin(std::future::ready(Ok(addresses)))
    }
}
