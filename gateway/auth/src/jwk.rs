//! Public keys in JWK form (RFC 7517), and verifying signatures with them.

use aws_lc_rs::signature::{ECDSA_P521_SHA512_FIXED, UnparsedPublicKey};
use jsonwebtoken::{Algorithm, DecodingKey};
use mcp_pep_common::encoding::{base64, from_base64, sha256};
use mcp_pep_wire::json::ObjectWriter;
use serde_json::Value;

const RSA_ALGORITHMS: &[&str] = &["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"];
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The signature algorithms that a token or a DPoP proof may use.
pub fn accepted() -> impl Iterator<Item = &'static str> {
    ["ES256", "ES384", "ES512", "EdDSA", "Ed25519"]
        .into_iter()
        .chain(RSA_ALGORITHMS.iter().copied())
}

/// The thumbprint of a key (RFC 7638), or `None` if a required member is missing.
pub fn thumbprint(jwk: &Value) -> Option<String> {
    let members: &[&str] = match text_member(jwk, "kty")? {
        "EC" => &["crv", "kty", "x", "y"],
        "RSA" => &["e", "kty", "n"],
        "OKP" => &["crv", "kty", "x"],
        _ => return None,
    };
    let mut canonical = ObjectWriter::default();
    for name in members {
        canonical.text(name, text_member(jwk, name)?);
    }
    Some(base64(sha256(canonical.finish())))
}

/// A public key, and the algorithms that it may verify.
#[derive(Clone)]
pub struct Jwk {
    /// The key's `kid`.
    pub id: Option<String>,
    algorithms: Vec<&'static str>,
    key: DecodingKey,
}

impl PartialEq for Jwk {
    fn eq(&self, other: &Self) -> bool {
        use jsonwebtoken::DecodingKeyKind::{RsaModulusExponent, SecretOrDer};
        let same_key = match (self.key.kind(), other.key.kind()) {
            (
                RsaModulusExponent { n, e },
                RsaModulusExponent {
                    n: other_n,
                    e: other_e,
                },
            ) => n == other_n && e == other_e,
            (SecretOrDer(point), SecretOrDer(other)) => point == other,
            _ => false,
        };
        same_key && self.id == other.id && self.algorithms == other.algorithms
    }
}

impl Jwk {
    /// Parses a JWK. Returns `None` for a key that is not for signatures, or of a type that is not
    /// accepted.
    pub fn read(jwk: &Value) -> Option<Self> {
        if !is_for_signatures(jwk) {
            return None;
        }
        let key_type = text_member(jwk, "kty")?;
        let curve = text_member(jwk, "crv");
        let (algorithms, key): (&[&str], _) = match (key_type, curve) {
            ("RSA", _) => (RSA_ALGORITHMS, rsa_key(jwk)?),
            ("EC", Some("P-256")) => (&["ES256"], ec_key(jwk)?),
            ("EC", Some("P-384")) => (&["ES384"], ec_key(jwk)?),
            ("EC", Some("P-521")) => (&["ES512"], ec_key(jwk)?),
            ("OKP", Some("Ed25519")) => (&["EdDSA", "Ed25519"], ed25519_key(jwk)?),
            _ => return None,
        };
        let mut algorithms = algorithms.to_vec();
        if let Some(stated) = text_member(jwk, "alg") {
            algorithms.retain(|algorithm| *algorithm == stated);
        }
        if algorithms.is_empty() {
            return None;
        }
        Some(Self {
            id: text_member(jwk, "kid").map(str::to_owned),
            algorithms,
            key,
        })
    }

    /// Whether `signature`, which is in base64url, is this key's signature of `message`.
    pub fn verifies(&self, algorithm: &str, message: &[u8], signature: &str) -> bool {
        if !self.algorithms.contains(&algorithm) {
            return false;
        }
        let algorithm = match algorithm {
            "ES512" => return self.verifies_es512(message, signature),
            "Ed25519" => Algorithm::EdDSA,
            name => match name.parse() {
                Ok(algorithm) => algorithm,
                Err(_) => return false,
            },
        };
        jsonwebtoken::crypto::verify(signature, message, &self.key, algorithm).unwrap_or(false)
    }

    /// Verifies an ES512 signature. Kubernetes and SPIRE can sign with ES512, which jsonwebtoken
    /// lacks.
    fn verifies_es512(&self, message: &[u8], signature: &str) -> bool {
        let Ok(point) = self.key.try_get_as_bytes() else {
            return false;
        };
        let Some(signature) = from_base64(signature) else {
            return false;
        };
        let key = UnparsedPublicKey::new(&ECDSA_P521_SHA512_FIXED, point);
        key.verify(message, &signature).is_ok()
    }
}

/// Parses a JWK Set. A key that cannot be used is skipped, and does not spoil the others.
pub fn read_key_set(text: &[u8]) -> Result<Vec<Jwk>, String> {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let set: Value = serde_json::from_slice(text)
        .map_err(|error| format!("the key set is not JSON: {error}"))?;
    let keys = set
        .get("keys")
        .and_then(Value::as_array)
        .ok_or("the key set has no `keys` list")?;
    Ok(keys.iter().filter_map(Jwk::read).collect())
}

/// Whether the key's `use` and `key_ops`, where present, allow verifying signatures.
fn is_for_signatures(jwk: &Value) -> bool {
    if !matches!(text_member(jwk, "use"), None | Some("sig" | "jwt-svid")) {
        return false;
    }
    match jwk.get("key_ops").and_then(Value::as_array) {
        Some(operations) => operations.iter().any(|operation| operation == "verify"),
        None => true,
    }
}

fn rsa_key(jwk: &Value) -> Option<DecodingKey> {
    let modulus = integer_member(jwk, "n")?;
    let exponent = integer_member(jwk, "e")?;
    Some(DecodingKey::from_rsa_raw_components(&modulus, &exponent))
}

fn ec_key(jwk: &Value) -> Option<DecodingKey> {
    let x = base64_member(jwk, "x")?;
    let y = base64_member(jwk, "y")?;
    DecodingKey::from_ec_components(x, y).ok()
}

fn ed25519_key(jwk: &Value) -> Option<DecodingKey> {
    DecodingKey::from_ed_components(base64_member(jwk, "x")?).ok()
}

fn text_member<'a>(jwk: &'a Value, name: &str) -> Option<&'a str> {
    jwk.get(name)?.as_str()
}

/// A base64url member, without any padding that its issuer added.
fn base64_member<'a>(jwk: &'a Value, name: &str) -> Option<&'a str> {
    Some(text_member(jwk, name)?.trim_end_matches('='))
}

/// A big-endian integer member, without leading zeros.
fn integer_member(jwk: &Value, name: &str) -> Option<Vec<u8>> {
    let bytes = from_base64(base64_member(jwk, name)?)?;
    Some(bytes.into_iter().skip_while(|byte| *byte == 0).collect())
}
