//! TLS settings for the listener, and for calls to upstreams and issuers.

use std::sync::{Arc, LazyLock};

use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Fields, Node, Problem};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use crate::config::Files;

keys! {
    pub(crate) CLIENT_TLS_KEYS {
        ca_file: Text, "PEM authorities to trust instead of the system's.";
        cert_file: Text, "The PEM certificate chain that the gateway shows.";
        key_file: Text, "Its PEM private key.";
    }
    pub(crate) LISTENER_TLS_KEYS {
        cert_file (required): Text, "The PEM certificate chain.";
        key_file (required): Text, "Its PEM private key.";
        client_ca_file: Text, "Requires a client certificate from one of these PEM authorities.";
    }
}

pub(crate) const HTTP2: &[u8] = b"h2";
pub(crate) const HTTP1: &[u8] = b"http/1.1";

static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::aws_lc_rs::default_provider()));

/// Read on first use: a gateway that speaks only plain http never pays for it.
static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

#[derive(Clone, Default)]
pub(crate) struct ClientTls {
    /// Trusted instead of the system's authorities.
    roots: Option<Arc<RootCertStore>>,
    identity: Option<Arc<SingleCertAndKey>>,
}

impl ClientTls {
    pub(crate) fn read(node: &Node<'_>, files: &mut Files) -> Result<Self, Problem> {
        let fields = node.fields(&CLIENT_TLS_KEYS)?;
        let has_identity = fields.get("cert_file").or(fields.get("key_file")).is_some();
        Ok(Self {
            roots: fields.read("ca_file", |node| roots(node, files))?,
            identity: has_identity.then(|| identity(&fields, files)).transpose()?,
        })
    }

    pub(crate) fn config(&self, protocols: &[&[u8]]) -> Result<ClientConfig, rustls::Error> {
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(self.roots.clone().unwrap_or_else(|| SYSTEM_ROOTS.clone()));
        let mut config = match self.identity.clone() {
            Some(identity) => builder.with_client_cert_resolver(identity),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
        Ok(config)
    }
}

pub(crate) fn listener(node: &Node<'_>, files: &mut Files) -> Result<Arc<ServerConfig>, Problem> {
    let fields = node.fields(&LISTENER_TLS_KEYS)?;
    let unusable =
        |error: &dyn std::error::Error| node.problem(format!("TLS cannot be set up: {error}"));
    let verifier = match fields.read("client_ca_file", |node| roots(node, files))? {
        Some(roots) => WebPkiClientVerifier::builder_with_provider(roots, PROVIDER.clone())
            .build()
            .map_err(|error| unusable(&error))?,
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let mut config = ServerConfig::builder_with_provider(PROVIDER.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| unusable(&error))?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(identity(&fields, files)?);
    config.alpn_protocols = vec![HTTP2.to_vec(), HTTP1.to_vec()];
    Ok(Arc::new(config))
}

/// The SPIFFE id of a verified client certificate, or else its first DNS name.
pub(crate) fn workload(certificate: &CertificateDer<'_>) -> Option<String> {
    let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
    let spiffe_id = certificate
        .valid_uri_names()
        .find(|uri| uri.starts_with("spiffe://"));
    spiffe_id
        .or_else(|| certificate.valid_dns_names().next())
        .map(str::to_owned)
}

pub(crate) fn pem(node: &Node<'_>, files: &mut Files) -> Result<Vec<u8>, Problem> {
    let source = files.source(node)?;
    let lines = source.text.trim_start_matches('\u{feff}').lines();
    Ok(lines
        .flat_map(|line| [line.trim(), "\n"])
        .collect::<String>()
        .into())
}

fn certificates(
    node: &Node<'_>,
    files: &mut Files,
) -> Result<Vec<CertificateDer<'static>>, Problem> {
    let certificates: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(&pem(node, files)?).collect();
    certificates
        .ok()
        .filter(|all| !all.is_empty())
        .ok_or_else(|| node.problem("this file holds no whole PEM certificate"))
}

fn roots(node: &Node<'_>, files: &mut Files) -> Result<Arc<RootCertStore>, Problem> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(node, files)? {
        roots.add(certificate).map_err(|error| {
            node.problem(format!("this is not an authority's certificate: {error}"))
        })?;
    }
    Ok(Arc::new(roots))
}

fn identity(fields: &Fields<'_, '_>, files: &mut Files) -> Result<Arc<SingleCertAndKey>, Problem> {
    let chain = certificates(fields.need("cert_file")?, files)?;
    let node = fields.need("key_file")?;
    let key = PrivateKeyDer::from_pem_slice(&pem(node, files)?)
        .map_err(|_| node.problem("this file holds no unencrypted PEM private key"))?;
    let pair = CertifiedKey::from_der(chain, key, &PROVIDER)
        .map_err(|error| node.problem(format!("this key does not fit the certificate: {error}")))?;
    Ok(Arc::new(pair.into()))
}
