//! A person's page of their own calls.

use serde_json::json;

use crate::support::{ISSUER, REQUESTER, SERVER_URL, TestEnv};

#[tokio::test]
async fn it_has_only_their_calls_and_nothing_of_the_rules() {
    let env = TestEnv::new().await;
    let nearest =
        json!([{ "rule": "private-rule", "effect": "allow", "because": ["private-condition"] }]);
    let values = json!([{ "name": "amount", "clear": "private-value" }]);
    for (issuer, user, tool) in [
        (ISSUER, "rob", "own-tool"),
        (ISSUER, "Rob", "private-other-case"),
        (ISSUER, "robert", "private-longer-name"),
        ("another-issuer", "rob", "private-other-issuer"),
    ] {
        env.append_json(json!({
            "type": "decision", "issuer": issuer, "user": user, "agent": "rob", "tool": tool,
            "reason": "policy_denied", "rule": "private-rule", "nearest": nearest, "values": values,
        }))
        .await;
    }
    let claimed = json!({ "type": "decision", "tool": "private-claimed", "unverified": { "iss": ISSUER, "sub": "rob" } });
    env.append_json(claimed).await;

    // A search must not tell whether a hidden member has a word.
    for path in ["/me", "/me?decision=deny", "/me?q=no-such-rule"] {
        let page = env.page(REQUESTER, path).await;
        page.assert_has(200, "own-tool");
        page.assert_has(200, "Policy denied");
        assert!(!page.text.contains("private"), "{}", page.text);
    }
}

#[tokio::test]
async fn it_has_the_urls_that_take_their_token() {
    let env = TestEnv::new().await;
    let page = env.page(REQUESTER, "/me").await;
    page.assert_has(200, &format!("<bdi>{SERVER_URL}</bdi>"));
    assert!(!page.text.contains("/machines"));
}
