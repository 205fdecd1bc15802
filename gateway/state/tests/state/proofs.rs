//! A DPoP proof is good once.

use std::time::Duration;

use jiff::Timestamp;
use mcp_pep_auth::token::SingleUseProof;
use mcp_pep_state::error::StoreError;
use mcp_pep_state::proofs::use_proof;
use mcp_pep_state::store::META;

use crate::support::Instance;

async fn present(instance: &Instance, name: &str) -> Result<bool, StoreError> {
    present_valid_from(instance, name, Timestamp::UNIX_EPOCH).await
}

async fn present_valid_from(
    instance: &Instance,
    name: &str,
    valid_from: Timestamp,
) -> Result<bool, StoreError> {
    let proof = SingleUseProof {
        name: name.to_owned(),
        ttl: Duration::from_secs(3600),
        valid_from,
    };
    use_proof(&instance.store, proof).await
}

#[tokio::test]
async fn only_one_of_two_instances_accepts_a_proof() {
    let first = Instance::start().await;
    let second = first.start_peer().await;
    let (at_first, at_second) = tokio::join!(present(&first, "a"), present(&second, "a"));
    assert_ne!(at_first.unwrap(), at_second.unwrap());

    assert_eq!(present(&first, "a").await, Ok(false));
    assert_eq!(present(&first, "b").await, Ok(true));
}

#[tokio::test]
async fn a_loss_of_the_store_does_not_make_a_proof_good_again() {
    let instance = Instance::start().await;
    assert_eq!(present(&instance, "a").await, Ok(true));

    instance.erase(&[META, "proofs"]).await;
    instance.sync_with_store().await;
    assert_eq!(present(&instance, "a").await, Err(StoreError::Lost));

    instance.accept_loss().await;
    instance.sync_with_store().await;
    for instance in [&instance, &instance.start_peer().await] {
        assert_eq!(present(instance, "a").await, Err(StoreError::ProofsLost));
    }
    let later = Timestamp::now() + Duration::from_secs(1);
    assert_eq!(present_valid_from(&instance, "b", later).await, Ok(true));
}
