//! The keys behind minted tokens, and `keys rotate`.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::rig::*;
use crate::state::site::{MANAGERS, Site, Store, holding, pay, pending};
use crate::support::*;

const KEY_SET: &str = "/.well-known/jwks.json";

/// The id of the published key that signs for a new caller's token.
async fn signer(world: &World, gateway: &Process) -> String {
    assert_eq!(world.agent(gateway, json!({})).tries("t").await, "ok");
    verified(
        &last_token(&world.upstream),
        gateway.get(KEY_SET).await.json(),
    )
    .0
    .kid
    .unwrap()
}

async fn until_published(gateway: &Process, ids: &[&str]) {
    let is_so = async || each_text(&gateway.get(KEY_SET).await.json()["keys"], "kid") == ids;
    eventually("the key set", async || is_so().await.then_some(())).await;
}

/// The id of the one key that was added.
async fn rotate(world: &World, options: &[&str]) -> String {
    let ran = world.run(&[&["keys", "rotate"], options].concat()).await;
    assert_eq!(
        (ran.code, ran.stdout.lines().count()),
        (Some(0), 1),
        "{ran:?}"
    );
    ran.stdout.split(' ').nth(4).unwrap().to_owned()
}

fn keys_file(world: &World) -> Value {
    serde_json::from_slice(&std::fs::read(world.path("state/keys.json")).unwrap()).unwrap()
}

/// Stands for time passing.
fn age_keys(world: &World, seconds: i64) {
    let mut file = keys_file(world);
    for key in file["signing"].as_array_mut().unwrap() {
        key["signs_from"] = json!(key["signs_from"].as_i64().unwrap() - seconds);
    }
    world.write("aged", file.to_string());
    std::fs::rename(world.path("aged"), world.path("state/keys.json")).unwrap();
}

#[tokio::test]
async fn each_algorithm_mints_a_token_that_the_key_set_verifies() {
    let (mut world, gateway) = serve(ALLOW_ALL).await;
    for alg in ["ES256", "ES384", "RS256", "RS384", "PS256", "EdDSA"] {
        world.config["servers"]["s"]["credential"] = json!({ "mint": { "alg": alg } });
        world.save();
        gateway.reload().await.unwrap();
        assert_eq!(world.agent(&gateway, json!({})).tries("t").await, "ok");
        let key_set = gateway.get(KEY_SET).await.json();
        assert!(
            key_set["keys"]
                .as_array()
                .unwrap()
                .iter()
                .all(|key| key.get("d").is_none())
        );
        let (header, claims) = verified(&last_token(&world.upstream), key_set);
        assert_eq!([&json!(header.alg), &claims["sub"]], [alg, "user-1"]);
    }
    assert_eq!(
        world.run(&["keys", "rotate"]).await.stdout.lines().count(),
        6
    );
}

#[tokio::test]
async fn a_key_is_published_before_it_signs_and_until_its_tokens_are_over() {
    let (world, gateway) = serve(ALLOW_ALL).await;
    let old = signer(&world, &gateway).await;
    let new = rotate(&world, &[]).await;
    until_published(&gateway, &[&old, &new]).await;
    assert_eq!(signer(&world, &gateway).await, old);

    age_keys(&world, 3600);
    eventually("the new key to sign", async || {
        (signer(&world, &gateway).await == new).then_some(())
    })
    .await;
    until_published(&gateway, &[&old, &new]).await;
    age_keys(&world, 601);
    until_published(&gateway, &[&new]).await;
    rotate(&world, &[]).await;
    assert_eq!(keys_file(&world)["signing"].as_array().unwrap().len(), 2);
    assert_eq!(gateway.logged("\"reloaded\"").len(), 0);
}

#[tokio::test]
async fn an_urgent_rotation_drops_a_waiting_key_and_keeps_the_files_mode() {
    let (world, gateway) = serve(ALLOW_ALL).await;
    std::fs::set_permissions(world.path("state/keys.json"), Permissions::from_mode(0o640)).unwrap();
    let old = signer(&world, &gateway).await;
    rotate(&world, &[]).await;
    let urgent = rotate(&world, &["--after", "0s"]).await;
    until_published(&gateway, &[&old, &urgent]).await;
    assert_eq!(signer(&world, &gateway).await, urgent);
    assert_eq!(
        world
            .path("state/keys.json")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o640
    );
}

#[tokio::test]
async fn a_damaged_file_leaves_the_last_good_keys_and_a_warning() {
    let (world, gateway) = serve(ALLOW_ALL).await;
    let key = signer(&world, &gateway).await;
    world.write("state/keys.json", "{");
    gateway
        .wait_for_log("cannot read the keys file again")
        .await;
    assert_eq!(signer(&world, &gateway).await, key);
    assert_eq!(world.run(&["keys", "rotate"]).await.code, Some(1));
}

#[tokio::test]
async fn sessions_approvals_and_the_audit_chain_outlast_a_rotation() {
    let mut site = Site::start(Store::Sqlite, &holding(MANAGERS)).await;
    site.world
        .upstream
        .answer(|seen| with_header(usual_answer(seen), "mcp-session-id", "inner"));
    let opened = site.clerk().initialize(LEGACY).answer().await;
    let approval = pending(pay(&site.clerk(), 250_000).await);
    site.gateway.stop(Signal::TERM).await;

    let new = rotate(&site.world, &["--after", "0s"]).await;
    age_keys(&site.world, 601);
    site.gateway = site.world.start().await;
    until_published(&site.gateway, &[&new]).await;
    let ping = site
        .clerk()
        .legacy("ping", json!({}))
        .header("mcp-session-id", opened.header("mcp-session-id").unwrap());
    assert_eq!(ping.answer().await.reason(), "ok");
    assert_eq!(
        site.world.upstream.last().header("mcp-session-id"),
        Some("inner")
    );
    site.manager().approve(&approval).await;
    assert_eq!(pay(&site.clerk(), 250_000).await.reason(), "ok");
    site.gateway.stop(Signal::TERM).await;
    let verified = site.world.run(&["audit", "verify"]).await;
    assert_eq!(verified.code, Some(0), "{verified:?}");
}
