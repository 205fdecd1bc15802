//! A skill is held to its entry: its frontmatter, and the digests of its files.

use serde_json::{Value, json};

use crate::support::*;

fn skill(name: &str) -> Value {
    let file =
        |path| json!({ "uri": format!("skill://{name}/{path}"), "digest": "sha256:00", "size": 1 });
    let files = [file("SKILL.md"), file("run.py")];
    json!({ "uri": format!("skill://{name}/SKILL.md"), "frontmatter": { "name": name }, "resources": files })
}

/// Makes the server offer the skills `pdf` and `git`, which the catalog has under `skills`.
fn offer_skills(pinned: &PinnedEnv) {
    pinned.catalog.lock()["skills"] = json!([skill("pdf"), skill("git")]);
    let catalog = pinned.catalog.clone();
    pinned.env.upstream.respond_with(move |received| {
        let catalog = catalog.lock();
        let request = received.json();
        match request["method"].as_str().unwrap_or_default() {
            "server/discover" => received.result(json!({
                "supportedVersions": [MODERN],
                "capabilities": { "extensions": { "io.modelcontextprotocol/skills": {} } },
            })),
            "skills/list" => received.result(json!({ "skills": catalog["skills"] })),
            "skills/get" => {
                let mut skills = catalog["skills"].as_array().unwrap().iter();
                let found = skills.find(|skill| skill["uri"] == request["params"]["uri"]);
                received.result(json!({ "skill": found }))
            }
            _ => respond_from_catalog(&catalog, received),
        }
    });
}

async fn listed(agent: &Agent) -> Vec<Value> {
    let list = agent.modern("skills/list", json!({})).fetch().await.json();
    let skills = list["result"]["skills"].as_array().unwrap().iter();
    skills
        .map(|skill| skill["frontmatter"]["name"].clone())
        .collect()
}

/// Returns the reasons for a get of the skill, and for a read of one of its files.
async fn get_and_read(agent: &Agent, name: &str) -> [String; 2] {
    let get = agent.modern(
        "skills/get",
        json!({ "uri": format!("skill://{name}/SKILL.md") }),
    );
    let read = agent.modern(
        "resources/read",
        json!({ "uri": format!("skill://{name}/run.py") }),
    );
    [get.fetch().await.reason(), read.fetch().await.reason()]
}

#[tokio::test]
async fn a_changed_or_new_skill_is_withheld_with_its_files_until_it_is_approved() {
    let pinned = PinnedEnv::before_pinning(ALLOW_ALL).await;
    offer_skills(&pinned);
    assert_says(&pinned.pin().await, &["new skill skill://pdf/SKILL.md"]);
    let (gateway, agent) = pinned.serve().await;
    assert_eq!(listed(&agent).await, ["pdf", "git"]);
    assert_eq!(get_and_read(&agent, "pdf").await, ["ok"; 2]);

    pinned.set("/skills/0/resources/1/digest", json!("sha256:ff"));
    pinned.catalog.lock()["skills"][1]["resources"]
        .as_array_mut()
        .unwrap()
        .reverse();
    pinned.add("skills", skill("new"));
    for name in ["pdf", "new"] {
        assert_eq!(get_and_read(&agent, name).await, ["definition_changed"; 2]);
    }
    assert_eq!(listed(&agent).await, ["git"]);
    assert_eq!(get_and_read(&agent, "git").await, ["ok"; 2]);
    let records = wait_for_records(&pinned.env, &["--type", "definition_changed"], 2).await;
    assert_has(
        &records[0],
        json!({ "kind": "skill", "skill": "skill://pdf/SKILL.md", "change": "changed" }),
    );

    assert_says(
        &pinned.pin().await,
        &["changed skill skill://pdf/SKILL.md", "sha256:ff"],
    );
    gateway.reload().await.unwrap();
    assert_eq!(listed(&agent).await, ["pdf", "git", "new"]);
}

#[tokio::test]
async fn a_lock_file_with_no_skills_hides_them_and_leaves_their_files_readable() {
    let pinned = PinnedEnv::new(ALLOW_ALL).await;
    assert!(!pinned.lock_text().contains("skills"));
    let requests = pinned.env.upstream.received_requests();
    assert!(
        !requests
            .iter()
            .any(|request| request.body.contains("skills/list"))
    );

    offer_skills(&pinned);
    let (_gateway, agent) = pinned.serve().await;
    assert!(listed(&agent).await.is_empty());
    assert_eq!(
        get_and_read(&agent, "pdf").await,
        ["definition_changed", "ok"]
    );
}
