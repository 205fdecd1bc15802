//! The DPoP proofs that have been used.

use mcp_pep_auth::token::SingleUseProof;

use crate::error::StoreError;
use crate::store::{self, Action, Mode, Store};

const SPACE: &str = "proofs";

/// Uses a proof up. Returns false if any replica has seen it before.
pub async fn use_proof(store: &Store, proof: SingleUseProof) -> Result<bool, StoreError> {
    let expires = store::after(proof.ttl);
    let steps = vec![
        Action::Expect(None).at(SPACE, &proof.name),
        Action::put_empty(expires).at(SPACE, proof.name),
    ];
    let applied = store.apply(steps, Mode::Commit).await?;
    Ok(applied.is_ok())
}
