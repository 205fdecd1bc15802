//! Two files that want the same name, path or upstream.

use serde_json::json;

use super::*;

#[tokio::test]
async fn the_gateways_own_server_keeps_its_name_path_and_upstream() {
    let mut world = ingress().await;
    let credential = json!({ "mint": { "audience": world.team_url("audience") } });
    let own = json!({ "url": world.team_url("own"), "path": "/p/mcp", "credential": credential, "policy": "policy.yaml" });
    world.config["servers"] = json!({ "s": own });
    for (name, upstream, told) in [
        ("s", "free", "another server is named `s`"),
        ("p", "free", "the same path as `s`"),
        ("a", "own/", "the upstream of `s`"),
        ("a", "audience", "the upstream of `s`"),
        ("console", "free", "the gateway's own path"),
    ] {
        world.write_team(name, json!({ "url": world.team_url(upstream) }));
        world.check_says(told).await;
        fs::remove_file(world.path(&format!("teams/{name}.yaml"))).unwrap();
    }
}

#[tokio::test]
async fn a_team_keeps_its_upstream_against_any_newcomer_or_neighbour() {
    let world = ingress().await;
    world.write_team("a", json!({}));
    world.write_team("z", json!({}));
    let gateway = world.start().await;
    for name in ["a", "b"] {
        world.write_team(name, json!({ "url": world.team_url("z") }));
    }
    for _ in 0..2 {
        gateway.reload().await.unwrap();
        for name in ["a", "z"] {
            assert_eq!(world.team_agent(&gateway, name).tries("first").await, "ok");
            assert_eq!(world.upstream.last().path, format!("/{name}"));
        }
        assert!(!is_served(&world.team_agent(&gateway, "b")).await);
        world.write("teams/z.yaml", "{");
    }
}

#[tokio::test]
async fn at_start_neither_gets_a_contested_upstream_unless_it_is_permitted() {
    let mut world = ingress().await;
    for name in ["a", "z"] {
        world.write_team(name, json!({ "url": world.team_url("z") }));
    }
    for permitted in [&[][..], &["z"], &["a", "z"]] {
        world.config["servers_dir"]["permit"] = permitted
            .iter()
            .map(|name| (*name, json!(["audiences"])))
            .collect();
        let gateway = world.start().await;
        for name in ["a", "z"] {
            assert_eq!(
                is_served(&world.team_agent(&gateway, name)).await,
                permitted.contains(&name)
            );
        }
    }
}

#[tokio::test]
async fn two_teams_can_swap_upstreams_in_one_reload() {
    let world = ingress().await;
    world.write_team("a", json!({}));
    world.write_team("b", json!({}));
    let gateway = world.start().await;
    world.write_team("a", json!({ "url": world.team_url("b") }));
    world.write_team("b", json!({ "url": world.team_url("a") }));
    gateway.reload().await.unwrap();
    assert_eq!(world.team_agent(&gateway, "a").tries("first").await, "ok");
    assert_eq!(world.upstream.last().path, "/b");
}
