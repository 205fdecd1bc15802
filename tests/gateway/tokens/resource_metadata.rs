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

#[tokio::test]
async fn a_head_gets_the_challenge_and_never_reaches_the_server() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let agent = env.agent(&gateway, json!({}));
    let expired = env.agent(&gateway, json!({ "exp": 1 }));
    for request in [http().head(&agent.url), expired.bare(Method::HEAD)] {
        let response = request.fetch().await;
        assert_eq!(response.status, 401);
        assert_says(response.header("www-authenticate").unwrap(), &[METADATA]);
    }
    assert_eq!(agent.bare(Method::HEAD).fetch().await.status, 405);
    assert_eq!(env.upstream.received_requests().len(), 0);
}

#[tokio::test]
async fn an_issuer_that_is_no_web_url_is_not_advertised() {
    let mut env = TestEnv::new(POLICY).await;
    let keys = json!({ "keys": [env.issuer.key.jwk()] });
    env.write("keys.json", keys.to_string());
    let names = [
        "development",
        "urn:example:issuer",
        "login.example.com",
        "login.example.com:8443",
        "https://login.example.com",
    ];
    let issuers = names.map(|name| json!({ "issuer": name, "jwks_file": "keys.json" }));
    env.config["issuers"] = json!(issuers);
    env.config["servers"]["all"] = env.config["servers"]["s"].clone();
    env.config["servers"]["all"]["issuers"] = json!(names);
    env.config["servers"]["s"]["issuers"] = json!(names[..4]);
    let gateway = env.start().await;
    for (server, expected) in [("s", None), ("all", Some(&json!(names[4..])))] {
        let response = gateway.get(&format!("{METADATA}/{server}/mcp")).await;
        assert_eq!(response.status, 200);
        assert_eq!(response.json().get("authorization_servers"), expected);
    }
    let agent = env.agent(&gateway, json!({ "iss": names[0], "scope": "admin" }));
    assert_eq!(agent.call_reason("write").await, "ok");
}

#[tokio::test]
async fn the_root_has_the_metadata_while_there_is_one_server() {
    for prefix in ["", "/ai"] {
        let mut env = TestEnv::new(POLICY).await;
        env.config["public_url"] = json!(format!("{PUBLIC_URL}{prefix}"));
        let gateway = env.start().await;
        let own = gateway.get(&format!("{METADATA}{prefix}/s/mcp")).await;
        for path in [METADATA, &format!("{prefix}{METADATA}")] {
            assert_eq!(gateway.get(path).await.body, own.body, "{path}");
        }

        env.config["servers"]["other"] = env.config["servers"]["s"].clone();
        env.save();
        gateway.reload().await.unwrap();
        assert_eq!(gateway.get(METADATA).await.status, 404);
    }
}

#[tokio::test]
async fn any_page_can_read_the_documents_and_their_absence() {
    let (_env, gateway) = serve(POLICY).await;
    for (path, status) in [
        ("oauth-protected-resource/s/mcp", 200),
        ("oauth-protected-resource", 200),
        ("oauth-authorization-server", 200),
        ("openid-configuration", 200),
        ("oauth-authorization-server/s/mcp", 404),
    ] {
        for end in ["", "/", "?read_only=true"] {
            let url = format!("{}/.well-known/{path}{end}", gateway.origin);
            for (method, status) in [
                (Method::GET, status),
                (Method::HEAD, status),
                (Method::OPTIONS, 204),
            ] {
                let request = http().request(method, &url);
                let response = request.header("origin", "https://app.test").fetch().await;
                assert_eq!(
                    (
                        response.status,
                        response.header("access-control-allow-origin")
                    ),
                    (status, Some("*")),
                    "{url}"
                );
            }
        }
    }
}

/// The scopes in the challenge that a client of 2025-11-25 gets for the tool `write`.
async fn legacy_challenge(agent: &Agent) -> String {
    let request = agent.legacy("tools/call", json!({ "name": "write" }));
    let response = request.fetch().await;
    assert_eq!(response.refusal()["scope"], "notes:read notes:write");
    let challenge = response.header("www-authenticate").unwrap();
    let (_, rest) = challenge.split_once(r#" scope=""#).unwrap();
    rest.split('"').next().unwrap().to_owned()
}

#[tokio::test]
async fn before_2026_07_28_a_challenge_also_names_the_scopes_held() {
    let (env, gateway) = serve(POLICY).await;
    for (held, added) in [
        ("notes:read", ""),
        ("user/*.read notes:read openid", " user/*.read openid"),
        ("offline_access other", " other"),
        ("a\"b caf\u{e9} c\\d other", " other"),
    ] {
        let agent = env.agent(&gateway, json!({ "scope": held }));
        let expected = format!("notes:read notes:write{added}");
        assert_eq!(legacy_challenge(&agent).await, expected);
    }

    let many: Vec<_> = (0..1000).map(|number| format!("other-{number}")).collect();
    let scope = format!("{} user/Observation.rs", many.join(" "));
    let challenge = legacy_challenge(&env.agent(&gateway, json!({ "scope": scope }))).await;
    assert!(challenge.starts_with("notes:read notes:write user/Observation.rs other-0 "));
    assert!(challenge.len() < 2100, "{}", challenge.len());
}

#[tokio::test]
async fn held_scopes_are_spelled_as_the_issuer_wants_them() {
    let mut env = TestEnv::new(POLICY).await;
    env.config["servers"]["s"]["scope_prefix"] = json!("api/");
    let gateway = env.start().await;
    for (claims, added) in [
        (json!({ "scp": "labs openid" }), "api/labs openid"),
        (json!({ "scope": "api/labs b/read" }), "api/labs b/read"),
    ] {
        assert_eq!(
            legacy_challenge(&env.agent(&gateway, claims)).await,
            format!("api/notes:read api/notes:write {added}")
        );
    }
}
