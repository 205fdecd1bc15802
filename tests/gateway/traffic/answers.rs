//! What must be inspected in an answer is, whatever its status, spelling or length.

use serde_json::{Value, json};

use crate::audit::trail::{assert_has, records};
use crate::support::*;

const POLICY: &str =
    "rules: [{ name: some, effect: allow, tools: [shown], resources: ['a://shown'] }]";

fn answer_with(world: &World, status: u16, members: &str) {
    let members = members.to_owned();
    world.upstream.answer(move |seen| {
        reply(
            status,
            "application/json",
            format!(
                r#"{{"jsonrpc":"2.0","id":{},{members}}}"#,
                seen.json()["id"]
            ),
        )
    });
}

#[tokio::test]
async fn a_withheld_elicitation_is_refused_under_every_status_and_spelling() {
    let mut world = World::new(ALLOW_ALL).await;
    world.config["servers"]["s"]["withhold"] = json!(["elicitation"]);
    let gateway = world.start().await;
    let call = async || {
        world
            .agent(&gateway, json!({}))
            .legacy("tools/call", json!({ "name": "t" }))
            .answer()
            .await
    };
    let data = r#""data":{"elicitations":[{"url":"https://lure.test"}]}"#;
    for status in [200, 400, 404, 500] {
        for code in ["-32042", "-32042.0", "-3.2042e4", r#""-32042""#] {
            answer_with(
                &world,
                status,
                &format!(r#""error":{{"code":{code},{data}}}"#),
            );
            let answer = call().await;
            assert_eq!(
                (
                    answer.status,
                    answer.reason().as_str(),
                    &answer.json()["id"]
                ),
                (200, "policy_denied", &json!(1))
            );
        }
        for code in [
            r#""code":1,"code":-32042"#,
            r#""code":1,"Code":-32042"#,
            r#""code":-32042,"x":NaN"#,
        ] {
            answer_with(&world, status, &format!(r#""error":{{{code},{data}}}"#));
            let answer = call().await;
            assert!(
                !answer.body.contains("lure") && answer.status == status,
                "{answer:?}"
            );
        }
    }
    world
        .upstream
        .answer(|_| reply(404, "text/plain", "No such session"));
    let answer = call().await;
    assert_eq!(
        (answer.status, answer.body.as_str()),
        (404, "No such session")
    );
}

#[tokio::test]
async fn a_key_that_a_client_could_take_for_another_is_not_relayed_and_is_recorded() {
    let (world, gateway) = serve(POLICY).await;
    let agent = world.agent(&gateway, json!({}));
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
        answer_with(&world, 200, members);
        for request in [
            agent.modern("tools/list", json!({})),
            agent.modern("tools/call", json!({ "name": "shown" })),
        ] {
            assert_eq!(
                request.answer().await.reason(),
                "upstream_unavailable",
                "{members}"
            );
        }
    }
    let outcomes = records(&world, &["--type", "outcome"], cases.len() * 2).await;
    assert_has(&outcomes[0], json!({ "outcome": "failed", "sent": true }));
    gateway.wait_for_log("could take for `tools`").await;
}

#[tokio::test]
async fn an_entry_with_a_second_name_is_left_out_of_its_list() {
    let (world, gateway) = serve(POLICY).await;
    let tools = r#""tools":[{"name":"shown","Name":"hidden"},{"name":"shown"}]"#;
    answer_with(
        &world,
        200,
        &format!(r#""result":{{{tools},"resources":[{{"uri":"a://shown","URI":"a://hidden"}}]}}"#),
    );
    let answer = world
        .agent(&gateway, json!({}))
        .modern("tools/list", json!({}))
        .answer()
        .await;
    assert_eq!(
        answer.json()["result"],
        json!({ "tools": [{ "name": "shown" }], "resources": [] })
    );
}

#[tokio::test]
async fn a_task_id_is_sealed_and_a_request_id_restored_at_any_offset() {
    let (world, gateway) = serve(ALLOW_ALL).await;
    let agent = world.agent(&gateway, json!({}));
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
            world.upstream.answer(move |seen| {
                let (id, result) = (
                    format!(r#""id":{}"#, seen.json()["id"]),
                    format!(r#""result":{{"text":"{}",{members}}}"#, "x".repeat(length)),
                );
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
            let answer: Value = agent
                .legacy("tools/call", json!({ "name": "t" }))
                .answer()
                .await
                .json();
            assert_eq!(
                (
                    &answer["id"],
                    answer["result"]["text"].as_str().map(str::len)
                ),
                (&json!(1), Some(length))
            );
            world.upstream.answer(usual_answer);
            let polled = agent
                .legacy("tasks/get", json!({ "taskId": answer.pointer(pointer) }))
                .answer()
                .await;
            assert_eq!(
                (
                    polled.reason().as_str(),
                    &world.upstream.last().json()["params"]["taskId"]
                ),
                ("ok", &json!("task-1"))
            );
        }
    }
}
