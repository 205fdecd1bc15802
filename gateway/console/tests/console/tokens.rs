//! Which bearer tokens and bodies the API takes.

use serde_json::json;

use crate::support::{ADMIN, CONSOLE_URL, SERVER_URL, TestEnv};

#[tokio::test]
async fn a_token_must_be_a_persons_and_for_the_console_alone() {
    let env = TestEnv::new().await;
    for (claims, status, text) in [
        (json!({}), 200, "[]"),
        (
            json!({ "aud": [CONSOLE_URL, SERVER_URL] }),
            403,
            "also valid for an MCP server",
        ),
        (json!({ "aud": SERVER_URL }), 401, CONSOLE_URL),
        (json!({ "exp": 1 }), 401, CONSOLE_URL),
        (
            json!({ "act": { "sub": "bot" } }),
            403,
            "acts through an agent",
        ),
        (
            json!({ "cnf": { "jkt": "thumbprint" } }),
            401,
            "only plain bearer tokens",
        ),
    ] {
        let token = env.token(ADMIN, claims);
        env.with_token(&token, "GET /api/blocks", "")
            .await
            .assert_has(status, text);
    }
}

#[tokio::test]
async fn the_api_takes_no_cookie_and_the_pages_no_token() {
    let env = TestEnv::new().await;
    let session = env.session(ADMIN).await;
    let reply = env
        .send("GET /api/blocks", &[("cookie", &session.cookie)], "")
        .await;
    assert_eq!(reply.status, 401);
    assert_eq!(reply.headers["www-authenticate"], "Bearer");

    let token = env.token(ADMIN, json!({}));
    env.with_token(&token, "GET /blocks", "")
        .await
        .assert_has(200, "Sign in to the console");
}

#[tokio::test]
async fn a_bad_body_changes_nothing() {
    let env = TestEnv::new().await;
    let token = env.token(ADMIN, json!({}));
    let with_reason =
        |length| json!({ "kind": "user", "name": "rob", "reason": "x".repeat(length) }).to_string();
    for (body, text) in [
        ("{".to_owned(), "must be JSON"),
        (r#"{"reason":1}"#.to_owned(), "not as expected"),
        (with_reason(1001), "at most 1000 characters"),
        (with_reason(16 << 10), "at most 16 KiB"),
    ] {
        env.with_token(&token, "POST /api/blocks", &body)
            .await
            .assert_has(400, text);
    }
    assert_eq!(env.records().await, []);
}
