//! The settings of a Redis store.

use redis::{ClientTlsConfig, TlsCertificates};

#[derive(Clone, PartialEq, Eq)]
pub struct RedisConfig {
    pub url: String,
    /// The start of every key, which keeps deployments on one Redis apart.
    pub prefix: String,
    /// Whether the operator accepts a store that forgets when it restarts.
    pub volatile: bool,
    /// The certificate authorities, as PEM, that replace the system's.
    pub authority: Option<Vec<u8>>,
    /// The client's certificate and its key, as PEM.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl RedisConfig {
    /// The start of every key. It names the format, and keeps all keys in one slot of a cluster, as
    /// a script needs.
    pub(super) fn key_prefix(&self) -> String {
        format!("{{{}}}:1:", self.prefix)
    }

    /// The TLS settings, unless they are the defaults.
    pub(super) fn certificates(&self) -> Option<TlsCertificates> {
        if self.authority.is_none() && self.identity.is_none() {
            return None;
        }
        let client_tls = self.identity.as_ref().map(|(cert, key)| ClientTlsConfig {
            client_cert: cert.clone(),
            client_key: key.clone(),
        });
        Some(TlsCertificates {
            client_tls,
            root_cert: self.authority.clone(),
        })
    }
}
