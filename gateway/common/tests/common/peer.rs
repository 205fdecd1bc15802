//! The state of a client's connection.

use std::sync::Arc;
use std::time::Duration;

use mcp_pep_common::net::{OpenRequest, Peer};

fn peer() -> Arc<Peer> {
    Peer::new("[::ffff:127.0.0.1]:4000".parse().unwrap())
}

#[test]
fn a_mapped_address_is_shown_as_ipv4() {
    assert_eq!(peer().address, "127.0.0.1");
}

#[test]
fn a_request_is_open_until_its_guard_is_dropped() {
    let peer = peer();
    let first = OpenRequest::new(peer.clone());
    let second = OpenRequest::new(peer.clone());
    assert!(!peer.has_been_answered());
    drop(first);
    assert!(peer.has_been_answered());
    assert!(peer.has_open_request());
    drop(second);
    assert!(!peer.has_open_request());
}

#[test]
fn a_caller_whose_tag_is_zero_still_counts_as_a_caller() {
    let peer = peer();
    assert_eq!(peer.caller(), None);
    peer.note_caller(0);
    assert!(peer.caller().is_some());
}

#[tokio::test]
async fn a_connection_is_not_idle_before_its_open_requests_deadline() {
    let peer = peer();
    let request = OpenRequest::new(peer.clone());
    peer.extend_deadline(peer.connected + Duration::from_secs(3600));
    let tick = Duration::from_millis(1);
    let idle = tokio::time::timeout(tick * 20, peer.until_idle(tick, tick)).await;
    assert!(idle.is_err());

    drop(request);
    let idle = tokio::time::timeout(Duration::from_secs(60), peer.until_idle(tick, tick)).await;
    assert!(idle.is_ok());
}
