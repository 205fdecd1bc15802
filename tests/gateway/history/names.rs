//! The names of labels and sets are shared by all servers, and a team cannot misuse that.

use serde_json::json;

use super::*;

#[tokio::test]
async fn reading_a_name_that_nothing_gives_does_not_load() {
    for (bank, web, says) in [
        (
            BANK.to_owned(),
            "",
            "nothing gives the label `untrusted`\n --> policy.yaml:6",
        ),
        (
            BANK.replace("known: payees", "known: payee"),
            WEB,
            "nothing adds to the set `payee`",
        ),
        (
            BANK.to_owned(),
            "known: [{ name: payees, tools: t, values: result, per: agent }]",
            "has another `per`",
        ),
    ] {
        assert_says(&load_error(&two_servers(&bank, web).await).await, &[says]);
    }
}

async fn with_teams(bank: &str) -> TestEnv {
    let mut env = TestEnv::new(bank).await;
    env.config["servers_dir"] = json!("teams");
    std::fs::create_dir(env.path("teams")).unwrap();
    env.upstream.echo_data();
    env
}

fn write_team(env: &TestEnv, name: &str, policy: &str) {
    env.write(&format!("teams/{name}.policy.yaml"), policy);
    let file = json!({ "url": format!("{}/{name}", env.upstream.origin), "policy": format!("{name}.policy.yaml") });
    env.write(&format!("teams/{name}.yaml"), file.to_string());
}

const ADDS_PAYEES: &str = "known: [{ name: payees, tools: list, values: result..to }]";

#[tokio::test]
async fn a_team_may_give_a_label_but_not_add_to_a_set_that_another_server_reads() {
    let env = with_teams(BANK).await;
    write_team(&env, "web", &allow_all_with(WEB));
    let deployment = Deployment::of(Store::Sqlite, env).await;
    let web = web_agent(&deployment, json!({}));

    for (policy, says) in [
        (
            format!("{WEB}\n{ADDS_PAYEES}"),
            "may not add to the set `payees`, which `s` also uses",
        ),
        (
            String::new(),
            "`s` reads the label `untrusted`, which only this server gives",
        ),
    ] {
        write_team(&deployment.env, "web", &allow_all_with(&policy));
        deployment.gateway.reload().await.ok();
        deployment.gateway.wait_for_log(says).await;
        web.call("list", json!({ "data": { "to": "x" } })).await;
        fetch(&web).await;
        assert_eq!(
            pay_to(&deployment.default_agent(), "x").await,
            "policy_denied"
        );
    }
}

#[tokio::test]
async fn a_baselines_source_does_not_trust_a_teams_server() {
    let mut env = with_teams(&BANK.replace("tools: list", "tools: never")).await;
    env.write("baseline.yaml", format!("{WEB}\n{ADDS_PAYEES}"));
    env.config["baseline"] = json!("baseline.yaml");
    write_team(&env, "web", ALLOW_ALL);
    let deployment = Deployment::of(Store::Sqlite, env).await;
    let web = web_agent(&deployment, json!({}));
    let agent = deployment.default_agent();
    fetch(&web).await;
    for (source, expected) in [(&web, "policy_denied"), (&agent, "ok")] {
        source.call("list", json!({ "data": { "to": "x" } })).await;
        assert_eq!(pay_to(&agent, "x").await, expected);
    }
}

#[tokio::test]
async fn a_teams_mistake_with_a_name_breaks_only_that_team() {
    let env = with_teams(ALLOW_ALL).await;
    write_team(&env, "web", &format!("{BANK}{WEB}"));
    write_team(&env, "late", ALLOW_ALL);
    let deployment = Deployment::of(Store::Sqlite, env).await;
    let reader = |set| {
        format!(
            "rules: [{{ name: r, effect: allow, tools: t, when: {{ args.a: {{ known: {set} }} }} }}]"
        )
    };
    for (policy, says) in [
        (reader("payees"), "belongs to the team `web`"),
        (reader("other"), "nothing adds to the set `other`"),
    ] {
        write_team(&deployment.env, "late", &policy);
        deployment.gateway.reload().await.ok();
        deployment.gateway.wait_for_log(says).await;
        assert!(deployment.gateway.logged("may not add").is_empty());
        fetch(&web_agent(&deployment, json!({}))).await;
    }
}
