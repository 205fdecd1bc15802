//! The two ids of a caller: one that holds everywhere, and one for each server.

use mcp_pep_common::encoding::sha256_array;
use mcp_pep_policy::Caller;
use serde::Serialize;

/// Identifies a caller by issuer, user, client and agent. The id is the same for each of the
/// caller's tokens, and at every server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallerId(u128);

impl CallerId {
    pub fn of(caller: &Caller) -> Self {
        let digest = hash_of_list((&*caller.issuer, &caller.user, &caller.client, &caller.agent));
        let prefix = digest.first_chunk().copied().unwrap_or_default();
        Self(u128::from_be_bytes(prefix))
    }

    /// A shorter form of the id that fits an atomic, for counting a caller's connections.
    pub fn tag(self) -> u64 {
        self.0 as u64
    }
}

/// The owner of a sealed id or of an entry in the store: one caller at one server. Stored data
/// depends on this hash, so its input must never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Owner(pub [u8; 32]);

impl Owner {
    /// The gateway itself, in the requests that it makes on its own.
    pub const GATEWAY: Self = Self([0; 32]);

    /// All callers together, as the owner of a process that they share.
    pub const ALL_CALLERS: Self = Self([1; 32]);

    /// One person, whatever the server, client or agent.
    pub fn of_person(issuer: &str, user: &str) -> Self {
        Self(hash_of_list((issuer, user)))
    }

    pub fn of(server: &str, caller: &Caller) -> Self {
        let Caller {
            issuer,
            user,
            client,
            agent,
            ..
        } = caller;
        Self(hash_of_list((server, &**issuer, user, client, agent)))
    }
}

/// The SHA-256 of a tuple of texts, written as a JSON list.
fn hash_of_list(parts: impl Serialize) -> [u8; 32] {
    sha256_array(serde_json::to_vec(&parts).unwrap_or_default())
}
