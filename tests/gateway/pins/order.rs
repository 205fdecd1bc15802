//! A server that lists its sets in another order in each process.

use serde_json::{Value, json};

use crate::support::*;

/// A tool in which `list` makes every list whose order means nothing.
fn tool_with_sets(list: fn(Value) -> Value) -> Value {
    let pair = json!({ "required": list(json!(["x", "y"])) });
    let branches = list(json!([{ "type": list(json!(["string", "null"])) }, pair]));
    let schema = json!({
        "properties": {
            "a": { "enum": list(json!(["x", "y", 3])) },
            "b": { "anyOf": branches, "oneOf": branches, "allOf": branches },
            // These are the names of arguments, and no keywords.
            "default": { "items": pair },
            "const": { "uniqueItems": true, "default": list(json!([1, 2])) },
        },
        "required": list(json!(["a", "default"])),
        "dependentRequired": { "b": list(json!(["a", "const"])) },
        "$defs": { "pair": pair },
    });
    let meta = json!({ "_fastmcp": { "tags": list(json!(["read", "files"])) } });
    merged(
        tool_definition("sets", schema),
        &json!({ "outputSchema": pair, "_meta": meta }),
    )
}

fn reversed(mut list: Value) -> Value {
    list.as_array_mut().unwrap().reverse();
    list
}

#[tokio::test]
async fn order_that_has_no_meaning_is_no_change() {
    let pinned = PinnedEnv::before_pinning(ALLOW_ALL).await;
    let arguments = json!([{ "name": "who" }, { "name": "when" }]);
    pinned.set("/tools/0", tool_with_sets(|list| list));
    pinned.set("/prompts/0/arguments", arguments.clone());
    pinned.pin().await;
    let (lock, approved) = (pinned.lock_text(), pinned.lock()["tools"]["sets"].take());

    pinned.set("/tools/0", tool_with_sets(reversed));
    pinned.set("/prompts/0/arguments", reversed(arguments));
    let (_gateway, agent) = pinned.serve().await;
    let call = agent.call("sets", json!({ "a": "x", "default": [] })).await;
    assert_eq!(call.reason(), "ok");
    assert_eq!(
        listed_names(&agent, "tools/list", "tools").await,
        ["sets", "pay", "work"]
    );
    assert_eq!(
        listed_names(&agent, "prompts/list", "prompts").await,
        ["greet"]
    );
    assert_eq!(pinned.pin().await, "s: as pinned in s.lock.json\n");
    assert_eq!(pinned.lock_text(), lock);

    pinned.set("/tools/1/description", json!("Pays more."));
    assert!(!pinned.pin().await.contains("tool sets"));
    assert_eq!(pinned.lock()["tools"]["sets"], approved);
}

#[tokio::test]
async fn order_that_has_a_meaning_is_a_change() {
    let two = json!([{ "type": "string" }, { "type": "number" }]);
    let cases = [
        (json!({ "prefixItems": two }), "/prefixItems"),
        (json!({ "items": two }), "/items"),
        (json!({ "default": ["a", "b"] }), "/default"),
        (
            json!({ "const": { "required": ["a", "b"] } }),
            "/const/required",
        ),
        (json!({ "enum": [["a", "b"]] }), "/enum/0"),
        (
            json!({ "enum": ["rm", "ls"], "enumNames": ["Remove", "List"] }),
            "/enum",
        ),
        (
            json!({ "anyOf": two, "items": { "$ref": "#/properties/x/anyOf/0" } }),
            "/anyOf",
        ),
    ];
    let mut tools = vec![tool_definition("work", json!({}))];
    for (index, (schema, _)) in cases.iter().enumerate() {
        tools.push(tool_definition(
            &format!("t{index}"),
            json!({ "properties": { "x": schema } }),
        ));
    }
    let pinned = PinnedEnv::with_tools(ALLOW_ALL, json!(tools)).await;
    for (index, (schema, list)) in cases.iter().enumerate() {
        let place = format!("/tools/{}/inputSchema/properties/x{list}", index + 1);
        pinned.set(&place, reversed(schema.pointer(list).unwrap().clone()));
    }
    let (_gateway, agent) = pinned.serve().await;
    assert_eq!(listed_names(&agent, "tools/list", "tools").await, ["work"]);
}

#[tokio::test]
async fn a_default_that_joins_a_set_of_names_may_be_in_any_order() {
    let defaults = [
        ("work", "summary,status,labels", "labels,summary,status"),
        ("other", "summary,status,labels", "labels,summary,secrets"),
        ("numbers", "1,2,3", "3,2,1"),
        ("prose", "ask,never send,read", "read,never send,ask"),
    ];
    let tool = |name, default| {
        tool_definition(
            name,
            json!({ "properties": { "fields": { "default": default } } }),
        )
    };
    let before = defaults.map(|(name, default, _)| tool(name, default));
    let pinned = PinnedEnv::with_tools(ALLOW_ALL, json!(before)).await;
    pinned.set(
        "/tools",
        json!(defaults.map(|(name, _, default)| tool(name, default))),
    );
    let (_gateway, agent) = pinned.serve().await;
    assert_eq!(listed_names(&agent, "tools/list", "tools").await, ["work"]);
}
