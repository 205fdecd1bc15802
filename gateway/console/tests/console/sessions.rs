//! Sessions, and the proof that a form came from the console.

use mcp_pep_audit::record::Record;

use crate::support::{ADMIN, PUBLIC_URL, TestEnv};

const BLOCK: &str = "kind=agent&name=bot";

#[tokio::test]
async fn a_form_needs_the_consoles_origin_and_the_sessions_token() {
    let env = TestEnv::new().await;
    let session = env.session(ADMIN).await;
    let token = session.form_token.as_str();
    for (origins, token) in [
        (vec![], token),
        (vec!["https://other.test"], token),
        (vec![PUBLIC_URL, PUBLIC_URL], token),
        (vec![PUBLIC_URL], "wrong"),
    ] {
        let mut headers = vec![("cookie", session.cookie.as_str())];
        for origin in origins {
            headers.push(("origin", origin));
        }
        env.send("POST /blocks", &headers, &format!("token={token}&{BLOCK}"))
            .await
            .assert_has(403, "did not come from your console");
    }
    assert_eq!(env.records().await, []);

    assert_eq!(env.submit(&session, "/blocks", BLOCK).await.status, 303);
    env.get(ADMIN, "/blocks")
        .await
        .assert_has(200, r#""name":"bot""#);
}

#[tokio::test]
async fn signing_out_ends_every_copy_of_the_cookie() {
    let env = TestEnv::new().await;
    let session = env.session(ADMIN).await;
    let reply = env.submit(&session, "/sign-out", "").await;
    assert_eq!(
        reply.headers["set-cookie"],
        "__Host-mcp-pep-session=; Max-Age=0; Path=/; Secure; HttpOnly; SameSite=Lax"
    );
    env.submit(&session, "/blocks", BLOCK)
        .await
        .assert_has(403, "Your session has ended");
    let records = env.records().await;
    assert!(
        matches!(records.as_slice(), [Record::SignOut(who)] if who.user == ADMIN.0),
        "{records:?}"
    );
}

#[tokio::test]
async fn a_visitor_is_asked_to_sign_in_and_come_back() {
    let env = TestEnv::new().await;
    env.send("GET /decisions?q=a", &[], "")
        .await
        .assert_has(200, "/console/sign-in?next=%2Fdecisions%3Fq%3Da");
}

#[tokio::test]
async fn a_callback_needs_a_sign_in_that_this_browser_began() {
    let env = TestEnv::new().await;
    env.send("GET /callback?code=a&state=b", &[], "")
        .await
        .assert_has(400, "began in another browser");
}

#[tokio::test]
async fn a_sign_out_that_the_store_did_not_take_is_not_recorded() {
    let env = TestEnv::new().await;
    let session = env.session(ADMIN).await;
    let database = rusqlite::Connection::open(env.folder.path().join("store.sqlite")).unwrap();
    database
        .execute_batch(
            "CREATE TRIGGER fails BEFORE DELETE ON entries BEGIN SELECT RAISE(FAIL, 'no'); END",
        )
        .unwrap();

    env.submit(&session, "/sign-out", "")
        .await
        .assert_has(503, "cannot use its store");
    assert_eq!(env.records().await, []);
}
