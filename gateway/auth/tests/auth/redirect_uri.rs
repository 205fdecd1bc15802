use mcp_pep_auth::redirect_uri::{is_loopback_redirect, same_redirect_uri};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use url::Url;

use crate::support::seeded;

const LOOPBACK_HOSTS: &[&str] = &["localhost", "127.0.0.1", "[::1]"];
/// The choices for each part of a URI, in order.
const PARTS: [&[&str]; 6] = [
    &["http://", "https://", "app://"],
    &["", "user@", "localhost@"],
    &[
        "localhost",
        "127.0.0.1",
        "[::1]",
        "client.test",
        "localhost.client.test",
        "127.0.0.1.client.test",
    ],
    &["", ":80", ":3000"],
    &[
        "/",
        "/callback",
        "/callback/",
        "/Callback",
        "/callback?next=1",
    ],
    &["", "#fragment"],
];
const PORT: usize = 3;

fn any_parts() -> impl Strategy<Value = [&'static str; 6]> {
    PARTS.map(select)
}

fn is_loopback([scheme, user, host, _, _, fragment]: [&str; 6]) -> bool {
    scheme != "app://" && user.is_empty() && LOOPBACK_HOSTS.contains(&host) && fragment.is_empty()
}

proptest! {
    #![proptest_config(seeded(2048))]

    #[test]
    fn only_a_plain_web_address_on_a_loopback_host_is_loopback(parts in any_parts()) {
        let uri = Url::parse(&parts.concat()).unwrap();
        prop_assert_eq!(is_loopback_redirect(&uri), is_loopback(parts));
    }

    #[test]
    fn only_the_port_may_differ_and_only_on_loopback(
        registered in any_parts(),
        changed in 0..PARTS.len(),
        choice: Index,
    ) {
        let mut requested = registered;
        requested[changed] = *choice.get(PARTS[changed]);
        let expected = requested == registered || (changed == PORT && is_loopback(registered));
        prop_assert_eq!(same_redirect_uri(&registered.concat(), &requested.concat()), expected);
    }
}
