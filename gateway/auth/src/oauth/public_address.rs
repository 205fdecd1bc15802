//! Keeping requests to URLs that others choose away from the gateway's own network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use url::{Host, Url};

/// Whether an address is one of the public internet's. The standard library's `is_global` is not
/// stable, so the ranges are those of IANA's registries of special addresses.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    // These are "this network", carriers' NAT, protocol assignments, benchmarking, and all from
    // multicast up.
    let is_reserved = matches!(
        address.octets(),
        [0, ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..] | [224..=255, ..]
    );
    !(is_reserved
        || address.is_private()
        || address.is_loopback()
        || address.is_link_local()
        || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 leads to the IPv4 address in the last 32 bits.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public_v4(Ipv4Addr::from(address.to_bits() as u32)),
        // Teredo and 6to4 also hold an IPv4 address, and the last range is for documentation.
        [0x2001, 0..=0x1ff, ..] | [0x2002, ..] | [0x2001, 0xdb8, ..] => false,
        [0x2000..=0x3ffe, ..] => true,
        _ => false,
    }
}

/// Returns the addresses of the URL's host, which must all be public. The request must then use
/// just these, or a second look-up could give others.
///
/// Behind a proxy a name need not resolve here. The list is then empty.
pub(super) async fn resolve(url: &Url, is_proxied: bool) -> Result<Vec<SocketAddr>, String> {
    let addresses = match url.host() {
        Some(Host::Ipv4(address)) => vec![SocketAddr::from((address, 0))],
        Some(Host::Ipv6(address)) => vec![SocketAddr::from((address, 0))],
        Some(Host::Domain(name)) => match tokio::net::lookup_host((name, 0)).await {
            Ok(addresses) => addresses.collect(),
            Err(_) if is_proxied => Vec::new(),
            Err(error) => return Err(format!("its host cannot be resolved: {error}")),
        },
        None => return Err("it has no host".into()),
    };
    if addresses.iter().all(|address| is_public(address.ip())) {
        Ok(addresses)
    } else {
        Err("its host has a private address".into())
    }
}
