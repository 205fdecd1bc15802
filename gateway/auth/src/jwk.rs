//! An issuer's public keys.

use aws_lc_rs::signature::{ECDSA_P521_SHA512_FIXED, UnparsedPublicKey};
use jsonwebtoken::DecodingKey;
use mcp_pep_common::encoding::{base64, from_base64, sha256};
use serde_json::Value;

const RSA: &[&str] = &["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"];

pub fn accepted() -> impl Iterator<Item = &'static str> {
    ["ES256", "ES384", "ES512", "EdDSA", "Ed25519"]
        .into_iter()
        .chain(RSA.iter().copied())
}

/// RFC 7638.
pub fn thumbprint(jwk: &Value) -> Option<String> {
    let members: &[&str] = match jwk.get("kty")?.as_str()? {
        "EC" => &["crv", "kty", "x", "y"],
        "RSA" => &["e", "kty", "n"],
        "OKP" => &["crv", "kty", "x"],
        _ => return None,
    };
    let mut text = mcp_pep_wire::json::ObjectWriter::default();
    members
        .iter()
        .try_for_each(|name| Some(_ = text.text(name, jwk.get(name)?.as_str()?)))?;
    Some(base64(sha256(text.finish())))
}

#[derive(Clone)]
pub struct Jwk {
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
    /// `None` for a key that is not for signatures, or of a kind that is not accepted.
    pub fn read(jwk: &Value) -> Option<Self> {
        let text = |name| jwk.get(name).and_then(Value::as_str);
        let number = |name| text(name).map(|text| text.trim_end_matches('='));
        let operations = jwk.get("key_ops").and_then(Value::as_array);
        if !matches!(text("use"), None | Some("sig" | "jwt-svid"))
            || operations.is_some_and(|all| !all.contains(&"verify".into()))
        {
            return None;
        }
        let point = || DecodingKey::from_ec_components(number("x")?, number("y")?).ok();
        let (algorithms, key): (&[&str], _) = match (text("kty")?, text("crv")) {
            ("RSA", _) => {
                let unsigned = |name| {
                    Some(
                        from_base64(number(name)?)?
                            .into_iter()
                            .skip_while(|byte| *byte == 0)
                            .collect::<Vec<_>>(),
                    )
                };
                (
                    RSA,
                    DecodingKey::from_rsa_raw_components(&unsigned("n")?, &unsigned("e")?),
                )
            }
            ("EC", Some("P-256")) => (&["ES256"], point()?),
            ("EC", Some("P-384")) => (&["ES384"], point()?),
            ("EC", Some("P-521")) => (&["ES512"], point()?),
            ("OKP", Some("Ed25519")) => (
                &["EdDSA", "Ed25519"],
                DecodingKey::from_ed_components(number("x")?).ok()?,
            ),
            _ => return None,
        };
        let algorithms: Vec<_> = algorithms
            .iter()
            .copied()
            .filter(|name| text("alg").is_none_or(|only| only == *name))
            .collect();
        (!algorithms.is_empty()).then(|| Self {
            id: text("kid").map(str::to_owned),
            algorithms,
            key,
        })
    }

    pub fn verifies(&self, algorithm: &str, message: &[u8], signature: &str) -> bool {
        let check = |algorithm| {
            jsonwebtoken::crypto::verify(signature, message, &self.key, algorithm).unwrap_or(false)
        };
        match algorithm {
            _ if !self.algorithms.contains(&algorithm) => false,
            // jsonwebtoken lacks it, and Kubernetes and SPIRE can sign with it.
            "ES512" => self
                .key
                .try_get_as_bytes()
                .ok()
                .zip(from_base64(signature))
                .is_some_and(|(point, signature)| {
                    UnparsedPublicKey::new(&ECDSA_P521_SHA512_FIXED, point)
                        .verify(message, &signature)
                        .is_ok()
                }),
            "Ed25519" => check(jsonwebtoken::Algorithm::EdDSA),
            _ => algorithm.parse().is_ok_and(check),
        }
    }
}

/// The usable keys of a JWK Set. Each of the others is skipped alone.
pub fn read_key_set(text: &[u8]) -> Result<Vec<Jwk>, String> {
    let set: Value =
        serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text))
            .map_err(|error| format!("the key set is not JSON: {error}"))?;
    let keys = set
        .get("keys")
        .and_then(Value::as_array)
        .ok_or("the key set has no `keys` list")?;
    Ok(keys.iter().filter_map(Jwk::read).collect())
}
