//! A mock token issuer and its signing keys.

use std::sync::Arc;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};

use super::{MockServer, base64url, merged, reply};

pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// A fresh ES256 key.
#[derive(Clone)]
pub struct TestKey {
    id: String,
    pair: Arc<EcdsaKeyPair>,
}

impl TestKey {
    pub fn new(id: &str) -> Self {
        Self {
            id: id.into(),
            pair: Arc::new(EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap()),
        }
    }

    pub fn jwk(&self) -> Value {
        let point = self.pair.public_key().as_ref();
        json!({ "kty": "EC", "crv": "P-256", "kid": self.id, "x": base64url(&point[1..33]), "y": base64url(&point[33..]) })
    }

    pub fn sign(&self, claims: &Value) -> String {
        self.sign_with_header(&json!({}), claims)
    }

    pub fn sign_with_header(&self, changes: &Value, claims: &Value) -> String {
        let header = merged(
            json!({ "alg": "ES256", "typ": "at+jwt", "kid": self.id }),
            changes,
        );
        let signed = format!(
            "{}.{}",
            base64url(header.to_string()),
            base64url(claims.to_string())
        );
        let signature = self
            .pair
            .sign(&SystemRandom::new(), signed.as_bytes())
            .unwrap();
        format!("{signed}.{}", base64url(signature))
    }
}

/// A mock token issuer. It serves discovery, and a key set at `/keys`.
pub struct Issuer {
    pub mock: MockServer,
    pub key: TestKey,
}

impl Issuer {
    pub async fn start() -> Self {
        let issuer = Self {
            mock: MockServer::start().await,
            key: TestKey::new("first"),
        };
        issuer.publish(vec![issuer.key.jwk()]);
        issuer
    }

    pub fn url(&self) -> &str {
        &self.mock.origin
    }

    pub fn publish(&self, keys: Vec<Value>) {
        let discovery = json!({ "issuer": self.url(), "jwks_uri": format!("{}/keys", self.url()) });
        self.mock
            .respond_with(move |received| match received.path.as_str() {
                "/.well-known/openid-configuration" => {
                    reply(200, "application/json", discovery.to_string())
                }
                "/keys" => reply(200, "application/json", json!({ "keys": keys }).to_string()),
                _ => reply(404, "text/plain", ""),
            });
    }
}
