//! What a client needs to get the right token: metadata, challenges and step-up.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

const METADATA: &str = "/.well-known/oauth-protected-resource";
const POLICY: &str = "
rules:
  - { name: write, effect: allow, tools: [write], scopes: [notes:read, notes:write] }
  - { name: labs, effect: allow, tools: [labs], scopes: [user/Observation.rs] }
scope_implies: { admin: [notes:read, notes:write] }";

#[tokio::test]
async fn every_401_names_the_metadata_under_the_public_url() {
    let (env, gateway) = serve(POLICY).await;
    for method in [Method::POST, Method::GET, Method::DELETE] {
        let request = http().request(method, format!("{}/s/mcp", gateway.origin));
        let response = request
            .header("host", "other.test")
            .header("x-forwarded-host", "other.test")
            .fetch()
            .await;
        let expected = format!(r#"Bearer resource_metadata="{PUBLIC_URL}{METADATA}/s/mcp""#);
        assert_eq!(
            (response.status, response.header("www-authenticate")),
            (401, Some(&*expected))
        );
    }
    let response = gateway.get(&format!("{METADATA}/s/mcp")).await;
    assert_eq!(
        (response.status, response.header("content-type")),
        (200, Some("application/json"))
    );
    assert_eq!(response.json()["resource"], format!("{PUBLIC_URL}/s/mcp"));
    assert_eq!(
        response.json()["authorization_servers"],
        json!([env.issuer.url()])
    );
    assert!(
        response.json()["scopes_supported"]
            .as_array()
            .unwrap()
            .contains(&json!("notes:write"))
    );
    for path in [
        &format!("{METADATA}/other/mcp"),
        "/other/mcp",
        "/s/mcp/more",
        "/s",
        "/metrics",
    ] {
        assert_eq!(gateway.get(path).await.status, 404, "{path}");
    }
}

#[tokio::test]
async fn a_public_url_with_a_path_works_whether_or_not_the_ingress_strips_it() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["public_url"] = json!(format!("{PUBLIC_URL}/ai/"));
    env.config["servers"]["s"]["path"] = json!("/notes");
    let gateway = env.start().await;
    let resource = format!("{PUBLIC_URL}/ai/notes");
    let document = gateway.get(&format!("{METADATA}/ai/notes")).await.json();
    assert_eq!(
        (&document["resource"], document.get("scopes_supported")),
        (&json!(resource), None)
    );
    for path in ["/ai/notes", "/notes"] {
        let url = format!("{}{path}", gateway.origin);
        assert_eq!(
            Agent {
                url,
                ..env.agent(&gateway, json!({ "aud": resource }))
            }
            .call_reason("t")
            .await,
            "ok"
        );
    }
}

#[tokio::test]
async fn a_403_names_every_scope_that_the_call_needs() {
    let (env, gateway) = serve(POLICY).await;
    for (tool, scope, needed) in [
        ("write", "notes:read", Some("notes:read notes:write")),
        ("write", "notes:write notes:read", None),
        ("write", "admin", None),
        ("labs", "user/Observation.r", Some("user/Observation.rs")),
        (
            "labs",
            "patient/Observation.rs",
            Some("user/Observation.rs"),
        ),
        (
            "labs",
            "user/Observation.rs?category=laboratory",
            Some("user/Observation.rs"),
        ),
        ("labs", "user/*.write", Some("user/Observation.rs")),
        ("labs", "user/Observation.r user/Observation.s", None),
        ("labs", "user/*.read", None),
    ] {
        let response = env
            .agent(&gateway, json!({ "scope": scope }))
            .call(tool, json!({}))
            .await;
        let challenge = needed.map(|needed| {
            format!(r#"Bearer error="insufficient_scope", scope="{needed}", resource_metadata="{PUBLIC_URL}{METADATA}/s/mcp""#)
        });
        assert_eq!(
            response.header("www-authenticate"),
            challenge.as_deref(),
            "{scope}"
        );
        assert_eq!(
            response.status,
            if needed.is_some() { 403 } else { 200 },
            "{scope}"
        );
    }
}
