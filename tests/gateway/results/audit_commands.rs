//! How `audit show` and `audit search` put results and history into words.

use super::*;

const HISTORY: &str = "rules:
  - { name: all, effect: allow, tools: '*' }
  - { name: never, effect: deny, tools: chart, when: { caller.labels: { contains: other } } }
labels:
  - { name: private, tools: chart }
  - { name: other, tools: other }
  - { name: addresses, tools: chart, when: { result: { finds: email } } }
known: [{ name: patients, tools: chart, values: [result.id] }]
";

/// Returns each line with one space between its words.
async fn lines_of(env: &TestEnv, arguments: &[&str]) -> Vec<String> {
    let printed = stdout_of(env, arguments).await;
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    printed.lines().map(squeeze).collect()
}

#[tokio::test]
async fn show_and_search_say_what_was_done_and_remembered() {
    let (env, gateway) = serve(&format!("{HISTORY}{CHARTS}")).await;
    env.upstream
        .respond_with(|received| received.result(chart("p-1")));
    let agent = env.agent(&gateway, json!({}));
    for id in ["p-1", "p-2"] {
        agent.call("chart", json!({ "id": id })).await;
    }
    let outcomes = wait_for_records(&env, &["--type", "outcome"], 2).await;

    let edited = [
        "Had labels none",
        "Gave labels private",
        "Result no-ssn (remove 1, redact email 2)",
        "Gave labels addresses",
        "Now known 1 in patients",
    ];
    let withheld = ["Had labels addresses, private", "Withheld by right-chart"];
    for (outcome, expected) in outcomes.iter().zip([&edited[..], &withheld]) {
        let call_id = string_of(&outcome["call_id"]);
        let lines = lines_of(&env, &["audit", "show", &call_id]).await;
        for line in expected {
            assert!(
                lines.iter().any(|shown| shown == line),
                "{line} in {lines:#?}"
            );
        }
    }

    let rows = lines_of(&env, &["audit", "search", "--tool", "chart"]).await;
    assert_says(&rows[1], &["had labels: none gave labels: private"]);
    assert_says(
        &rows[2],
        &[
            "result: no-ssn (remove 1, redact email 2) gave labels: addresses now known: 1 in patients",
        ],
    );
    assert_says(
        &rows[4],
        &["reason=result_denied", "withheld by: right-chart"],
    );

    // The first call's outcome gave the label, and the second call had it.
    let found = search_trail(&env, &["--label", "addresses"]).await;
    assert_eq!(
        strings_at(&json!(found), "type"),
        ["outcome", "decision", "outcome"]
    );
    assert!(search_trail(&env, &["--label", "other"]).await.is_empty());
}

#[tokio::test]
async fn the_summary_of_a_shadow_policy_counts_the_results_that_would_differ() {
    let live = "results:
  - { name: old, tools: [renamed, dropped, wider], remove: [result.ssn] }";
    let shadow = "results:
  - { name: new, tools: [renamed, wider], remove: [result.ssn] }
  - { name: no-id, tools: wider, remove: [result.id] }
  - { name: no-mail, tools: added, redact: [email] }";
    let mut env = TestEnv::new(&allow_all_with(live)).await;
    env.write("shadow.yaml", allow_all_with(shadow));
    env.config["servers"]["s"]["shadow_policy"] = json!("shadow.yaml");
    let gateway = env.start().await;
    env.upstream
        .respond_with(|received| received.result(chart("p-1")));
    let agent = env.agent(&gateway, json!({}));
    for tool in ["open", "renamed", "dropped", "wider", "added", "added"] {
        assert_eq!(agent.call_reason(tool).await, "ok");
    }
    wait_for_records(&env, &["--type", "outcome"], 6).await;

    let lines = lines_of(&env, &["audit", "search", "--shadow"]).await;
    let expected = [
        "CALLS",
        "2 s added result: unchanged result: redact email no-mail ",
        "1 s dropped result: remove result: unchanged ",
        "1 s wider result: remove result: remove (more) new, no-id ",
        "The shadow policy judged 6 calls, and would decide 0 of them differently.",
        "Of the rest, it would treat 4 results differently.",
    ];
    assert_eq!(lines.len(), expected.len(), "{lines:#?}");
    for (line, start) in lines.iter().zip(expected) {
        assert!(line.starts_with(start), "{start} in {lines:#?}");
    }

    let narrowed = search_trail(&env, &["--shadow", "--tool", "added"]).await;
    assert_eq!(strings_at(&json!(narrowed), "rule"), ["no-mail"]);
    let call_id = string_of(&narrowed[0]["call_id"]);
    let story = lines_of(&env, &["audit", "show", &call_id]).await;
    assert_eq!(story.last().unwrap(), "In shadow no-mail (redact email 2)");
}
