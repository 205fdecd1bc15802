//! Entries in the store whose bytes have changed.

use serde_json::json;

use crate::support::*;

on_both_stores!(
    a_damaged_block_is_logged_and_holds_until_it_is_lifted,
    a_damaged_request_is_left_out_and_its_call_asks_again,
);

/// Values that are not JSON, and not UTF-8.
const DAMAGE: [&[u8]; 2] = [b"{", b"\xff"];

/// Overwrites the value of each entry of `space` whose key contains `part`.
async fn overwrite(deployment: &Deployment, space: &str, part: &str, value: &[u8]) {
    if let Some(redis) = &deployment.redis {
        let bytes: String = value.iter().map(|byte| format!("\\{byte}")).collect();
        let script = format!(
            "for _, key in ipairs(redis.call('HKEYS', KEYS[1])) do if key:find(ARGV[1], 1, true) then redis.call('HSET', KEYS[1], key, '{bytes}') end end"
        );
        let hash = format!("{{mcp-pep}}:1:{space}:values");
        redis.command(&["EVAL", &script, "1", &hash, part]).await;
    } else {
        let path = deployment.env.path("state/store.sqlite");
        let sql = "UPDATE entries SET value = CAST(?1 AS TEXT) WHERE space = ?2 AND instr(key, ?3)";
        let database = rusqlite::Connection::open(path).unwrap();
        database.execute(sql, (value, space, part)).unwrap();
    }
}

async fn a_damaged_block_is_logged_and_holds_until_it_is_lifted(store: Store) {
    for damage in DAMAGE {
        let mut deployment = Deployment::start(store, ALLOW_ALL).await;
        add_block(&deployment, "user", "user-2").await;
        add_block(&deployment, "user", "user-3").await;
        overwrite(&deployment, "blocks", "user-2", damage).await;
        deployment.crash().await;

        let call = async |user| {
            let agent = deployment.agent(json!({ "sub": user }));
            agent.call_reason("plain").await
        };
        assert_eq!(call("user-1").await, "ok");
        assert_eq!(call("user-2").await, "policy_denied");
        assert_eq!(call("user-3").await, "policy_denied");
        let gateway = &deployment.gateway;
        gateway
            .wait_for_log("a block in the store is damaged")
            .await;
        assert_eq!(deployment.admin().list("blocks").await.len(), 2);

        let unblock = ["unblock", "--user", "user-2"];
        let output = deployment.admin().run(&deployment, &unblock).await;
        assert_eq!(output.code, Some(0), "{}", output.stderr);
        assert_eq!(call("user-2").await, "ok");
    }
}

async fn a_damaged_request_is_left_out_and_its_call_asks_again(store: Store) {
    for damage in DAMAGE {
        let deployment = Deployment::start(store, &approval_policy(MANAGERS)).await;
        let clerk = deployment.default_agent();
        let manager = deployment.manager();
        let damaged = pending_approval_id(pay(&clerk, 20_000).await);
        let intact = pending_approval_id(pay(&clerk, 30_000).await);
        let (fingerprint, _) = damaged.split_once('-').unwrap();
        overwrite(&deployment, "approvals", fingerprint, damage).await;

        let listed = manager.list("approvals").await;
        assert_eq!(listed.len(), 1);
        assert_eq!(listed[0]["id"], intact);
        deployment.gateway.wait_for_log("is damaged").await;

        let renewed = pending_approval_id(pay(&clerk, 20_000).await);
        assert_ne!(renewed, damaged);
        manager.approve(&renewed).await;
        assert_eq!(pay(&clerk, 20_000).await.reason(), "ok");
    }
}
