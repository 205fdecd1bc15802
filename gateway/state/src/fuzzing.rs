//! The private parsers of what a store sends, as `tests/fuzz` calls them.

use crate::blocks::{Blocked, subjects_in};
use crate::store::{ClusterNode, peer_addresses, redirect_addresses};

/// Returns the URLs that the text of `CLUSTER NODES`, and a `MOVED` to `endpoint`, lead to.
pub fn node_urls(nodes: &str, endpoint: &str, seed: &str) -> Vec<String> {
    let nodes = ClusterNode::parse_list(nodes);
    let mut addresses = redirect_addresses(&nodes, endpoint, seed);
    addresses.extend(peer_addresses(nodes, seed));
    addresses.into_iter().map(|address| address.url).collect()
}

/// Returns who stays blocked by a damaged entry.
pub fn blocked_by_damaged_entry(key: &str, value: &str) -> Vec<Blocked> {
    subjects_in([key, value])
}
