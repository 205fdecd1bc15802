//! A team's broken file is that team's trouble alone.

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_policy_is_in_place_beside_the_file_or_in_the_teams_folder() {
    let world = ingress().await;
    let in_place =
        "policy:\n  rules:\n    - name: own   # é\n      effect: allow\n      tools: [first]\n";
    world.write(
        "teams/a.yaml",
        format!("{in_place}url: {}\n", world.team_url("a")),
    );
    world.write(
        "teams/b.yml",
        world.team_text("b", json!({ "policy": "b.policy.yaml" })),
    );
    world.write("teams/b.policy.yaml", allowing("first").to_string());
    world.write_team("c", json!({ "policy": ["c/policy.yaml"] }));
    fs::create_dir(world.path("teams/c")).unwrap();
    world.write("teams/c/policy.yaml", allowing("first").to_string());
    for stray in ["README.md", ".hidden.yaml", "a.yaml~", "a.yaml.bak"] {
        world.write(&format!("teams/{stray}"), "{");
    }
    let gateway = world.start().await;
    for name in ["a", "b", "c"] {
        let agent = world.team_agent(&gateway, name);
        assert_eq!(
            [agent.tries("first").await, agent.tries("second").await],
            ["ok", "policy_denied"]
        );
        assert_eq!(world.upstream.last().claims()["aud"], world.team_url(name));
    }
    let stray = Agent {
        token: world.team_agent(&gateway, "b").token,
        ..world.team_agent(&gateway, "a")
    };
    assert_eq!(stray.call("first", json!({})).await.status, 401);
    let listed = world.run(&["check", "--json"]).await.json_lines();
    assert_eq!(each_text(&json!(listed), "server"), ["a", "b", "c"]);
}

#[tokio::test]
async fn at_start_the_others_are_served() {
    let world = ingress().await;
    world.write("teams/a.yaml", "url: [");
    world.write_team("b", json!({}));
    let gateway = world.start().await;
    assert!(!is_served(&world.team_agent(&gateway, "a")).await);
    assert_eq!(world.team_agent(&gateway, "b").tries("first").await, "ok");
    assert!(
        gateway
            .wait_for_log("is not served")
            .await
            .contains("a.yaml")
    );
    gateway.until_metric("mcp_pep_broken_team_files 1").await;
    assert_eq!(gateway.get_admin("/readyz").await.status, 200);
}

#[tokio::test]
async fn on_reload_it_keeps_its_last_good_files_and_the_others_move_on() {
    let mut world = ingress().await;
    let second = Issuer::start().await;
    world.config["issuers"] = json!([{ "issuer": world.issuer.url() }, { "issuer": second.url() }]);
    let settings = |changes| {
        merged(
            json!({ "policy": "a.policy.yaml", "issuers": [world.issuer.url()] }),
            &changes,
        )
    };
    let mend = || {
        for name in ["teams/a.yaml", "teams/a.policy.yaml"] {
            fs::remove_file(world.path(name)).ok();
        }
        world.write_team("a", settings(json!({})));
        world.write("teams/a.policy.yaml", allowing("first").to_string());
    };
    let replace = |name: &str, make: &dyn Fn(&std::path::Path)| {
        fs::remove_file(world.path(name)).unwrap();
        make(&world.path(name));
    };
    let held = json!({ "name": "held", "effect": "require_approval", "tools": ["first"], "approvers": { "roles": ["r"] } });
    let faults: [&dyn Fn(); 10] = [
        &|| world.write("teams/a.yaml", ""),
        &|| world.write("teams/a.yaml", [0xff, 0xfe]),
        &|| world.write_team("a", settings(json!({ "timeot": "1s" }))),
        &|| {
            world.write_team(
                "a",
                settings(
                    json!({ "url": format!("{}/{}", world.upstream.origin, "x".repeat(70_000)) }),
                ),
            )
        },
        &|| {
            world.write_team(
                "a",
                settings(json!({ "policy": { "rules": [allowing("first")["rules"][0], held] } })),
            )
        },
        &|| {
            world.write(
                "teams/a.policy.yaml",
                "rules: [{ name: all, effect: allow, tools: ['*'] }, {",
            )
        },
        &|| replace("teams/a.policy.yaml", &|_| {}),
        &|| {
            replace("teams/a.policy.yaml", &|path| {
                std::os::unix::fs::symlink("../policy.yaml", path).unwrap()
            })
        },
        &|| {
            replace("teams/a.policy.yaml", &|path| {
                fs::File::create(path).unwrap().set_len(1 << 30).unwrap()
            })
        },
        &|| {
            replace("teams/a.yaml", &|path| {
                assert!(
                    std::process::Command::new("mkfifo")
                        .arg(path)
                        .status()
                        .unwrap()
                        .success()
                )
            })
        },
    ];
    mend();
    let gateway = world.start().await;
    let (a, b) = (
        world.team_agent(&gateway, "a"),
        world.team_agent(&gateway, "b"),
    );
    for (number, fault) in faults.iter().enumerate() {
        mend();
        fault();
        world.write_team(
            "b",
            settings(json!({ "policy": allowing(&format!("tool-{number}")) })),
        );
        gateway.reload().await.unwrap();
        assert_eq!(
            gateway.logged("keeps its last good files").len(),
            number + 1
        );
        assert_eq!(
            [a.tries("first").await, a.tries("second").await],
            ["ok", "policy_denied"],
            "{number}"
        );
        assert_eq!(b.tries(&format!("tool-{number}")).await, "ok");
    }
    assert!(world.trail_text().contains("team_file_broken"));

    mend();
    world.write("teams/a.policy.yaml", allowing("second").to_string());
    fs::remove_file(world.path("teams/b.yaml")).unwrap();
    gateway.reload().await.unwrap();
    assert_eq!(
        (a.tries("second").await.as_str(), is_served(&b).await),
        ("ok", false)
    );
    gateway.until_metric("mcp_pep_broken_team_files 0").await;
}

#[tokio::test]
async fn a_server_that_cannot_be_set_up_stops_no_other() {
    let world = ingress().await;
    let gateway = world.start().await;
    // No key can be added to a file that is not a keys file.
    world.write("state/keys.json", "{");
    world.write_team("a", json!({ "credential": { "mint": { "alg": "RS256" } } }));
    world.write_team("b", json!({}));
    gateway.reload().await.unwrap();
    assert!(!is_served(&world.team_agent(&gateway, "a")).await);
    assert_eq!(world.team_agent(&gateway, "b").tries("first").await, "ok");
    gateway.wait_for_log("cannot be set up").await;
}

#[tokio::test]
async fn check_names_every_broken_file_and_a_team_can_still_test_its_own() {
    let world = ingress().await;
    world.write(
        "teams/a.yaml",
        "url: http://127.0.0.1:1/a\npolicy:\n  rules:\n    - { name: r, efect: allow }\n",
    );
    world.write("teams/b.yaml", "");
    world.write_team("c", json!({}));
    world.write(
        "teams/c.test.yaml",
        "cases: [{ tool: first, expect: allow }]",
    );
    world.check_says("teams/a.yaml:4:18").await;
    world.check_says("teams/b.yaml is empty").await;
    assert_eq!(world.run(&["test", "--server", "c"]).await.code, Some(0));
    for arguments in [&["test"][..], &["test", "--server", "a"]] {
        let ran = world.run(arguments).await;
        assert!(
            ran.code == Some(1) && ran.stderr.contains("efect"),
            "{ran:?}"
        );
    }
}
