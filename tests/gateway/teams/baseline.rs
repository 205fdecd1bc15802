use serde_json::json;

use super::*;

fn denying(tool: &str) -> Value {
    json!({ "rules": [{ "name": "base", "effect": "deny", "tools": [tool] }] })
}

#[tokio::test]
async fn it_holds_for_every_server_whatever_its_own_policy_allows() {
    let mut world = ingress().await;
    world.write("baseline.yaml", denying("drop").to_string());
    world.config["baseline"] = json!("baseline.yaml");
    world.config["servers"] =
        json!({ "s": { "url": world.team_url("s"), "policy": "policy.yaml" } });
    let policy = merged(
        allowing("*"),
        &json!({ "listing": "usable", "scope_implies": { "any": ["all"] } }),
    );
    world.write_team(
        "a",
        json!({ "policy": policy, "shadow_policy": allowing("drop") }),
    );
    world
        .upstream
        .answer(|seen| seen.result(json!({ "tools": [{ "name": "first" }, { "name": "drop" }] })));
    let gateway = world.start().await;
    for agent in ["a", "s"].map(|name| world.team_agent(&gateway, name)) {
        assert_eq!(
            agent.call("drop", json!({})).await.refusal()["rule"],
            "base"
        );
        let listed = agent.modern("tools/list", json!({})).answer().await.json();
        assert_eq!(each_text(&listed["result"]["tools"], "name"), ["first"]);
    }
}

#[tokio::test]
async fn a_team_cannot_replace_any_part_of_it() {
    let mut world = ingress().await;
    let limit = |rate| json!({ "rate_limits": [{ "name": "base", "rate": rate }] });
    let budget = |max| json!({ "budgets": [{ "name": "calls", "max": max, "window": "1h" }] });
    world.config["baseline"] = merged(merged(denying("drop"), &limit("1/h")), &budget(1));
    for (changes, told) in [
        (json!({ "baseline": [] }), "unknown key `baseline`"),
        (
            json!({ "policy": { "rules": [{ "name": "base", "effect": "allow", "tools": ["drop"] }] } }),
            "named `base`",
        ),
        (json!({ "policy": limit("1000/s") }), "named `base`"),
        (json!({ "policy": budget(1000) }), "must agree"),
    ] {
        world.write_team("a", changes);
        world.check_says(told).await;
    }
}

#[tokio::test]
async fn a_team_that_stays_broken_gets_each_new_baseline() {
    let mut world = ingress().await;
    world.write_team("a", json!({ "policy": allowing("*") }));
    let gateway = world.start().await;
    let agent = world.team_agent(&gateway, "a");
    world.write("teams/a.yaml", "{");
    for (denied, allowed) in [("first", "second"), ("second", "first")] {
        world.config["baseline"] = denying(denied);
        world.save();
        gateway.reload().await.unwrap();
        assert_eq!(
            [agent.tries(denied).await, agent.tries(allowed).await],
            ["policy_denied", "ok"]
        );
    }
    // Last good files that do not fit the new baseline are not served under the old one.
    world.config["baseline"]["rules"][0]["name"] = json!("own");
    world.save();
    gateway.reload().await.unwrap();
    assert!(!is_served(&agent).await);
}

#[tokio::test]
async fn its_approvals_hold_where_they_apply_and_break_no_other_team() {
    let mut world = ingress().await;
    let rule = json!({ "name": "base", "effect": "require_approval", "tools": ["drop"], "approvers": { "roles": ["r"] } });
    world.config["baseline"] = json!({ "rules": [rule] });
    world.write_team("a", json!({ "policy": allowing("*") }));
    world.write_team("b", json!({}));
    let gateway = world.start().await;
    assert_eq!(
        world.team_agent(&gateway, "a").tries("drop").await,
        "approval_pending"
    );
    let other = world.team_agent(&gateway, "b");
    assert_eq!(
        [other.tries("first").await, other.tries("drop").await],
        ["ok", "policy_denied"]
    );
    let ran = world.run(&["check"]).await;
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
}

#[tokio::test]
async fn a_broken_baseline_fails_the_whole_reload() {
    let mut world = ingress().await;
    world.config["baseline"] = denying("drop");
    world.write_team("a", json!({ "policy": allowing("*") }));
    let gateway = world.start().await;
    for (baseline, told) in [
        (
            json!({ "rules": [{ "name": "base" }] }),
            "`effect` is missing",
        ),
        (denying("${PATH}"), "cannot read the environment"),
    ] {
        world.config["baseline"] = baseline;
        world.save();
        assert!(gateway.reload().await.unwrap_err().contains(told));
        assert_eq!(
            world.team_agent(&gateway, "a").tries("drop").await,
            "policy_denied"
        );
    }
}
