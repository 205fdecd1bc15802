//! The `tls` settings, and the PEM files that they name.

use std::sync::Arc;

use mcp_pep_auth::tls::{ClientTls, HTTP1, HTTP2, PROVIDER};
use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Fields, Node, Problem};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig};

use super::Files;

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

/// Reads the `tls` of a section that describes an outgoing connection.
pub(super) fn read_client(
    fields: &Fields<'_, '_>,
    files: &mut Files,
) -> Result<ClientTls, Problem> {
    let tls = fields.read("tls", |node| client(node, files))?;
    Ok(tls.unwrap_or_default())
}

pub(super) fn client(node: &Node<'_>, files: &mut Files) -> Result<ClientTls, Problem> {
    let fields = node.fields(&CLIENT_TLS_KEYS)?;
    let has_identity = fields
        .find("cert_file")?
        .or(fields.find("key_file")?)
        .is_some();
    Ok(ClientTls {
        roots: fields.read("ca_file", |node| roots(node, files))?,
        identity: has_identity.then(|| identity(&fields, files)).transpose()?,
    })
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
        roots
            .add(certificate)
            .map_err(|error| node.problem(format!("this is not a CA certificate: {error}")))?;
    }
    Ok(Arc::new(roots))
}

fn identity(fields: &Fields<'_, '_>, files: &mut Files) -> Result<Arc<SingleCertAndKey>, Problem> {
    let chain = certificates(fields.need("cert_file")?, files)?;
    let node = fields.need("key_file")?;
    let key = PrivateKeyDer::from_pem_slice(&pem(node, files)?)
        .map_err(|_| node.problem("this file holds no unencrypted PEM private key"))?;
    let pair = CertifiedKey::from_der(chain, key, &PROVIDER).map_err(|error| {
        node.problem(format!("this key does not match the certificate: {error}"))
    })?;
    Ok(Arc::new(pair.into()))
}
