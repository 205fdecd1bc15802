use std::collections::BTreeMap;

use jsonschema::Validator;
use serde_json::json;

use super::*;
use crate::support::*;

/// What `mcp-pep schema` prints, by kind of file.
pub(super) struct Schemas(BTreeMap<&'static str, (Value, Validator)>);

impl Schemas {
    pub(super) async fn printed() -> Self {
        let mut schemas = BTreeMap::new();
        for kind in ["gateway", "policy", "cases", "server"] {
            let mut command = mcp_pep(&repository());
            command.args(["schema", kind]);
            let schema: Value =
                serde_json::from_str(&CommandOutput::of(command).await.stdout).unwrap();
            let validator = jsonschema::draft202012::new(&schema).unwrap();
            schemas.insert(kind, (schema, validator));
        }
        Self(schemas)
    }

    pub(super) fn validate_file(&self, file: &Value) -> Result<(), String> {
        let (_, validator) = &self.0[kind_of(file).ok_or("this is no file of ours")?];
        validator
            .validate(file)
            .map_err(|error| format!("its schema says of {}: {error}", error.instance_path()))
    }

    /// Each YAML file in `folder` and below must fit its schema, and point to a current copy of it.
    fn assert_serve(&self, folder: &Path) -> usize {
        let files = files_in(folder, "yaml");
        for path in &files {
            let text = read(path);
            let name = path.display();
            let file = yaml(&text).unwrap();
            assert_eq!(self.validate_file(&file), Ok(()), "{name}");
            let pointer = text
                .lines()
                .next()
                .unwrap()
                .strip_prefix("# yaml-language-server: $schema=");
            let copy = folder.join(pointer.unwrap_or_else(|| panic!("{name} points to no schema")));
            let kind = kind_of(&file).unwrap();
            let copy = serde_json::from_str::<Value>(&read(&copy)).unwrap();
            assert!(
                copy == self.0[kind].0,
                "{name} does not point to what `mcp-pep schema {kind}` prints"
            );
        }
        let below = folder
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.is_dir());
        files.len()
            + below
                .map(|folder| self.assert_serve(&folder))
                .sum::<usize>()
    }
}

#[tokio::test]
async fn the_committed_schemas_are_current() {
    for (kind, (schema, _)) in Schemas::printed().await.0 {
        let path = format!("policies/schemas/{kind}.json");
        let committed: Value = serde_json::from_str(&read(&repository().join(&path))).unwrap();
        assert!(committed == schema, "run `mcp-pep schema {kind} > {path}`");
    }
}

#[tokio::test]
async fn every_example_fits_the_schema_that_it_points_to() {
    assert!(
        Schemas::printed()
            .await
            .assert_serve(&repository().join("policies"))
            > 0
    );
}

#[tokio::test]
async fn what_init_writes_fits_the_schemas_beside_it() {
    let env = TestEnv::new(ALLOW_ALL).await;
    let tool = json!({ "name": "read", "inputSchema": { "type": "object" }, "annotations": { "readOnlyHint": true } });
    let versions = json!({ "protocolVersion": "2025-11-25", "supportedVersions": ["2026-07-28"] });
    let all = merged(
        versions,
        &json!({ "capabilities": { "tools": {} }, "tools": [tool] }),
    );
    env.upstream
        .respond_with(move |received| received.result(all.clone()));
    let upstream = format!("{}/mcp", env.upstream.origin);
    let output = env
        .run(&["init", "--dir", "new", "--upstream", &upstream])
        .await;
    assert_eq!(output.code, Some(0), "{output:?}");
    assert_eq!(Schemas::printed().await.assert_serve(&env.path("new")), 3);
}

#[tokio::test]
async fn a_typo_is_marked_and_the_right_spelling_is_not() {
    let schemas = Schemas::printed().await;
    let policy = json!({
        "rules": [{
            "name": "r", "effect": "allow", "tools": "pay", "timeout": "30s",
            "when": { "any_of": [{ "not": { "args.to[*]": { "all": { "eq": { "ref": "claims.email" } } } } }] },
        }],
        "rate_limits": [{ "name": "l", "rate": "600/min", "burst": "1_000", "per": ["user", "claims.tenant"] }],
        "budgets": [{ "name": "b", "max": "300_000", "window": "24h" }],
    });
    let server = json!({
        "url": "https://s.test", "policy": policy, "http2": "${HTTP2}", "withhold": ["roots"],
        "credential": { "mint": { "alg": "RS256" } },
    });
    let gateway = json!({
        "issuers": [{ "issuer": "https://login.test" }], "servers": { "s": server }, "watch": true,
        "limits": { "request_size": "16MiB", "connections": 100 }, "store": "redis://store.test",
    });
    let cases =
        json!({ "cases": [{ "tool": "pay", "caller": { "roles": ["a"] }, "expect": "deny" }] });
    let in_policy = [
        ("effect", "efect"),
        ("allow", "permit"),
        (r#""name":"r","#, ""),
        (r#""pay""#, r#"{"pay":1}"#),
        (r#""30s""#, "30"),
        ("any_of", "anyof"),
        ("args.to", "arg.to"),
        (r#""eq""#, r#""equals""#),
        (r#""ref""#, r#""$ref""#),
        ("600/min", "600 a minute"),
        (r#""user""#, r#""users""#),
        ("300_000", "300,000"),
    ];
    let in_server = [
        ("https://s.test", "s.test"),
        ("${HTTP2}", "$HTTP2"),
        ("roots", "root"),
        ("mint", "mnit"),
        ("RS256", "HS256"),
    ];
    let in_gateway = [
        ("issuers", "issuer"),
        ("true", r#""yes""#),
        ("16MiB", "lots"),
        (":100", ":0"),
    ];
    let in_cases = [
        ("expect", "expected"),
        ("deny", "denied"),
        ("roles", "role"),
    ];
    for (file, typos) in [
        (policy, in_policy.to_vec()),
        (server, [&in_policy[..], &in_server].concat()),
        (gateway, [&in_policy[..], &in_server, &in_gateway].concat()),
        (cases, in_cases.to_vec()),
    ] {
        assert_eq!(schemas.validate_file(&file), Ok(()));
        for (right, wrong) in typos {
            let mistyped = serde_json::from_str(&file.to_string().replace(right, wrong)).unwrap();
            assert!(
                schemas.validate_file(&mistyped).is_err(),
                "`{wrong}` passed for `{right}`"
            );
        }
    }
}

#[tokio::test]
async fn the_reference_names_every_top_level_key_server_key_and_limit() {
    let schemas = Schemas::printed().await;
    let page = read(&repository().join("docs/configuration.md"));
    let (gateway, _) = &schemas.0["gateway"];
    for table in [
        gateway,
        &gateway["$defs"]["server_keys"],
        &gateway["$defs"]["limit_keys"],
    ] {
        for key in table["properties"].as_object().unwrap().keys() {
            assert!(
                page.contains(&format!("`{key}`")) || page.contains(&format!("`{key}.")),
                "{key}"
            );
        }
    }
}
