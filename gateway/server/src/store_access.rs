//! Opening the gateway's store from a command.

use std::path::Path;

use mcp_pep_state::error::StoreError;
use mcp_pep_state::store::Store;

use crate::config::Config;

#[derive(Debug, thiserror::Error)]
pub enum StoreAccessError {
    #[error("{0}")]
    Open(String),
    #[error("the gateway {0}")]
    Read(StoreError),
}

// `#[from]` would also make the store's error the source, and a command would print it twice.
impl From<StoreError> for StoreAccessError {
    fn from(error: StoreError) -> Self {
        Self::Read(error)
    }
}

/// Opens the configured store, which keeps its local files in `state_dir`.
pub(crate) async fn open_store(
    config: &Config,
    state_dir: &Path,
) -> Result<Store, StoreAccessError> {
    let store = Store::open(state_dir, config.startup.store.as_ref()).await;
    store.map_err(StoreAccessError::Open)
}
