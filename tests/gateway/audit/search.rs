//! `audit search` and `audit show`.

use serde_json::json;

use crate::support::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

#[tokio::test]
async fn each_filter_finds_its_calls_and_no_others() {
    let mut env = TestEnv::new(PAYMENTS).await;
    env.write("open.yaml", ALLOW_ALL);
    env.config["servers"]["t"] = merged(
        env.config["servers"]["s"].clone(),
        &json!({ "policy": "open.yaml" }),
    );
    let mut gateway = env.start().await;
    let first = env.agent(
        &gateway,
        json!({ "sub": "u1", "client_id": "c1", "act": { "sub": "a1" } }),
    );
    // This user bears the other's agent's name, so a match in the wrong field would show.
    let second = env.agent(&gateway, json!({ "sub": "a1", "client_id": "c2", "aud": [format!("{PUBLIC_URL}/s/mcp"), format!("{PUBLIC_URL}/t/mcp")] }));
    let at_t = Agent {
        url: format!("{}/t/mcp", gateway.origin),
        ..second.clone()
    };
    first
        .call(
            "issue_payment",
            json!({ "amount": 250, "supplier": "a=\"b\"" }),
        )
        .await;
    second
        .call(
            "issue_payment",
            json!({ "amount": 2.5e6, "supplier": "250" }),
        )
        .await;
    at_t.legacy("prompts/get", json!({ "name": "draft" }))
        .header("traceparent", format!("00-{TRACE}-00f067aa0ba902b7-01"))
        .fetch()
        .await;
    env.upstream
        .respond_with(|received| received.result(json!({ "isError": true })));
    at_t.call("work", json!({})).await;
    stop_cleanly(&mut gateway).await;

    let calls = wait_for_records(&env, &["--type", "decision"], 4).await;
    let cases: [(&[&str], &[usize]); 22] = [
        (&["--user", "u1"], &[0]),
        (&["--user", "a1"], &[1, 2, 3]),
        (&["--user", "u"], &[]),
        (&["--agent", "a1"], &[0]),
        (&["--client", "c2"], &[1, 2, 3]),
        (&["--server", "t"], &[2, 3]),
        (&["--tool", "issue_payment"], &[0, 1]),
        (&["--tool", "draft"], &[2]),
        (&["--method", "prompts/get"], &[2]),
        (&["--protocol", LEGACY], &[2]),
        (&["--decision", "allow"], &[0, 2, 3]),
        (&["--decision", "deny"], &[1]),
        (&["--reason", "policy_denied"], &[1]),
        (&["--outcome", "tool_error"], &[3]),
        (&["--outcome", "result", "--server", "t"], &[2]),
        (&["--rule", "ceiling"], &[1]),
        (&["--trace", TRACE], &[2]),
        (&["--arg", "amount=250"], &[0]),
        (&["--arg", "args.amount=2.5e6"], &[1]),
        (
            &["--arg", "supplier=a=\"b\"", "--arg", "amount=250.00"],
            &[0],
        ),
        (&["--arg", "supplier=250", "--arg", "amount=250"], &[]),
        (&["--user", "a1", "--server", "s"], &[1]),
    ];
    for (filters, expected) in cases {
        // An allowed call comes with its outcome.
        let expected = expected
            .iter()
            .flat_map(|at| vec![calls[*at]["call_id"].clone(); if *at == 1 { 1 } else { 2 }]);
        let found: Vec<_> = search_trail(&env, filters)
            .await
            .iter()
            .map(|record| record["call_id"].clone())
            .collect();
        assert_eq!(found, expected.collect::<Vec<_>>(), "{filters:?}");
    }
    assert_eq!(
        stdout_of(&env, &["audit", "search", "--json"]).await,
        env.trail_text()
    );
    let table = stdout_of(&env, &["audit", "search"]).await;
    assert_eq!(
        table.lines().count(),
        1 + env
            .trail_text()
            .lines()
            .filter(|line| !line.contains("\"checkpoint\""))
            .count()
    );
}

#[tokio::test]
async fn times_are_instants_dates_or_ages() {
    let env = env_with_old_trail().await;
    let all = search_trail(&env, &["--type", "decision"]).await;
    let middle = all[all.len() / 2]["time"].as_str().unwrap();
    let earlier = all
        .iter()
        .filter(|record| record["time"].as_str().unwrap() < middle)
        .count();
    assert!(earlier > 0);
    let in_another_zone = middle
        .parse::<jiff::Timestamp>()
        .unwrap()
        .display_with_offset(jiff::tz::offset(2))
        .to_string();
    let cases = [
        (["--until", middle], earlier),
        (["--since", middle], all.len() - earlier),
        (["--until", &in_another_zone], earlier),
        (["--until", middle.trim_end_matches('Z')], earlier),
        (["--since", &middle[..10]], all.len()),
        (["--until", "2001-01-01"], 0),
    ];
    for ([flag, time], count) in cases {
        assert_eq!(
            search_trail(&env, &["--type", "decision", flag, time])
                .await
                .len(),
            count,
            "{flag} {time}"
        );
    }
    let (fresh, _gateway) = serve(ALLOW_ALL).await;
    wait_for_records(&fresh, &["--type", "start", "--since", "1d"], 1).await;
    wait_for_records(&fresh, &["--until", "2h"], 0).await;
}

