//! An entry that has expired counts as absent.

use std::time::Duration;

use mcp_pep_state::store::{self, Action, NEVER};

use crate::support::{Instance, PAST, put};

#[tokio::test]
async fn an_expired_entry_is_neither_read_nor_counted() {
    let instance = Instance::start().await;
    let entries = [
        put("1", PAST).at("space", "expired"),
        put("2", NEVER).at("space", "live"),
    ];
    instance.commit(entries).await.unwrap();

    assert_eq!(instance.get("space", "expired").await, None);
    let listed = instance.store.list("space").await.unwrap();
    assert_eq!(Vec::from_iter(listed.keys()), ["live"]);
    let conditions = [
        Action::Expect(None).at("space", "expired"),
        Action::ExpectRoom(2).at("space", "new"),
        Action::ExpectRoom(1).at("space", "expired"),
    ];
    assert_eq!(instance.commit(conditions).await, Err(2));
}

#[tokio::test]
async fn keep_replaces_only_an_entry_that_expires_sooner() {
    let instance = Instance::start().await;
    for (value, expires, expected) in [
        ("first", NEVER - 1, "first"),
        ("sooner", NEVER - 2, "first"),
        ("equal", NEVER - 1, "first"),
        ("later", NEVER, "later"),
    ] {
        let keep = Action::Keep {
            value: value.to_owned(),
            expires,
        };
        instance.commit([keep.at("space", "key")]).await.unwrap();
        assert_eq!(instance.get("space", "key").await.unwrap(), expected);
    }
}

#[test]
fn a_huge_lifetime_ends_at_never() {
    assert_eq!(store::after(Duration::MAX), NEVER);
    assert_eq!(store::after(Duration::from_millis(i64::MAX as u64)), NEVER);
}
