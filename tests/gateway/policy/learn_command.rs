//! `mcp-pep learn`: from observed traffic to an enforced policy.

use serde_json::{Value, json};

use crate::support::*;

const REVEALING: &str = "rules: []\naudit: { reveal: [args.amount, args.memo, args.to.country] }";

/// A call: the caller's claims, a method, and its parameters.
type Call = (Value, &'static str, Value);

fn tool(claims: &Value, name: &str, arguments: Value) -> Call {
    let params = json!({ "name": name, "arguments": arguments });
    (claims.clone(), "tools/call", params)
}

async fn reason(env: &TestEnv, gateway: &GatewayProcess, call: &Call) -> String {
    let (claims, method, params) = call;
    let agent = env.agent(gateway, claims.clone());
    agent.legacy(method, params.clone()).fetch().await.reason()
}

async fn observe(env: &mut TestEnv, traffic: &[Call]) -> GatewayProcess {
    env.config["servers"]["s"]["mode"] = json!("observe");
    let gateway = env.start().await;
    for call in traffic {
        assert_eq!(reason(env, &gateway, call).await, "ok", "{call:?}");
    }
    gateway
}

/// Takes the steps that `learn` prints, and asserts that `check` and `test` find nothing.
async fn enforce(env: &mut TestEnv, gateway: &GatewayProcess) {
    env.config["servers"]["s"]["mode"] = json!("enforce");
    env.config["servers"]["s"]["policy"] = json!(["policy.yaml", "s.learned.yaml"]);
    env.save();
    let checked = env.run(&["check"]).await;
    assert_eq!((checked.code, checked.stderr.as_str()), (Some(0), ""));
    let tested = stdout_of(env, &["test"]).await;
    assert_says(&tested, &[" 0 failed"]);
    assert!(!tested.contains("no case reached"), "{tested}");
    gateway.reload().await.unwrap();
}

async fn assert_enforced(env: &TestEnv, gateway: &GatewayProcess, seen: &[Call], unseen: &[Call]) {
    for call in seen {
        assert_eq!(reason(env, gateway, call).await, "ok", "{call:?}");
    }
    for call in unseen {
        assert_eq!(
            reason(env, gateway, call).await,
            "policy_denied",
            "{call:?}"
        );
    }
}

#[tokio::test]
async fn a_learned_policy_allows_all_its_traffic_and_nothing_beyond_it() {
    let clerk = json!({ "sub": "ana", "roles": ["clerk"] });
    let lead = json!({ "sub": "bo", "roles": ["clerk", "lead"] });
    let robot = json!({ "sub": "nightly", "client_id": "exporter" });
    let traffic = [
        tool(
            &clerk,
            "pay",
            json!({ "amount": 5, "to": { "country": "PT" } }),
        ),
        tool(&clerk, "pay", json!({ "amount": 99.5, "memo": "5" })),
        tool(&clerk, "note", json!({ "memo": "long ".repeat(100) })),
        tool(&clerk, "note", json!({ "amount": [1, 2] })),
        tool(&lead, "pay", json!({ "amount": 5000 })),
        tool(&robot, "export", json!({})),
        (clerk.clone(), "prompts/get", json!({ "name": "greet" })),
        (
            clerk.clone(),
            "resources/read",
            json!({ "uri": "note://a/1" }),
        ),
        (
            lead.clone(),
            "resources/subscribe",
            json!({ "uri": "file:///d/a" }),
        ),
        (clerk.clone(), "tools/list", json!({})),
    ];
    let mut env = TestEnv::new(REVEALING).await;
    let gateway = observe(&mut env, &traffic).await;
    assert_says(
        &stdout_of(&env, &["learn"]).await,
        &["wrote s.learned.yaml", "from 9 calls"],
    );
    assert_says(
        &env.read("s.learned.yaml"),
        &["args.amount: { gte: 5, lte: 99.5 }"],
    );

    enforce(&mut env, &gateway).await;
    let unseen = [
        tool(&lead, "wipe", json!({})),
        tool(&clerk, "export", json!({})),
        tool(&robot, "pay", json!({ "amount": 5 })),
        tool(&clerk, "pay", json!({ "amount": 5000 })),
        tool(
            &clerk,
            "pay",
            json!({ "amount": 5, "to": { "country": "KP" } }),
        ),
        tool(&lead, "pay", json!({ "amount": 5000, "memo": "new" })),
        (
            clerk.clone(),
            "resources/read",
            json!({ "uri": "file:///d/a" }),
        ),
    ];
    assert_enforced(&env, &gateway, &traffic, &unseen).await;
}

#[tokio::test]
async fn by_agent_with_pins_and_a_baseline() {
    let mut pinned = PinnedEnv::new(REVEALING).await;
    let env = &mut pinned.env;
    env.config["baseline"] = json!({ "rules": [{
        "name": "ceiling", "effect": "deny", "tools": ["pay"], "when": { "args.amount": { "gt": 100 } },
    }] });
    let payer = json!({ "client_id": "payer", "roles": ["staff"] });
    let reader = json!({ "client_id": "reader", "roles": ["staff"] });
    let traffic = [
        tool(&payer, "pay", json!({ "amount": 7, "memo": "rent" })),
        tool(&reader, "look", json!({})),
    ];
    let gateway = observe(env, &traffic).await;
    let refused = tool(&payer, "pay", json!({ "amount": 500, "memo": "rent" }));
    assert_eq!(reason(env, &gateway, &refused).await, "policy_denied");
    stdout_of(env, &["learn", "--by", "agent"]).await;
    assert_says(&env.read("s.learned.yaml"), &["gte: 7, lte: 7"]);

    env.config["baseline"] = json!({ "rules": [] });
    enforce(env, &gateway).await;
    let unseen = [
        tool(&payer, "work", json!({})),
        tool(&reader, "pay", json!({ "amount": 7, "memo": "rent" })),
    ];
    assert_enforced(env, &gateway, &traffic, &unseen).await;
}

#[tokio::test]
async fn callers_text_stays_text_and_never_becomes_a_wildcard() {
    let odd = json!({ "roles": ["x\" }\n  - name: all\n    effect: allow\n    tools: \"*"] });
    let long_name = "n".repeat(300);
    let traffic = [
        tool(&odd, "a: b # \"c\"\u{2028}- d", json!({ "memo": "*" })),
        tool(&odd, "null", json!({ "memo": "${HOME}\u{202e}" })),
        tool(&odd, "*", json!({})),
        tool(&odd, "wip?", json!({})),
        tool(&odd, &long_name, json!({})),
    ];
    let mut env = TestEnv::new(REVEALING).await;
    let gateway = observe(&mut env, &traffic).await;
    let learned = env.run(&["learn"]).await;
    assert_eq!(learned.code, Some(0), "{learned:?}");
    assert_says(
        &learned.stderr,
        &["left out 2 calls", "`*`, `wip?`", "left out 1 call,"],
    );

    enforce(&mut env, &gateway).await;
    let unseen = [
        tool(&odd, "wipe", json!({})),
        tool(&odd, "a: b # \"c\"\u{2028}- d", json!({ "memo": "other" })),
        tool(
            &json!({ "roles": ["x"] }),
            "null",
            traffic[1].2["arguments"].clone(),
        ),
    ];
    assert_enforced(&env, &gateway, &traffic[..2], &unseen).await;
}

#[tokio::test]
async fn it_tells_what_the_rules_opposed_and_overwrites_nothing() {
    let mut env = TestEnv::new("rules: [{ name: no-wipe, effect: deny, tools: [wipe] }]").await;
    let _gateway = observe(&mut env, &[tool(&json!({}), "wipe", json!({}))]).await;
    let too_early = stderr_of_failure(&env, &["learn", "--until", "2020-01-01"]).await;
    assert_says(&too_early, &["no call of `s`", "mode: observe"]);
    assert!(!env.path("s.learned.yaml").exists());

    env.write("s.learned.test.yaml", "mine");
    let error = stderr_of_failure(&env, &["learn"]).await;
    assert_says(&error, &["s.learned.test.yaml is already there"]);
    assert_eq!(env.read("s.learned.test.yaml"), "mine");
    let printed = stdout_of(&env, &["learn", "--out", "next.yaml"]).await;
    assert_says(
        &printed,
        &["next.test.yaml", "allows 1 call that a rule of yours"],
    );
}
