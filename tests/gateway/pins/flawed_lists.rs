//! Lists that name something twice, end badly, or fail.

use serde_json::{Value, json};

use crate::support::*;

fn pinned_names(pinned: &PinnedEnv, section: &str) -> Vec<String> {
    let lock = pinned.lock();
    lock[section].as_object().unwrap().keys().cloned().collect()
}

fn error(received: &ReceivedRequest, code: i64) -> axum::response::Response {
    let error = json!({ "code": code, "message": "No." });
    json_reply(
        200,
        json!({ "jsonrpc": "2.0", "id": received.json()["id"], "error": error }),
    )
}

#[tokio::test]
async fn a_name_that_is_listed_twice_is_left_out_and_the_rest_is_pinned() {
    let pinned = PinnedEnv::before_pinning(ALLOW_ALL).await;
    let another = |pointer| {
        merged(
            default_catalog().pointer(pointer).unwrap().clone(),
            &json!({ "description": "Another." }),
        )
    };
    pinned.add("tools", another("/tools/1"));
    pinned.add("tools", default_catalog()["tools"][0].clone());
    pinned.add("tools", json!({ "description": "Has no name." }));
    pinned.add("prompts", another("/prompts/0"));
    pinned.add(
        "prompts",
        json!({ "name": "ask", "arguments": [{ "name": "a" }, { "name": "a" }] }),
    );
    pinned.add("resourceTemplates", another("/resourceTemplates/0"));
    let shown = pinned.pin().await;
    for title in ["tool pay", "prompt greet", "template note://{id}"] {
        assert_says(
            &shown,
            &[&format!(
                "{title} is left out: the server lists that name twice"
            )],
        );
    }
    assert_says(&shown, &["tools/list has an entry with no name"]);
    assert!(!shown.contains("protocol_versions"), "{shown}");
    assert_eq!(pinned_names(&pinned, "tools"), ["look", "work"]);
    assert_eq!(pinned_names(&pinned, "prompts"), ["ask"]);

    let (_gateway, agent) = pinned.serve().await;
    assert_eq!(agent.call_reason("look").await, "ok");
    assert_eq!(agent.call_reason("pay").await, "definition_changed");
    assert_eq!(pinned.pin_answering("").await.code, Some(0));
}

#[tokio::test]
async fn a_list_with_a_flawed_last_cursor_is_pinned_whole() {
    // For the cursor that a request has: the tools of its page and the next cursor, or an error.
    type Pages = fn(Option<&str>) -> Option<(&'static [&'static str], Value)>;
    let cases: [(Pages, &str); 7] = [
        (
            |_| Some((&["look", "work"], json!(""))),
            "empty `nextCursor`",
        ),
        (
            |cursor| cursor.is_none().then(|| (&["look", "work"][..], json!(""))),
            "empty `nextCursor`",
        ),
        (
            |cursor| {
                Some(if cursor == Some("2") {
                    (&["work"], json!(""))
                } else {
                    (&["look"], json!("2"))
                })
            },
            "empty `nextCursor`",
        ),
        (
            |cursor| {
                Some(if cursor == Some("") {
                    (&["work"], json!(null))
                } else {
                    (&["look"], json!(""))
                })
            },
            "pinned in",
        ),
        (
            |_| Some((&["look", "work"], json!("again"))),
            "repeats a `nextCursor`",
        ),
        (
            |cursor| {
                Some((
                    &["look", "work"],
                    json!(format!("{}+", cursor.unwrap_or_default())),
                ))
            },
            "nothing new",
        ),
        (|_| Some((&["look", "work"], json!(false))), "not a string"),
    ];
    for (pages, cause) in cases {
        let pinned = PinnedEnv::before_pinning(ALLOW_ALL).await;
        pinned.env.upstream.respond_with(move |received| {
            let request = received.json();
            if request["method"] != "tools/list" {
                return respond_from_catalog(&default_catalog(), received);
            }
            let Some((names, cursor)) = pages(request["params"]["cursor"].as_str()) else {
                return error(received, -32602);
            };
            let tools: Vec<_> = names
                .iter()
                .map(|name| tool_definition(name, json!({})))
                .collect();
            received.result(json!({ "tools": tools, "nextCursor": cursor }))
        });
        assert_says(&pinned.pin().await, &[cause]);
        assert_eq!(pinned_names(&pinned, "tools"), ["look", "work"], "{cause}");
        pinned.serve().await;
    }
}

fn fail_prompts_and_templates(pinned: &PinnedEnv) {
    let served = pinned.catalog.clone();
    pinned
        .env
        .upstream
        .respond_with(move |received| match received.json()["method"].as_str() {
            Some("prompts/list") => error(received, -32603),
            Some("resources/templates/list") => reply(500, "text/plain", "oops"),
            _ => respond_from_catalog(&served.lock(), received),
        });
}

#[tokio::test]
async fn a_list_of_prompts_or_templates_that_fails_does_not_stop_the_tools() {
    let pinned = PinnedEnv::before_pinning(ALLOW_ALL).await;
    fail_prompts_and_templates(&pinned);
    let causes = [
        "the prompts could not be read",
        "-32603",
        "the templates could not be read",
    ];
    assert_says(&pinned.pin().await, &causes);
    assert_eq!(pinned_names(&pinned, "tools"), ["look", "pay", "work"]);
    pinned.serve().await;
}

#[tokio::test]
async fn what_was_pinned_from_a_list_that_fails_stays_pinned_and_is_refused() {
    let pinned = PinnedEnv::new(ALLOW_ALL).await;
    fail_prompts_and_templates(&pinned);
    pinned.add("tools", tool_definition("extra", json!({})));
    assert_eq!(pinned.pin_answering("y\n").await.code, Some(1));
    assert_eq!(
        pinned_names(&pinned, "tools"),
        ["extra", "look", "pay", "work"]
    );
    assert_eq!(pinned_names(&pinned, "prompts"), ["greet"]);

    let (_gateway, agent) = pinned.serve().await;
    let uses = [
        (
            "prompts/get",
            json!({ "name": "greet" }),
            "upstream_unavailable",
        ),
        (
            "resources/read",
            json!({ "uri": "note://7" }),
            "upstream_unavailable",
        ),
        ("resources/read", json!({ "uri": "other://7" }), "ok"),
    ];
    for (method, params, reason) in uses {
        assert_eq!(agent.legacy(method, params).fetch().await.reason(), reason);
    }
}
