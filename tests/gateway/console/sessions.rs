//! A session after sign-in: where its cookie is good, and when it ends.

use serde_json::json;

use super::browser::*;
use crate::support::*;

#[tokio::test]
async fn a_session_holds_at_a_replica_and_at_no_other_gateway() {
    let mut console = ConsoleFixture::start().await;
    let mut browser = console.as_role(AUDITOR).await;
    for (changes, is_signed_in) in [
        (json!({ "keys_file": "state/keys.json" }), true),
        (json!({ "public_url": "https://other.test" }), false),
        (
            json!({ "public_url": PUBLIC_URL, "keys_file": "other-keys.json" }),
            false,
        ),
    ] {
        console.env.config = merged(console.env.config, &changes);
        let other = console.env.start().await;
        browser.url = format!("{}/console", other.origin);
        assert_eq!(browser.is_signed_in().await, is_signed_in, "{changes}");
    }
}

#[tokio::test]
async fn a_cookie_cannot_be_altered_or_used_as_another() {
    let console = ConsoleFixture::start().await;
    let mut browser = console.as_role(AUDITOR).await;
    let (name, sealed) = browser.cookies.pop_first().unwrap();
    browser.begin("").await;
    let attempt = browser.cookies.pop_first().unwrap().1;
    let altered = format!(
        "{}{}{}",
        &sealed[..20],
        if &sealed[20..21] == "A" { "B" } else { "A" },
        &sealed[21..]
    );
    for (value, is_signed_in) in [(altered, false), (attempt, false), (sealed, true)] {
        browser.cookies.insert(name.clone(), value);
        assert_eq!(browser.is_signed_in().await, is_signed_in);
    }
}

#[tokio::test]
async fn a_session_ends_on_sign_out_and_by_itself() {
    let mut console = ConsoleFixture::start().await;
    let mut browser = console.as_role(MANAGER).await;
    assert_eq!(browser.submit("/sign-out", &[]).await.status, 303);
    assert!(browser.cookies.is_empty());

    console.env.config["console"]["session"] = json!("200ms");
    console.env.save();
    console.gateway.reload().await.unwrap();
    let mut browser = console.as_role(MANAGER).await;
    eventually("the session to end", async || {
        (!browser.is_signed_in().await).then_some(())
    })
    .await;
    assert_eq!(
        browser.cookies.len(),
        1,
        "the gateway ended it, although the cookie still came"
    );
}

#[tokio::test]
async fn signing_out_ends_every_copy_of_the_cookie_on_every_replica() {
    let console = ConsoleFixture::start().await;
    let replica = console.env.start().await;
    let mut browser = console.as_role(MANAGER).await;
    let mut other_session = console.as_role(MANAGER).await;
    let page = console.request_approval(json!({ "amount": 7 })).await;
    let mut copy = Browser {
        url: format!("{}/console", replica.origin),
        cookies: browser.cookies.clone(),
    };
    let token = copy.form_token().await;
    assert_eq!(browser.submit("/sign-out", &[]).await.status, 303);

    assert!(!copy.is_signed_in().await && other_session.is_signed_in().await);
    let vote = copy
        .request(reqwest::Method::POST, &format!("{page}/approve"))
        .header("origin", PUBLIC_URL);
    assert_eq!(vote.form(&[("token", token)]).fetch().await.status, 403);
    wait_for_records(
        &console.env,
        &["--type", "sign_out", "--user", "person-1"],
        1,
    )
    .await;
}

#[tokio::test]
async fn a_session_outlasts_a_rotation_and_ends_when_its_secret_is_dropped() {
    let console = ConsoleFixture::start().await;
    let mut earlier = console.as_role(AUDITOR).await;
    rotate_secret(&console.env, &console.gateway).await;
    let mut later = console.as_role(AUDITOR).await;
    assert!(earlier.is_signed_in().await);

    drop_old_secrets(&console.env, &console.gateway).await;
    assert!(!earlier.is_signed_in().await);
    assert!(later.is_signed_in().await);
}
