//! The tasks that a request names. A response must spell their ids as the request did, although
//! the secret may have been rotated since they were sealed.

use std::collections::BTreeMap;

use mcp_pep_auth::keys::Generation;

/// For each task, by the server's own id, the secret that sealed the caller's id for it.
#[derive(Default)]
pub(crate) struct NamedTasks(BTreeMap<String, Generation>);

impl NamedTasks {
    pub(crate) fn note(&mut self, id: &str, generation: Generation) {
        self.0.insert(id.to_owned(), generation);
    }

    pub(crate) fn generation_of(&self, id: &str) -> Option<Generation> {
        self.0.get(id).copied()
    }
}
