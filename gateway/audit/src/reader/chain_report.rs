//! What the verifier reports of a chain.

use std::path::PathBuf;

use super::TrailError;

/// What the verifier found in one chain.
#[derive(Debug, Default)]
pub struct ChainReport {
    pub chain: String,
    /// The `seq` of the first record on hand, or 0 if there is none.
    pub first: u64,
    /// The `seq` of the last record that verified.
    pub last: u64,
    /// The hash of that record.
    pub head: String,
    pub last_time: String,
    /// The `seq` of the last checkpoint. Records after it are chained but not signed.
    pub signed_through: u64,
    /// The first and last `seq` of each run that a crash left unsigned until the next start.
    pub signed_late: Vec<(u64, u64)>,
    /// Each checkpoint at which a later audit key took over.
    pub key_changes: Vec<KeyChange>,
    /// This is true if the last checkpoint was signed by a key that has since been replaced.
    pub ends_under_old_key: bool,
    /// The files that end in part of a line, as a crash leaves them.
    pub torn: Vec<PathBuf>,
    /// The hashes, of those kept from an earlier run, that this chain contains.
    pub known_heads: Vec<String>,
    pub flaw: Option<Flaw>,
}

/// The first checkpoint that a later key signed. From its time on, the holder of an earlier key
/// cannot change the records before it.
#[derive(Debug)]
pub struct KeyChange {
    pub record: u64,
    pub time: String,
}

/// The first thing wrong in a chain.
#[derive(Debug)]
pub struct Flaw {
    /// The `seq` of the first record that is wrong or missing.
    pub record: u64,
    pub file: PathBuf,
    pub line: u64,
    pub what: String,
}

/// The ways in which a chain can be wrong. The text of one becomes [`Flaw::what`].
#[derive(Debug, thiserror::Error)]
pub(super) enum FlawKind {
    #[error("this line is not a record: it was edited or inserted")]
    NotARecord,
    #[error(transparent)]
    NewerFormat(TrailError),
    #[error("the checkpoint that starts every file was removed or moved")]
    NoOpeningCheckpoint,
    #[error("record {seq} was found instead: records were removed, reordered or inserted")]
    OutOfSequence { seq: u64 },
    #[error("this record was edited: it does not match its hash")]
    WrongHash,
    #[error("this checkpoint was not signed by this key: the key is wrong, or the trail is forged")]
    WrongKey,
    #[error(
        "this checkpoint names an audit key that was not given: get the keys from `mcp-pep audit key` again; if it is not among them, the trail is forged"
    )]
    UnknownKey,
    #[error(
        "this checkpoint was signed by an older key than the one before it: the trail is forged, an old keys file was used, or the keys were not given oldest first"
    )]
    OlderKey,
    #[error("this checkpoint's signature fails: records after {signed_through} were rewritten")]
    WrongSignature { signed_through: u64 },
    #[error("checkpoints after record {signed_through} were removed")]
    CheckpointsRemoved { signed_through: u64 },
    #[error("the policy that it names, {}, was edited or removed", path.display())]
    PolicyChanged { path: PathBuf },
    #[error("records {first} to {last} were removed, and not by the retention setting")]
    RecordsRemoved { first: u64, last: u64 },
    #[error("this chain's files hold no record")]
    NoRecords,
}
