//! A store that has lost its data, or that cannot be read.

use std::fs;

use mcp_pep_state::blocks::SubjectKind;
use mcp_pep_state::error::StoreError;
use mcp_pep_state::store::{Applied, META, Mode, NEVER, Store};

use crate::support::{Instance, block, put, temp_folder, user};

const MARK_FILE: &str = "store-mark.json";

async fn try_write(instance: &Instance) -> Result<Applied, StoreError> {
    let steps = vec![put("value", NEVER).at("space", "key")];
    instance.store.apply(steps, Mode::Commit).await
}

/// Counts the `store_lost` records in the instance's audit trail.
fn recorded_losses(instance: &Instance) -> usize {
    assert!(instance.trail.flush());
    let mut count = 0;
    for entry in fs::read_dir(instance.trail.folder()).unwrap() {
        let text = fs::read_to_string(entry.unwrap().path()).unwrap_or_default();
        count += text.matches(r#""store_lost""#).count();
    }
    count
}

#[tokio::test]
async fn a_new_store_takes_writes_after_the_first_sync() {
    let instance = Instance::open(temp_folder()).await;
    assert_eq!(try_write(&instance).await, Err(StoreError::Unavailable));

    instance.sync_with_store().await;
    assert_eq!(try_write(&instance).await, Ok(Ok(())));
    assert_eq!(instance.metrics.up.get(), 1);
    assert!(instance.store.accept_loss_steps().await.unwrap().is_none());
    assert_eq!(recorded_losses(&instance), 0);
}

#[tokio::test]
async fn a_loss_is_recorded_once_and_stops_every_instance_until_it_is_accepted() {
    let first = Instance::start().await;
    let second = first.start_peer().await;
    first.erase(&[META]).await;
    for instance in [&first, &second] {
        instance.sync_with_store().await;
        instance.sync_with_store().await;
        assert_eq!(try_write(instance).await, Err(StoreError::Lost));
        assert_eq!(instance.metrics.lost.get(), 1);
        assert_eq!(instance.metrics.up.get(), 1);
    }

    first.accept_loss().await;
    for instance in [&first, &second] {
        instance.sync_with_store().await;
        assert_eq!(try_write(instance).await, Ok(Ok(())));
        assert_eq!(instance.metrics.lost.get(), 0);
        assert_eq!(recorded_losses(instance), 1);
    }
}

#[tokio::test]
async fn an_instance_that_starts_without_its_file_does_not_know_who_is_blocked() {
    let before = Instance::start().await;
    let folder = temp_folder();
    let mark_file = before.folder.path().join(MARK_FILE);
    fs::copy(mark_file, folder.path().join(MARK_FILE)).unwrap();

    let after = Instance::open(folder).await;
    after.sync_with_store().await;
    assert_eq!(after.is_blocked(&user("ann")), Err(StoreError::Lost));

    after.accept_loss().await;
    after.sync_with_store().await;
    assert_eq!(after.is_blocked(&user("ann")), Ok(false));
}

#[tokio::test]
async fn blocks_stay_in_force_and_are_written_back() {
    let instance = Instance::start().await;
    let ann = block(SubjectKind::User, "ann");
    instance.commit([ann.add_step()]).await.unwrap();
    instance.sync_with_store().await;

    instance.erase(&[META, "blocks"]).await;
    let refreshed = instance.blocks.refresh(&instance.store).await;
    assert_eq!(refreshed, Ok(vec![ann]));

    instance.sync_with_store().await;
    assert_eq!(instance.is_blocked(&user("ann")), Ok(true));

    instance.accept_loss().await;
    let peer = instance.start_peer().await;
    assert_eq!(peer.is_blocked(&user("ann")), Ok(true));
}

#[tokio::test]
async fn restoring_a_backup_ends_the_loss() {
    let instance = Instance::start().await;
    let mark = instance.get(META, Store::MARK_KEY).await.unwrap();
    instance.erase(&[META]).await;
    instance.sync_with_store().await;
    assert!(instance.store.is_lost());

    let restore = vec![put(&mark, NEVER).at(META, Store::MARK_KEY)];
    let applied = instance.store.apply_even_if_lost(restore, Mode::Commit);
    assert_eq!(applied.await, Ok(Ok(())));
    instance.sync_with_store().await;
    assert_eq!(try_write(&instance).await, Ok(Ok(())));
}

#[tokio::test]
async fn a_damaged_or_newer_file_is_refused() {
    let newer_mark = r#"{"version":2,"store":"sqlite","mark":"new 1"}"#;
    for (name, text, expected) in [
        (MARK_FILE, newer_mark, "it has format 2"),
        (MARK_FILE, "{", "cannot read"),
        ("store.sqlite", "This is not a database.", "cannot open"),
    ] {
        let folder = temp_folder();
        fs::write(folder.path().join(name), text).unwrap();
        let error = Store::open(folder.path(), None).await.err().unwrap();
        assert!(error.contains(name) && error.contains(expected), "{error}");
    }

    let folder = temp_folder();
    let database = rusqlite::Connection::open(folder.path().join("store.sqlite")).unwrap();
    database.execute_batch("PRAGMA user_version = 2").unwrap();
    let error = Store::open(folder.path(), None).await.err().unwrap();
    assert!(error.contains("it has format 2"), "{error}");
}
