//! The security headers.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcp_pep_common::encoding::sha256;

use crate::support::{ADMIN, TestEnv};

#[tokio::test]
async fn pages_errors_and_redirects_forbid_other_scripts_frames_and_caching() {
    let env = TestEnv::new().await;
    let session = env.session(ADMIN).await;
    for (reply, status) in [
        (env.page(ADMIN, "").await, 200),
        (env.page(ADMIN, "/nowhere").await, 404),
        (env.send("DELETE /blocks", &[], "").await, 405),
        (env.submit(&session, "/sign-out", "").await, 303),
    ] {
        assert_eq!(reply.status, status);
        let policy = reply.headers["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none';"), "{policy}");
        assert!(policy.contains("frame-ancestors 'none'"), "{policy}");
        assert!(policy.contains("script-src 'sha256-"), "{policy}");
        assert!(!policy.contains("unsafe"), "{policy}");
        assert_eq!(reply.headers["cache-control"], "no-store");
        assert_eq!(reply.headers["x-frame-options"], "DENY");
        assert_eq!(reply.headers["x-content-type-options"], "nosniff");
    }
    assert_eq!(
        env.get(ADMIN, "/blocks").await.headers["cache-control"],
        "no-store"
    );
}

#[tokio::test]
async fn the_style_sheet_and_the_script_are_allowed_by_their_hashes() {
    let env = TestEnv::new().await;
    let page = env.page(ADMIN, "").await;
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    for (element, opening) in [
        ("style", "<style>"),
        ("script", r#"<script type="module">"#),
    ] {
        let (_, rest) = page.text.split_once(opening).unwrap();
        let (text, _) = rest.split_once(&format!("</{element}>")).unwrap();
        let source = format!("{element}-src 'sha256-{}';", STANDARD.encode(sha256(text)));
        assert!(policy.contains(&source), "{policy}");
    }
}
