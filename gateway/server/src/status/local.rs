//! The status as a command finds it by itself, when no gateway can be asked.

use std::io::ErrorKind;
use std::path::Path;

use futures_util::future::join_all;
use mcp_pep_auth::issuer::{KeyFetchMetrics, KeySet};
use mcp_pep_auth::keys::KeysError;
use mcp_pep_common::health::ServerHealth;
use mcp_pep_state::store::SQLITE_FILE;
use rustix::fs::{Access, access};

use super::{PartState, PartStatus};
use crate::config::Config;
use crate::inspect::probe_servers;
use crate::store_access::{StoreAccessError, open_store};

/// Tries each server and issuer, the store and the trail. What a store would keep in `state_dir`
/// goes into the folder `scratch`.
pub async fn local_status(config: &Config, scratch: &Path) -> Result<Vec<PartStatus>, KeysError> {
    let (reachabilities, issuers, store) = tokio::join!(
        probe_servers(config),
        issuer_statuses(config),
        store_status(config, scratch)
    );
    let mut parts = Vec::new();
    for (server, reachability) in config.servers.iter().zip(reachabilities?) {
        let health = ServerHealth {
            reachability,
            changed_definitions: server.policy().pins().map(|_| 0),
            ..ServerHealth::default()
        };
        parts.push(PartStatus::of_server(&server.backend, &health, false));
    }
    for team in &config.teams.broken {
        let detail = "its team's file does not load; `mcp-pep check` says why";
        parts.push(PartStatus::new(
            "server",
            &team.name,
            PartState::Fault,
            detail,
        ));
    }
    parts.extend(issuers);
    parts.push(store);
    parts.push(path_status("trail", "", &config.storage().audit_dir()));
    Ok(parts)
}

async fn issuer_statuses(config: &Config) -> Vec<PartStatus> {
    let statuses = config.issuers.iter().map(async |issuer| {
        let keys = KeySet::start(issuer.clone(), None, KeyFetchMetrics::default());
        keys.refetch().await;
        PartStatus::of_issuer(&keys)
    });
    join_all(statuses).await
}

async fn store_status(config: &Config, scratch: &Path) -> PartStatus {
    if config.startup.store.is_none() {
        let file = config.storage().state_dir.join(SQLITE_FILE);
        return path_status("store", "sqlite", &file);
    }
    match probe_store(config, scratch).await {
        Ok(()) => PartStatus::new("store", "redis", PartState::Ok, "it answers"),
        Err(cause) => {
            let detail = format!("it does not answer: {cause}");
            PartStatus::new("store", "redis", PartState::Fault, detail)
        }
    }
}

async fn probe_store(config: &Config, scratch: &Path) -> Result<(), StoreAccessError> {
    let store = open_store(config, scratch).await?;
    store.get("status", "any").await?;
    Ok(())
}

fn path_status(part: &str, name: &str, path: &Path) -> PartStatus {
    let shown = path.display();
    let (state, detail) = match access(path, Access::READ_OK | Access::WRITE_OK) {
        Ok(()) => (PartState::Ok, format!("{shown} is writable")),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            (PartState::Unknown, format!("{shown} does not exist yet"))
        }
        Err(error) => (
            PartState::Fault,
            format!("this user cannot write {shown}: {error}"),
        ),
    };
    PartStatus::new(part, name, state, detail)
}
