//! The tickets that carry an approval and a charge from one round of a call to the next.

use mcp_pep_auth::keys::SealKind;
use mcp_pep_state::approval::Round;
use mcp_pep_state::store::{META, NEVER};
use serde_json::json;

use crate::support::{Instance, PAST, other_keys, owner};

fn first_round(instance: &Instance) -> Round {
    Round::first(
        &instance.store,
        "abc".into(),
        vec!["large".into()],
        vec!["spend".into()],
    )
}

#[tokio::test]
async fn a_ticket_opens_only_unchanged_and_for_its_owner() {
    let instance = Instance::start().await;
    let keys = other_keys();
    let ann = owner("ann");
    let ticket = first_round(&instance)
        .ticket(Some("42"), &keys, &ann)
        .unwrap();
    assert!(Round::is_ticket(&ticket));

    let round = Round::open(&ticket, &keys, &ann).unwrap();
    assert_eq!(round.fingerprint, "abc");
    assert_eq!(round.rules, ["large"]);
    assert_eq!(round.budgets, ["spend"]);
    assert_eq!(round.state.as_deref(), Some("42"));

    assert!(Round::open(&ticket, &keys, &owner("bob")).is_none());
    assert!(Round::open(&ticket, &other_keys(), &ann).is_none());
    for damaged in [&format!("{ticket}AAAA"), "mcp-pep.", "42", ""] {
        assert!(Round::open(damaged, &keys, &ann).is_none(), "{damaged}");
    }
}

#[tokio::test]
async fn an_expired_ticket_does_not_open() {
    let instance = Instance::start().await;
    let keys = other_keys();
    let ann = owner("ann");
    for (expires, expected) in [(NEVER, true), (PAST, false)] {
        let mut round = json!(first_round(&instance));
        round["expires"] = json!(expires);
        let plain = round.to_string().into_bytes();
        let sealed = keys.sealer.seal(SealKind::Round, &ann, &plain).unwrap();
        let opened = Round::open(&format!("mcp-pep.{sealed}"), &keys, &ann);
        assert_eq!(opened.is_some(), expected);
    }
}

#[tokio::test]
async fn each_ticket_is_good_once_unless_its_use_is_undone() {
    let instance = Instance::start().await;
    let ann = owner("ann");
    let next_round = |round: &Round| {
        let ticket = round.ticket(None, &instance.keys, &ann).unwrap();
        Round::open(&ticket, &instance.keys, &ann).unwrap()
    };
    let second = next_round(&first_round(&instance));
    let (steps, undo) = second.use_steps(&instance.store);
    assert_eq!(instance.commit(steps.clone()).await, Ok(()));
    assert_eq!(instance.commit(steps.clone()).await, Err(0));

    instance.commit([undo]).await.unwrap();
    assert_eq!(instance.commit(steps).await, Ok(()));

    let (third_steps, _) = next_round(&second).use_steps(&instance.store);
    assert_eq!(instance.commit(third_steps).await, Ok(()));
}

#[tokio::test]
async fn a_ticket_from_before_a_loss_is_not_good_after_it() {
    let instance = Instance::start().await;
    let current = first_round(&instance);
    let mut of_version_0_1 = json!(current);
    of_version_0_1
        .as_object_mut()
        .unwrap()
        .remove("mark")
        .unwrap();
    let rounds = [current, serde_json::from_value(of_version_0_1).unwrap()];
    let is_good = async |round: &Round| {
        let ticket = round.ticket(None, &instance.keys, &owner("ann")).unwrap();
        let next = Round::open(&ticket, &instance.keys, &owner("ann")).unwrap();
        let (steps, _) = next.use_steps(&instance.store);
        instance.commit(steps).await.is_ok()
    };
    for round in &rounds {
        assert!(is_good(round).await);
    }

    instance.erase(&[META, "rounds"]).await;
    instance.sync_with_store().await;
    instance.accept_loss().await;
    instance.sync_with_store().await;
    for round in &rounds {
        assert!(!is_good(round).await);
    }
    assert!(is_good(&first_round(&instance)).await);
}
