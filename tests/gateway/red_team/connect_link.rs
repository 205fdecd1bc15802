//! Attempts on the connect link and its callback. Each is followed by the nearest honest request.

use serde_json::json;

use super::OTHER_ORIGIN;
use crate::support::*;

/// A gateway with two servers to connect, `s` and `t`, and two people who are signed in.
struct Target {
    fixture: ConnectFixture,
    victim: Browser,
    attacker: Browser,
}

impl Target {
    async fn start() -> Self {
        let mut setup = ConnectSetup::new(json!("user_oauth")).await;
        setup.env.config["servers"]["t"] = setup.env.config["servers"]["s"].clone();
        let fixture = setup.start().await;
        Self {
            victim: fixture.sign_in("victim").await,
            attacker: fixture.sign_in("attacker").await,
            fixture,
        }
    }

    async fn victims_callback(&mut self) -> String {
        self.fixture
            .consent(&mut self.victim, CONNECT_PAGE, "victim")
            .await
    }

    /// No code may have been redeemed so far, and the victim's own `callback` must still work.
    async fn assert_only_twin_connects(mut self, callback: &str) {
        let fixture = &self.fixture;
        assert!(fixture.service.requests_to("/token").is_empty());
        assert_eq!(fixture.account_of("victim").await, "connect_required");
        self.victim.open(callback).await.location();
        assert_eq!(fixture.account_of("victim").await, "victim");
        assert_eq!(fixture.account_of("attacker").await, "connect_required");
    }
}

#[tokio::test]
async fn a_link_is_no_way_to_sign_in() {
    let mut target = Target::start().await;
    let link = target.fixture.link_for("victim").await;
    let mut stranger = target.fixture.stranger();
    assert_says(&stranger.open(&link).await.body, &["/console/sign-in"]);
    let posted = stranger.post_from(PUBLIC_URL, page_of(&link), &[]).await;
    assert_eq!(posted.header("location"), None);
    assert!(target.fixture.service.requests_to("/register").is_empty());

    let callback = target
        .fixture
        .consent(&mut target.victim, page_of(&link), "victim")
        .await;
    target.assert_only_twin_connects(&callback).await;
}

#[tokio::test]
async fn a_link_whose_subject_is_cut_off_connects_only_the_person_who_opens_it() {
    let mut target = Target::start().await;
    let link = target.fixture.link_for("attacker").await;
    let (edited, _) = page_of(&link).split_once('?').unwrap();
    let callback = target
        .fixture
        .consent(&mut target.victim, edited, "victim")
        .await;
    target.assert_only_twin_connects(&callback).await;
}

#[tokio::test]
async fn another_site_cannot_post_the_form() {
    let mut target = Target::start().await;
    let own_token = target.victim.form_token().await;
    let attackers_token = target.attacker.form_token().await;
    for (origin, token) in [(OTHER_ORIGIN, &own_token), (PUBLIC_URL, &attackers_token)] {
        let posted = target
            .victim
            .post_from(origin, CONNECT_PAGE, &[("token", token)])
            .await;
        assert_eq!(posted.status, 403);
    }
    let callback = target.victims_callback().await;
    target.assert_only_twin_connects(&callback).await;
}

#[tokio::test]
async fn a_victim_who_consents_to_the_attackers_request_connects_nobody() {
    let mut target = Target::start().await;
    let phished = target
        .fixture
        .consent(&mut target.attacker, CONNECT_PAGE, "victim")
        .await;
    assert_eq!(target.victim.open(&phished).await.status, 400);
    let callback = target.victims_callback().await;
    target.assert_only_twin_connects(&callback).await;
}

#[tokio::test]
async fn a_stolen_callback_does_not_work_in_another_browser() {
    let mut target = Target::start().await;
    let callback = target.victims_callback().await;
    assert_eq!(target.attacker.open(&callback).await.status, 400);
    let mut second_browser = target.fixture.sign_in("victim").await;
    assert_eq!(second_browser.open(&callback).await.status, 400);
    target.assert_only_twin_connects(&callback).await;
}

#[tokio::test]
async fn a_callback_does_not_work_for_the_next_person_at_the_same_browser() {
    let mut target = Target::start().await;
    let callback = target.victims_callback().await;
    let mut shared = target.victim.clone();
    target.fixture.sign_in_with(&mut shared, "attacker").await;
    assert_eq!(shared.open(&callback).await.status, 400);
    target.assert_only_twin_connects(&callback).await;
}

#[tokio::test]
async fn a_callback_with_another_state_or_for_another_server_is_refused() {
    let mut target = Target::start().await;
    let callback = target.victims_callback().await;
    let state = query_of(&callback)["state"].clone();
    for altered in [
        callback.replace(&state, ""),
        callback.replace(&state, &state[..16]),
        callback.replace("/connect/s/", "/connect/t/"),
    ] {
        assert_eq!(target.victim.open(&altered).await.status, 400, "{altered}");
    }
    target.assert_only_twin_connects(&callback).await;
}

#[tokio::test]
async fn a_stolen_code_is_of_no_use_in_the_attackers_own_flow() {
    let mut target = Target::start().await;
    let stolen = query_of(&target.victims_callback().await)["code"].clone();
    let fixture = &target.fixture;
    let own = fixture
        .consent(&mut target.attacker, CONNECT_PAGE, "attacker")
        .await;
    let injected = own.replace(&query_of(&own)["code"], &stolen);
    assert_eq!(target.attacker.open(&injected).await.status, 502);
    assert_eq!(fixture.account_of("attacker").await, "connect_required");

    target.attacker.open(&own).await.location();
    assert_eq!(fixture.account_of("attacker").await, "attacker");
}

#[tokio::test]
async fn next_leads_nowhere_but_to_the_console() {
    let mut target = Target::start().await;
    for (next, expected) in [
        (OTHER_ORIGIN, ""),
        ("/../s/mcp", ""),
        ("/connections", CONNECTIONS_PAGE),
    ] {
        let page = format!("{CONNECT_PAGE}?next={next}");
        let callback = target
            .fixture
            .consent(&mut target.victim, &page, "victim")
            .await;
        assert_eq!(
            page_of(target.victim.open(&callback).await.location()),
            expected
        );
    }
}
