//! Why a trail cannot be read.

use std::io;
use std::path::PathBuf;

/// A failure that ends a search or a verification. Tampering is a [`Flaw`](super::Flaw) instead.
#[derive(Debug, thiserror::Error)]
pub enum TrailError {
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, io::Error),
    #[error("there is no audit trail in {0}")]
    Empty(PathBuf),
    #[error("{0} has records of format {1}, which this version cannot read")]
    Format(PathBuf, u64),
    #[error("the public key is neither what `mcp-pep audit key` prints nor a file that holds that")]
    PublicKey,
    #[error("cannot use a temporary file: {0}; TMPDIR names the folder for these")]
    TemporaryFile(io::Error),
    #[error("cannot print the records")]
    Output(#[from] io::Error),
}
