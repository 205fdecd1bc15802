//! A certificate authority of the test's own.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SanType};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use tokio::net::{TcpListener, TcpStream};

use super::{MockServer, TestEnv, client_builder};

pub struct CertificateAuthority(pub CertifiedIssuer<'static, KeyPair>);

impl CertificateAuthority {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn issue(&self, name: &str) -> (rcgen::Certificate, KeyPair) {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        let key = KeyPair::generate().unwrap();
        if name.contains("://") {
            params.subject_alt_names = vec![SanType::URI(name.try_into().unwrap())];
        }
        (params.signed_by(&key, &self.0).unwrap(), key)
    }

    /// Writes `ca.pem`, and `cert.pem` and `key.pem` for the loopback address.
    pub fn install(&self, env: &TestEnv) {
        let (certificate, key) = self.issue("127.0.0.1");
        env.write("ca.pem", self.0.pem());
        env.write("cert.pem", certificate.pem());
        env.write("key.pem", key.serialize_pem());
    }

    pub fn client(&self) -> reqwest::ClientBuilder {
        client_builder().tls_certs_only([reqwest::Certificate::from_der(self.0.der()).unwrap()])
    }

    pub fn identity(&self, name: &str) -> reqwest::Identity {
        let (certificate, key) = self.issue(name);
        reqwest::Identity::from_pem((certificate.pem() + &key.serialize_pem()).as_bytes()).unwrap()
    }

    /// Puts a TLS proxy for `name` in front of a mock, and returns the proxy's origin.
    /// The proxy requires a client certificate.
    pub async fn mtls_proxy(&self, mock: &MockServer, name: &str) -> String {
        self.tls_proxy(mock, name, true).await
    }

    pub async fn tls_proxy(
        &self,
        mock: &MockServer,
        name: &str,
        needs_certificate: bool,
    ) -> String {
        let address = mock.origin.trim_start_matches("http://");
        self.tls_in_front_of(address, name, needs_certificate).await
    }

    /// Does the same for any host and port.
    pub async fn tls_in_front_of(
        &self,
        address: &str,
        name: &str,
        needs_certificate: bool,
    ) -> String {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let (certificate, key) = self.issue(name);
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut verifier =
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        if !needs_certificate {
            verifier = verifier.allow_unauthenticated();
        }
        let mut config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier.build().unwrap())
            .with_single_cert(
                vec![certificate.der().clone()],
                PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            )
            .unwrap();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mock_address = address.to_owned();
        let origin = format!("https://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let handshake = acceptor.accept(socket);
                let mock_address = mock_address.clone();
                tokio::spawn(async move {
                    let mut client = handshake.await?;
                    let mut server = TcpStream::connect(mock_address).await?;
                    tokio::io::copy_bidirectional(&mut client, &mut server).await
                });
            }
        });
        origin
    }
}
