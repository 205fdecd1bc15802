//! Private keys that sign JWTs.

use aws_lc_rs::encoding::{AsDer, Pkcs8V1Der};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeySize, PublicKeyComponents};
use aws_lc_rs::signature::{
    self, EcdsaKeyPair, EcdsaSigningAlgorithm, Ed25519KeyPair, KeyPair, RsaEncoding, RsaKeyPair,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use mcp_pep_common::encoding::{base64, push_base64};
use mcp_pep_wire::json::ObjectWriter;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::jwk::thumbprint;

const PEM_LINE_LENGTH: usize = 64;

/// The algorithms that the gateway can sign with. A key with no stated algorithm takes the first
/// that fits it.
pub const ALGORITHMS: [&str; 6] = ["ES256", "ES384", "RS256", "RS384", "PS256", "EdDSA"];

enum SignatureScheme {
    /// ECDSA, with the curve's name in a JWK.
    Ec(&'static EcdsaSigningAlgorithm, &'static str),
    Rsa(&'static dyn RsaEncoding),
    Ed,
}

enum PrivateKey {
    Ec(EcdsaKeyPair),
    Rsa(RsaKeyPair, &'static dyn RsaEncoding),
    Ed(Ed25519KeyPair),
}

fn signature_scheme(algorithm: &str) -> Option<SignatureScheme> {
    Some(match algorithm {
        "ES256" => SignatureScheme::Ec(&signature::ECDSA_P256_SHA256_FIXED_SIGNING, "P-256"),
        "ES384" => SignatureScheme::Ec(&signature::ECDSA_P384_SHA384_FIXED_SIGNING, "P-384"),
        "RS256" => SignatureScheme::Rsa(&signature::RSA_PKCS1_SHA256),
        "RS384" => SignatureScheme::Rsa(&signature::RSA_PKCS1_SHA384),
        "PS256" => SignatureScheme::Rsa(&signature::RSA_PSS_SHA256),
        "EdDSA" => SignatureScheme::Ed,
        _ => return None,
    })
}

/// One private key that signs JWTs. The key stays parsed, since a new caller's first request waits
/// for a signature.
pub struct Signer {
    key: PrivateKey,
    pub algorithm: String,
    /// The key's `kid`.
    pub id: String,
    /// The public key, as it is published.
    pub jwk: Value,
}

impl Signer {
    /// Generates an ES256 key, as PEM.
    pub fn generate_pem() -> Option<String> {
        let encoded = BASE64_STANDARD.encode(Self::generate("ES256")?);
        let mut pem = String::from("-----BEGIN PRIVATE KEY-----\n");
        for line in encoded.as_bytes().chunks(PEM_LINE_LENGTH) {
            pem.push_str(&String::from_utf8_lossy(line));
            pem.push('\n');
        }
        pem.push_str("-----END PRIVATE KEY-----\n");
        Some(pem)
    }

    /// Generates a key for `algorithm`, as PKCS #8.
    pub fn generate(algorithm: &str) -> Option<Vec<u8>> {
        match signature_scheme(algorithm)? {
            SignatureScheme::Ec(curve, _) => {
                let pair = EcdsaKeyPair::generate(curve).ok()?;
                let der = pair.to_pkcs8v1().ok()?;
                Some(der.as_ref().to_vec())
            }
            SignatureScheme::Rsa(_) => {
                let pair = RsaKeyPair::generate(KeySize::Rsa2048).ok()?;
                let der: Pkcs8V1Der<'_> = pair.as_der().ok()?;
                Some(der.as_ref().to_vec())
            }
            SignatureScheme::Ed => {
                let pair = Ed25519KeyPair::generate().ok()?;
                let der = pair.to_pkcs8v1().ok()?;
                Some(der.as_ref().to_vec())
            }
        }
    }

    /// Parses a PEM key for `algorithm`, or else for the first of [`ALGORITHMS`] that fits it.
    pub fn from_pem(text: &[u8], algorithm: Option<&str>, id: Option<&str>) -> Option<Self> {
        let key = PrivateKeyDer::from_pem_slice(text).ok()?;
        let parse = |algorithm| Self::from_der(key.secret_der(), algorithm, id);
        match algorithm {
            Some(algorithm) => parse(algorithm),
            None => ALGORITHMS.into_iter().find_map(parse),
        }
    }

    /// Parses a DER key. With no `id`, the key's thumbprint is its id.
    pub fn from_der(der: &[u8], algorithm: &str, id: Option<&str>) -> Option<Self> {
        let (key, mut jwk) = PrivateKey::parse(der, signature_scheme(algorithm)?)?;
        let id = match id {
            Some(id) => id.to_owned(),
            None => thumbprint(&jwk)?,
        };
        let members = jwk.as_object_mut()?;
        members.insert("kid".into(), id.as_str().into());
        members.insert("alg".into(), algorithm.into());
        members.insert("use".into(), "sig".into());
        Some(Self {
            key,
            algorithm: algorithm.to_owned(),
            id,
            jwk,
        })
    }

    /// Signs `claims` as a JWT whose `typ` is `kind`.
    pub fn sign(&self, kind: &str, claims: &str) -> Option<String> {
        let header = ObjectWriter::default()
            .text("alg", &self.algorithm)
            .text("typ", kind)
            .text("kid", &self.id)
            .finish();
        let mut token = base64(header);
        token.push('.');
        push_base64(&mut token, claims);
        let signature = self.key.sign(token.as_bytes())?;
        token.push('.');
        push_base64(&mut token, signature);
        Some(token)
    }
}

impl PrivateKey {
    /// Parses a DER key, and returns it with its public key as a JWK.
    fn parse(der: &[u8], scheme: SignatureScheme) -> Option<(Self, Value)> {
        match scheme {
            SignatureScheme::Ec(curve, name) => {
                let pair = EcdsaKeyPair::from_private_key_der(curve, der).ok()?;
                // An uncompressed point is a tag byte and then the two coordinates.
                let point = pair.public_key().as_ref().get(1..)?;
                let (x, y) = point.split_at_checked(point.len() / 2)?;
                let jwk = json!({ "kty": "EC", "crv": name, "x": base64(x), "y": base64(y) });
                Some((Self::Ec(pair), jwk))
            }
            SignatureScheme::Rsa(padding) => {
                let pair = RsaKeyPair::from_pkcs8(der)
                    .or_else(|_| RsaKeyPair::from_der(der))
                    .ok()?;
                let public = PublicKeyComponents::<Vec<u8>>::from(pair.public_key());
                let jwk = json!({ "kty": "RSA", "n": base64(public.n), "e": base64(public.e) });
                Some((Self::Rsa(pair, padding), jwk))
            }
            SignatureScheme::Ed => {
                let pair = Ed25519KeyPair::from_pkcs8(der).ok()?;
                let jwk = json!({ "kty": "OKP", "crv": "Ed25519", "x": base64(pair.public_key()) });
                Some((Self::Ed(pair), jwk))
            }
        }
    }

    fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Ec(pair) => {
                let signature = pair.sign(&SystemRandom::new(), message).ok()?;
                Some(signature.as_ref().to_vec())
            }
            Self::Rsa(pair, padding) => {
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(*padding, &SystemRandom::new(), message, &mut signature)
                    .ok()?;
                Some(signature)
            }
            Self::Ed(pair) => {
                let signature = pair.try_sign(message).ok()?;
                Some(signature.as_ref().to_vec())
            }
        }
    }
}