#[tokio::test]
async fn a_session_leads_back_to_the_client_that_opened_it() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    env.upstream.respond_with(|received| {
        let mut response = default_response(received);
        response
            .headers_mut()
            .insert("mcp-session-id", "upstream-session".parse().unwrap());
        response
    });
    let hello = json!({ "protocolVersion": LEGACY, "clientInfo": { "name": "old-desk", "version": "0.9" } });
    let session = agent
        .legacy("initialize", hello)
        .fetch()
        .await
        .header("mcp-session-id")
        .unwrap()
        .to_owned();
    agent
        .legacy("tools/call", json!({ "name": "work" }))
        .header("mcp-session-id", &session)
        .fetch()
        .await;
    let call = &wait_for_records(&env, &["--tool", "work"], 2).await[0];
    let opening =
        &wait_for_records(&env, &["--session", call["session"].as_str().unwrap()], 3).await[0];
    assert_says(
        &stdout_of(
            &env,
            &["audit", "show", opening["call_id"].as_str().unwrap()],
        )
        .await,
        &["old-desk", "0.9"],
    );
    assert!(!env.trail_text().contains(&session) && !env.trail_text().contains("upstream-session"));
}

#[tokio::test]
async fn hostile_text_cannot_drive_the_terminal_or_forge_a_row() {
    let hostile = "a\u{1b}[2J\r\nforged\u{9b}31m\u{202e}\",\"user\":\"z";
    let (env, gateway) = serve(PAYMENTS).await;
    let agent = env.agent(&gateway, json!({ "sub": hostile }));
    let meta = json!({ "io.modelcontextprotocol/clientInfo": { "name": hostile } });
    agent
        .legacy("tools/call", json!({ "name": "a\u{202e}b", "_meta": meta }))
        .fetch()
        .await;
    agent
        .call(
            "issue_payment",
            json!({ "amount": 2e6, "supplier": hostile }),
        )
        .await;
    env.agent(&gateway, json!({ "aud": hostile }))
        .call("work", json!({}))
        .await;

    assert_eq!(
        wait_for_records(&env, &["--user", hostile], 2).await[0]["client_name"],
        hostile
    );
    let mut shown = stdout_of(&env, &["audit", "search", "--type", "decision"]).await;
    assert_eq!(shown.lines().count(), 4);
    for record in wait_for_records(&env, &["--type", "decision"], 3).await {
        shown += &stdout_of(
            &env,
            &["audit", "show", record["call_id"].as_str().unwrap()],
        )
        .await;
    }
    assert!(
        shown
            .lines()
            .all(|line| line.bytes().all(|byte| matches!(byte, b' '..=b'~'))
                && !line.starts_with("forged")),
        "{shown:?}"
    );
    verify_trail(&env).await;
}

#[tokio::test]
async fn mistakes_are_explained() {
    let env = env_with_old_trail().await;
    // The trail can be read while the policy cannot.
    env.write("policy.yaml", "rules: 5");
    let cases: [(&[&str], _, _); 7] = [
        (&["search", "--type", "decisions"], 2, "checkpoint"),
        (&["search", "--user", "nobody"], 0, "no record matches"),
        (&["search", "--since", "friday"], 2, "expected a time"),
        (&["search", "--outcome", "fine"], 2, "tool_error"),
        (&["search", "--arg", "amount"], 1, "NAME=VALUE"),
        (
            &["search", "--dir", "elsewhere"],
            1,
            "no audit trail in elsewhere",
        ),
        (&["show", "0123"], 1, "no record of the call 0123"),
    ];
    for (arguments, code, words) in cases {
        let output = env.run(&[&["audit"], arguments].concat()).await;
        assert_eq!(
            (output.code, output.stdout.as_str()),
            (Some(code), ""),
            "{arguments:?}"
        );
        assert_says(&output.stderr, &[words]);
    }
    let file = &trail_files(&env)[0];
    std::fs::write(
        file,
        format!("damage\n{}", std::fs::read_to_string(file).unwrap()),
    )
    .unwrap();
    let output = env.run(&["audit", "search"]).await;
    assert_eq!(output.code, Some(1));
    assert_says(
        &(output.stdout + &output.stderr),
        &["read-own-labs", "audit verify"],
    );
}
