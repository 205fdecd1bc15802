//! The DPoP proofs that have been used.

use mcp_pep_auth::token::SingleUseProof;

use crate::error::StoreError;
use crate::store::{self, Action, Mode, Store};

const SPACE: &str = "proofs";

/// Uses a proof up. Returns false if any replica has seen it before.
pub async fn use_proof(store: &Store, proof: SingleUseProof) -> Result<bool, StoreError> {
    let put = Action::Put {
        value: String::new(),
        expires: store::after(proof.remember_for),
    };
    let steps = vec![
        Action::Expect(None).at(SPACE, &proof.name),
        put.at(SPACE, proof.name),
    ];
    Ok(store.apply(steps, Mode::Commit).await?.is_ok())
}
