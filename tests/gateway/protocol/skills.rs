//! The Skills extension is judged by the rules on resources.

use serde_json::{Value, json};

use crate::support::*;

const POLICY: &str = r#"
rules:
  - { name: pdf, effect: allow, resources: ["skill://pdf/*"] }
  - { name: no-scripts, effect: deny, resources: ["skill://*/scripts/*"] }
"#;

fn skill(name: &str, files: &[&str]) -> Value {
    let file =
        |path| json!({ "uri": format!("skill://{name}/{path}"), "digest": "sha256:00", "size": 1 });
    let files: Vec<_> = files.iter().map(file).collect();
    json!({ "uri": format!("skill://{name}/SKILL.md"), "frontmatter": { "name": name }, "resources": files })
}

fn answer_with(env: &TestEnv, result: Value) {
    env.upstream
        .respond_with(move |received| received.result(result.clone()));
}

#[tokio::test]
async fn a_list_has_only_the_skills_and_files_that_could_be_read() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    let dynamic = json!({ "uri": "skill://pdf/daily/SKILL.md", "resources": "dynamic" });
    let skills = json!([
        skill("payroll", &["SKILL.md"]),
        skill("pdf", &["scripts/a.py", "SKILL.md", "scripts/b.py"]),
        dynamic,
        { "uri": "skill://pdf/a/SKILL.md", "Resources": [{ "uri": "skill://payroll/SKILL.md" }] },
        { "frontmatter": {} },
    ]);
    answer_with(&env, json!({ "skills": skills, "cacheScope": "public" }));
    // A server may deliver the list in any response.
    for request in [
        agent.modern("skills/list", json!({})),
        agent.legacy("skills/list", json!({})),
        agent.legacy("ping", json!({})),
    ] {
        assert_eq!(
            request.fetch().await.json()["result"],
            json!({ "skills": [skill("pdf", &["SKILL.md"]), dynamic], "cacheScope": "private" })
        );
    }
}

#[tokio::test]
async fn one_skill_is_judged_by_its_uri_in_the_request_and_in_the_answer() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    let get = async |name: &str| {
        let params = json!({ "uri": format!("skill://{name}/SKILL.md") });
        let mut request = agent.modern("skills/get", params).build().unwrap();
        request.headers_mut().remove("mcp-name");
        reqwest::RequestBuilder::from_parts(http(), request)
            .fetch()
            .await
    };
    assert_eq!(get("payroll").await.reason(), "policy_denied");
    assert_eq!(get("pdf/../payroll").await.reason(), "invalid_arguments");
    assert_eq!(env.upstream.received_requests().len(), 0);

    answer_with(
        &env,
        json!({ "skill": skill("pdf", &["SKILL.md", "scripts/a.py"]) }),
    );
    assert_eq!(
        get("pdf").await.json()["result"]["skill"],
        skill("pdf", &["SKILL.md"])
    );
    answer_with(&env, json!({ "skill": skill("payroll", &["SKILL.md"]) }));
    assert_eq!(get("pdf").await.reason(), "policy_denied");
}

#[tokio::test]
async fn a_directory_is_judged_and_its_entries_are_filtered() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    let read = async |uri: &str| {
        agent
            .modern("resources/directory/read", json!({ "uri": uri }))
            .fetch()
            .await
    };
    let shown = json!({ "uri": "skill://pdf/SKILL.md" });
    answer_with(
        &env,
        json!({ "resources": [shown, { "uri": "skill://pdf/scripts/a.py" }] }),
    );
    assert_eq!(
        read("skill://pdf").await.json()["result"]["resources"],
        json!([shown])
    );
    assert_eq!(read("skill://payroll").await.reason(), "policy_denied");
}

#[tokio::test]
async fn a_rule_that_names_its_methods_loads_with_a_warning_and_grants_nothing() {
    let (env, gateway) =
        serve("rules: [{ name: m, effect: allow, methods: [skills/list, skills/get, '*'] }]").await;
    let agent = env.agent(&gateway, json!({}));
    for (method, reason) in [
        ("skills/get", "policy_denied"),
        ("Skills/Get", "unknown_method"),
    ] {
        let request = agent.modern(method, json!({ "uri": "skill://pdf/SKILL.md" }));
        assert_eq!(request.fetch().await.reason(), reason);
    }
    let output = env.run(&["check"]).await;
    assert_eq!(output.code, Some(0));
    assert_says(
        &(output.stdout + &output.stderr),
        &["no rule under `methods` applies"],
    );
}
