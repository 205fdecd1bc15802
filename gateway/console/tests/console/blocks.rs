//! Blocking and unblocking.

use mcp_pep_audit::record::Record;
use serde_json::json;

use crate::support::{ADMIN, AUDITOR, TestEnv};

#[tokio::test]
async fn a_block_shuts_a_user_out_until_it_is_removed() {
    let env = TestEnv::new().await;
    let party = json!({ "kind": "user", "name": AUDITOR.0 });
    assert_eq!(env.post(ADMIN, "/blocks", party.clone()).await.status, 200);
    env.get(AUDITOR, "/blocks")
        .await
        .assert_has(403, "You are blocked");
    env.page(AUDITOR, "")
        .await
        .assert_has(403, "You are blocked");
    assert_eq!(env.post(ADMIN, "/blocks/remove", party).await.status, 200);
    assert_eq!(env.get(AUDITOR, "/blocks").await.json(), json!([]));

    let records = env.records().await;
    let [
        Record::ActBegun(begun),
        Record::Block(block),
        Record::ActBegun(_),
        Record::Unblock(unblock),
    ] = records.as_slice()
    else {
        panic!("{records:?}");
    };
    assert_eq!(begun.act.as_deref(), Some("block"));
    assert_eq!(block.user, ADMIN.0);
    assert_eq!(block.result.as_deref(), Some("done"));
    assert_eq!(block.party.as_ref().unwrap().name, AUDITOR.0);
    assert_eq!(unblock.party, block.party);
}

#[tokio::test]
async fn an_admin_can_undo_their_own_block() {
    let env = TestEnv::new().await;
    let party = json!({ "kind": "user", "name": ADMIN.0 });
    assert_eq!(env.post(ADMIN, "/blocks", party.clone()).await.status, 200);
    assert_eq!(
        env.post(ADMIN, "/blocks/remove", party.clone())
            .await
            .status,
        200
    );
    assert_eq!(env.post(ADMIN, "/blocks/remove", party).await.status, 404);
}

#[tokio::test]
async fn a_block_needs_a_name_and_a_known_issuer() {
    let env = TestEnv::new().await;
    for party in [
        json!({ "kind": "agent", "name": "" }),
        json!({ "kind": "agent", "name": "bot", "issuer": "other" }),
    ] {
        env.post(ADMIN, "/blocks", party)
            .await
            .assert_has(400, "A block needs a name");
    }
}
