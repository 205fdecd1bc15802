//! Reading a large space in pages.

use mcp_pep_state::store::{Action, NEVER};

use crate::support::{Instance, PAST, put};

/// Writes `count` live entries, with expired ones between them, and returns the live keys.
async fn fill(instance: &Instance, space: &str, count: usize) -> Vec<String> {
    let keys: Vec<_> = (0..count).map(|index| format!("{index:04}")).collect();
    let mut steps = Vec::new();
    for key in &keys {
        steps.push(put("live", NEVER).at(space, key));
        steps.push(put("expired", PAST).at(space, format!("{key}x")));
    }
    instance.commit(steps).await.unwrap();
    keys
}

#[tokio::test]
async fn a_list_has_every_live_entry_wherever_its_last_page_ends() {
    let instance = Instance::start().await;
    for count in [0, 499, 500, 501, 1001] {
        let space = format!("space-{count}");
        let keys = fill(&instance, &space, count).await;
        let listed = instance.store.list(&space).await.unwrap();
        assert_eq!(Vec::from_iter(listed.into_keys()), keys);
    }
}

#[tokio::test]
async fn deleting_between_pages_skips_no_other_entry() {
    let instance = Instance::start().await;
    let keys = fill(&instance, "space", 600).await;
    let first = instance.store.page("space", None).await.unwrap();
    assert_eq!(first.entries.len(), 500);

    let deletions = [&keys[0], &keys[499]].map(|key| Action::Delete.at("space", key));
    instance.commit(deletions).await.unwrap();

    let start = first.next.as_deref();
    let second = instance.store.page("space", start).await.unwrap();
    let rest: Vec<_> = second.entries.into_iter().map(|(key, _)| key).collect();
    assert_eq!(rest, keys[500..]);
    assert_eq!(second.next, None);
}
