//! Which credential the gateway shows a server.

use std::path::PathBuf;
use std::sync::Arc;

use http::HeaderName;
use mcp_pep_auth::oauth::{OAuthClient, UserCredential};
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
    /// Each user's own, from the store.
    User(Arc<UserCredential>),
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

    /// Whether the gateway has no credential unless some caller brings a token.
    pub(crate) fn needs_callers_token(&self) -> bool {
        match self {
            Self::OAuth(config) => config.grant != Grant::ClientCredentials,
            Self::User(_) => true,
            _ => false,
        }
    }

    pub fn of_user(&self) -> Option<&Arc<UserCredential>> {
        match self {
            Self::User(credential) => Some(credential),
            _ => None,
        }
    }

    pub fn header(&self) -> Option<HeaderName> {
        match self {
            Self::Header { name, .. } => Some(name.clone()),
            Self::Mint { .. } | Self::OAuth(_) => Some(http::header::AUTHORIZATION),
            Self::User(credential) => Some(credential.header.clone()),
            Self::None => None,
        }
    }
}
