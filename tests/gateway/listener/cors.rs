use reqwest::Method;
use serde_json::json;

use crate::support::*;

const APP: &str = "https://app.test";

async fn serve_app() -> (TestEnv, GatewayProcess) {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["allowed_origins"] = json!([APP]);
    let gateway = env.start().await;
    (env, gateway)
}

fn preflight(url: &str, origin: &str) -> reqwest::RequestBuilder {
    (http()
        .request(Method::OPTIONS, url)
        .header("origin", origin))
    .header("access-control-request-method", "POST")
    .header(
        "access-control-request-headers",
        "authorization,mcp-param-region",
    )
}

#[tokio::test]
async fn an_allowed_origin_can_ask_first_and_read_every_answer() {
    let (env, gateway) = serve_app().await;
    let agent = env.agent(&gateway, json!({}));
    let expired = env.agent(&gateway, json!({ "exp": 1 }));
    env.upstream.respond_with(|received| {
        with_header(
            default_response(received),
            "access-control-allow-origin",
            "*",
        )
    });
    for origin in [APP, PUBLIC_URL] {
        let asked = preflight(&agent.url, origin).fetch().await;
        assert_eq!(
            (asked.status, asked.header("access-control-allow-origin")),
            (204, Some(origin))
        );
        assert!(
            asked
                .header("access-control-allow-headers")
                .unwrap()
                .contains("mcp-param-region")
        );
        assert!(
            asked
                .header("access-control-allow-methods")
                .unwrap()
                .contains("DELETE")
        );
        for (agent, status) in [(&agent, 200), (&expired, 401)] {
            let response = agent
                .legacy("ping", json!({}))
                .header("origin", origin)
                .fetch()
                .await;
            assert_eq!(
                (
                    response.status,
                    response.header("access-control-allow-origin")
                ),
                (status, Some(origin))
            );
            let exposed = response.header("access-control-expose-headers").unwrap();
            assert!(exposed.contains("Mcp-Session-Id") && exposed.contains("WWW-Authenticate"));
        }
    }
    let metadata = http().get(format!(
        "{}/.well-known/oauth-protected-resource/s/mcp",
        gateway.origin
    ));
    assert_eq!(
        metadata
            .header("origin", APP)
            .fetch()
            .await
            .header("access-control-allow-origin"),
        Some("*")
    );
    assert_eq!(env.upstream.received_requests().len(), 2);
}

#[tokio::test]
async fn any_other_origin_gets_403() {
    let (env, gateway) = serve_app().await;
    let agent = env.agent(&gateway, json!({}));
    for origin in [
        "https://other.test",
        "http://app.test",
        "https://app.test:444",
        "https://app.test.other.test",
        "null",
        "",
    ] {
        for request in [
            preflight(&agent.url, origin),
            agent
                .legacy("ping", json!({}))
                .header("origin", origin)
                .header("host", "other.test"),
            agent
                .bare(Method::GET)
                .header("origin", APP)
                .header("origin", origin),
        ] {
            let response = request.fetch().await;
            assert_eq!(
                (
                    response.status,
                    response.header("access-control-allow-origin")
                ),
                (403, None),
                "{origin}"
            );
        }
    }
    assert_eq!(env.upstream.received_requests().len(), 0);
}

#[tokio::test]
async fn an_extension_or_an_application_can_be_listed() {
    let origins = [
        "chrome-extension://abcdefghijklmnopabcdefghijklmnop",
        "moz-extension://0b1c2d3e-0000-4000-8000-123456789abc",
        "safari-web-extension://0B1C2D3E-0000-4000-8000-123456789ABC",
        "vscode-webview://1a2b3c",
        "tauri://localhost:1420",
    ];
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["allowed_origins"] = json!(origins.map(|origin| format!("{origin}/")));
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    let ping = |origin| agent.legacy("ping", json!({})).header("origin", origin);
    for origin in origins {
        for (request, status) in [(preflight(&agent.url, origin), 204), (ping(origin), 200)] {
            let response = request.fetch().await;
            assert_eq!(response.status, status);
            assert_eq!(response.header("access-control-allow-origin"), Some(origin));
        }
    }
    for origin in ["null", "chrome-extension://other", "moz-extension://1a2b3c"] {
        assert_eq!(ping(origin).fetch().await.status, 403, "{origin}");
    }
}

#[tokio::test]
async fn what_is_no_single_origin_cannot_be_listed() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    for (origin, cause) in [
        ("null", "a scheme"),
        ("file:///", "a scheme"),
        ("chrome-extension://", "a scheme"),
        ("localhost:6274", "a scheme"),
        ("moz-extension://*", "no wildcard"),
        ("https://*.app.test", "no wildcard"),
        ("chrome-extension://abc/popup.html", "no path"),
        ("app://user@host", "no user name"),
    ] {
        env.config["allowed_origins"] = json!([origin]);
        env.save();
        let output = env.run(&["check"]).await;
        assert_ne!(output.code, Some(0));
        assert_says(&format!("{output:?}"), &[cause]);
    }
}
