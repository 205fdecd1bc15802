//! How `pin` shows changes, and approving only some of them.

use serde_json::json;

use crate::support::*;

const CHANGED: &str = "definition_changed";

#[tokio::test]
async fn like_changes_are_one_entry_and_text_comes_first() {
    let pinned = PinnedEnv::new(ALLOW_ALL).await;
    for tool in pinned.catalog.lock()["tools"].as_array_mut().unwrap() {
        tool["annotations"]["openWorldHint"] = json!(false);
        tool["execution"] = json!({ "taskSupport": "forbidden" });
    }
    pinned.set(
        "/tools/1/inputSchema/properties/memo",
        json!({ "type": "integer", "description": "A number." }),
    );
    pinned.set("/tools/2/description", json!("Works."));
    pinned.add("tools", tool_definition("rest", json!({})));
    let expected = r#"Text that the model reads:

changed tool pay
  + inputSchema.properties.memo.description: "A number."

changed tool work
  - description: "Does work."
  + description: "Works."

New definitions, all of which the model may read:

new tool rest
  + description: "Does rest."
  + inputSchema.type: "object"
  + name: "rest"

Arguments:

changed tool pay
  - inputSchema.properties.memo.type: "string"
  + inputSchema.properties.memo.type: "integer"

Other changes:

changed 3 tools: look, pay, work
  + annotations.openWorldHint: false
  + execution.taskSupport: "forbidden"

Approve 4 changes of `s`? [y/N] (or e to decide one by one) "#;
    assert_eq!(pinned.pin_answering("").await.stdout, expected);
}

#[tokio::test]
async fn no_change_hides_behind_the_way_that_it_is_shown() {
    let long = "k".repeat(300);
    let cases = [
        (
            json!({ "a": { "b": 1 } }),
            json!({ "a.b": 1 }),
            r#"+ _meta."a.b": 1"#,
        ),
        (
            json!({ "a": [{ "b": 1 }] }),
            json!({ "a[0]": { "b": 1 } }),
            r#"+ _meta."a[0]".b: 1"#,
        ),
        (json!({ "a": {} }), json!({ "a": [] }), "+ _meta.a: []"),
        (json!({ "a": 1 }), json!({ "a": "1" }), r#"+ _meta.a: "1""#),
        (
            json!({}),
            json!({ "a\n\u{1b}\u{202e}": 1 }),
            r#"+ _meta."a\n\u001b\u{202e}": 1"#,
        ),
        (json!({}), json!({ &long: { "a": 1, "b": 2 } }), r#""b": 2"#),
    ];
    for (before, after, expected) in cases {
        let tool = |meta| {
            merged(
                tool_definition("work", json!({})),
                &json!({ "_meta": meta }),
            )
        };
        let pinned = PinnedEnv::with_tools(ALLOW_ALL, json!([tool(before)])).await;
        pinned.set("/tools/0", tool(after));
        let shown = pinned.pin().await;
        assert_says(&shown, &[expected]);
        assert!(shown.matches(&long).count() <= 1, "{shown}");
    }
}

/// `look` and `work` have changed, and `rest` is new.
async fn with_three_changes() -> PinnedEnv {
    let pinned = PinnedEnv::new(ALLOW_ALL).await;
    pinned.set("/tools/0/description", json!("Looks, and tells."));
    pinned.set("/tools/2/description", json!("Works."));
    pinned.add("tools", tool_definition("rest", json!({})));
    pinned
}

async fn assert_only_work_is_approved(pinned: &PinnedEnv) {
    assert!(!pinned.lock_text().contains("and tells"));
    // The gateway's own check may reach a replica that still has the approved `look`.
    pinned.set("/tools/0", default_catalog()["tools"][0].take());
    let (_gateway, agent) = pinned.serve().await;
    for tool in ["look", "rest"] {
        assert_eq!(agent.call_reason(tool).await, CHANGED);
    }
    assert_eq!(
        listed_names(&agent, "tools/list", "tools").await,
        ["pay", "work"]
    );
    let checked = pinned.env.run(&["check"]).await;
    assert_says(
        &(checked.stdout + &checked.stderr),
        &["the tool look of `s` is withheld"],
    );
    assert_says(
        &pinned.pin().await,
        &["withheld tool look", "new tool rest"],
    );
    assert_eq!(pinned.lock().get("withheld"), None);
}

#[tokio::test]
async fn flags_approve_by_tool() {
    let selections: [&[&str]; 3] = [
        &["--tool", "work"],
        &["--tool", "work", "--next"],
        &["--except-tool", "look", "--except-tool", "rest"],
    ];
    for selection in selections {
        let pinned = with_three_changes().await;
        let shown = stdout_of(&pinned.env, &[&["pin", "--yes"], selection].concat()).await;
        assert_says(
            &shown,
            &[
                "changed tool work",
                "leave out 2 changes",
                "The tool look is refused",
            ],
        );
        assert_only_work_is_approved(&pinned).await;
    }
}

#[tokio::test]
async fn answers_approve_by_tool() {
    let pinned = with_three_changes().await;
    let before = pinned.lock_text();
    assert_eq!(pinned.pin_answering("e\nn\n").await.code, Some(1));
    assert_eq!(pinned.lock_text(), before);

    let output = pinned.pin_answering("e\nn\n\ny\n").await;
    assert_eq!(output.code, Some(1));
    assert_says(
        &output.stdout,
        &["+ description: \"Works.\"\nApprove tool work (3 of 3)? [y/N]"],
    );
    assert_only_work_is_approved(&pinned).await;
}

#[tokio::test]
async fn a_flag_that_selects_nothing_writes_nothing() {
    let pinned = with_three_changes().await;
    let before = pinned.lock_text();
    let cases = [
        ("--except-tool", "lok", "has a tool `lok`"),
        ("--tool", "lok", "has a tool `lok`"),
        ("--tool", "pay", "nothing was written"),
    ];
    for (flag, tool, expected) in cases {
        let output = pinned.env.run(&["pin", "--yes", flag, tool]).await;
        assert_ne!(output.code, Some(0));
        assert_says(&output.stderr, &[expected]);
        assert_eq!(pinned.lock_text(), before);
    }
}
