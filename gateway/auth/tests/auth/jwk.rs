//! Reading public keys, and signing with private ones.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P521_SHA512_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use mcp_pep_auth::jwk::{Jwk, read_key_set, thumbprint};
use mcp_pep_auth::keys::{ALGORITHMS, Signer};
use mcp_pep_common::encoding::{base64, from_base64};
use serde_json::json;

use crate::support::{is_signed_by, merged, signer};

#[test]
fn a_thumbprint_matches_the_rfc_8037_example() {
    let jwk = json!({ "kty": "OKP", "crv": "Ed25519", "x": "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo", "kid": "ignored" });
    assert_eq!(
        thumbprint(&jwk).unwrap(),
        "kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k"
    );
    assert_eq!(thumbprint(&merged(jwk, json!({ "x": null }))), None);
}

#[test]
fn every_signing_algorithm_verifies_with_its_published_key() {
    for algorithm in ALGORITHMS {
        let signer = signer(algorithm, "key");
        let token = signer.sign("JWT", "{}").unwrap();
        assert!(is_signed_by(&token, &signer.jwk), "{algorithm}");
        let altered = token.replace(".e30.", ".W10.");
        assert!(!is_signed_by(&altered, &signer.jwk), "{algorithm}");
    }
}

#[test]
fn es512_signatures_verify() {
    let pair = EcdsaKeyPair::generate(&ECDSA_P521_SHA512_FIXED_SIGNING).unwrap();
    let (x, y) = pair.public_key().as_ref()[1..].split_at(66);
    let key =
        Jwk::read(&json!({ "kty": "EC", "crv": "P-521", "x": base64(x), "y": base64(y) })).unwrap();
    let signature = base64(pair.sign(&SystemRandom::new(), b"message").unwrap());
    assert!(key.verifies("ES512", b"message", &signature));
    assert!(!key.verifies("ES512", b"other", &signature));
}

#[test]
fn an_rsa_key_may_have_leading_zeros_and_is_held_to_its_alg() {
    let signer = signer("RS256", "key");
    let token = signer.sign("JWT", "{}").unwrap();
    let mut modulus = from_base64(signer.jwk["n"].as_str().unwrap()).unwrap();
    modulus.insert(0, 0);
    let padded = merged(signer.jwk.clone(), json!({ "n": base64(modulus) + "=" }));
    assert!(is_signed_by(&token, &padded));
    assert!(!is_signed_by(
        &token,
        &merged(signer.jwk, json!({ "alg": "PS256" }))
    ));
}

#[test]
fn a_key_set_skips_each_unusable_key() {
    let good = signer("ES256", "good").jwk;
    let set = json!({ "keys": [
        { "kty": "oct", "k": "c2VjcmV0" },
        merged(good.clone(), json!({ "use": "enc" })),
        merged(good.clone(), json!({ "key_ops": ["encrypt"] })),
        merged(good.clone(), json!({ "alg": "RS256" })),
        merged(good.clone(), json!({ "y": null })),
        7,
        good,
    ] });
    let keys = read_key_set(format!("\u{feff}{set}").as_bytes()).unwrap();
    assert_eq!(keys.len(), 1);
    assert_eq!(
        read_key_set(b"{}").err().unwrap(),
        "the key set has no `keys` list"
    );
}

#[test]
fn a_generated_pem_key_loads_as_es256_with_its_thumbprint_as_id() {
    let pem = Signer::generate_pem().unwrap();
    let signer = Signer::from_pem(pem.as_bytes(), None, None).unwrap();
    assert_eq!(signer.algorithm, "ES256");
    assert_eq!(thumbprint(&signer.jwk).unwrap(), signer.id);
    assert!(Signer::from_pem(pem.as_bytes(), Some("RS256"), None).is_none());
}
