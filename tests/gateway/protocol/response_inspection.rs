//! What must be inspected in an answer is, whatever its status, spelling or length.

use serde_json::{Value, json};

use crate::support::*;

const POLICY: &str =
    "rules: [{ name: some, effect: allow, tools: [shown], resources: ['a://shown'] }]";

fn answer_with(env: &TestEnv, status: u16, members: &str) {
    let members = members.to_owned();
    env.upstream.respond_with(move |received| {
        reply(
            status,
            "application/json",
            format!(
                r#"{{"jsonrpc":"2.0","id":{},{members}}}"#,
                received.json()["id"]
            ),
        )
    });
}

#[tokio::test]
async fn a_withheld_elicitation_is_refused_under_every_status_and_spelling() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["s"]["withhold"] = json!(["elicitation"]);
    let gateway = env.start().await;
    let call = async || {
        env.agent(&gateway, json!({}))
            .legacy("tools/call", json!({ "name": "t" }))
            .fetch()
            .await
    };
    let data = r#""data":{"elicitations":[{"url":"https://lure.test"}]}"#;
    for status in [200, 400, 404, 500] {
        for code in ["-32042", "-32042.0", "-3.2042e4", r#""-32042""#] {
            answer_with(
                &env,
                status,
                &format!(r#""error":{{"code":{code},{data}}}"#),
            );
            let response = call().await;
            assert_eq!(
                (
                    response.status,
                    response.reason().as_str(),
                    &response.json()["id"]
                ),
                (200, "policy_denied", &json!(1))
            );
        }
        for code in [
            r#""code":1,"code":-32042"#,
            r#""code":1,"Code":-32042"#,
            r#""code":-32042,"x":undefined"#,
        ] {
            answer_with(&env, status, &format!(r#""error":{{{code},{data}}}"#));
            let response = call().await;
            assert!(
                !response.body.contains("lure") && response.status == status,
                "{response:?}"
            );
        }
    }
    env.upstream
        .respond_with(|_| reply(404, "text/plain", "No such session"));
    let response = call().await;
    assert_eq!(
        (response.status, response.body.as_str()),
        (404, "No such session")
    );
}

#[tokio::test]
async fn a_key_that_a_client_could_take_for_another_is_not_relayed_and_is_recorded() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    let cases = [
        r#""result":{"tools":[],"Tools":[{"name":"hidden"}]}"#,
        r#""result":{"TOOLS":[{"name":"hidden"}]}"#,
        r#""result":{"tool\u017f":[{"name":"hidden"}]}"#,
        r#""result":{},"Result":{"tools":[{"name":"hidden"}]}"#,
        r#""result":{"resource_templates":[{"uriTemplate":"a://hidden/{x}"}]}"#,
        r#""result":{"capabilities":{},"Instructions":"hidden"}"#,
        r#""result":{"Task":{"taskId":"hidden"}}"#,
        r#""result":{"task":{"taskId":"t","TaskId":"hidden"}}"#,
    ];
    for members in cases {
        answer_with(&env, 200, members);
        for request in [
            agent.modern("tools/list", json!({})),
            agent.modern("tools/call", json!({ "name": "shown" })),
        ] {
            assert_eq!(
                request.fetch().await.reason(),
                "upstream_unavailable",
                "{members}"
            );
        }
    }
    let outcomes = wait_for_records(&env, &["--type", "outcome"], cases.len() * 2).await;
    assert_has(&outcomes[0], json!({ "outcome": "failed", "sent": true }));
    gateway.wait_for_log("could take for `tools`").await;
}

#[tokio::test]
async fn an_entry_with_a_second_name_is_left_out_of_its_list() {
    let (env, gateway) = serve(POLICY).await;
    let tools = r#""tools":[{"name":"shown","Name":"hidden"},{"name":"shown"}]"#;
    answer_with(
        &env,
        200,
        &format!(r#""result":{{{tools},"resources":[{{"uri":"a://shown","URI":"a://hidden"}}]}}"#),
    );
    let response = env
        .agent(&gateway, json!({}))
        .modern("tools/list", json!({}))
        .fetch()
        .await;
    assert_eq!(
        response.json()["result"],
        json!({ "tools": [{ "name": "shown" }], "resources": [] })
    );
}

#[tokio::test]
async fn a_task_id_is_sealed_and_a_request_id_restored_at_any_offset() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    let related = "/result/_meta/io.modelcontextprotocol~1related-task/taskId";
    for (members, pointer) in [
        (r#""task":{"taskId":"task-1"}"#, "/result/task/taskId"),
        (r#""taskId":"task-1","x":1"#, "/result/taskId"),
        (
            r#""_meta":{"a":1,"io.modelcontextprotocol/related-task":{"taskId":"task-1"}}"#,
            related,
        ),
    ] {
        for (length, chunk_size, id_is_first) in [
            (10, 7, true),
            (40_000, 9973, true),
            (40_000, 13, false),
            (2_000_000, 65_536, false),
        ] {
            env.upstream.respond_with(move |received| {
                let id = format!(r#""id":{}"#, received.json()["id"]);
                let result = format!(r#""result":{{"text":"{}",{members}}}"#, "x".repeat(length));
                let body = if id_is_first {
                    format!("{{{id},{result}}}")
                } else {
                    format!("{{{result},{id}}}")
                };
                let chunks: Vec<Result<_, std::io::Error>> = body
                    .as_bytes()
                    .chunks(chunk_size)
                    .map(|chunk| Ok(chunk.to_vec()))
                    .collect();
                reply(
                    200,
                    "application/json",
                    axum::body::Body::from_stream(futures_util::stream::iter(chunks)),
                )
            });
            let response: Value = agent
                .legacy("tools/call", json!({ "name": "t" }))
                .fetch()
                .await
                .json();
            assert_eq!(
                (
                    &response["id"],
                    response["result"]["text"].as_str().map(str::len)
                ),
                (&json!(1), Some(length))
            );
            env.upstream.respond_with(default_response);
            let polled = agent
                .legacy("tasks/get", json!({ "taskId": response.pointer(pointer) }))
                .fetch()
                .await;
            assert_eq!(
                (
                    polled.reason().as_str(),
                    &env.upstream.last().json()["params"]["taskId"]
                ),
                ("ok", &json!("task-1"))
            );
        }
    }
}
