//! Other parties' text stays text in a page.

use serde_json::json;

use crate::support::{ADMIN, MANAGER, TestEnv, User};

const HOSTILE: &str = r#""><script>alert(1)</script>"#;

#[tokio::test]
async fn markup_is_escaped_on_every_page() {
    let env = TestEnv::new().await;
    let request = env
        .hold_call(&json!({ HOSTILE: HOSTILE }).to_string())
        .await;
    env.post(
        ADMIN,
        "/blocks",
        json!({ "kind": "agent", "name": HOSTILE, "reason": HOSTILE }),
    )
    .await;
    for (user, path) in [
        (MANAGER, ""),
        (MANAGER, request.as_str()),
        (ADMIN, "/blocks"),
        (ADMIN, "/decisions?q=%22%3E%3Cscript%3Ealert(1)"),
        (User(HOSTILE, "staff"), ""),
    ] {
        let page = env.page(user, path).await;
        page.assert_has(200, "&#34;&#62;&#60;script&#62;alert(1)");
        assert!(!page.text.contains("<script>"), "{path}");
    }
}

#[tokio::test]
async fn invisible_characters_are_spelled_out_with_a_warning() {
    let env = TestEnv::new().await;
    let path = env.hold_call(r#"{"to":"a\u202eb"}"#).await;
    let page = env.page(MANAGER, &path).await;
    page.assert_has(200, r#"a<mark dir="ltr">\u{202e}</mark>b"#);
    page.assert_has(200, "The arguments hold invisible characters.");
    assert!(!page.text.contains('\u{202e}'));
}

#[tokio::test]
async fn arguments_are_indented_and_keep_every_digit() {
    let env = TestEnv::new().await;
    let path = env
        .hold_call(r#"{"a":[-1234567.50,1234,123456],"b":{}}"#)
        .await;
    let expected = r#"{
  <bdi dir="ltr">&#34;a&#34;</bdi>: [
    <b>-<span class="digits">1</span><span class="digits">234</span>567.50</b>,
    <b>1234</b>,
    <b><span class="digits">123</span>456</b>
  ],
  <bdi dir="ltr">&#34;b&#34;</bdi>: {}
}"#;
    env.page(MANAGER, &path).await.assert_has(200, expected);
}
