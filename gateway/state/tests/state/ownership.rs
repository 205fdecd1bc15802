//! Tasks and handles belong to the caller that got them.

use mcp_pep_state::ownership::{TaskOwners, expect_handle, grant_handle};
use serde_json::json;

use crate::support::{Instance, obligations, owner, policy, user};

#[tokio::test]
async fn another_instance_learns_whose_a_task_is() {
    let instance = Instance::start().await;
    let ann = owner("ann");
    let bob = owner("bob");
    let first = TaskOwners::default();
    let claim = first.claim(&ann, "task").unwrap();
    assert!(first.claim(&ann, "task").is_none());
    instance.commit([claim]).await.unwrap();

    let second = TaskOwners::default();
    assert!(!second.is_owner(&ann, "task"));
    second.load_from_store(&instance.store, &ann).await.unwrap();
    second.load_from_store(&instance.store, &bob).await.unwrap();
    assert!(second.is_owner(&ann, "task"));
    assert!(!second.is_owner(&bob, "task"));
}

#[tokio::test]
async fn a_handle_is_good_only_for_its_owner_and_value() {
    let instance = Instance::start().await;
    let policy = policy(
        "rules: [{ name: all, effect: allow, tools: [start, get] }]\n\
         handles: [{ name: job, issued_by: start, result: id, used_by: get, argument: args.id }]",
    );
    let used = obligations(&policy, &user("ann"), "get", &json!({ "id": "1" })).handles_used;
    let (handle, _) = &used[0];
    let grant = grant_handle(&instance.keys, &owner("ann"), handle, "1");
    instance.commit([grant]).await.unwrap();

    for (name, value, expected) in [("ann", "1", true), ("ann", "2", false), ("bob", "1", false)] {
        let check = expect_handle(&instance.keys, &owner(name), handle, value);
        assert_eq!(instance.commit([check]).await.is_ok(), expected);
    }
}
