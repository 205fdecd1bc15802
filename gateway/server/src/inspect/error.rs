//! Why a command could not read a server's definitions.

use std::fmt;

use mcp_pep_auth::keys::KeysError;
use mcp_pep_proxy::SetupError;

use crate::store_access::StoreAccessError;

const CONFINEMENT_HINT: &str = "The gateway confines the server, so it cannot create files in the gateway's folder or in any folder above that. If it needs a cache there, such as ~/.npm, run its command once yourself first. In gateway.yaml you can also give it another `cwd` or `HOME`, or set `confine: false`.";

#[derive(Debug, thiserror::Error)]
pub enum InspectError {
    #[error(transparent)]
    Keys(#[from] KeysError),
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error(transparent)]
    Store(#[from] StoreAccessError),
    #[error(
        "a user's stored credential goes only to the server's own `url`; set MCP_PEP_UPSTREAM_TOKEN"
    )]
    Relocated,
    #[error("{user} has no valid token for it; they can connect at {connect_url}")]
    NotConnected { user: String, connect_url: String },
    #[error("{0}")]
    Server(ServerFailure),
}

/// The server could not be reached, or did not list its definitions.
#[derive(Debug)]
pub struct ServerFailure {
    pub(super) cause: String,
    /// The lines that a stdio server printed.
    pub(super) printed: Vec<String>,
    pub(super) is_confined: bool,
}

impl fmt::Display for ServerFailure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.cause)?;
        if self.is_confined && self.printed.iter().any(|line| reports_denied_access(line)) {
            write!(out, "\n\n{CONFINEMENT_HINT}")?;
        }
        if !self.printed.is_empty() {
            write!(out, "\n\nIt printed:\n  {}", self.printed.join("\n  "))?;
        }
        Ok(())
    }
}

/// Whether a line of a server's output has either usual name of the error that confinement causes.
fn reports_denied_access(line: &str) -> bool {
    line.contains("EACCES") || line.to_lowercase().contains("permission denied")
}
