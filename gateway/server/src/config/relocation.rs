//! Pointing a server's settings at another copy of it, so that `pin` can read a version that is not
//! in service yet.

use std::sync::Arc;

use mcp_pep_proxy::settings::UpstreamConfig;
use url::Url;

use super::Config;

/// What stands in for a server's `url` or `command`.
pub enum Location {
    Url(String),
    Command {
        program: String,
        arguments: Vec<String>,
    },
}

/// Why a server cannot be read at another location.
#[derive(Debug, thiserror::Error)]
pub enum RelocationError {
    #[error("the settings of `{0}` cannot be changed")]
    InUse(String),
    #[error("`{0}` is not an http or https URL")]
    InvalidUrl(String),
    #[error("`{0}` has a `command`; give the other one after `--`")]
    NeedsCommand(String),
    #[error("`{0}` has a `url`; give the other one with --upstream")]
    NeedsUrl(String),
}

impl Config {
    /// Changes where the server `name` is, and keeps its other settings. Call it before the
    /// configuration is used.
    pub fn relocate(&mut self, name: &str, location: Location) -> Result<(), RelocationError> {
        let mut servers = self.servers.iter_mut();
        let backend = servers
            .find(|server| server.name() == name)
            .and_then(Arc::get_mut)
            .and_then(|server| Arc::get_mut(&mut server.backend))
            .ok_or_else(|| RelocationError::InUse(name.to_owned()))?;
        match (&mut backend.upstream, location) {
            (UpstreamConfig::Http(http), Location::Url(url)) => {
                http.url = Url::parse(&url)
                    .ok()
                    .filter(|url| matches!(url.scheme(), "http" | "https"))
                    .ok_or(RelocationError::InvalidUrl(url))?;
            }
            (UpstreamConfig::Stdio(stdio), Location::Command { program, arguments }) => {
                stdio.program = program;
                stdio.arguments = arguments;
            }
            (_, Location::Url(_)) => return Err(RelocationError::NeedsCommand(name.to_owned())),
            (_, Location::Command { .. }) => {
                return Err(RelocationError::NeedsUrl(name.to_owned()));
            }
        }
        Ok(())
    }
}
