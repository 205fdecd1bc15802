//! The kinds of Redis that the gateway takes, and those that it refuses.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::blocks::until;
use super::redis_server::{Redis, free_port};
use super::site::*;
use crate::support::*;

async fn world_on(store: Value) -> World {
    let mut world = World::new(&allowing(&format!(
        "{DAILY}\nrate_limits: [{{ name: l, rate: 1000/s }}]"
    )))
    .await;
    world.config["store"] = store;
    world
}

/// Starts a gateway, and spends all but 1 of the budget through it.
async fn spend(world: &World) -> Process {
    let gateway = world.start().await;
    let clerk = world.agent(&gateway, json!({}));
    assert_eq!(pay(&clerk, 299_999).await.reason(), "ok");
    assert_eq!(pay(&clerk, 2).await.reason(), "budget_exhausted");
    gateway
}

async fn refused_at_start(store: Value, words: &str) {
    let world = world_on(store).await;
    world.save();
    let mut child = world
        .command(&["run"])
        .stderr(std::fs::File::create(world.path("log")).unwrap())
        .spawn()
        .unwrap();
    let log = || std::fs::read_to_string(world.path("log")).unwrap();
    eventually("a verdict", async || {
        (child.try_wait().unwrap().is_some() || log().contains("listening")).then_some(())
    })
    .await;
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1), "{}", log());
    assert!(
        log().contains(words) && !log().contains("synthetic"),
        "{}",
        log()
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_store_that_evicts_or_forgets_is_refused_at_start() {
    let evicting = Redis::start("maxmemory 100mb\nmaxmemory-policy volatile-lru").await;
    refused_at_start(
        json!({ "url": evicting.url(), "volatile": true }),
        "noeviction",
    )
    .await;

    let forgetful = Redis::start("appendonly no").await;
    refused_at_start(json!(forgetful.url()), "appendonly yes").await;
    spend(&world_on(json!({ "url": forgetful.url(), "volatile": true })).await).await;

    let copy = Redis::start(&format!("replicaof 127.0.0.1 {}", forgetful.port)).await;
    forgetful.until(&["INFO"], "connected_slaves:1").await;
    spend(&world_on(json!({ "url": forgetful.url(), "prefix": "another" })).await).await;
    refused_at_start(json!(copy.url()), "name the primary").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_settings_are_checked_again_on_each_connection() {
    let site = Site::start(Store::Redis, &allowing(DAILY)).await;
    let redis = site.redis.as_ref().unwrap();
    redis
        .ask(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"])
        .await;
    redis.ask(&["CLIENT", "KILL", "TYPE", "normal"]).await;
    site.gateway.wait_for_log("noeviction").await;
    assert_eq!(pay(&site.clerk(), 1).await.reason(), "gateway_unavailable");
    redis
        .ask(&["CONFIG", "SET", "maxmemory-policy", "noeviction"])
        .await;
    until(&site.clerk(), "pay", "ok").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_password_or_a_user_signs_in() {
    let users = "requirepass synthetic-1\nuser pep on >synthetic/2 ~{own}:* +@all -@dangerous +info\nuser blind on >synthetic-3 ~* +@all -info";
    let redis = Redis::start(users).await;
    let url = |sign_in| format!("redis://{sign_in}127.0.0.1:{}", redis.port);
    refused_at_start(json!(url("")), "NOAUTH").await;
    refused_at_start(json!(url(":synthetic-wrong@")), "WRONGPASS").await;
    refused_at_start(json!(url("blind:synthetic-3@")), "info").await;
    spend(&world_on(json!(url(":synthetic-1@"))).await).await;
    spend(&world_on(json!({ "url": url("pep:synthetic%2F2@"), "prefix": "own" })).await).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn tls_is_verified_in_both_directions() {
    let mut world = world_on(json!(null)).await;
    let authority = |name: &str| {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        world.write(name, authority.pem());
        authority
    };
    let (ours, _, key) = (
        authority("ca.pem"),
        authority("other.pem"),
        KeyPair::generate().unwrap(),
    );
    world.write(
        "cert.pem",
        CertificateParams::new(["127.0.0.1".to_owned()])
            .unwrap()
            .signed_by(&key, &ours)
            .unwrap()
            .pem(),
    );
    world.write("key.pem", key.serialize_pem());
    let settings = "port 0\ntls-port PORT\ntls-ca-cert-file HERE/ca.pem\ntls-cert-file HERE/cert.pem\ntls-key-file HERE/key.pem";
    let redis =
        Redis::start(&settings.replace("HERE", world.folder.path().to_str().unwrap())).await;

    let tls = json!({ "ca_file": "ca.pem", "cert_file": "cert.pem", "key_file": "key.pem" });
    world.config["store"] =
        json!({ "url": format!("rediss://127.0.0.1:{}", redis.port), "tls": tls });
    spend(&world).await;
    world.config["store"]["tls"]["ca_file"] = json!("other.pem");
    let distrustful = world.start().await;
    distrustful.wait_for_log("certificate").await;
    assert_eq!(
        pay(&world.agent(&distrustful, json!({})), 1).await.reason(),
        "gateway_unavailable"
    );
}

async fn cluster(nodes: usize) -> Vec<Redis> {
    let (mut all, buses) = (
        Vec::<Redis>::new(),
        Vec::from_iter((0..nodes).map(|_| free_port().to_string())),
    );
    for bus in &buses {
        let node = Redis::start(&format!(
            "cluster-enabled yes\ncluster-port {bus}\ncluster-announce-ip 127.0.0.1"
        ))
        .await;
        for (other, bus) in all.iter().zip(&buses) {
            node.ask(&["CLUSTER", "MEET", "127.0.0.1", &other.port.to_string(), bus])
                .await;
        }
        all.push(node);
    }
    all
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn any_node_of_a_cluster_leads_to_the_same_budget() {
    let nodes = cluster(3).await;
    for (node, [first, last]) in
        nodes
            .iter()
            .zip([["0", "5000"], ["5001", "11000"], ["11001", "16383"]])
    {
        node.ask(&["CLUSTER", "ADDSLOTSRANGE", first, last]).await;
    }
    for node in &nodes {
        node.until(&["CLUSTER", "INFO"], "cluster_state:ok").await;
    }
    let mut world = world_on(json!(nodes[0].url())).await;
    spend(&world).await;
    for node in &nodes[1..] {
        world.config["store"] = json!(node.url());
        let gateway = world.start().await;
        assert_eq!(
            pay(&world.agent(&gateway, json!({})), 2).await.refusal()["remaining"],
            1
        );
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cluster_is_followed_when_the_configured_node_dies() {
    let [mut primary, heir] = <[Redis; 2]>::try_from(cluster(2).await).ok().unwrap();
    primary
        .ask(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"])
        .await;
    heir.until(
        &[
            "CLUSTER",
            "REPLICATE",
            primary.ask(&["CLUSTER", "MYID"]).await.trim(),
        ],
        "OK",
    )
    .await;
    heir.until(&["INFO"], "master_link_status:up").await;
    primary
        .until(&["CLUSTER", "INFO"], "cluster_state:ok")
        .await;
    primary.until(&["CLUSTER", "NODES"], "slave").await;
    let world = world_on(json!(primary.url())).await;
    let gateway = spend(&world).await;
    heir.until(&["KEYS", "*"], "daily").await;

    primary.kill();
    heir.ask(&["CLUSTER", "FAILOVER", "TAKEOVER"]).await;
    let clerk = world.agent(&gateway, json!({}));
    until(&clerk, "plain", "ok").await;
    assert_eq!(pay(&clerk, 2).await.refusal()["remaining"], 1);
}
