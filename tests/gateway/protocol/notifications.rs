//! A message that is owed no answer is accepted, whatever a server's success has in its body.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn any_success_accepts_a_notification_a_reply_or_a_delete_under_withhold() {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config["servers"]["s"]["withhold"] = json!(["elicitation"]);
    let gateway = env.start().await;
    let agent = env.agent(&gateway, json!({}));
    for (status, kind, body) in [
        (200, "application/json", "null"),
        (202, "application/json", "null"),
        (200, "application/json", ""),
        (200, "application/json", "{}"),
        (200, "application/json", "\"ok\""),
        (204, "application/json", ""),
        (200, "text/plain", "OK"),
        (202, "text/plain", "Accepted"),
        (
            200,
            "application/json",
            r#"{"Method":"elicitation/create"}"#,
        ),
    ] {
        env.upstream
            .respond_with(move |_| reply(status, kind, body));
        for request in [
            agent.notify("notifications/initialized", json!({})),
            agent.raw(r#"{"jsonrpc":"2.0","id":0,"result":{}}"#),
            agent.bare(Method::DELETE),
        ] {
            let response = request.fetch().await;
            assert!(
                [status, 202].contains(&response.status),
                "{body}: {response:?}"
            );
            assert!(
                ["", "{}"].contains(&&*response.body),
                "{body}: {response:?}"
            );
        }
    }
    env.upstream
        .respond_with(|_| reply(200, "application/json", "null"));
    assert_eq!(agent.call_reason("t").await, "upstream_unavailable");
}
