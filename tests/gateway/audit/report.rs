//! `mcp-pep audit report`.

use serde_json::{Value, json};

use crate::support::*;

const POLICY: &str = r#"
rules:
  - { name: daily, effect: allow, tools: [pay, look, archive] }
  - { name: forgotten, effect: allow, tools: [export], scopes: [export] }
  - { name: ceiling, effect: deny, tools: [pay], when: { args.amount: { gt: 10 } } }
  - { name: no-wipe, effect: deny, tools: [wipe] }
"#;

/// The report's rows, each as the values under `keys` that it has.
async fn rows(env: &TestEnv, filters: &[&str], section: &str, keys: &[&str]) -> Vec<String> {
    let output = env
        .run(&[&["audit", "report", "--json"], filters].concat())
        .await;
    assert_eq!(output.code, Some(0), "{output:?}");
    let brief = |row: Value| {
        let values = keys.iter().filter_map(|key| row.get(key));
        let words: Vec<_> = values
            .map(|value| value.to_string().replace('"', ""))
            .collect();
        words.join(" ")
    };
    let rows = output.json_lines().into_iter();
    rows.filter(|row| row["section"] == section)
        .map(brief)
        .collect()
}

async fn make_traffic(env: &TestEnv) {
    let mut gateway = env.start().await;
    let ana = env.agent(&gateway, json!({ "sub": "ana" }));
    for amount in [1, 2, 50] {
        ana.call("pay", json!({ "amount": amount })).await;
    }
    ana.modern("tools/list", json!({})).fetch().await;
    let bo = env.agent(&gateway, json!({ "sub": "bo" }));
    bo.call_reason("look").await;
    bo.call_reason("export").await;
    env.agent(&gateway, json!({ "exp": 1 }))
        .call_reason("look")
        .await;
    stop_cleanly(&mut gateway).await;
}

#[tokio::test]
async fn it_tells_who_used_what_the_refusals_and_what_nothing_used() {
    let env = TestEnv::new(POLICY).await;
    make_traffic(&env).await;
    let usage = ["user", "agent", "kind", "target", "allowed", "refused"];
    assert_eq!(
        rows(&env, &[], "usage", &usage).await,
        [
            "ana client-1 tool pay 2 1",
            "bo client-1 tool export 0 1",
            "bo client-1 tool look 1 0"
        ]
    );
    assert_eq!(
        rows(&env, &[], "refusals", &["reason", "rule", "refused"]).await,
        [
            "expired 1",
            "insufficient_scope forgotten 1",
            "policy_denied ceiling 1"
        ]
    );
    assert_eq!(
        rows(&env, &[], "unmet_rule", &["rule"]).await,
        ["forgotten"]
    );
    assert_eq!(rows(&env, &[], "unused_rule", &["rule"]).await, ["no-wipe"]);
    assert_eq!(
        rows(&env, &[], "unused_grant", &["rule", "target"]).await,
        ["daily archive"]
    );
    for filter in [["--until", "2020-01-01"], ["--server", "other"]] {
        assert!(rows(&env, &filter, "usage", &usage).await.is_empty());
    }

    let table = stdout_of(&env, &["audit", "report", "--top", "1"]).await;
    assert_says(
        &table,
        &[
            "ana   client-1  tool pay",
            "and 2 more",
            "daily    tool archive",
        ],
    );
    assert!(!table.contains("tool look"), "{table}");

    env.write("policy.yaml", "rules: [");
    let broken = env.run(&["audit", "report"]).await;
    assert_eq!(broken.code, Some(0));
    assert_says(&broken.stdout, &["tool look"]);
    assert_says(&broken.stderr, &["unused or too narrow are not listed"]);
}

#[tokio::test]
async fn in_observe_mode_it_counts_what_would_be_refused() {
    let held =
        "  - { name: held, effect: require_approval, tools: [look], approvers: { roles: [lead] } }";
    let mut env = TestEnv::new(&format!("{POLICY}{held}")).await;
    env.config["servers"]["s"]["mode"] = json!("observe");
    make_traffic(&env).await;
    assert_eq!(
        rows(&env, &[], "usage", &["target", "allowed", "would_refuse"]).await,
        ["pay 3 1", "export 1 1", "look 1 1"]
    );
    let refusals = rows(&env, &[], "refusals", &["rule", "refused", "would_refuse"]).await;
    assert_eq!(
        refusals,
        ["1 0", "forgotten 0 1", "ceiling 0 1", "held 0 1"]
    );
    assert_eq!(
        rows(&env, &[], "unmet_rule", &["rule"]).await,
        ["forgotten"]
    );
    assert_eq!(rows(&env, &[], "unused_rule", &["rule"]).await, ["no-wipe"]);
    assert_eq!(
        rows(&env, &[], "unused_grant", &["target"]).await,
        ["archive"]
    );
}

