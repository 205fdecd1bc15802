//! Fixtures that several test files share.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mcp_pep_auth::issuer::{IssuerConfig, KeyFetchMetrics, KeySet, KeySource};
use mcp_pep_auth::jwk::Jwk;
use mcp_pep_auth::keys::{Keys, Signer};
use mcp_pep_auth::tls::ClientTls;
use mcp_pep_auth::token::{
    AuthError, Authenticator, Identity, Rejection, TokenLimits, TokenRequirements,
};
use mcp_pep_common::encoding::{base64, from_base64};
use mcp_pep_policy::ClaimNames;
use proptest::test_runner::{Config, RngSeed};
use rustls::RootCertStore;
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const ISSUER: &str = "https://issuer.example";
pub(crate) const AUDIENCE: &str = "https://gateway.example/files";
pub(crate) const LIMITS: TokenLimits = TokenLimits {
    token_size: 4096,
    token_cache: 1 << 20,
};

pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

pub(crate) fn now() -> i64 {
    Timestamp::now().as_second()
}

pub(crate) fn signer(algorithm: &str, id: &str) -> Signer {
    Signer::from_der(&Signer::generate(algorithm).unwrap(), algorithm, Some(id)).unwrap()
}

/// `base` with the members of `changes`. A null removes its member.
pub(crate) fn merged(mut base: Value, changes: Value) -> Value {
    let members = base.as_object_mut().unwrap();
    for (name, value) in changes.as_object().unwrap() {
        if value.is_null() {
            members.remove(name);
        } else {
            members.insert(name.clone(), value.clone());
        }
    }
    base
}

/// The claims of a valid access token, with `changes`.
pub(crate) fn claims(changes: Value) -> String {
    let valid = json!({
        "iss": ISSUER, "aud": AUDIENCE, "sub": "alice", "client_id": "app", "exp": now() + 3600,
    });
    merged(valid, changes).to_string()
}

/// A JWT with any header, and a signature that is not valid.
pub(crate) fn unsigned_jwt(header: &Value, claims: &str) -> String {
    format!("{}.{}.AAAA", base64(header.to_string()), base64(claims))
}

/// The header (0) or the claims (1) of a JWT.
pub(crate) fn jwt_part(jwt: &str, index: usize) -> Value {
    let part = jwt.split('.').nth(index).unwrap();
    serde_json::from_slice(&from_base64(part).unwrap()).unwrap()
}

pub(crate) fn is_signed_by(jwt: &str, jwk: &Value) -> bool {
    let (message, signature) = jwt.rsplit_once('.').unwrap();
    let header = jwt_part(jwt, 0);
    let algorithm = header["alg"].as_str().unwrap();
    Jwk::read(jwk)
        .unwrap()
        .verifies(algorithm, message.as_bytes(), signature)
}

/// TLS settings that do not depend on the machine's certificates.
pub(crate) fn client_tls() -> ClientTls {
    ClientTls {
        roots: Some(Arc::new(RootCertStore::empty())),
        identity: None,
    }
}

/// An issuer with a fixed key set, which is never contacted.
pub(crate) fn fixed_issuer(signers: &[&Signer]) -> IssuerConfig {
    let keys = signers.iter().map(|signer| Jwk::read(&signer.jwk).unwrap());
    IssuerConfig {
        name: ISSUER.into(),
        source: KeySource::Fixed,
        file_keys: Some(keys.collect()),
        allow_http: false,
        claims: ClaimNames::default(),
        refresh: Duration::from_secs(3600),
        tls: client_tls(),
        proxy: Default::default(),
        token_file: None,
        introspection: None,
        development_key: None,
    }
}

pub(crate) fn start_key_set(issuer: IssuerConfig) -> Arc<KeySet> {
    KeySet::start(Arc::new(issuer), None, KeyFetchMetrics::default())
}

pub(crate) fn acceptance() -> TokenRequirements {
    TokenRequirements {
        audiences: vec![AUDIENCE.into()],
        ..TokenRequirements::default()
    }
}

pub(crate) fn authenticator(issuer: IssuerConfig) -> Authenticator {
    Authenticator::new(vec![start_key_set(issuer)], acceptance(), LIMITS)
}

#[track_caller]
pub(crate) fn rejection(result: Result<Arc<Identity>, AuthError>) -> Rejection {
    match result {
        Err(AuthError::Rejected(rejection)) => *rejection,
        Err(other) => panic!("expected a rejection, got {other:?}"),
        Ok(_) => panic!("the token was accepted"),
    }
}

/// A new keys file in a temporary directory.
pub(crate) struct KeysFixture {
    pub(crate) path: PathBuf,
    _dir: TempDir,
}

impl KeysFixture {
    pub(crate) fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("state/keys.json");
        Keys::create(&path).unwrap();
        Self { path, _dir: dir }
    }

    pub(crate) fn load(&self) -> Keys {
        Keys::load(&self.path).unwrap()
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&fs::read(&self.path).unwrap()).unwrap()
    }

    pub(crate) fn edit(&self, edit: impl FnOnce(&mut Value)) {
        let mut json = self.json();
        edit(&mut json);
        fs::write(&self.path, json.to_string()).unwrap();
    }
}

/// Keys whose root secret is 32 bytes of 7.
pub(crate) fn fixed_keys() -> Keys {
    let file = KeysFixture::new();
    file.edit(|json| json["secret"] = base64([7; 32]).into());
    file.load()
}
