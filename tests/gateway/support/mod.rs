//! What the tests share: an issuer, a scripted upstream, the gateway's process, and a plain client.

mod authority;
mod both_stores;
mod client;
mod env;
mod fixtures;
mod issuer;
mod process;
mod upstream;

use std::time::Duration;

pub use authority::*;
pub(crate) use both_stores::on_both_stores;
pub use client::*;
pub use env::*;
pub use fixtures::*;
pub use issuer::*;
pub use process::*;
pub use upstream::*;

/// Only there so that a failing test ends. No test depends on how long something takes.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Asks until `probe` has something.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let asking = async {
        loop {
            if let Some(found) = probe().await {
                return found;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(TIMEOUT, asking)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// `base` with the members of `changes` set; a null removes one.
pub fn merged(mut base: serde_json::Value, changes: &serde_json::Value) -> serde_json::Value {
    let members = base.as_object_mut().unwrap();
    for (key, value) in changes.as_object().unwrap() {
        match value {
            serde_json::Value::Null => members.remove(key),
            _ => members.insert(key.clone(), value.clone()),
        };
    }
    base
}
