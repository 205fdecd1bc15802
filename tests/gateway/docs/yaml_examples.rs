use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};
use serde_json::{Value, json};

use super::fixture::ExampleFixture;
use super::schemas::Schemas;
use super::*;
use crate::support::*;

/// Top-level keys of other programs' files: Kubernetes, Prometheus rules and Prometheus itself.
const FOREIGN_KEYS: [&str; 3] = ["apiVersion", "groups", "scrape_configs"];

fn yaml_blocks(page: &str) -> Vec<String> {
    let mut blocks = Vec::new();
    let mut is_inside = false;
    for event in markdown(page) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language)))
                if matches!(language.split(' ').next(), Some("yaml" | "yml")) =>
            {
                is_inside = true;
                blocks.push(String::new());
            }
            Event::Text(text) if is_inside => blocks.last_mut().unwrap().push_str(&text),
            Event::End(TagEnd::CodeBlock) => is_inside = false,
            _ => {}
        }
    }
    blocks
}

fn gateway_for(server: Value) -> String {
    json!({ "issuers": [{ "issuer": "https://login.example.com" }], "servers": { "s": server } })
        .to_string()
}

/// Cases must also pass, against the `policy` that stands above them on their page.
async fn load(block: &str, policy: &mut String, schemas: &Schemas) -> Result<(), String> {
    let file = yaml(block)?;
    let mut fixture = ExampleFixture::new();
    let server = json!({ "url": "http://server.test/mcp", "policy": "policy.yaml" });
    let command = match kind_of(&file) {
        Some("gateway") => {
            let text = fixture.create_named_files(".", block, &file);
            fixture.write("gateway.yaml", &text);
            "check"
        }
        Some("server") => {
            let text = fixture.create_named_files("teams", block, &file);
            fixture.write("teams/team.yaml", &text);
            let permit = json!({ "team": ["command", "environment", "files", "audiences"] });
            let issuer = file["issuers"]
                .get(0)
                .cloned()
                .unwrap_or("https://login.example.com".into());
            let teams = json!({ "path": "teams", "permit": permit });
            fixture.write(
                "gateway.yaml",
                &json!({ "issuers": [{ "issuer": issuer }], "servers_dir": teams }).to_string(),
            );
            "check"
        }
        // These need pins, and only a baseline may name tools that are not pinned.
        Some("policy") if block.contains("annotations:") => {
            let server = merged(server, &json!({ "pins": "lock.json" }));
            fixture.create_named_files(".", "", &server);
            fixture.write("annotated.yaml", block);
            let gateway = merged(
                yaml(&gateway_for(server))?,
                &json!({ "baseline": "annotated.yaml" }),
            );
            fixture.write("gateway.yaml", &gateway.to_string());
            "check"
        }
        Some("policy") => {
            block.clone_into(policy);
            fixture.write("policy.yaml", block);
            fixture.write("gateway.yaml", &gateway_for(server));
            "check"
        }
        Some(_) => {
            fixture.write("policy.yaml", policy);
            fixture.write("policy.test.yaml", block);
            fixture.write("gateway.yaml", &gateway_for(server));
            "test"
        }
        None if FOREIGN_KEYS.iter().any(|key| file.get(key).is_some()) => return Ok(()),
        None => {
            return Err("this is no whole policy, gateway.yaml, team's file or cases file".into());
        }
    };
    match fixture.run(command).await {
        CommandOutput { code: Some(0), .. } => schemas.validate_file(&file),
        CommandOutput { stdout, stderr, .. } => Err(stdout + &stderr),
    }
}

#[tokio::test]
async fn every_yaml_block_loads() {
    let schemas = Schemas::printed().await;
    let mut count = 0;
    let mut faults = Vec::new();
    for page in pages() {
        let mut policy = String::new();
        for block in yaml_blocks(&read(&page)) {
            count += 1;
            let fault = load(&block, &mut policy, &schemas).await.err();
            faults.extend(fault.map(|fault| format!("{}:\n{block}\n{fault}", page.display())));
        }
    }
    assert!(count > 0 && faults.is_empty(), "{}", faults.join("\n\n"));
}

#[tokio::test]
async fn a_wrong_block_of_any_kind_is_noticed() {
    let schemas = Schemas::printed().await;
    for (block, told) in [
        ("rules: [{ name: r, effect: allow }]", "no target"),
        (
            "rules: [{ name: r, effect: allow, annotations: {} }]\n",
            "no annotation",
        ),
        (
            "issuers: [{ issuer: http://login.test }]\nservers: { s: { url: http://s.test, policy: p.yaml } }",
            "allow_http",
        ),
        ("policy: team.policy.yaml", "`url` is missing"),
        ("cases: [{ tool: t, expect: allow }]", "expected allow"),
        ("audit: { stdout: true }", "no whole"),
    ] {
        let fault = load(block, &mut "rules: []".to_owned(), &schemas)
            .await
            .unwrap_err();
        assert!(fault.contains(told), "{block}\n{fault}");
    }
}
