use serde_json::json;

use super::*;

fn denying(tool: &str) -> Value {
    json!({ "rules": [{ "name": "base", "effect": "deny", "tools": [tool] }] })
}

#[tokio::test]
async fn it_holds_for_every_server_whatever_its_own_policy_allows() {
    let mut env = teams_env().await;
    env.write("baseline.yaml", denying("drop").to_string());
    env.config["baseline"] = json!("baseline.yaml");
    env.config["servers"] = json!({ "s": { "url": env.team_url("s"), "policy": "policy.yaml" } });
    let policy = merged(
        allowing("*"),
        &json!({ "listing": "usable", "scope_implies": { "any": ["all"] } }),
    );
    env.write_team(
        "a",
        json!({ "policy": policy, "shadow_policy": allowing("drop") }),
    );
    env.upstream.respond_with(|received| {
        received.result(json!({ "tools": [{ "name": "first" }, { "name": "drop" }] }))
    });
    let gateway = env.start().await;
    for agent in ["a", "s"].map(|name| env.team_agent(&gateway, name)) {
        assert_eq!(
            agent.call("drop", json!({})).await.refusal()["rule"],
            "base"
        );
        let listed = agent.modern("tools/list", json!({})).fetch().await.json();
        assert_eq!(strings_at(&listed["result"]["tools"], "name"), ["first"]);
    }
}

#[tokio::test]
async fn a_team_cannot_replace_any_part_of_it() {
    let mut env = teams_env().await;
    let limit = |rate| json!({ "rate_limits": [{ "name": "base", "rate": rate }] });
    let budget = |max| json!({ "budgets": [{ "name": "calls", "max": max, "window": "1h" }] });
    env.config["baseline"] = merged(merged(denying("drop"), &limit("1/h")), &budget(1));
    for (changes, told) in [
        (json!({ "baseline": [] }), "unknown key `baseline`"),
        (
            json!({ "policy": { "rules": [{ "name": "base", "effect": "allow", "tools": ["drop"] }] } }),
            "named `base`",
        ),
        (json!({ "policy": limit("1000/s") }), "named `base`"),
        (json!({ "policy": budget(1000) }), "must agree"),
    ] {
        env.write_team("a", changes);
        env.assert_check_fails(told).await;
    }
}

#[tokio::test]
async fn a_team_that_stays_broken_gets_each_new_baseline() {
    let mut env = teams_env().await;
    env.write_team("a", json!({ "policy": allowing("*") }));
    let gateway = env.start().await;
    let agent = env.team_agent(&gateway, "a");
    env.write("teams/a.yaml", "{");
    for (denied, allowed) in [("first", "second"), ("second", "first")] {
        env.config["baseline"] = denying(denied);
        env.save();
        gateway.reload().await.unwrap();
        assert_eq!(
            [
                agent.call_reason(denied).await,
                agent.call_reason(allowed).await
            ],
            ["policy_denied", "ok"]
        );
    }
    // Last good files that do not fit the new baseline are not served under the old one.
    env.config["baseline"]["rules"][0]["name"] = json!("own");
    env.save();
    gateway.reload().await.unwrap();
    assert!(!is_served(&agent).await);
}

#[tokio::test]
async fn its_approvals_hold_where_they_apply_and_break_no_other_team() {
    let mut env = teams_env().await;
    let rule = json!({ "name": "base", "effect": "require_approval", "tools": ["drop"], "approvers": { "roles": ["r"] } });
    env.config["baseline"] = json!({ "rules": [rule] });
    env.write_team("a", json!({ "policy": allowing("*") }));
    env.write_team("b", json!({}));
    let gateway = env.start().await;
    assert_eq!(
        env.team_agent(&gateway, "a").call_reason("drop").await,
        "approval_pending"
    );
    let other = env.team_agent(&gateway, "b");
    assert_eq!(
        [
            other.call_reason("first").await,
            other.call_reason("drop").await
        ],
        ["ok", "policy_denied"]
    );
    let output = env.run(&["check"]).await;
    assert_eq!((output.code, output.stderr.as_str()), (Some(0), ""));
}

#[tokio::test]
async fn a_broken_baseline_fails_the_whole_reload() {
    let mut env = teams_env().await;
    env.config["baseline"] = denying("drop");
    env.write_team("a", json!({ "policy": allowing("*") }));
    let gateway = env.start().await;
    for (baseline, told) in [
        (
            json!({ "rules": [{ "name": "base" }] }),
            "`effect` is missing",
        ),
        (denying("${PATH}"), "cannot read the environment"),
    ] {
        env.config["baseline"] = baseline;
        env.save();
        assert!(gateway.reload().await.unwrap_err().contains(told));
        assert_eq!(
            env.team_agent(&gateway, "a").call_reason("drop").await,
            "policy_denied"
        );
    }
}