#[tokio::test]
async fn an_allow_that_callers_failed_to_meet_is_not_called_unused() {
    let policy = r#"
rules:
  - { name: small, effect: allow, tools: [pay, refund, void], when: { args.amount: { lte: 10 } } }
  - { name: narrow, effect: allow, tools: [export], when: { args.amount: { lte: 1 } } }
  - { name: overruled, effect: allow, tools: [wipe], when: { args.amount: { lte: 1 } } }
  - { name: no-wipe, effect: deny, tools: [wipe] }
"#;
    let (env, mut gateway) = serve(policy).await;
    let agent = env.agent(&gateway, json!({}));
    for (tool, amount) in [
        ("pay", 5),
        ("pay", 50),
        ("refund", 50),
        ("export", 50),
        ("wipe", 50),
    ] {
        agent.call(tool, json!({ "amount": amount })).await;
    }
    stop_cleanly(&mut gateway).await;
    for (section, expected) in [
        ("unmet_rule", "narrow"),
        ("unmet_grant", "small refund"),
        ("unused_rule", "overruled"),
        ("unused_grant", "small void"),
    ] {
        assert_eq!(
            rows(&env, &[], section, &["rule", "target"]).await,
            [expected]
        );
    }
    let tables = stdout_of(&env, &["audit", "report"]).await;
    let (before_unused, unused) = tables.split_once("that nothing used").unwrap();
    assert_says(
        before_unused,
        &["may be too narrow", "narrow  the whole rule"],
    );
    assert!(!unused.contains("narrow"), "{tables}");
}

#[tokio::test]
async fn a_flood_of_refusals_is_counted_in_full() {
    let (env, mut gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    for _ in 0..130 {
        agent.call_reason("wipe").await;
    }
    stop_cleanly(&mut gateway).await;
    assert!(!search_trail(&env, &["--type", "summary"]).await.is_empty());
    assert_eq!(
        rows(&env, &[], "refusals", &["rule", "refused"]).await,
        ["no-wipe 130"]
    );
    let usage = rows(&env, &[], "usage", &["target", "refused"]).await;
    assert_eq!(usage, ["wipe 130"]);
}

#[tokio::test]
async fn no_text_of_a_caller_becomes_a_formula_a_cell_or_an_escape_code() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let claims = json!({ "sub": "108177234567890123456", "client_id": "\t=1\r\n\u{1b}[2J" });
    let caller_cells = r#""'108177234567890123456","\t=1\r\n\u{1b}[2J""#;
    let agent = env.agent(&gateway, claims);
    let names = [
        ("=1+1", r#""'=1+1""#),
        ("a; @SUM(A1)", r#""a;' @SUM(A1)""#),
        ("＋1", r#""'＋1""#),
        ("a;-2", r#""a;'-2""#),
        ("a\",\"=b", r#""a"",""=b""#),
    ];
    for (name, _) in names {
        let params = json!({ "name": name, "arguments": {} });
        assert_eq!(
            agent.legacy("tools/call", params).fetch().await.reason(),
            "ok"
        );
    }
    let csv = stdout_of(&env, &["audit", "report", "--csv"]).await;
    assert!(csv.starts_with("section,server,issuer,user,agent,kind,target,"));
    let usage = csv.lines().filter(|line| line.starts_with("usage,s,"));
    assert_eq!(usage.count(), names.len());
    for (_, cell) in names {
        assert_says(&csv, &[&format!("{caller_cells},tool,{cell},")]);
    }
    assert!(
        !stdout_of(&env, &["audit", "report"])
            .await
            .contains('\u{1b}')
    );
}

#[tokio::test]
async fn it_reads_a_trail_of_the_first_release() {
    let env = env_with_old_trail().await;
    let decisions = search_trail(&env, &["--type", "decision", "--decision", "allow"]).await;
    let calls = decisions
        .iter()
        .filter(|record| record.get("tool").is_some());
    let counts = rows(&env, &[], "usage", &["kind", "allowed"]).await;
    let allowed = counts
        .iter()
        .filter_map(|row| row.strip_prefix("tool ")?.parse::<usize>().ok());
    let expected = calls.count();
    assert!(expected > 0);
    assert_eq!(allowed.sum::<usize>(), expected);
}
