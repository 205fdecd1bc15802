//! Telling a block that an operator has lifted from one that a failover has dropped with the
//! store's latest writes.

use std::time::Duration;

use mcp_pep_common::encoding::{base64, sha256};

use super::{Block, SPACE};
use crate::error::StoreError;
use crate::store::{self, Action, Mode, Step, Store};

const LIFTED: &str = "lifted";
/// How long a replica may be cut off from the store, and still learn that a block was lifted.
const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

/// Returns the key under which a block is recorded as lifted. A later block of the same subject has
/// another key.
fn key(block: &Block) -> String {
    base64(sha256(block.text()))
}

/// The step that records that an operator lifts this block.
pub(super) fn record_step(block: &Block) -> Step {
    Action::put_empty(store::after(RETENTION)).at(LIFTED, key(block))
}

/// Writes back those of the `missing` blocks that nobody has lifted, and returns them.
pub(super) async fn restore_unless_lifted(
    store: &Store,
    missing: Vec<Block>,
) -> Result<Vec<Block>, StoreError> {
    let mut restored = Vec::new();
    for block in missing {
        let steps = vec![
            Action::Expect(None).at(LIFTED, key(&block)),
            Action::Expect(None).at(SPACE, block.who.key()),
            block.add_step(),
        ];
        match store.apply_even_if_lost(steps, Mode::Commit).await? {
            Err(0) => continue,
            // Another replica has written it back.
            Err(_) => {}
            Ok(()) => tracing::warn!("the store had lost a recent block, which is written back"),
        }
        restored.push(block);
    }
    Ok(restored)
}
