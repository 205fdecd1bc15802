//! A Redis primary with one replica and no append-only file fails over.

use std::cell::Cell;
use std::time::Instant;

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;

use super::redis_endpoint::Endpoint;
use crate::support::*;

/// How many callers pay in a loop while the primary fails.
const CALLERS: usize = 8;

struct Replicated {
    deployment: Deployment,
    primary: Redis,
    replica: Redis,
    endpoint: Endpoint,
}

async fn replica_of(primary: &Redis) -> Redis {
    let settings = format!("appendonly no\nreplicaof 127.0.0.1 {}", primary.port);
    let replica = Redis::start(&settings).await;
    replica.until(&["INFO"], "master_link_status:up").await;
    replica
}

impl Replicated {
    /// Starts a gateway through which `user-1` has spent its budget, and `user-2` is blocked.
    async fn start() -> Self {
        let primary = Redis::start("appendonly no").await;
        let replica = replica_of(&primary).await;
        let endpoint = Endpoint::start(&primary, &[]).await;
        let limit = "rate_limits: [{ name: l, rate: 100000/s }]";
        let mut env = TestEnv::new(&allow_all_with(&format!("{DAILY}\n{limit}"))).await;
        env.config["store"] = json!(endpoint.url);
        let deployment = Deployment {
            gateway: env.start().await,
            env,
            redis: None,
        };
        assert_eq!(
            pay(&deployment.default_agent(), 300_000).await.reason(),
            "ok"
        );
        add_block(&deployment, "user", "user-2").await;
        replica.until(&["KEYS", "*"], "blocks:values").await;
        Self {
            deployment,
            primary,
            replica,
            endpoint,
        }
    }

    async fn promote(&self) {
        self.replica.command(&["REPLICAOF", "NO", "ONE"]).await;
        self.endpoint.lead_to(&self.replica);
    }

    fn agent(&self, gateway: &GatewayProcess, user: &str) -> Agent {
        self.deployment.env.agent(gateway, json!({ "sub": user }))
    }

    /// Waits until this gateway takes payments, and checks that the store's data is in force.
    async fn assert_recovers(&self, gateway: &GatewayProcess) {
        until_paid_call_reason(&self.agent(gateway, "user-3"), "pay", "ok").await;
        for (user, reason) in [("user-1", "budget_exhausted"), ("user-2", "policy_denied")] {
            assert_eq!(pay(&self.agent(gateway, user), 1).await.reason(), reason);
        }
        assert_eq!(gateway.logged("has lost its data"), [""; 0]);
    }

