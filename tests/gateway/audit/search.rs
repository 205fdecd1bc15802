//! `audit search` and `audit show`.

use serde_json::json;

use super::trail::*;
use crate::support::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

#[tokio::test]
async fn each_filter_finds_its_calls_and_no_others() {
    let mut world = World::new(PAYMENTS).await;
    world.write("open.yaml", ALLOW_ALL);
    world.config["servers"]["t"] = merged(
        world.config["servers"]["s"].clone(),
        &json!({ "policy": "open.yaml" }),
    );
    let mut gateway = world.start().await;
    let first = world.agent(
        &gateway,
        json!({ "sub": "u1", "client_id": "c1", "act": { "sub": "a1" } }),
    );
    // This user bears the other's agent's name, so a match in the wrong field would show.
    let second = world.agent(&gateway, json!({ "sub": "a1", "client_id": "c2", "aud": [format!("{PUBLIC_URL}/s/mcp"), format!("{PUBLIC_URL}/t/mcp")] }));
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
        .answer()
        .await;
    world
        .upstream
        .answer(|seen| seen.result(json!({ "isError": true })));
    at_t.call("work", json!({})).await;
    stop(&mut gateway).await;

    let calls = records(&world, &["--type", "decision"], 4).await;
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
        let found: Vec<_> = search(&world, filters)
            .await
            .iter()
            .map(|record| record["call_id"].clone())
            .collect();
        assert_eq!(found, expected.collect::<Vec<_>>(), "{filters:?}");
    }
    assert_eq!(
        printed(&world, &["audit", "search", "--json"]).await,
        stored(&world)
    );
    let table = printed(&world, &["audit", "search"]).await;
    assert_eq!(
        table.lines().count(),
        1 + stored(&world)
            .lines()
            .filter(|line| !line.contains("\"checkpoint\""))
            .count()
    );
}

#[tokio::test]
async fn times_are_instants_dates_or_ages() {
    let world = super::format_1::world_with_old_trail().await;
    let all = search(&world, &["--type", "decision"]).await;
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
            search(&world, &["--type", "decision", flag, time])
                .await
                .len(),
            count,
            "{flag} {time}"
        );
    }
    let (fresh, _gateway) = serve(ALLOW_ALL).await;
    records(&fresh, &["--type", "start", "--since", "1d"], 1).await;
    records(&fresh, &["--until", "2h"], 0).await;
}

#[tokio::test]
async fn a_session_leads_back_to_the_client_that_opened_it() {
    let (world, gateway) = serve(ALLOW_ALL).await;
    let agent = world.agent(&gateway, json!({}));
    world.upstream.answer(|seen| {
        let mut response = usual_answer(seen);
        response
            .headers_mut()
            .insert("mcp-session-id", "upstream-session".parse().unwrap());
        response
    });
    let hello = json!({ "protocolVersion": LEGACY, "clientInfo": { "name": "old-desk", "version": "0.9" } });
    let session = agent
        .legacy("initialize", hello)
        .answer()
        .await
        .header("mcp-session-id")
        .unwrap()
        .to_owned();
    agent
        .legacy("tools/call", json!({ "name": "work" }))
        .header("mcp-session-id", &session)
        .answer()
        .await;
    let call = &records(&world, &["--tool", "work"], 2).await[0];
    let opening = &records(&world, &["--session", call["session"].as_str().unwrap()], 3).await[0];
    assert_says(
        &printed(
            &world,
            &["audit", "show", opening["call_id"].as_str().unwrap()],
        )
        .await,
        &["old-desk", "0.9"],
    );
    assert!(!stored(&world).contains(&session) && !stored(&world).contains("upstream-session"));
}

#[tokio::test]
async fn hostile_text_cannot_drive_the_terminal_or_forge_a_row() {
    let hostile = "a\u{1b}[2J\r\nforged\u{9b}31m\u{202e}\",\"user\":\"z";
    let (world, gateway) = serve(PAYMENTS).await;
    let agent = world.agent(&gateway, json!({ "sub": hostile }));
    let meta = json!({ "io.modelcontextprotocol/clientInfo": { "name": hostile } });
    agent
        .legacy("tools/call", json!({ "name": "a\u{202e}b", "_meta": meta }))
        .answer()
        .await;
    agent
        .call(
            "issue_payment",
            json!({ "amount": 2e6, "supplier": hostile }),
        )
        .await;
    world
        .agent(&gateway, json!({ "aud": hostile }))
        .call("work", json!({}))
        .await;

    assert_eq!(
        records(&world, &["--user", hostile], 2).await[0]["client_name"],
        hostile
    );
    let mut shown = printed(&world, &["audit", "search", "--type", "decision"]).await;
    assert_eq!(shown.lines().count(), 4);
    for record in records(&world, &["--type", "decision"], 3).await {
        shown += &printed(
            &world,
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
    verified(&world).await;
}

#[tokio::test]
async fn mistakes_are_explained() {
    let world = super::format_1::world_with_old_trail().await;
    // The trail can be read while the policy cannot.
    world.write("policy.yaml", "rules: 5");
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
        let ran = world.run(&[&["audit"], arguments].concat()).await;
        assert_eq!(
            (ran.code, ran.stdout.as_str()),
            (Some(code), ""),
            "{arguments:?}"
        );
        assert_says(&ran.stderr, &[words]);
    }
    let file = &files(&world)[0];
    std::fs::write(
        file,
        format!("damage\n{}", std::fs::read_to_string(file).unwrap()),
    )
    .unwrap();
    let ran = world.run(&["audit", "search"]).await;
    assert_eq!(ran.code, Some(1));
    assert_says(
        &(ran.stdout + &ran.stderr),
        &["read-own-labs", "audit verify"],
    );
}
