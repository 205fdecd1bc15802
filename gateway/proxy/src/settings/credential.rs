//! Which credential the gateway shows a server.

use std::path::PathBuf;

use http::HeaderName;
use mcp_pep_auth::oauth::OAuthClient;
use mcp_pep_auth::outgoing::ProxySetting;
use mcp_pep_auth::tls::ClientTls;
use url::Url;

use super::TeamDirectory;

pub enum CredentialConfig {
    Mint {
        algorithm: &'static str,
        audience: String,
        scopes: Option<Vec<String>>,
    },
    OAuth(Box<OAuthGrant>),
    Header {
        name: HeaderName,
        file: PathBuf,
        team_directory: Option<TeamDirectory>,
        prefix: String,
    },
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grant {
    Exchange,
    /// Entra's own kind of exchange.
    OnBehalfOf,
    ClientCredentials,
}

pub struct OAuthGrant {
    pub grant: Grant,
    pub token_url: Url,
    pub client: OAuthClient,
    pub parameters: Vec<(&'static str, String)>,
    pub tls: ClientTls,
    pub proxy: ProxySetting,
}

impl CredentialConfig {
    pub(crate) fn is_per_caller(&self) -> bool {
        matches!(self, Self::Mint { .. }) || self.needs_callers_token()
    }

    pub(crate) fn needs_callers_token(&self) -> bool {
        matches!(self, Self::OAuth(config) if config.grant != Grant::ClientCredentials)
    }

    pub fn header(&self) -> Option<HeaderName> {
        match self {
            Self::Header { name, .. } => Some(name.clone()),
            Self::Mint { .. } | Self::OAuth(_) => Some(http::header::AUTHORIZATION),
            Self::None => None,
        }
    }
}
