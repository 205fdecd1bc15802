//! Two versions of a server, pinned side by side.

use serde_json::{Value, json};

use crate::support::*;

const CHANGED: &str = "definition_changed";

/// The default catalog, with a change in each part, a new tool, and without `look`.
fn next_catalog() -> Value {
    let mut catalog = default_catalog();
    catalog["instructions"] = json!("Be kind.");
    catalog["tools"][0] = tool_definition("rest", json!({}));
    catalog["tools"][2]["description"] = json!("Works harder.");
    catalog["tools"][2]["annotations"] = json!({ "openWorldHint": false });
    catalog["prompts"][0]["description"] = json!("Greets warmly.");
    catalog["resourceTemplates"][0]["name"] = json!("memo");
    catalog
}

/// The server runs the next version.
async fn with_both_versions(policy: &str, present: Value, next: Value) -> PinnedEnv {
    let pinned = PinnedEnv::before_pinning(policy).await;
    pinned.set("", present);
    pinned.pin().await;
    pinned.set("", next);
    stdout_of(
        &pinned.env,
        &["pin", "--next", "--yes", "--by", "synthetic-lead"],
    )
    .await;
    pinned
}

async fn with_two_tools(policy: &str, present: Value, next: Value) -> PinnedEnv {
    let catalog = |tool| {
        merged(
            default_catalog(),
            &json!({ "tools": [tool, tool_definition("work", json!({}))] }),
        )
    };
    with_both_versions(policy, catalog(present), catalog(next)).await
}

async fn tools(agent: &Agent) -> Vec<String> {
    listed_names(agent, "tools/list", "tools").await
}

#[tokio::test]
async fn an_upgrade_and_a_rollback_hide_and_refuse_nothing() {
    let pinned = with_both_versions(ALLOW_ALL, default_catalog(), next_catalog()).await;
    let (gateway, agent) = pinned.serve().await;
    for (catalog, version) in [
        (next_catalog(), "next"),
        (default_catalog(), "present"),
        (next_catalog(), "next"),
    ] {
        pinned.set("", catalog.clone());
        let names = strings_at(&catalog["tools"], "name");
        assert_eq!(tools(&agent).await, names);
        for name in names {
            assert_eq!(
                agent.call(name, json!({ "amount": 1 })).await.reason(),
                "ok"
            );
        }
        assert_eq!(
            listed_names(&agent, "prompts/list", "prompts").await,
            ["greet"]
        );
        let templates = listed_names(&agent, "resources/templates/list", "resourceTemplates").await;
        assert_eq!(templates.len(), 1);
        let handshake = agent.modern("server/discover", json!({})).fetch().await;
        assert_eq!(
            handshake.json()["result"]["instructions"],
            catalog["instructions"]
        );
        assert_eq!(
            stdout_of(&pinned.env, &["pin"]).await,
            format!("s: as pinned in s.lock.json (the {version} version)\n")
        );
    }
    assert!(!gateway.log().contains("not as pinned"));
    assert_says(
        &stdout_of(&pinned.env, &["check"]).await,
        &["two versions pinned"],
    );
    let loaded = wait_for_records(&pinned.env, &["--type", "pins"], 1).await;
    assert_has(
        &loaded[0],
        json!({ "approved_by": "synthetic-reviewer", "next_approved_by": "synthetic-lead" }),
    );
}

#[tokio::test]
async fn a_mix_of_the_two_definitions_is_not_approved() {
    let pinned = with_both_versions(ALLOW_ALL, default_catalog(), next_catalog()).await;
    let (_gateway, agent) = pinned.serve().await;
    pinned.set("/tools/2/description", json!("Does work."));
    assert_eq!(tools(&agent).await, ["rest", "pay"]);
    assert_eq!(agent.call_reason("work").await, CHANGED);
}

