use serde_json::{Value, json};

use crate::support::*;

const NAME: &str = "Canaria Synthetica";
const BORN: &str = "1961-07-23";
const POLICY: &str = r#"
rules:
  - name: find
    effect: allow
    tools: [find]
    prompts: [summary]
    when: { args.name: { max_length: 99 }, args.born: { max_length: 10 } }
  - { name: own, effect: allow, tools: [own], when: { args.name: { eq: { ref: claims.name } } } }
  - { name: tagged, effect: allow, tools: [tag], when: { "args.tags[*]": { all: { gt: 0 } } } }
  - { name: chart, effect: allow, resources: ["patient://{name}/{born}", "file:///*"] }
  - { name: scoped, effect: allow, tools: [scoped], scopes: [more] }
  - { name: never, effect: deny, tools: [erase], when: { args.name: { exists: true } } }
rate_limits:
  - { name: by-name, tools: [own], rate: 1/h, burst: 1, per: [claims.name] }
"#;

#[tokio::test]
async fn canaries_reach_no_record_log_span_or_metric() {
    let mut env = TestEnv::new(POLICY).await;
    env.config["log_level"] = json!("debug");
    let (collector, mut gateway) = Collector::start_with_gateway(&env).await;
    let person = json!({ "name": NAME, "birthdate": BORN });
    let agent = env.agent(&gateway, person.clone());
    let arguments = json!({ "name": NAME, "born": BORN, NAME: [BORN] });
    let text = format!("{NAME} {BORN} {}", agent.token);
    let uri = format!("patient://Canaria%20Synthetica/{BORN}");

    let answers = [
        (
            200,
            "application/json",
            json!({ "jsonrpc": "2.0", "id": 1, "result": { "content": [{ "type": "text", "text": text }] } })
                .to_string(),
        ),
        (
            200,
            "application/json",
            json!({ "jsonrpc": "2.0", "id": 1, "result": { "isError": true, "content": [text] } })
                .to_string(),
        ),
        (
            200,
            "application/json",
            json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": -5, "message": text, "data": text } })
                .to_string(),
        ),
        (200, "application/json", format!("{{\"tools\": {text}")),
        (200, "text/event-stream", format!("event: {text}\ndata: {text}\n\n")),
        (500, "text/plain", text.clone()),
        (401, "text/plain", text.clone()),
        (307, "text/plain", text.clone()),
    ];
    for (status, kind, body) in answers {
        env.upstream.respond_with(move |_| {
            let mut response = reply(status, kind, body.clone());
            response
                .headers_mut()
                .insert("www-authenticate", NAME.parse().unwrap());
            response
                .headers_mut()
                .insert("location", format!("/{BORN}").parse().unwrap());
            response
        });
        let requests = [
            (
                "tools/call",
                json!({ "name": "find", "arguments": arguments, "_meta": { "baggage": format!("born={BORN}") } }),
            ),
            (
                "prompts/get",
                json!({ "name": "summary", "arguments": { "name": NAME, "born": BORN } }),
            ),
            ("resources/read", json!({ "uri": uri })),
            (
                "resources/read",
                json!({ "uri": format!("file:///Canaria-{BORN}") }),
            ),
            ("tools/list", json!({ "cursor": NAME })),
        ];
        for (method, params) in requests {
            let before = env.upstream.received_requests().len();
            agent
                .modern(method, params)
                .header("mcp-param-name", NAME)
                .fetch()
                .await;
            assert!(
                env.upstream.received_requests().len() > before,
                "{method} was not forwarded"
            );
        }
    }

    env.upstream.respond_with(default_response);
    let call = |tool: &str, arguments: Value| {
        agent.modern(
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        )
    };
    let stranger = |changes| env.agent(&gateway, merged(person.clone(), &changes));
    let expired = stranger(json!({ "exp": 1 }));
    let misdirected = stranger(json!({ "aud": "other" }));
    let in_query = Agent {
        url: format!("{}?access_token={}", agent.url, agent.token),
        token: NAME.into(),
        ..agent.clone()
    };
    let refused = [
        ("policy_denied", call("erase", arguments.clone())),
        ("invalid_arguments", call("own", json!({ "name": [NAME] }))),
        ("rate_limited", call("own", json!({ "name": NAME }))),
        ("invalid_arguments", call("tag", json!({ "tags": [NAME] }))),
        ("insufficient_scope", call("scoped", arguments.clone())),
        (
            "policy_denied",
            agent.modern(
                "resources/read",
                json!({ "uri": format!("other://Canaria/{BORN}") }),
            ),
        ),
        (
            "invalid_arguments",
            agent.modern(
                "resources/read",
                json!({ "uri": format!("file:///../Canaria/{BORN}") }),
            ),
        ),
        (
            "header_mismatch",
            agent
                .legacy("resources/read", json!({ "uri": uri }))
                .header("mcp-name", NAME),
        ),
        (
            "malformed",
            agent.raw(format!(r#"{{"{NAME}": 1, "{NAME}": {BORN}"#)),
        ),
        ("malformed", agent.raw(json!([arguments]).to_string())),
        (
            "unknown_task",
            agent.legacy("tasks/get", json!({ "taskId": NAME })),
        ),
        (
            "unknown_session",
            agent
                .legacy("ping", json!({}))
                .header("mcp-session-id", format!("{BORN} Canaria")),
        ),
        (
            "unauthenticated",
            expired.legacy(
                "tools/call",
                json!({ "name": "find", "arguments": arguments }),
            ),
        ),
        ("unauthenticated", misdirected.legacy("ping", json!({}))),
        ("unauthenticated", in_query.legacy("ping", json!({}))),
    ];
    for (reason, request) in refused {
        assert_eq!(request.fetch().await.reason(), reason);
    }
    let completion = json!({ "ref": { "type": "ref/prompt", "name": "summary" }, "argument": { "name": "name", "value": NAME } });
    agent
        .legacy("completion/complete", completion)
        .fetch()
        .await;
    agent
        .legacy("resources/subscribe", json!({ "uri": uri }))
        .fetch()
        .await;
    agent
        .modern(
            "subscriptions/listen",
            json!({ "notifications": { "resourceSubscriptions": [uri] } }),
        )
        .fetch()
        .await;

    let count = 8 * 5 + 15 + 3;
    collector.call(count - 1).await;
    let metrics = scrape_metrics(&gateway).await;
    stop_cleanly(&mut gateway).await;
    gateway.wait_for_log("\"stopped\"").await;
    assert_eq!(
        search_trail(&env, &["--type", "decision"]).await.len(),
        count
    );
    assert_eq!(
        metric(&metrics, "mcp_pep_decisions_total", &[]),
        Some(count as f64)
    );
    let minted = env
        .upstream
        .last()
        .header("authorization")
        .unwrap()
        .to_owned();
    let tokens = [&agent.token, &expired.token, &misdirected.token, &minted];
    let canaries: Vec<_> = tokens
        .iter()
        .flat_map(|token| token.split('.').skip(1))
        .chain(["Canaria", "Synthetica", BORN])
        .collect();
    for (place, text) in [
        ("trail", env.trail_text()),
        ("log", gateway.log()),
        ("spans", collector.raw()),
        ("metrics", metrics),
    ] {
        for canary in &canaries {
            let line = text
                .lines()
                .find(|line| line.to_lowercase().contains(&canary.to_lowercase()));
            assert_eq!(line, None, "{canary} is in the {place}");
        }
    }
}

#[tokio::test]
async fn values_are_revealed_masked_or_kept_as_pseudonyms() {
    let policy = r#"
rules: [{ name: find, effect: allow, tools: [find], when: { args.id: { exists: true } } }]
audit: { reveal: [args.ward], mask: [args.name, args.born] }
"#;
    let mut pseudonyms = Vec::new();
    for _ in 0..2 {
        let (env, gateway) = serve(policy).await;
        let arguments =
            json!({ "id": "p-001", "ward": "east", "name": NAME, "born": BORN, "note": "unread" });
        env.agent(&gateway, json!({})).call("find", arguments).await;
        let record = &wait_for_records(
            &env,
            &[
                "--type",
                "decision",
                "--arg",
                "id=p-001",
                "--arg",
                &format!("name={NAME}"),
            ],
            1,
        )
        .await[0];
        let values: Value = record["values"]
            .as_array()
            .unwrap()
            .iter()
            .map(|value| (value["name"].as_str().unwrap(), value.clone()))
            .collect();
        assert_eq!(values["args.ward"]["clear"], "east");
        assert_eq!(values["args.name"]["masked"], "C****** S*********");
        assert_eq!(values["args.born"]["masked"], "****-**-**");
        assert_eq!(values["args.note"], Value::Null);
        assert!(
            !["p-001", "Canaria", BORN, "unread"]
                .iter()
                .any(|value| env.trail_text().contains(value))
        );
        pseudonyms.push(values["args.id"]["pseudonym"].as_str().unwrap().to_owned());
    }
    assert_ne!(
        pseudonyms[0], pseudonyms[1],
        "a pseudonym depends on the gateway's key"
    );
}

#[tokio::test]
async fn who_read_a_patient_is_answered_without_the_id_and_across_a_restart() {
    let policy = r#"
rules:
  - { name: get, effect: allow, tools: [get_patient], when: { args.patient_id: { prefix: p- } } }
  - { name: labs, effect: allow, resources: ["patient://{patient_id}/labs"] }
"#;
    let (env, mut gateway) = serve(policy).await;
    for (user, patient) in [("nurse-1", "p-001"), ("nurse-2", "p-002")] {
        env.agent(&gateway, json!({ "sub": user }))
            .call("get_patient", json!({ "patient_id": patient }))
            .await;
    }
    stop_cleanly(&mut gateway).await;
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({ "sub": "nurse-3" }));
    let uri = "patient://p-001/labs";
    agent
        .modern("resources/read", json!({ "uri": uri }))
        .fetch()
        .await;
    let readers = wait_for_records(
        &env,
        &["--type", "decision", "--arg", "patient_id=p-001"],
        2,
    )
    .await;
    assert_eq!(
        [&readers[0]["user"], &readers[1]["user"]],
        ["nurse-1", "nurse-3"]
    );
    assert_eq!(readers[1]["resource"], "patient://{patient_id}/labs");

    let wanted =
        json!({ "notifications": { "resourceSubscriptions": ["patient://p%2D001/labs"] } });
    agent.modern("subscriptions/listen", wanted).fetch().await;
    let uses = wait_for_records(&env, &["--type", "decision", "--uri", uri], 2).await;
    assert_eq!(
        [&uses[0]["method"], &uses[1]["method"]],
        ["resources/read", "subscriptions/listen"]
    );
    assert!(!env.trail_text().contains("p-001"));
}
