//! Two files that want the same name, path or upstream.

use serde_json::json;

use super::*;

#[tokio::test]
async fn the_gateways_own_server_keeps_its_name_path_and_upstream() {
    let mut env = teams_env().await;
    let credential = json!({ "mint": { "audience": env.team_url("audience") } });
    let own = json!({ "url": env.team_url("own"), "path": "/p/mcp", "credential": credential, "policy": "policy.yaml" });
    env.config["servers"] = json!({ "s": own });
    for (name, upstream, told) in [
        ("s", "free", "another server is named `s`"),
        ("p", "free", "the same path as `s`"),
        ("a", "own/", "the upstream of `s`"),
        ("a", "audience", "the upstream of `s`"),
        ("console", "free", "the gateway's own path"),
    ] {
        env.write_team(name, json!({ "url": env.team_url(upstream) }));
        env.assert_check_fails(told).await;
        fs::remove_file(env.path(&format!("teams/{name}.yaml"))).unwrap();
    }
}

#[tokio::test]
async fn a_team_keeps_its_upstream_against_any_newcomer_or_neighbour() {
    let env = teams_env().await;
    env.write_team("a", json!({}));
    env.write_team("z", json!({}));
    let gateway = env.start().await;
    for name in ["a", "b"] {
        env.write_team(name, json!({ "url": env.team_url("z") }));
    }
    for _ in 0..2 {
        gateway.reload().await.unwrap();
        for name in ["a", "z"] {
            assert_eq!(
                env.team_agent(&gateway, name).call_reason("first").await,
                "ok"
            );
            assert_eq!(env.upstream.last().path, format!("/{name}"));
        }
        assert!(!is_served(&env.team_agent(&gateway, "b")).await);
        env.write("teams/z.yaml", "{");
    }
}

#[tokio::test]
async fn at_start_neither_gets_a_contested_upstream_unless_it_is_permitted() {
    let mut env = teams_env().await;
    for name in ["a", "z"] {
        env.write_team(name, json!({ "url": env.team_url("z") }));
    }
    for permitted in [&[][..], &["z"], &["a", "z"]] {
        env.config["servers_dir"]["permit"] = permitted
            .iter()
            .map(|name| (*name, json!(["audiences"])))
            .collect();
        let gateway = env.start().await;
        for name in ["a", "z"] {
            assert_eq!(
                is_served(&env.team_agent(&gateway, name)).await,
                permitted.contains(&name)
            );
        }
    }
}

#[tokio::test]
async fn two_teams_can_swap_upstreams_in_one_reload() {
    let env = teams_env().await;
    env.write_team("a", json!({}));
    env.write_team("b", json!({}));
    let gateway = env.start().await;
    env.write_team("a", json!({ "url": env.team_url("b") }));
    env.write_team("b", json!({ "url": env.team_url("a") }));
    gateway.reload().await.unwrap();
    assert_eq!(
        env.team_agent(&gateway, "a").call_reason("first").await,
        "ok"
    );
    assert_eq!(env.upstream.last().path, "/b");
}
