//! What the configuration says of an issuer.

use std::path::PathBuf;
use std::time::Duration;

use mcp_pep_policy::ClaimNames;
use url::{Host, Url};

use crate::jwk::Jwk;
use crate::keys::Signer;
use crate::oauth::OAuthClient;
use crate::outgoing::ProxySetting;
use crate::tls::ClientTls;

/// The settings of one trusted issuer.
pub struct IssuerConfig {
    /// The issuer's identifier, which is compared with a token's `iss` letter for letter.
    pub name: String,
    pub source: KeySource,
    /// The keys in `jwks_file` when it was loaded.
    pub file_keys: Option<Vec<Jwk>>,
    /// Whether the issuer may be reached over plain HTTP, other than on loopback.
    pub allow_http: bool,
    pub claims: ClaimNames,
    /// The interval between fetches of the keys.
    pub refresh: Duration,
    pub tls: ClientTls,
    pub proxy: ProxySetting,
    /// A file with the bearer token for fetching the keys.
    pub token_file: Option<PathBuf>,
    pub introspection: Option<IntrospectionConfig>,
    pub development_key: Option<Signer>,
}

/// How to ask an issuer about a token (RFC 7662).
pub struct IntrospectionConfig {
    /// The introspection endpoint, or `None` to find it through discovery.
    pub url: Option<Url>,
    pub client: OAuthClient,
    /// How long a response that a token is active is trusted.
    pub cache: Duration,
}

/// Where an issuer's keys come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeySource {
    Discovery,
    /// The keys that were loaded with the configuration, if any.
    Fixed,
    Url(Url),
    File(PathBuf),
}

/// Whether a URL's host is `localhost` or a loopback address.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
