//! The nodes of a Redis cluster. All of the gateway's keys are in one slot, so it talks only to
//! that slot's primary, and asks the other nodes where that is.

use std::net::IpAddr;

use redis::aio::MultiplexedConnection;
use url::Url;

use super::address::Address;

/// How many nodes are remembered for the time when the primary dies.
const MAX_PEERS: usize = 6;

/// A line of `CLUSTER NODES`, which reads `id host:port@bus[,hostname] flags primary ...`.
#[derive(Default)]
pub(crate) struct ClusterNode {
    /// An IP address, or on some managed services a name.
    host: String,
    port: u16,
    hostname: Option<String>,
    /// The id of the node's primary, or its own if it is one.
    shard: String,
    /// Whether this is the node that was asked.
    is_myself: bool,
}

impl ClusterNode {
    /// Asks a node for its cluster's nodes. There are none if it does not say.
    pub(super) async fn list(connection: &mut MultiplexedConnection) -> Vec<Self> {
        let mut command = redis::cmd("CLUSTER");
        let text = command.arg("NODES").query_async::<String>(connection).await;
        Self::parse_list(&text.unwrap_or_default())
    }

    pub(crate) fn parse_list(text: &str) -> Vec<Self> {
        text.lines().filter_map(Self::parse).collect()
    }

    fn parse(line: &str) -> Option<Self> {
        let fields: Vec<_> = line.split(' ').collect();
        let [id, address, flags, primary, ..] = fields[..] else {
            return None;
        };
        let hostname = address.split(',').nth(1);
        let endpoint = address.split(['@', ',']).next()?;
        let shard = if primary == "-" { id } else { primary };
        Some(Self {
            hostname: hostname.filter(|name| !name.is_empty()).map(str::to_owned),
            shard: shard.to_owned(),
            is_myself: flags.contains("myself"),
            ..Self::at(endpoint)?
        })
    }

    /// The node at `host:port`, of which nothing else is known.
    fn at(endpoint: &str) -> Option<Self> {
        let (host, port) = endpoint.rsplit_once(':')?;
        Some(Self {
            host: host.trim_matches(['[', ']']).to_owned(),
            port: port.parse().ok()?,
            ..Self::default()
        })
    }

    /// The ways to reach this node, with the scheme and the credentials of `seed`.
    fn addresses(&self, seed: &Url) -> Vec<Address> {
        let seed_host = seed.host_str().unwrap_or_default();
        // An empty host stands for the one that was asked.
        let host = if self.host.is_empty() {
            seed_host
        } else {
            &self.host
        };
        let mut hosts = vec![(host, None)];
        if let Some(name) = &self.hostname {
            hosts.push((name, None));
        }
        // A certificate often has no IP address. It then has the node's name, or the cluster's.
        if matches!(seed.scheme(), "rediss" | "valkeys")
            && let Ok(ip) = host.parse::<IpAddr>()
        {
            hosts.push((self.hostname.as_deref().unwrap_or(seed_host), Some(ip)));
        }
        let mut addresses = Vec::new();
        for (host, ip) in hosts {
            if let Some(url) = with_host(seed, host, self.port) {
                let url = url.into();
                addresses.push(Address { url, ip });
            }
        }
        addresses
    }
}

/// The addresses of the node at `endpoint`, which a `MOVED` answer has named.
pub(crate) fn redirect_addresses(
    nodes: &[ClusterNode],
    endpoint: &str,
    seed: &str,
) -> Vec<Address> {
    let (Some(target), Ok(seed)) = (ClusterNode::at(endpoint), Url::parse(seed)) else {
        return Vec::new();
    };
    let listed = nodes.iter().find(|node| {
        let has_name = node.hostname.as_ref() == Some(&target.host);
        node.port == target.port && (node.host == target.host || has_name)
    });
    listed.unwrap_or(&target).addresses(&seed)
}

/// The addresses of a few of a primary's `nodes`. Its own replicas come first.
pub(crate) fn peer_addresses(mut nodes: Vec<ClusterNode>, seed: &str) -> Vec<Address> {
    let Ok(seed) = Url::parse(seed) else {
        return Vec::new();
    };
    let myself = nodes.iter().find(|node| node.is_myself);
    let own_shard = myself.map(|node| node.shard.clone()).unwrap_or_default();
    nodes.sort_by_key(|node| node.shard != own_shard);
    nodes.truncate(MAX_PEERS);
    nodes
        .iter()
        .flat_map(|node| node.addresses(&seed))
        .collect()
}

fn with_host(seed: &Url, host: &str, port: u16) -> Option<Url> {
    let mut url = seed.clone();
    match host.parse() {
        Ok(ip) => url.set_ip_host(ip).ok()?,
        Err(_) => url.set_host(Some(host)).ok()?,
    }
    url.set_port(Some(port)).ok()?;
    Some(url)
}
