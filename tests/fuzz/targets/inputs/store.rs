//! What a store sends: a Redis cluster's nodes, and damaged blocks.

use mcp_pep_state::blocks::Blocked;
use mcp_pep_state::fuzzing::{blocked_by_damaged_entry, node_urls};
use url::Url;

/// A node chooses only a host and a port. It cannot turn off TLS, or change the credentials.
pub fn check_cluster_nodes(nodes: &str, endpoint: &str) {
    for text in node_urls(nodes, endpoint, "rediss://user:secret@seed.test:6379/0") {
        let url = Url::parse(&text).unwrap();
        assert_eq!(url.scheme(), "rediss");
        assert_eq!(url.username(), "user");
        assert_eq!(url.password(), Some("secret"));
        assert_eq!(url.path(), "/0");
        assert_eq!(url.query(), None);
        assert_eq!(url.fragment(), None);
    }
}

/// Whatever happens to an entry's value, whoever its key names stays blocked.
pub fn check_damaged_block(key: &str, value: &str) {
    let blocked = blocked_by_damaged_entry(key, value);
    if let Ok(subject) = serde_json::from_str::<Blocked>(key) {
        assert!(blocked.contains(&subject));
    }
}
