//! The DPoP proofs that have been used.

use mcp_pep_auth::token::SingleUseProof;

use crate::error::StoreError;
use crate::store::{self, Action, Mode, Store};

const SPACE: &str = "proofs";

/// Uses a proof up. Returns false if any replica has seen it before. Fails if the proof could have
/// been used before the store lost its data.
pub async fn use_proof(store: &Store, proof: SingleUseProof) -> Result<bool, StoreError> {
    let mark = store.mark();
    let valid_from = proof.valid_from.as_millisecond();
    if mark.lost_at().is_some_and(|lost_at| valid_from <= lost_at) {
        return Err(StoreError::ProofsLost);
    }
    let expires = store::after(proof.ttl);
    let steps = vec![
        Action::Expect(None).at(SPACE, &proof.name),
        // A volatile store's other writes do not check the mark.
        mark.check(),
        Action::put_empty(expires).at(SPACE, proof.name),
    ];
    match store.apply(steps, Mode::Commit).await? {
        Ok(()) => Ok(true),
        Err(0) => Ok(false),
        Err(_) => Err(StoreError::ProofsLost),
    }
}