#[tokio::test]
async fn a_version_is_dropped_only_when_the_server_has_left_it() {
    let cases = [
        ("--promote", next_catalog(), default_catalog(), "look"),
        ("--drop-next", default_catalog(), next_catalog(), "rest"),
    ];
    for (flag, kept, dropped, dropped_tool) in cases {
        let pinned = with_both_versions(ALLOW_ALL, default_catalog(), next_catalog()).await;
        let both = pinned.lock_text();
        assert_eq!(pinned.lock()["version"], 2);
        pinned.set("", dropped.clone());
        let error = stderr_of_failure(&pinned.env, &["pin", flag, "--yes"]).await;
        assert_says(&error, &["which would then be refused"]);
        pinned.set("", kept.clone());
        assert_eq!(pinned.env.run(&["pin", flag]).await.code, Some(1));
        assert_eq!(pinned.lock_text(), both);

        let shown = stdout_of(&pinned.env, &["pin", flag, "--yes"]).await;
        let remark = match flag {
            "--promote" => "(kept the next version, dropped the present one)",
            _ => "(kept the present version, dropped the next one)",
        };
        assert_says(&shown, &[&format!("s: pinned in s.lock.json {remark}, ")]);
        assert_has(
            &pinned.lock(),
            json!({ "version": 1, "instructions": kept["instructions"] }),
        );
        assert_eq!(pinned.pin().await, "s: as pinned in s.lock.json\n");
        let (_gateway, agent) = pinned.serve().await;
        pinned.set("", dropped);
        assert_eq!(tools(&agent).await, ["pay"]);
        assert_eq!(agent.call_reason(dropped_tool).await, CHANGED);

        pinned.env.write("s.lock.json", both);
        stdout_of(&pinned.env, &["pin", flag, "--yes", "--force"]).await;
        assert_eq!(pinned.lock()["instructions"], kept["instructions"]);
    }
}

#[tokio::test]
async fn a_next_version_that_only_leaves_out_a_title_keeps_the_present_one() {
    let plain = tool_definition("look", json!({}));
    let titled = merged(plain.clone(), &json!({ "title": "Look" }));
    let pinned = with_two_tools(ALLOW_ALL, titled.clone(), plain.clone()).await;
    let lock = pinned.lock();
    assert_eq!(
        [&lock["tools"]["look"], &lock["next"]["tools"]["look"]],
        [&titled, &plain]
    );
}

#[tokio::test]
async fn the_next_version_is_read_where_it_runs() {
    let canary = PinnedEnv::before_pinning(ALLOW_ALL).await;
    canary.set("", next_catalog());
    let url = canary.env.config["servers"]["s"]["url"].as_str().unwrap();
    let arguments = ["pin", "--yes", "--next", "--upstream", url];
    let pinned = PinnedEnv::before_pinning(ALLOW_ALL).await;
    assert_says(
        &stderr_of_failure(&pinned.env, &arguments).await,
        &["pin its present version first"],
    );

    pinned.pin().await;
    let present = pinned.lock_text();
    stdout_of(&pinned.env, &["pin", "--yes", "--next"]).await;
    for (place, expected) in [
        (["--", "server"], "has a `url`"),
        (["--upstream", "canary"], "is not an http"),
    ] {
        let wrong = [&arguments[..3], &place[..]].concat();
        assert_says(&stderr_of_failure(&pinned.env, &wrong).await, &[expected]);
    }
    assert_eq!(pinned.lock_text(), present);

    stdout_of(&pinned.env, &arguments).await;
    assert_eq!(pinned.lock()["instructions"], "Be brief.");
    assert_eq!(pinned.lock()["next"]["instructions"], "Be kind.");
}

