use aws_lc_rs::encoding::{AsDer, Pkcs8V1Der};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeySize, PublicKeyComponents};
use aws_lc_rs::signature::{
    self, EcdsaKeyPair, EcdsaSigningAlgorithm, Ed25519KeyPair, KeyPair, RsaEncoding, RsaKeyPair,
};
use mcp_pep_common::encoding::{base64, push_base64};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::jwk::thumbprint;

/// What the gateway can sign with. A key with no stated algorithm takes the first that fits it.
pub const ALGORITHMS: [&str; 6] = ["ES256", "ES384", "RS256", "RS384", "PS256", "EdDSA"];

enum SignatureScheme {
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

/// One private key that signs JWTs. It stays parsed, since a new caller waits for it.
pub struct Signer {
    pair: PrivateKey,
    pub algorithm: String,
    pub id: String,
    pub jwk: Value,
}

impl Signer {
    /// A new ES256 key, as PEM.
    pub fn generate_pem() -> Option<String> {
        let text =
            base64::Engine::encode(&base64::prelude::BASE64_STANDARD, Self::generate("ES256")?);
        let lines: Vec<_> = text
            .as_bytes()
            .chunks(64)
            .map(String::from_utf8_lossy)
            .collect();
        Some(format!(
            "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
            lines.join("\n")
        ))
    }

    /// A new key, as PKCS #8.
    pub fn generate(algorithm: &str) -> Option<Vec<u8>> {
        Some(match signature_scheme(algorithm)? {
            SignatureScheme::Ec(curve, _) => EcdsaKeyPair::generate(curve)
                .ok()?
                .to_pkcs8v1()
                .ok()?
                .as_ref()
                .to_vec(),
            SignatureScheme::Rsa(_) => {
                AsDer::<Pkcs8V1Der<'_>>::as_der(&RsaKeyPair::generate(KeySize::Rsa2048).ok()?)
                    .ok()?
                    .as_ref()
                    .to_vec()
            }
            SignatureScheme::Ed => Ed25519KeyPair::generate()
                .ok()?
                .to_pkcs8v1()
                .ok()?
                .as_ref()
                .to_vec(),
        })
    }

    pub fn from_pem(text: &[u8], algorithm: Option<&str>, id: Option<&str>) -> Option<Self> {
        let key = PrivateKeyDer::from_pem_slice(text).ok()?;
        let mut candidates = ALGORITHMS
            .into_iter()
            .filter(|name| algorithm.is_none_or(|only| only == *name));
        candidates.find_map(|algorithm| Self::from_der(key.secret_der(), algorithm, id))
    }

    /// With no `id`, the key's thumbprint is its id.
    pub fn from_der(der: &[u8], algorithm: &str, id: Option<&str>) -> Option<Self> {
        let (pair, mut jwk) = match signature_scheme(algorithm)? {
            SignatureScheme::Ec(curve, name) => {
                let pair = EcdsaKeyPair::from_private_key_der(curve, der).ok()?;
                let point = pair.public_key().as_ref().get(1..)?;
                let (x, y) = point.split_at_checked(point.len() / 2)?;
                let jwk = json!({ "kty": "EC", "crv": name, "x": base64(x), "y": base64(y) });
                (PrivateKey::Ec(pair), jwk)
            }
            SignatureScheme::Rsa(padding) => {
                let pair = RsaKeyPair::from_pkcs8(der)
                    .or_else(|_| RsaKeyPair::from_der(der))
                    .ok()?;
                let PublicKeyComponents { n, e } =
                    PublicKeyComponents::<Vec<u8>>::from(pair.public_key());
                (
                    PrivateKey::Rsa(pair, padding),
                    json!({ "kty": "RSA", "n": base64(n), "e": base64(e) }),
                )
            }
            SignatureScheme::Ed => {
                let pair = Ed25519KeyPair::from_pkcs8(der).ok()?;
                let jwk = json!({ "kty": "OKP", "crv": "Ed25519", "x": base64(pair.public_key()) });
                (PrivateKey::Ed(pair), jwk)
            }
        };
        let id = id.map(str::to_owned).or_else(|| thumbprint(&jwk))?;
        jwk.as_object_mut()?.extend(
            [("kid", id.as_str()), ("alg", algorithm), ("use", "sig")]
                .map(|(key, text)| (key.to_owned(), text.into())),
        );
        Some(Self {
            pair,
            algorithm: algorithm.to_owned(),
            id,
            jwk,
        })
    }

    /// `kind` is the header's `typ`.
    pub fn sign(&self, kind: &str, claims: &str) -> Option<String> {
        let mut token = base64(
            mcp_pep_wire::json::ObjectWriter::default()
                .text("alg", &self.algorithm)
                .text("typ", kind)
                .text("kid", &self.id)
                .finish(),
        );
        token.push('.');
        push_base64(&mut token, claims);
        let signature = match &self.pair {
            PrivateKey::Ec(pair) => pair
                .sign(&SystemRandom::new(), token.as_bytes())
                .ok()?
                .as_ref()
                .to_vec(),
            PrivateKey::Ed(pair) => pair.try_sign(token.as_bytes()).ok()?.as_ref().to_vec(),
            PrivateKey::Rsa(pair, padding) => {
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(
                    *padding,
                    &SystemRandom::new(),
                    token.as_bytes(),
                    &mut signature,
                )
                .ok()?;
                signature
            }
        };
        token.push('.');
        push_base64(&mut token, signature);
        Some(token)
    }
}
