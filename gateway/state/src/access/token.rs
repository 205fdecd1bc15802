//! The codes and tokens of the gateway's own sign-in. Each is an encrypted reference to a grant,
//! so the store holds nothing that a client could present, except the answer to the last refresh.

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::{Keys, SealKind};
use mcp_pep_auth::token::ISSUED_TOKEN_PREFIX;
use mcp_pep_common::encoding::sha256_array;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// A kind of token: its prefix, by which people and scanners know it, and how it is sealed.
type Kind = (&'static str, SealKind);

const CODE: Kind = ("", SealKind::AuthorizationCode);
const ACCESS_TOKEN: Kind = (ISSUED_TOKEN_PREFIX, SealKind::AccessToken);
const REFRESH_TOKEN: Kind = ("mcp_pep_rt_", SealKind::RefreshToken);

#[derive(Serialize, Deserialize)]
pub struct AccessToken {
    pub user: String,
    pub grant: String,
    pub scopes: Vec<String>,
    /// This is in milliseconds since the epoch.
    pub expires: i64,
}

/// What a code or a refresh token holds.
#[derive(Serialize, Deserialize)]
pub struct GrantReference {
    pub user: String,
    pub grant: String,
    pub generation: u64,
}

/// Writes and reads the tokens of one gateway and provider. Gateways may share keys and a store.
pub struct TokenCodec<'a> {
    keys: &'a Keys,
    owner: Owner,
}

impl<'a> TokenCodec<'a> {
    pub fn new(keys: &'a Keys, public_url: &str, issuer: &str) -> Self {
        Self {
            keys,
            owner: Owner(sha256_array(json!([public_url, issuer]).to_string())),
        }
    }

    pub fn write_code(&self, reference: &GrantReference) -> Option<String> {
        self.write(CODE, reference)
    }

    pub fn read_code(&self, text: &str) -> Option<GrantReference> {
        self.read(CODE, text.as_bytes())
    }

    pub fn write_refresh_token(&self, reference: &GrantReference) -> Option<String> {
        self.write(REFRESH_TOKEN, reference)
    }

    pub fn read_refresh_token(&self, text: &str) -> Option<GrantReference> {
        self.read(REFRESH_TOKEN, text.as_bytes())
    }

    pub fn write_access_token(&self, token: &AccessToken) -> Option<String> {
        self.write(ACCESS_TOKEN, token)
    }

    pub fn read_access_token(&self, text: &[u8]) -> Option<AccessToken> {
        self.read(ACCESS_TOKEN, text)
    }

    fn write(&self, (prefix, kind): Kind, content: &impl Serialize) -> Option<String> {
        let plain = serde_json::to_vec(content).ok()?;
        let encrypted = self.keys.sealer.encrypt(kind, &self.owner, &plain)?;
        Some(format!("{prefix}{encrypted}"))
    }

    fn read<T: DeserializeOwned>(&self, (prefix, kind): Kind, text: &[u8]) -> Option<T> {
        let encrypted = text.strip_prefix(prefix.as_bytes())?;
        let plain = self.keys.sealer.decrypt(kind, &self.owner, encrypted)?;
        serde_json::from_slice(&plain).ok()
    }
}
