//! Blocked users and agents.

use std::pin::pin;
use std::task::{Context, Waker};

use mcp_pep_state::blocks::SubjectKind;
use mcp_pep_state::error::StoreError;
use mcp_pep_state::store::NEVER;
use serde_json::json;

use crate::support::{ISSUER, Instance, block, caller, put, temp_folder, user};

#[tokio::test]
async fn nobody_passes_before_the_list_has_been_read() {
    let instance = Instance::open(temp_folder()).await;
    let ann = user("ann");
    assert!(!instance.blocks.are_known());
    assert_eq!(instance.is_blocked(&ann), Err(StoreError::Unavailable));

    instance.sync_with_store().await;
    assert!(instance.blocks.are_known());
    assert_eq!(instance.is_blocked(&ann), Ok(false));
}

#[tokio::test]
async fn a_block_and_its_removal_reach_another_instance() {
    let first = Instance::start().await;
    let second = first.start_peer().await;
    let ann = block(SubjectKind::User, "ann");

    first.commit([ann.add_step()]).await.unwrap();
    second.sync_with_store().await;
    assert_eq!(second.is_blocked(&user("ann")), Ok(true));
    assert_eq!(second.is_blocked(&user("bob")), Ok(false));

    first.commit([ann.who.removal_step()]).await.unwrap();
    second.sync_with_store().await;
    assert_eq!(second.is_blocked(&user("ann")), Ok(false));
}

#[tokio::test]
async fn an_agent_is_blocked_as_client_and_anywhere_in_a_delegation_chain() {
    let instance = Instance::start().await;
    let bot = block(SubjectKind::Agent, "bot");
    instance.commit([bot.add_step()]).await.unwrap();
    instance.sync_with_store().await;

    let chain = json!({ "sub": "other", "act": { "sub": "bot" } });
    for (claims, expected) in [
        (json!({ "sub": "ann", "azp": "bot" }), true),
        (json!({ "sub": "ann", "act": { "sub": "bot" } }), true),
        (json!({ "sub": "ann", "act": chain }), true),
        (json!({ "sub": "bot", "azp": "other" }), false),
    ] {
        let is_blocked = instance.is_blocked(&caller(&claims));
        assert_eq!(is_blocked, Ok(expected), "{claims}");
    }
}

#[tokio::test]
async fn a_block_with_an_issuer_applies_only_there() {
    let instance = Instance::start().await;
    for (issuer, expected) in [("https://other.test", false), (ISSUER, true)] {
        let mut ann = block(SubjectKind::User, "ann");
        ann.who.issuer = Some(issuer.to_owned());
        instance.commit([ann.add_step()]).await.unwrap();
        instance.sync_with_store().await;
        assert_eq!(instance.is_blocked(&user("ann")), Ok(expected));
    }
}

#[tokio::test]
async fn a_wait_ends_only_at_the_callers_own_block() {
    let instance = Instance::start().await;
    let ann = user("ann");
    let mut wait = pin!(instance.blocks.until_blocked(&ann));
    for (name, expected) in [("bob", false), ("ann", true)] {
        let addition = block(SubjectKind::User, name).add_step();
        instance.commit([addition]).await.unwrap();
        instance.sync_with_store().await;
        let poll = wait.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        assert_eq!(poll.is_ready(), expected);
    }
}

#[tokio::test]
async fn a_damaged_block_still_blocks_whoever_it_names() {
    let key = r#"{"kind":"user","name":"ann","issuer":null}"#;
    let value = json!(block(SubjectKind::User, "ann")).to_string();
    let another = json!(block(SubjectKind::User, "anm")).to_string();
    for (key, value) in [
        (key, "{"),
        (key, another.as_str()),
        ("{", value.as_str()),
        (r#"{"kind":"us#r","name":"ann","#, ""),
    ] {
        let first = Instance::start().await;
        let damaged = put(value, NEVER).at("blocks", key);
        let bob = block(SubjectKind::User, "bob").add_step();
        first.commit([damaged, bob]).await.unwrap();

        let second = first.start_peer().await;
        assert_eq!(second.metrics.up.get(), 1);
        for (name, expected) in [("ann", true), ("bob", true), ("cat", false)] {
            let is_blocked = second.is_blocked(&user(name));
            assert_eq!(is_blocked, Ok(expected), "{name} under {key}: {value}");
        }
    }
}

#[tokio::test]
async fn a_block_that_is_damaged_beyond_reading_stays_in_force_where_it_was_known() {
    let instance = Instance::start().await;
    let ann = block(SubjectKind::User, "ann");
    instance.commit([ann.add_step()]).await.unwrap();
    instance.sync_with_store().await;

    let damaged = put("?", NEVER).at("blocks", "?");
    let bob = block(SubjectKind::User, "bob").add_step();
    let steps = [ann.who.removal_step(), damaged, bob];
    instance.commit(steps).await.unwrap();
    for _ in 0..2 {
        instance.sync_with_store().await;
        for (name, expected) in [("ann", true), ("bob", true), ("cat", false)] {
            assert_eq!(instance.is_blocked(&user(name)), Ok(expected), "{name}");
        }
    }
}
