//! Redirect URIs, audiences and proxies' URLs.

use mcp_pep_auth::outgoing::Proxy;
use mcp_pep_auth::redirect_uri::same_redirect_uri;
use mcp_pep_auth::token::same_audience;
use url::{Host, Position, Url};

pub fn check_comparisons(ours: &str, theirs: &str) {
    let is_same_audience = same_audience(ours, theirs);
    assert_eq!(is_same_audience, same_audience(theirs, ours));
    if is_same_audience {
        let simplified = |text: &str| text.trim_end_matches('/').to_ascii_lowercase();
        assert_eq!(simplified(ours), simplified(theirs));
    }

    // Two redirect URIs may differ only in the port, and only on loopback.
    if ours != theirs && same_redirect_uri(ours, theirs) {
        let ours = Url::parse(ours).unwrap();
        let theirs = Url::parse(theirs).unwrap();
        assert_eq!(ours[..Position::AfterHost], theirs[..Position::AfterHost]);
        assert_eq!(ours[Position::BeforePath..], theirs[Position::BeforePath..]);
        match theirs.host().unwrap() {
            Host::Domain(name) => assert_eq!(name, "localhost"),
            Host::Ipv4(address) => assert!(address.is_loopback()),
            Host::Ipv6(address) => assert!(address.is_loopback()),
        }
    }
}

/// A proxy's address is logged, so it must not keep the credentials.
pub fn check_proxy(text: &str) {
    if let Ok(proxy) = Proxy::parse(text) {
        let address = proxy.address();
        assert!(!address.as_str().contains('@'));
        assert_eq!(Proxy::parse(address.as_str()).unwrap().address(), address);
        proxy.authorization();
    }
}
