//! TLS for the gateway's calls to upstreams and issuers, and the names in client certificates.

use std::sync::{Arc, LazyLock};

use mcp_pep_common::encoding::{base64, sha256};
use mcp_pep_common::net::ClientCertificate;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, RootCertStore};

/// The ALPN name of HTTP/2.
pub const HTTP2: &[u8] = b"h2";

/// The ALPN name of HTTP/1.1.
pub const HTTP1: &[u8] = b"http/1.1";

/// The cryptography behind every TLS connection.
pub static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::aws_lc_rs::default_provider()));

/// The system's certificate authorities. They are read on first use, so that a gateway that speaks
/// only plain HTTP never pays for them.
static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// The TLS settings of an outgoing connection.
#[derive(Clone, Default)]
pub struct ClientTls {
    /// The authorities to trust instead of the system's.
    pub roots: Option<Arc<RootCertStore>>,
    /// The client certificate and its key, for mutual TLS.
    pub identity: Option<Arc<SingleCertAndKey>>,
}

impl ClientTls {
    /// Builds a rustls configuration that offers `protocols` through ALPN.
    pub fn config(&self, protocols: &[&[u8]]) -> Result<ClientConfig, rustls::Error> {
        let roots = self.roots.clone().unwrap_or_else(|| SYSTEM_ROOTS.clone());
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let mut config = match self.identity.clone() {
            Some(identity) => builder.with_client_cert_resolver(identity),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
        Ok(config)
    }
}

/// Reads the workload name and the thumbprint of a verified client certificate.
pub fn describe_certificate(der: &CertificateDer<'_>) -> ClientCertificate {
    ClientCertificate {
        workload: workload(der),
        thumbprint: base64(sha256(der)),
    }
}

/// The SPIFFE id of a verified client certificate, or else its first DNS name.
fn workload(certificate: &CertificateDer<'_>) -> Option<String> {
    let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
    let spiffe_id = certificate
        .valid_uri_names()
        .find(|uri| uri.starts_with("spiffe://"));
    spiffe_id
        .or_else(|| certificate.valid_dns_names().next())
        .map(str::to_owned)
}
