//! Reads from the store what gateways have seen of a pinned server, for `pin`.

use mcp_pep_policy::pins::Names;
use mcp_pep_state::findings::Findings;
use mcp_pep_state::sightings::{Sighting, Sightings};
use mcp_pep_state::store::SQLITE_FILE;

use crate::config::{Config, PinsFile, ServerConfig};
use crate::store_access::{StoreAccessError, open_store};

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
) -> Result<Option<Observations>, StoreAccessError> {
    let state_dir = &config.storage().state_dir;
    if config.startup.store.is_none() && !state_dir.join(SQLITE_FILE).exists() {
        return Ok(None);
    }
    let store = open_store(config, state_dir).await?;
    let digest = PinsFile::digest_of(lock_text);
    Ok(Some(Observations {
        findings: Findings::stored(&store, server.name(), &digest).await?,
        sightings: Sightings::new(server.name(), &digest).read(&store).await?,
    }))
}
