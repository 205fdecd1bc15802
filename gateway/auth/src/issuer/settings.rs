//! What the configuration says of an issuer.

use std::path::PathBuf;
use std::time::Duration;

use mcp_pep_policy::ClaimNames;
use url::{Host, Url};

use crate::jwk::Jwk;
use crate::keys::Signer;
use crate::oauth::OAuthClient;
use crate::tls::ClientTls;

pub struct IssuerConfig {
    /// Compared with a token's `iss`, letter for letter.
    pub name: String,
    pub source: KeySource,
    /// The keys in `jwks_file` when it was loaded.
    pub file_keys: Option<Vec<Jwk>>,
    pub allow_http: bool,
    pub claims: ClaimNames,
    pub refresh: Duration,
    pub tls: ClientTls,
    /// Holds a bearer token for fetching the keys.
    pub token_file: Option<PathBuf>,
    pub introspection: Option<IntrospectionConfig>,
    pub development_key: Option<Signer>,
}

pub struct IntrospectionConfig {
    /// `None` leaves it to discovery.
    pub url: Option<Url>,
    pub client: OAuthClient,
    pub cache: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeySource {
    Discovery,
    /// Those loaded with the configuration, if any.
    Fixed,
    Url(Url),
    File(PathBuf),
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