    /// Ends the primary with `signal` under load, promotes the replica, and prints how long it took
    /// from the signal until every caller had paid again.
    async fn fail_under_load(&self, signal: Signal) {
        let gateway = &self.deployment.gateway;
        let payments = Cell::new(0);
        let is_promoted = Cell::new(false);
        let keep_paying = async |index| {
            let agent = self.agent(gateway, &format!("payer-{index}"));
            loop {
                let is_after_promotion = is_promoted.get();
                match pay(&agent, 1).await.reason().as_str() {
                    "ok" if is_after_promotion => return,
                    "ok" => payments.set(payments.get() + 1),
                    reason => assert_eq!(reason, "gateway_unavailable"),
                }
            }
        };
        let failure = async {
            eventually("load", async || (payments.get() >= 200).then_some(())).await;
            let failed_at = Instant::now();
            self.primary.signal(signal);
            self.promote().await;
            is_promoted.set(true);
            failed_at
        };
        let load = tokio::time::timeout(TIMEOUT, join_all((0..CALLERS).map(keep_paying)));
        let (failed_at, served) = tokio::join!(failure, load);
        served.expect("calls are still refused");
        println!("served again {:?} after {signal:?}", failed_at.elapsed());
        self.assert_recovers(gateway).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_killed_primarys_replica_takes_over_under_load_with_a_warning() {
    let redis = Replicated::start().await;
    let gateway = &redis.deployment.gateway;
    gateway.until_metric("mcp_pep_store_durable 1").await;
    redis.fail_under_load(Signal::KILL).await;
    gateway.wait_for_log("neither a replica nor").await;
    gateway.until_metric("mcp_pep_store_durable 0").await;

    let _new_replica = replica_of(&redis.replica).await;
    gateway.until_metric("mcp_pep_store_durable 1").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_primary_that_goes_silent_is_left_under_load() {
    Replicated::start()
        .await
        .fail_under_load(Signal::STOP)
        .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_demoted_primary_is_left_whatever_it_answers() {
    for answer in ["READONLY", "MASTERDOWN", "LOADING"] {
        let redis = Replicated::start().await;
        let gateway = &redis.deployment.gateway;
        let old = &redis.primary;
        redis.replica.command(&["REPLICAOF", "NO", "ONE"]).await;
        let mut new_port = redis.replica.port;
        if answer == "MASTERDOWN" {
            new_port = free_port();
            old.command(&["CONFIG", "SET", "replica-serve-stale-data", "no"])
                .await;
        } else if answer == "LOADING" {
            // Writes that the new primary lacks force a full copy, which these settings slow down.
            old.command(&["SET", "diverged", "1"]).await;
            let fill = "for key = 1, 3000 do redis.call('SET', key, key) end";
            redis.replica.command(&["EVAL", fill, "0"]).await;
            old.command(&["CONFIG", "SET", "key-load-delay", "20000"])
                .await;
            old.command(&[
                "CONFIG",
                "SET",
                "loading-process-events-interval-bytes",
                "1024",
            ])
            .await;
        }
        old.command(&["REPLICAOF", "127.0.0.1", &new_port.to_string()])
            .await;
        let command = if answer == "READONLY" { "DEL" } else { "GET" };
        old.until(&[command, "key"], answer).await;
        let refused = pay(&redis.agent(gateway, "user-3"), 1).await;
        assert_eq!(refused.reason(), "gateway_unavailable", "{answer}");

        redis.endpoint.lead_to(&redis.replica);
        redis.assert_recovers(gateway).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_demoted_primary_that_is_empty_is_no_loss_of_data() {
    let redis = Replicated::start().await;
    let gateway = &redis.deployment.gateway;
    // With no block to write back, no refused write shows the gateway that the node is demoted.
    let unblock = json!({ "kind": "user", "name": "user-2" });
    let lifted = redis
        .deployment
        .admin()
        .post("blocks/remove", unblock)
        .await;
    assert_eq!(lifted.status, 200);
    redis.replica.command(&["REPLICAOF", "NO", "ONE"]).await;
    let empty = Redis::start("").await;
    redis
        .primary
        .command(&["REPLICAOF", "127.0.0.1", &empty.port.to_string()])
        .await;
    gateway.until_metric("mcp_pep_store_up 0").await;

    redis.endpoint.lead_to(&redis.replica);
    until_paid_call_reason(&redis.deployment.default_agent(), "pay", "budget_exhausted").await;
    assert_eq!(gateway.logged("has lost its data"), [""; 0]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_address_that_moves_is_followed_while_the_old_primary_still_answers() {
    let redis = Replicated::start().await;
    let gateway = &redis.deployment.gateway;
    redis.promote().await;
    gateway.wait_for_log("leads to another primary").await;
    add_block(&redis.deployment, "user", "user-4").await;
    let blocks = ["HKEYS", "{mcp-pep}:1:blocks:values"];
    assert!(redis.replica.command(&blocks).await.contains("user-4"));
    redis.assert_recovers(gateway).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_gateway_starts_at_any_point_of_a_failover() {
    let mut redis = Replicated::start().await;
    let in_folder = |name| json!({ "state_dir": name, "keys_file": "state/keys.json" });
    redis.endpoint.lead_to(&redis.replica);
    redis.deployment.crash().await;

    redis.primary.kill();
    redis.endpoint.lead_to(&redis.primary);
    let while_down = redis.deployment.replica_with(in_folder("down")).await;

    redis
        .replica
        .until(&["INFO"], "master_link_status:down")
        .await;
    redis.endpoint.lead_to(&redis.replica);
    let before_promotion = redis.deployment.replica_with(in_folder("before")).await;

    redis.promote().await;
    let after_promotion = redis.deployment.replica_with(in_folder("after")).await;
    let restarted = &redis.deployment.gateway;
    for gateway in [restarted, &while_down, &before_promotion, &after_promotion] {
        redis.assert_recovers(gateway).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn losing_the_last_writes_is_no_loss_of_the_store_and_lifts_no_block() {
    let mut redis = Replicated::start().await;
    redis.replica.command(&["REPLICAOF", "NO", "ONE"]).await;
    let gateway = &redis.deployment.gateway;
    assert_eq!(pay(&redis.agent(gateway, "user-3"), 5).await.reason(), "ok");
    add_block(&redis.deployment, "user", "user-4").await;
    redis.primary.kill();
    redis.endpoint.lead_to(&redis.replica);

    redis.assert_recovers(gateway).await;
    redis
        .replica
        .until(&["HKEYS", "{mcp-pep}:1:blocks:values"], "user-4")
        .await;
    assert_eq!(
        redis.agent(gateway, "user-4").call_reason("plain").await,
        "policy_denied"
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_block_that_is_lifted_while_a_gateway_is_cut_off_stays_lifted() {
    let redis = Replicated::start().await;
    let gateway = &redis.deployment.gateway;
    let direct = json!({ "state_dir": "direct", "keys_file": "state/keys.json", "store": redis.replica.url() });
    redis.primary.signal(Signal::KILL);
    redis.replica.command(&["REPLICAOF", "NO", "ONE"]).await;
    let other = redis.deployment.replica_with(direct).await;
    let admin = redis.deployment.admin().at(&other);
    let unblock = json!({ "kind": "user", "name": "user-2" });
    assert_eq!(admin.post("blocks/remove", unblock).await.status, 200);

    redis.endpoint.lead_to(&redis.replica);
    until_paid_call_reason(&redis.agent(gateway, "user-2"), "pay", "ok").await;
}
