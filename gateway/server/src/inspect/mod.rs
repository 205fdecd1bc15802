//! Reaching servers while no gateway need be running, for `pin`, `init`, `add` and `status`.

mod error;
mod key_server;
mod user_secret;

use std::sync::Arc;

use futures_util::future::join_all;
use mcp_pep_auth::keys::{Keys, KeysError};
use mcp_pep_common::health::Reachability;
use mcp_pep_proxy::settings::UpstreamConfig;
use mcp_pep_proxy::{Backend, Catalog, SetupError};

use crate::command_variables::operator_token;
use crate::config::{Config, ServerConfig};
use crate::gateway::FileBudget;
pub use error::{InspectError, ServerFailure};
use key_server::publish_keys;
use user_secret::user_secret;

/// Reads the definitions that a server lists.
pub async fn inspect(config: &Config, server: &ServerConfig) -> Result<Catalog, InspectError> {
    let keys = load_keys(config)?;
    // A caller's token must never be sent to a server in place of a user's credential.
    let token = match server.backend.credential.of_user() {
        Some(credential) => user_secret(config, &keys, server, credential).await?,
        None => operator_token(),
    };
    let backend = backend_of(config, server, &keys)?;
    let transcript = backend.transcribe_next_process();
    let catalog = tokio::select! {
        biased;
        never = publish_keys(config, keys) => match never {},
        catalog = Catalog::read(&backend, token.as_deref()) => catalog,
    };
    let cause = match catalog {
        Ok(catalog) => return Ok(catalog),
        Err(cause) => cause,
    };
    // If no process was started, this ends the transcript.
    drop(backend);
    let printed = match transcript {
        Some(transcript) => transcript.lines().await,
        None => Vec::new(),
    };
    let is_confined =
        matches!(&server.backend.upstream, UpstreamConfig::Stdio(stdio) if stdio.is_confined);
    Err(InspectError::Server(ServerFailure {
        cause,
        printed,
        is_confined,
    }))
}

/// Checks the health of each server in `config.servers`, in that order. This does not publish the
/// keys, since it would then take the port from a gateway that is just starting.
pub(crate) async fn probe_servers(config: &Config) -> Result<Vec<Reachability>, KeysError> {
    let keys = load_keys(config)?;
    let probes = config.servers.iter().map(async |server| {
        if server.backend.health_interval.is_none() {
            return Reachability::Unknown;
        }
        match backend_of(config, server, &keys) {
            Ok(backend) => backend.probe().await,
            Err(error) => Reachability::Down {
                cause: error.to_string(),
            },
        }
    });
    Ok(join_all(probes).await)
}

fn load_keys(config: &Config) -> Result<Arc<Keys>, KeysError> {
    Keys::load_or_create(&config.storage().keys_file).map(Arc::new)
}

fn backend_of(
    config: &Config,
    server: &ServerConfig,
    keys: &Arc<Keys>,
) -> Result<Backend, SetupError> {
    let backend = Backend::new(
        server.backend.clone(),
        keys.clone(),
        &config.public_url(),
        config.limits.for_tokens(),
        None,
    )?;
    let file_budget = FileBudget::of(config);
    Backend::bound_processes(
        [&backend].into_iter(),
        &Arc::new(config.protected.clone()),
        |max| file_budget.share_of_processes(max),
    );
    Ok(backend)
}
