//! The issuer's signing key.

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use jsonwebtoken::{
    Algorithm, EncodingKey, Header,
    jwk::{Jwk, PublicKeyUse, ThumbprintHash},
};
use serde_json::Value;

use crate::DemoError;

/// An ES256 key, named by its thumbprint.
pub(super) struct Signer {
    header: Header,
    private_key: EncodingKey,
    public_key: Jwk,
}

impl Signer {
    pub(super) fn generate() -> Result<Self, DemoError> {
        let pkcs8 = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING)?.to_pkcs8v1()?;
        let private_key = EncodingKey::from_ec_der(pkcs8.as_ref());
        let mut public_key = Jwk::from_encoding_key(&private_key, Algorithm::ES256)?;
        public_key.common.key_id = Some(public_key.thumbprint(ThumbprintHash::SHA256)?);
        public_key.common.public_key_use = Some(PublicKeyUse::Signature);
        let mut header = Header::new(Algorithm::ES256);
        header.typ = Some("at+jwt".to_owned());
        header.kid.clone_from(&public_key.common.key_id);
        Ok(Self {
            header,
            private_key,
            public_key,
        })
    }

    pub(super) fn public_key(&self) -> &Jwk {
        &self.public_key
    }

    pub(super) fn sign(&self, claims: &Value) -> Result<String, DemoError> {
        Ok(jsonwebtoken::encode(
            &self.header,
            claims,
            &self.private_key,
        )?)
    }

    pub(super) fn sign_id_token(&self, claims: &Value) -> Result<String, DemoError> {
        let mut header = self.header.clone();
        header.typ = Some("JWT".to_owned());
        Ok(jsonwebtoken::encode(&header, claims, &self.private_key)?)
    }
}
