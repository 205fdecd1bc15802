//! A team's broken file is that team's trouble alone.

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_policy_is_in_place_beside_the_file_or_in_the_teams_folder() {
    let env = teams_env().await;
    let in_place =
        "policy:\n  rules:\n    - name: own   # é\n      effect: allow\n      tools: [first]\n";
    env.write(
        "teams/a.yaml",
        format!("{in_place}url: {}\n", env.team_url("a")),
    );
    env.write(
        "teams/b.yml",
        env.team_text("b", json!({ "policy": "b.policy.yaml" })),
    );
    env.write("teams/b.policy.yaml", allowing("first").to_string());
    env.write_team("c", json!({ "policy": ["c/policy.yaml"] }));
    fs::create_dir(env.path("teams/c")).unwrap();
    env.write("teams/c/policy.yaml", allowing("first").to_string());
    for stray in ["README.md", ".hidden.yaml", "a.yaml~", "a.yaml.bak"] {
        env.write(&format!("teams/{stray}"), "{");
    }
    let gateway = env.start().await;
    for name in ["a", "b", "c"] {
        let agent = env.team_agent(&gateway, name);
        assert_eq!(
            [
                agent.call_reason("first").await,
                agent.call_reason("second").await
            ],
            ["ok", "policy_denied"]
        );
        assert_eq!(env.upstream.last().claims()["aud"], env.team_url(name));
    }
    let stray = Agent {
        token: env.team_agent(&gateway, "b").token,
        ..env.team_agent(&gateway, "a")
    };
    assert_eq!(stray.call("first", json!({})).await.status, 401);
    let listed = env.run(&["check", "--json"]).await.json_lines();
    assert_eq!(strings_at(&json!(listed), "server"), ["a", "b", "c"]);
}

#[tokio::test]
async fn at_start_the_others_are_served() {
    let env = teams_env().await;
    env.write("teams/a.yaml", "url: [");
    env.write_team("b", json!({}));
    let gateway = env.start().await;
    assert!(!is_served(&env.team_agent(&gateway, "a")).await);
    assert_eq!(
        env.team_agent(&gateway, "b").call_reason("first").await,
        "ok"
    );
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
    let mut env = teams_env().await;
    let second = Issuer::start().await;
    env.config["issuers"] = json!([{ "issuer": env.issuer.url() }, { "issuer": second.url() }]);
    let settings = |changes| {
        merged(
            json!({ "policy": "a.policy.yaml", "issuers": [env.issuer.url()] }),
            &changes,
        )
    };
    let repair = || {
        for name in ["teams/a.yaml", "teams/a.policy.yaml"] {
            fs::remove_file(env.path(name)).ok();
        }
        env.write_team("a", settings(json!({})));
        env.write("teams/a.policy.yaml", allowing("first").to_string());
    };
    let replace = |name: &str, make: &dyn Fn(&std::path::Path)| {
        fs::remove_file(env.path(name)).unwrap();
        make(&env.path(name));
    };
    let held = json!({ "name": "held", "effect": "require_approval", "tools": ["first"], "approvers": { "roles": ["r"] } });
    let faults: [&dyn Fn(); 10] = [
        &|| env.write("teams/a.yaml", ""),
        &|| env.write("teams/a.yaml", [0xff, 0xfe]),
        &|| env.write_team("a", settings(json!({ "timeot": "1s" }))),
        &|| {
            env.write_team(
                "a",
                settings(
                    json!({ "url": format!("{}/{}", env.upstream.origin, "x".repeat(70_000)) }),
                ),
            )
        },
        &|| {
            env.write_team(
                "a",
                settings(json!({ "policy": { "rules": [allowing("first")["rules"][0], held] } })),
            )
        },
        &|| {
            env.write(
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
    repair();
    let gateway = env.start().await;
    let a = env.team_agent(&gateway, "a");
    let b = env.team_agent(&gateway, "b");
    for (number, fault) in faults.iter().enumerate() {
        repair();
        fault();
        env.write_team(
            "b",
            settings(json!({ "policy": allowing(&format!("tool-{number}")) })),
        );
        gateway.reload().await.unwrap();
        assert_eq!(
            gateway.logged("keeps its last good files").len(),
            number + 1
        );
        assert_eq!(
            [a.call_reason("first").await, a.call_reason("second").await],
            ["ok", "policy_denied"],
            "{number}"
        );
        assert_eq!(b.call_reason(&format!("tool-{number}")).await, "ok");
    }
    assert!(env.trail_text().contains("team_file_broken"));

    repair();
    env.write("teams/a.policy.yaml", allowing("second").to_string());
    fs::remove_file(env.path("teams/b.yaml")).unwrap();
    gateway.reload().await.unwrap();
    assert_eq!(
        (a.call_reason("second").await.as_str(), is_served(&b).await),
        ("ok", false)
    );
    gateway.until_metric("mcp_pep_broken_team_files 0").await;
}

#[tokio::test]
async fn a_server_that_cannot_be_set_up_stops_no_other() {
    let env = teams_env().await;
    let gateway = env.start().await;
    // No key can be added to a file that is not a keys file.
    env.write("state/keys.json", "{");
    env.write_team("a", json!({ "credential": { "mint": { "alg": "RS256" } } }));
    env.write_team("b", json!({}));
    gateway.reload().await.unwrap();
    assert!(!is_served(&env.team_agent(&gateway, "a")).await);
    assert_eq!(
        env.team_agent(&gateway, "b").call_reason("first").await,
        "ok"
    );
    gateway.wait_for_log("cannot be set up").await;
}

#[tokio::test]
async fn check_names_every_broken_file_and_a_team_can_still_test_its_own() {
    let env = teams_env().await;
    env.write(
        "teams/a.yaml",
        "url: http://127.0.0.1:1/a\npolicy:\n  rules:\n    - { name: r, efect: allow }\n",
    );
    env.write("teams/b.yaml", "");
    env.write_team("c", json!({}));
    env.write(
        "teams/c.test.yaml",
        "cases: [{ tool: first, expect: allow }]",
    );
    env.assert_check_fails("teams/a.yaml:4:18").await;
    env.assert_check_fails("teams/b.yaml is empty").await;
    assert_eq!(env.run(&["test", "--server", "c"]).await.code, Some(0));
    for arguments in [&["test"][..], &["test", "--server", "a"]] {
        let output = env.run(arguments).await;
        assert!(
            output.code == Some(1) && output.stderr.contains("efect"),
            "{output:?}"
        );
    }
}
