//! Why the keys file could not be read or changed.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum KeysError {
    #[error("cannot read the keys in {0}: {1}")]
    Read(PathBuf, io::Error),
    #[error("cannot write keys to {0}: {1}")]
    Write(PathBuf, io::Error),
    #[error("{0} exists already, and is left as it is")]
    Exists(PathBuf),
    #[error("{0} is not a keys file that this version can read: {1}")]
    Damaged(PathBuf, String),
    #[error("a key cannot be made")]
    NotGenerated,
    #[error("no key has the id {0}; `mcp-pep keys list` shows the ids")]
    UnknownKey(String),
    #[error(
        "{0} is an audit key, which cannot be dropped; `mcp-pep keys rotate --audit` removes the private key at once"
    )]
    AuditKeyNotDroppable(String),
    #[error(
        "the {algorithm} key {id} is in use; replace it first, with `mcp-pep keys rotate --alg {algorithm} --after 0s`"
    )]
    SigningKeyInUse { algorithm: String, id: String },
    #[error(
        "the secret {0} is in use; replace it first, with `mcp-pep keys rotate --secret --after 0s`"
    )]
    SecretInUse(String),
    #[error(
        "the file has {0} secrets, which is the limit; drop an old one with `mcp-pep keys drop`"
    )]
    TooManySecrets(usize),
}

impl KeysError {
    pub(super) fn invalid_key(path: &Path) -> Self {
        Self::Damaged(path.into(), "a key is not valid".into())
    }
}
