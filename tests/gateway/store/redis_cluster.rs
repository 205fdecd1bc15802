//! A Redis cluster, and its failover.

use rustix::process::Signal;
use serde_json::json;

use super::redis_setups::{env_with_store, spend};
use crate::support::*;

async fn cluster(nodes: usize, settings: impl Fn(usize) -> String) -> Vec<Redis> {
    let mut all = Vec::<Redis>::new();
    let buses = Vec::from_iter((0..nodes).map(|_| free_port().to_string()));
    for (index, bus) in buses.iter().enumerate() {
        let node = Redis::start(&format!(
            "cluster-enabled yes\ncluster-port {bus}\ncluster-announce-ip 127.0.0.1\n{}",
            settings(index)
        ))
        .await;
        for (other, bus) in all.iter().zip(&buses) {
            node.command(&["CLUSTER", "MEET", "127.0.0.1", &other.port.to_string(), bus])
                .await;
        }
        all.push(node);
    }
    all
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn any_node_of_a_cluster_leads_to_the_same_budget() {
    let nodes = cluster(3, |_| String::new()).await;
    for (node, [first, last]) in
        nodes
            .iter()
            .zip([["0", "5000"], ["5001", "11000"], ["11001", "16383"]])
    {
        node.command(&["CLUSTER", "ADDSLOTSRANGE", first, last])
            .await;
    }
    for node in &nodes {
        node.until(&["CLUSTER", "INFO"], "cluster_state:ok").await;
    }
    let mut env = env_with_store(json!(nodes[0].url())).await;
    spend(&env).await;
    for node in &nodes[1..] {
        env.config["store"] = json!(node.url());
        let gateway = env.start().await;
        assert_eq!(
            pay(&env.agent(&gateway, json!({})), 2).await.refusal()["remaining"],
            1
        );
    }
}

/// Gives every slot to the first node, and makes the second its replica.
async fn one_shard(nodes: &[Redis]) {
    let primary = &nodes[0];
    primary
        .command(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"])
        .await;
    let id = primary.command(&["CLUSTER", "MYID"]).await;
    nodes[1]
        .until(&["CLUSTER", "REPLICATE", id.trim()], "OK")
        .await;
    nodes[1].until(&["INFO"], "master_link_status:up").await;
    for node in nodes {
        node.until(&["CLUSTER", "INFO"], "cluster_state:ok").await;
    }
    primary.until(&["CLUSTER", "NODES"], "slave").await;
}

/// Spends a budget, ends the primary with `signal`, and finds the budget on its successor.
async fn fail_over(env: &TestEnv, nodes: &[Redis], signal: Signal) {
    let gateway = spend(env).await;
    nodes[1].until(&["KEYS", "{mcp-pep}*"], "daily").await;
    nodes[0].signal(signal);
    nodes[1].command(&["CLUSTER", "FAILOVER", "TAKEOVER"]).await;
    let clerk = env.agent(&gateway, json!({}));
    until_paid_call_reason(&clerk, "plain", "ok").await;
    assert_eq!(pay(&clerk, 2).await.refusal()["remaining"], 1);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cluster_is_followed_when_the_configured_node_dies_or_goes_silent() {
    for signal in [Signal::KILL, Signal::STOP] {
        let nodes = cluster(2, |_| "appendonly no".to_owned()).await;
        one_shard(&nodes).await;
        let env = env_with_store(json!(nodes[0].url())).await;
        fail_over(&env, &nodes, signal).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_planned_failover_is_followed() {
    let nodes = cluster(2, |_| "appendonly no".to_owned()).await;
    one_shard(&nodes).await;
    let env = env_with_store(json!(nodes[0].url())).await;
    let gateway = spend(&env).await;
    nodes[1].command(&["CLUSTER", "FAILOVER"]).await;
    nodes[0].until(&["INFO"], "role:slave").await;
    let clerk = env.agent(&gateway, json!({}));
    until_paid_call_reason(&clerk, "plain", "ok").await;
    assert_eq!(pay(&clerk, 2).await.refusal()["remaining"], 1);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn nodes_whose_certificates_have_only_a_name_are_reached_by_it() {
    let hostname = "cluster-announce-hostname localhost";
    let prefers_hostname = format!("{hostname}\ncluster-preferred-endpoint-type hostname");
    for announcement in ["", hostname, &prefers_hostname] {
        let mut env = env_with_store(json!(null)).await;
        let authority = CertificateAuthority::new("redis");
        let (certificate, key) = authority.issue("localhost");
        env.write("ca.pem", authority.0.pem());
        env.write("cert.pem", certificate.pem());
        env.write("key.pem", key.serialize_pem());
        let folder = env.folder.path().display().to_string();
        let tls_ports = [free_port(), free_port()];
        let nodes = cluster(2, |index| {
            format!(
                "{announcement}\ntls-port {}\ntls-cluster yes\ntls-replication yes\ntls-auth-clients no\n\
                 tls-ca-cert-file {folder}/ca.pem\ntls-cert-file {folder}/cert.pem\ntls-key-file {folder}/key.pem",
                tls_ports[index]
            )
        })
        .await;
        one_shard(&nodes).await;

        // The gateway is redirected from the replica, and later must find the replica by itself.
        let store = |prefix, port| {
            let url = format!("rediss://localhost:{port}");
            json!({ "url": url, "prefix": prefix, "tls": { "ca_file": "ca.pem" } })
        };
        env.config["store"] = store("redirected", tls_ports[1]);
        spend(&env).await;
        env.config["store"] = store("mcp-pep", tls_ports[0]);
        fail_over(&env, &nodes, Signal::KILL).await;
    }
}
