//! The records of the gateway's own life, and of the trail's.

use mcp_pep_wire::json::{ObjectWriter, Value};

use super::field::members;
use super::{Members, Pairs, Text};

members! {
    /// The gateway started.
    pub struct Start {
        pub version: Text,
        /// Each server's name, with the digest of its policy.
        pub policies: Pairs<Text>,
    }

    /// The gateway loaded its files again, or failed to.
    pub struct Reload {
        /// This is `ok` with `policies`, or `error` with `detail`.
        pub result: Text,
        pub policies: Option<Pairs<Text>>,
        pub detail: Option<Text>,
    }

    /// A server's lock file, at each start and reload.
    pub struct PinsInForce {
        pub server: Text,
        pub pins: Text,
        pub approved_by: Text,
        pub approved_at: Text,
        /// These two are there while the next version of the server is pinned too.
        pub next_approved_by: Option<Text>,
        pub next_approved_at: Option<Text>,
    }

    /// A definition that is not as pinned. Its name stands under the key that `kind` names.
    pub struct DefinitionChanged {
        pub server: Text,
        pub kind: Text,
        pub tool: Option<Text>,
        pub prompt: Option<Text>,
        pub template: Option<Text>,
        pub skill: Option<Text>,
        pub change: Text,
        pub pins: Text,
    }

    /// A team's files for a server could not be loaded.
    pub struct TeamFileBroken {
        pub server: Text,
        /// This is true if the team's last good files stay in force.
        pub serving: bool,
    }

    /// The store came back empty.
    pub struct StoreLost {
        pub blocks_restored: u64,
        pub volatile: bool,
    }

    /// A signature over the hash of all earlier records.
    pub struct Checkpoint {
        pub chain: Text,
        pub head: Text,
        pub signature: Text,
        /// The public key that signed, unless it is the keys file's first.
        pub key: Option<Text>,
    }

    /// The gateway began to use another key.
    pub struct KeyRotated {
        /// This is `audit` with public keys, or `secret` with the ids of secrets.
        pub kind: Text,
        pub from: Text,
        pub to: Text,
    }

    /// A file is about to be removed. `through` is the number of its last record.
    pub struct Retention {
        pub file: u64,
        pub through: u64,
    }

    /// Another program moved, removed or truncated the open file.
    pub struct FileDisplaced {
        pub file: u64,
        pub how: Text,
        pub through: u64,
    }
}

/// The gateway stopped in good order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stop;

impl Members for Stop {
    const KEYS: &'static [&'static str] = &[];

    fn write_members(&self, _: &mut ObjectWriter) {}

    fn read_member(&mut self, _: &str, _: Value<'_>) {}
}
