use base64::Engine;
use serde_json::json;

use super::browser::*;
use crate::support::*;

const OPERATORS_PAGES: [&str; 4] = ["/decisions", "/budgets", "/blocks", "/policy"];

#[tokio::test]
async fn every_answer_forbids_other_scripts_framing_and_caching() {
    let console = ConsoleFixture::start().await;
    let mut browser = console.as_role(ADMIN).await;
    let mut answers = vec![console.browser().get("").await];
    for path in OPERATORS_PAGES
        .into_iter()
        .chain(["", "/nothing", "/connections"])
    {
        answers.push(browser.get(path).await);
    }
    let hash_between = |opening, closing| {
        let (_, rest) = answers[1].body.split_once(opening).unwrap();
        base64::prelude::BASE64_STANDARD.encode(sha256(rest.split_once(closing).unwrap().0))
    };
    let style = hash_between("<style>", "</style>");
    let script = hash_between(r#"<script type="module">"#, "</script>");
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    );
    for response in &answers {
        for (name, expected) in [
            ("content-security-policy", policy.as_str()),
            ("x-frame-options", "DENY"),
            ("cache-control", "no-store"),
            ("x-content-type-options", "nosniff"),
            ("referrer-policy", "same-origin"),
        ] {
            assert_eq!(response.header(name), Some(expected));
        }
    }
}

#[tokio::test]
async fn roles_decide_who_sees_what() {
    let console = ConsoleFixture::start().await;
    let page = console
        .request_approval(json!({ "supplier": "private" }))
        .await;
    for (claims, sees_request, sees_arguments, operates) in [
        (json!({}), false, false, false),
        (json!({ "sub": "user-1" }), true, true, false),
        (json!({ "roles": [MANAGER] }), true, true, false),
        (json!({ "roles": [AUDITOR] }), true, false, true),
        (json!({ "roles": [ADMIN] }), true, false, true),
    ] {
        let mut browser = console.sign_in(claims.clone()).await;
        let queue = browser.get("").await;
        let own_page = browser.get(&page).await;
        assert_eq!(
            [queue.body.contains(&page), own_page.status == 200],
            [sees_request; 2],
            "{claims}"
        );
        assert_eq!(
            [&queue, &own_page].map(|page| page.body.contains("private")),
            [sees_arguments; 2],
            "{claims}"
        );
        for path in OPERATORS_PAGES {
            assert_eq!(
                browser.get(path).await.status,
                if operates { 200 } else { 403 },
                "{claims} {path}"
            );
            assert_eq!(queue.body.contains(&format!("/console{path}")), operates);
        }
    }
    for path in ["/decisions", "/policy"] {
        assert_eq!(
            [
                console.api(MANAGER, path).await.status,
                console.api(AUDITOR, path).await.status
            ],
            [403, 200]
        );
    }
}

#[tokio::test]
async fn arguments_are_indented_exact_and_hide_nothing() {
    let console = ConsoleFixture::start().await;
    let arguments = r#"{"to":"a\u202eb\n\", \"x\\u{202e}","k\u200b":[12345678901234567890.10000000000000000001,-100000,{},null]}"#;
    let call = format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"pay","arguments":{arguments}}}}}"#
    );
    let held = console
        .agent()
        .raw(call)
        .header("mcp-protocol-version", LEGACY)
        .fetch()
        .await;
    let page = console
        .as_role(MANAGER)
        .await
        .get(&console.page_of(&held))
        .await;
    let expected = r#"{
  "k\u{200b}": [
    12345678901234567890.10000000000000000001,
    -100000,
    {},
    null
  ],
  "to": "a\u{202e}b\n\", \"x\\u{202e}"
}"#;
    assert!(
        page.text().contains(expected) && page.text().contains("invisible characters"),
        "{}",
        page.text()
    );
    let marks: Vec<_> = page
        .body
        .split(r#"<mark dir="ltr">"#)
        .skip(1)
        .filter_map(|rest| rest.split('<').next())
        .collect();
    assert_eq!(marks, [r"\u{200b}", r"\u{202e}", r"\n"]);
}

#[tokio::test]
async fn long_arguments_are_decided_on_only_where_they_are_shown_whole() {
    let console = ConsoleFixture::start().await;
    let note = format!("{} the end", "word ".repeat(10_000));
    let mut browser = console.as_role(MANAGER).await;
    let page = console
        .request_approval(json!({ "note": note, "lines": "a\nb" }))
        .await;
    let queue = browser.get("").await.body;
    let own_page = browser.get(&page).await.body;
    assert!(queue.contains(&page) && !queue.contains("/approve\""));
    assert!(own_page.contains(&note) && own_page.contains("/approve\""));
    assert!(
        !own_page.contains("invisible characters"),
        "a line end is no cause for alarm"
    );
}

#[tokio::test]
async fn nobodys_text_becomes_markup() {
    const HOSTILE: &str = "\"'><script>\u{202e}";
    let console = ConsoleFixture::start().await;
    let agent = console.env.agent(
        &console.gateway,
        json!({ "sub": HOSTILE, "client_id": HOSTILE }),
    );
    agent.call("spend", json!({})).await;
    agent
        .legacy("tools/call", json!({ "name": HOSTILE }))
        .fetch()
        .await;
    let pending = agent.call("pay", json!({ HOSTILE: HOSTILE })).await;
    let settled = agent.call("pay", json!({})).await;
    let pending = console.page_of(&pending);
    let settled = console.page_of(&settled);
    let mut browser = console
        .sign_in(json!({ "name": HOSTILE, "roles": [MANAGER, ADMIN] }))
        .await;
    browser
        .submit(&format!("{settled}/reject"), &[("reason", HOSTILE)])
        .await;
    browser
        .submit(
            "/blocks",
            &[("kind", "agent"), ("name", HOSTILE), ("reason", HOSTILE)],
        )
        .await;

    for path in ["", &pending, &settled, "/decisions", "/budgets", "/blocks"] {
        let page = browser.get(path).await;
        assert!(
            !page.body.contains("<script>") && !page.body.contains("\"'>"),
            "{path}"
        );
        assert!(
            page.text().contains(r"'><script>\u{202e}") && !page.text().contains('\u{202e}'),
            "{path}"
        );
    }
    let search = browser.get("/decisions?q=%22%3E%3Cscript%3E").await;
    assert_eq!(
        (search.body.contains("<script>"), search.field("q").as_str()),
        (false, "\"><script>")
    );
}

#[tokio::test]
async fn the_policy_shown_is_the_one_in_force() {
    let console = ConsoleFixture::start().await;
    let mut browser = console.as_role(AUDITOR).await;
    console.env.write("policy.yaml", ALLOW_ALL);
    for text in [POLICY, ALLOW_ALL] {
        let hash = hex(sha256(text));
        assert_eq!(
            console.api(AUDITOR, "/policy").await.json(),
            json!([{ "server": "s", "digest": hash, "text": text }])
        );
        let page = browser.text("/policy").await;
        assert!(page.contains(text) && page.contains(&hash), "{page}");
        console.gateway.reload().await.unwrap();
    }
}
