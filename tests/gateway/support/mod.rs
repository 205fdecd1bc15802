//! Helpers that more than one suite uses. A suite imports from here, and never from another suite.

mod account_service;
mod assertions;
mod audit_trail;
mod authority;
mod both_stores;
mod browser;
mod client;
mod commands;
mod connecting;
mod deployment;
mod encoding;
mod env;
mod fixtures;
mod issuer;
mod keys;
mod metrics;
mod oauth;
mod oauth_client;
mod openid_provider;
mod otlp_collector;
mod pins;
mod process;
mod raw_connection;
mod redis_server;
mod results;
mod scripted_server;
mod sign_in;
mod store_fixtures;
mod upstream;

use std::time::Duration;

pub use account_service::*;
pub use assertions::*;
pub use audit_trail::*;
pub use authority::*;
pub(crate) use both_stores::on_both_stores;
pub use browser::*;
pub use client::*;
pub use commands::*;
pub use connecting::*;
pub use deployment::*;
pub use encoding::*;
pub use env::*;
pub use fixtures::*;
pub use issuer::*;
pub use keys::*;
pub use metrics::*;
pub use oauth::*;
pub use oauth_client::*;
pub use openid_provider::*;
pub use otlp_collector::*;
pub use pins::*;
pub use process::*;
pub use raw_connection::*;
pub use redis_server::*;
pub use results::*;
pub use scripted_server::*;
pub use sign_in::*;
pub use store_fixtures::*;
pub use upstream::*;

/// The limit on every wait. It exists only so that a failing test ends: no test depends on how long
/// something takes.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Polls `probe` until it returns a value. Panics after `TIMEOUT`.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let polling = async {
        loop {
            if let Some(found) = probe().await {
                return found;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(TIMEOUT, polling)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}
