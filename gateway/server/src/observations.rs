//! Reads from the store what gateways have seen of a pinned server, for `pin`.

use mcp_pep_common::encoding::{hex, sha256};
use mcp_pep_policy::pins::Names;
use mcp_pep_state::findings::Findings;
use mcp_pep_state::sightings::{Sighting, Sightings};
use mcp_pep_state::store::{SQLITE_FILE, Store};

use crate::config::{Config, ServerConfig};

/// What gateways have withheld while they ran with one lock file.
#[derive(Default)]
pub struct Observations {
    /// The names that they refuse, even if the server has taken its change back.
    pub findings: Names,
    pub sightings: Vec<Sighting>,
}

/// Reads the observations for the lock file `lock_text`. It is `None` if there is no store here.
pub async fn observations(
    config: &Config,
    server: &ServerConfig,
    lock_text: &str,
) -> Result<Option<Observations>, String> {
    let state_dir = &config.storage().state_dir;
    let redis = config.startup.store.as_ref();
    if redis.is_none() && !state_dir.join(SQLITE_FILE).exists() {
        return Ok(None);
    }
    let store = Store::open(state_dir, redis).await?;
    let digest = hex(sha256(lock_text));
    let findings = Findings::stored(&store, server.name(), &digest).await;
    let sightings = Sightings::new(server.name(), &digest).read(&store).await;
    Ok(Some(Observations {
        findings: findings.map_err(|error| error.to_string())?,
        sightings: sightings.map_err(|error| error.to_string())?,
    }))
}
