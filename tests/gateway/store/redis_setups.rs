//! The kinds of Redis that the gateway takes, and those that it refuses.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::support::*;

pub(super) async fn env_with_store(store: Value) -> TestEnv {
    let mut env = TestEnv::new(&allow_all_with(&format!(
        "{DAILY}\nrate_limits: [{{ name: l, rate: 1000/s }}]"
    )))
    .await;
    env.config["store"] = store;
    env
}

/// Starts a gateway, and spends all but 1 of the budget through it.
pub(super) async fn spend(env: &TestEnv) -> GatewayProcess {
    let gateway = env.start().await;
    let clerk = env.agent(&gateway, json!({}));
    assert_eq!(pay(&clerk, 299_999).await.reason(), "ok");
    assert_eq!(pay(&clerk, 2).await.reason(), "budget_exhausted");
    gateway
}

pub(super) async fn refused_at_start(store: Value, words: &str) {
    let env = env_with_store(store).await;
    env.save();
    let mut child = env
        .command(&["run"])
        .stderr(std::fs::File::create(env.path("log")).unwrap())
        .spawn()
        .unwrap();
    let log = || env.read("log");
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

    let without_aof = Redis::start("appendonly no").await;
    refused_at_start(json!(without_aof.url()), "appendonly yes").await;
    spend(&env_with_store(json!({ "url": without_aof.url(), "volatile": true })).await).await;

    let copy = Redis::start(&format!("replicaof 127.0.0.1 {}", without_aof.port)).await;
    without_aof.until(&["INFO"], "connected_slaves:1").await;
    spend(&env_with_store(json!({ "url": without_aof.url(), "prefix": "another" })).await).await;
    refused_at_start(json!(copy.url()), "name the primary").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_settings_are_checked_again_on_each_connection() {
    let deployment = Deployment::start(Store::Redis, &allow_all_with(DAILY)).await;
    let redis = deployment.redis.as_ref().unwrap();
    redis
        .command(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"])
        .await;
    redis.command(&["CLIENT", "KILL", "TYPE", "normal"]).await;
    deployment.gateway.wait_for_log("noeviction").await;
    assert_eq!(
        pay(&deployment.default_agent(), 1).await.reason(),
        "gateway_unavailable"
    );
    redis
        .command(&["CONFIG", "SET", "maxmemory-policy", "noeviction"])
        .await;
    until_paid_call_reason(&deployment.default_agent(), "pay", "ok").await;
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
    spend(&env_with_store(json!(url(":synthetic-1@"))).await).await;
    spend(&env_with_store(json!({ "url": url("pep:synthetic%2F2@"), "prefix": "own" })).await)
        .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn tls_is_verified_in_both_directions() {
    let mut env = env_with_store(json!(null)).await;
    let authority = |name: &str| {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        env.write(name, authority.pem());
        authority
    };
    let ours = authority("ca.pem");
    let _ = authority("other.pem");
    let key = KeyPair::generate().unwrap();
    env.write(
        "cert.pem",
        CertificateParams::new(["127.0.0.1".to_owned()])
            .unwrap()
            .signed_by(&key, &ours)
            .unwrap()
            .pem(),
    );
    env.write("key.pem", key.serialize_pem());
    let settings = "port 0\ntls-port PORT\ntls-ca-cert-file HERE/ca.pem\ntls-cert-file HERE/cert.pem\ntls-key-file HERE/key.pem";
    let redis = Redis::start(&settings.replace("HERE", env.folder.path().to_str().unwrap())).await;

    let tls = json!({ "ca_file": "ca.pem", "cert_file": "cert.pem", "key_file": "key.pem" });
    env.config["store"] =
        json!({ "url": format!("rediss://127.0.0.1:{}", redis.port), "tls": tls });
    spend(&env).await;
    env.config["store"]["tls"]["ca_file"] = json!("other.pem");
    let without_ca = env.start().await;
    without_ca.wait_for_log("certificate").await;
    assert_eq!(
        pay(&env.agent(&without_ca, json!({})), 1).await.reason(),
        "gateway_unavailable"
    );
}