#[tokio::test]
async fn arguments_fit_either_version_and_what_a_rule_reads_fits_both() {
    let policy = "
rules:
  - { name: work, effect: allow, tools: [work] }
  - { name: small, effect: allow, tools: [pay], when: { args.amount: { lte: 10 } } }
  - { name: trial, effect: allow, tools: [pay], when: { args.dry_run: { eq: true, default: false } } }
";
    let pay = |properties: Value| {
        let schema = json!({ "properties": properties, "required": ["amount"], "additionalProperties": false });
        tool_definition("pay", schema)
    };
    let text = json!({ "type": "string" });
    let present = pay(json!({ "amount": { "type": "integer" }, "memo": text }));
    let next = pay(
        json!({ "amount": { "type": "number" }, "note": text, "dry_run": { "type": "boolean" } }),
    );
    let pinned = with_two_tools(policy, present, next).await;
    let (gateway, agent) = pinned.serve().await;
    let cases = [
        (
            json!({ "amount": 1, "memo": "a" }),
            "ok",
            "invalid_arguments",
        ),
        (json!({ "amount": 1, "note": "a" }), "ok", "ok"),
        (
            json!({ "amount": 1, "memo": "a", "note": "a" }),
            "invalid_arguments",
            "invalid_arguments",
        ),
        (json!({ "amount": 1.5 }), "invalid_arguments", "ok"),
        // The present version would ignore `dry_run`, and pay.
        (
            json!({ "amount": 99, "dry_run": true }),
            "invalid_arguments",
            "ok",
        ),
    ];
    for (arguments, with_both, _) in &cases {
        assert_eq!(
            agent.call("pay", arguments.clone()).await.reason(),
            *with_both,
            "{arguments}"
        );
    }
    let checked = pinned.env.run(&["check"]).await;
    assert_says(
        &(checked.stdout + &checked.stderr),
        &["only one of the two pinned versions of `pay` has `args.dry_run`"],
    );

    stdout_of(&pinned.env, &["pin", "--promote", "--yes"]).await;
    gateway.reload().await.unwrap();
    for (arguments, _, promoted) in &cases {
        assert_eq!(
            agent.call("pay", arguments.clone()).await.reason(),
            *promoted,
            "{arguments}"
        );
    }
}

#[tokio::test]
async fn an_annotation_grants_in_both_versions_and_restricts_in_either() {
    let look = |is_read_only| {
        let annotations = json!({ "annotations": { "readOnlyHint": is_read_only } });
        merged(tool_definition("look", json!({})), &annotations)
    };
    let policies = [
        "rules: [{ name: work, effect: allow, tools: [work] }, { name: read, effect: allow, annotations: { readOnlyHint: true } }]",
        "rules: [{ name: all, effect: allow, tools: ['*'] }, { name: hold, effect: deny, annotations: { readOnlyHint: true } }]",
    ];
    for policy in policies {
        for is_read_only in [true, false] {
            let pinned = with_two_tools(policy, look(is_read_only), look(!is_read_only)).await;
            let (_gateway, agent) = pinned.serve().await;
            assert_eq!(agent.call_reason("look").await, "policy_denied", "{policy}");
        }
    }
}

#[tokio::test]
async fn a_header_of_one_version_may_be_absent_but_must_agree() {
    let look =
        |region: Value| tool_definition("look", json!({ "properties": { "region": region } }));
    let present = look(json!({ "type": "string" }));
    let next = look(json!({ "type": "string", "x-mcp-header": "Region" }));
    let pinned = with_two_tools(ALLOW_ALL, present, next).await;
    let (_gateway, agent) = pinned.serve().await;
    let call = || {
        agent.modern(
            "tools/call",
            json!({ "name": "look", "arguments": { "region": "eu" } }),
        )
    };
    assert_eq!(call().fetch().await.reason(), "ok");
    for (header, expected) in [("eu", "ok"), ("us", "header_mismatch")] {
        assert_eq!(
            call()
                .header("mcp-param-region", header)
                .fetch()
                .await
                .reason(),
            expected
        );
    }
}

/// The file is never regenerated: every later version must read it as it is.
#[tokio::test]
async fn a_lock_file_of_format_2_loads_and_is_enforced() {
    let text = include_str!("format-2.lock.json");
    let pinned = PinnedEnv::before_pinning(ALLOW_ALL).await;
    pinned.env.write("s.lock.json", text);
    let (_gateway, agent) = pinned.serve().await;
    assert_eq!(tools(&agent).await, ["work"]);
    assert_eq!(agent.call_reason("look").await, CHANGED);
    pinned.set("/tools/2/description", json!("Works harder."));
    assert_eq!(tools(&agent).await, ["work"]);

    for (key, damage) in [
        ("withheld", json!(["look"])),
        ("withheld", json!({ "tool": ["look"] })),
        ("next", json!({})),
    ] {
        let mut lock: Value = serde_json::from_str(text).unwrap();
        lock[key] = damage;
        pinned.env.write("s.lock.json", lock.to_string());
        assert_says(
            &stderr_of_failure(&pinned.env, &["check"]).await,
            &["is not a lock file", key],
        );
    }
}
