//! `labels:` and `known:`, on both stores.

mod approvers;
mod clearing;
mod known;
mod labels;
mod names;

use serde_json::{Value, json};

use crate::support::*;

const WEB: &str = "labels: [{ name: untrusted, tools: fetch }]";
/// After a fetch, only a known payee is paid.
const BANK: &str = "rules:
  - { name: all, effect: allow, tools: '*' }
  - name: no-strangers
    effect: deny
    tools: pay
    when: { caller.labels: { contains: untrusted }, not: { args.to: { known: payees } } }
known: [{ name: payees, tools: list, values: [result..to] }]
";

/// The server `s` with the policy `bank`, and the server `web`, which allows everything.
async fn two_servers(bank: &str, web: &str) -> TestEnv {
    let mut env = TestEnv::new(bank).await;
    env.write("web.yaml", allow_all_with(web));
    env.config["servers"]["web"] =
        json!({ "url": format!("{}/web", env.upstream.origin), "policy": "web.yaml" });
    env.upstream.echo_data();
    env
}

fn web_agent(deployment: &Deployment, claims: Value) -> Agent {
    let agent = deployment.agent(merged(
        claims,
        &json!({ "aud": format!("{PUBLIC_URL}/web/mcp") }),
    ));
    Agent {
        url: agent.url.replace("/s/", "/web/"),
        ..agent
    }
}

async fn pay_to(agent: &Agent, payee: &str) -> String {
    agent.call("pay", json!({ "to": payee })).await.reason()
}

async fn fetch(agent: &Agent) {
    assert_eq!(agent.call_reason("fetch").await, "ok");
}
