//! The names in client certificates.

use mcp_pep_auth::tls::describe_certificate;
use mcp_pep_common::encoding::{base64, sha256};
use rcgen::{CertificateParams, KeyPair, SanType};

#[test]
fn a_workload_is_the_spiffe_id_or_else_the_first_dns_name() {
    for (uri, expected) in [
        ("spiffe://corp.example/agent", "spiffe://corp.example/agent"),
        ("https://corp.example/agent", "a.example"),
    ] {
        let mut params = CertificateParams::new(["a.example".into(), "b.example".into()]).unwrap();
        params
            .subject_alt_names
            .push(SanType::URI(uri.try_into().unwrap()));
        let certificate = params.self_signed(&KeyPair::generate().unwrap()).unwrap();
        let described = describe_certificate(certificate.der());
        assert_eq!(described.workload.as_deref(), Some(expected));
        assert_eq!(described.thumbprint, base64(sha256(certificate.der())));
    }
}
