//! What each caller is shown: lists and completions.

use serde_json::{Value, json};

use crate::support::*;

const POLICY: &str = r#"
rules:
  - { name: open, effect: allow, tools: [open, banned], prompts: [open] }
  - { name: banned, effect: deny, tools: [banned] }
  - { name: small, effect: allow, tools: [small], when: { args.n: { lt: 5 } } }
  - { name: scoped, effect: allow, tools: [scoped], scopes: [more] }
  - { name: admin, effect: allow, tools: [admin], prompts: [admin], when: { caller.roles: { contains: admin } } }
  - name: own
    effect: allow
    prompts: [summary]
    resources: ["patient://{id}/visits/{visit}"]
    when: { args.id: { eq: { ref: claims.patient } } }
"#;

fn offer(env: &TestEnv) {
    let rows = |key: &str, names: &[&str]| {
        names
            .iter()
            .map(|name| json!({ key: name }))
            .collect::<Value>()
    };
    let all = json!({
        "tools/list": { "tools": rows("name", &["unnamed", "open", "banned", "small", "scoped", "admin"]) },
        "prompts/list": { "prompts": rows("name", &["admin", "open", "summary", "unnamed"]) },
        "resources/list": { "resources": rows("uri", &["patient://p-1/visits/1", "patient://p-2/visits/1"]) },
        "resources/templates/list": {
            "resourceTemplates": rows("uriTemplate", &["file:///{path}", "patient://{id}/visits/{visit}"]),
        },
        "completion/complete": { "completion": { "values": ["suggested"] } },
    });
    env.upstream.respond_with(move |received| {
        received.result(all[received.json()["method"].as_str().unwrap()].clone())
    });
}

#[tokio::test]
async fn a_list_shows_what_the_caller_could_use() {
    let (env, gateway) = serve(POLICY).await;
    offer(&env);
    let admin = env.agent(&gateway, json!({ "roles": ["admin"] }));
    let reader = env.agent(&gateway, json!({ "roles": [], "patient": "p-1" }));
    for (agent, method, list, key, expected) in [
        (
            &admin,
            "tools/list",
            "tools",
            "name",
            &["open", "small", "scoped", "admin"][..],
        ),
        (
            &reader,
            "tools/list",
            "tools",
            "name",
            &["open", "small", "scoped"],
        ),
        (
            &admin,
            "prompts/list",
            "prompts",
            "name",
            &["admin", "open"],
        ),
        (
            &reader,
            "prompts/list",
            "prompts",
            "name",
            &["open", "summary"],
        ),
        (&admin, "resources/list", "resources", "uri", &[]),
        (
            &reader,
            "resources/list",
            "resources",
            "uri",
            &["patient://p-1/visits/1"],
        ),
        (
            &reader,
            "resources/templates/list",
            "resourceTemplates",
            "uriTemplate",
            &["patient://{id}/visits/{visit}"],
        ),
    ] {
        for request in [
            agent.modern(method, json!({})),
            agent.legacy(method, json!({})),
        ] {
            assert_eq!(
                strings_at(&request.fetch().await.json()["result"][list], key),
                expected,
                "{method}"
            );
        }
    }
}

#[tokio::test]
async fn several_files_make_one_policy_and_can_hide_what_lacks_a_scope() {
    let mut env = TestEnv::new(POLICY).await;
    env.write(
        "baseline.yaml",
        "listing: granted\nrules: [{ name: no-small, effect: deny, tools: [small] }]",
    );
    env.config["servers"]["s"]["policy"] = json!(["baseline.yaml", "policy.yaml"]);
    let gateway = env.start().await;
    offer(&env);
    for (scope, expected) in [("", &["open"][..]), ("more", &["open", "scoped"])] {
        let list = env
            .agent(&gateway, json!({ "scope": scope }))
            .modern("tools/list", json!({}))
            .fetch()
            .await;
        assert_eq!(
            strings_at(&list.json()["result"]["tools"], "name"),
            expected
        );
    }
}

#[tokio::test]
async fn a_completion_follows_its_target_and_tells_nothing_of_a_guarded_argument() {
    let (env, gateway) = serve(POLICY).await;
    offer(&env);
    let agent = env.agent(&gateway, json!({ "patient": "p-1" }));
    let prompt = |name| json!({ "type": "ref/prompt", "name": name });
    let template = |uri| json!({ "type": "ref/resource", "uri": uri });
    let visits = template("patient://{id}/visits/{visit}");
    let forwarded = json!(["suggested"]);
    let empty = json!([]);
    for (target, argument, chosen, expected) in [
        (prompt("open"), "id", json!({ "other": "x" }), &forwarded),
        (prompt("summary"), "style", json!({}), &forwarded),
        (visits.clone(), "visit", json!({}), &forwarded),
        (prompt("summary"), "id", json!({}), &empty),
        (visits.clone(), "id", json!({}), &empty),
        // The server would suggest that other patient's visits.
        (visits.clone(), "visit", json!({ "id": "p-2" }), &empty),
        (prompt("summary"), "visit", json!({ "ID": "p-2" }), &empty),
        (prompt("admin"), "id", json!({}), &Value::Null),
        (template("file:///{path}"), "path", json!({}), &Value::Null),
    ] {
        let argument = json!({ "name": argument, "value": "" });
        let params =
            json!({ "ref": target, "argument": argument, "context": { "arguments": chosen } });
        let response = agent
            .modern("completion/complete", params.clone())
            .fetch()
            .await;
        assert_eq!(
            response.json()["result"]["completion"]["values"],
            *expected,
            "{params}"
        );
        assert_eq!(
            response.reason(),
            if expected.is_null() {
                "policy_denied"
            } else {
                "ok"
            }
        );
    }
    assert_eq!(env.upstream.received_requests().len(), 3);
}
