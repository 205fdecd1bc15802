//! The credential with which a command reads a server that takes each user's own.

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::Keys;
use mcp_pep_auth::oauth::UserCredential;
use mcp_pep_proxy::settings::UpstreamConfig;
use mcp_pep_state::access::Connection;

use super::InspectError;
use crate::command_variables::{upstream_token, upstream_user};
use crate::config::{Config, ServerConfig};
use crate::store_access::{StoreAccessError, open_store};

/// Returns the credential in the environment, or the stored one of the user who is named there.
pub(super) async fn user_secret(
    config: &Config,
    keys: &Keys,
    server: &ServerConfig,
    credential: &UserCredential,
) -> Result<Option<String>, InspectError> {
    if let Some(secret) = upstream_token() {
        return Ok(Some(secret));
    }
    let (Some(user), Some(issuer)) = (upstream_user(), config.approvers_issuer()) else {
        return Ok(None);
    };
    let is_at_own_url = matches!(&server.backend.upstream, UpstreamConfig::Http(http) if http.url == credential.url);
    if !is_at_own_url {
        return Err(InspectError::Relocated);
    }
    let store = open_store(config, &config.storage().state_dir).await?;
    let stored = Connection::read(&store, keys, Owner::of_person(issuer, &user), credential).await;
    match stored.map_err(StoreAccessError::Read)? {
        Some(connection) if !connection.has_expired() => Ok(Some(connection.secret)),
        _ => Err(InspectError::NotConnected {
            user,
            connect_url: format!(
                "{}/console/connect/{}",
                config.public_url(),
                credential.server
            ),
        }),
    }
}
