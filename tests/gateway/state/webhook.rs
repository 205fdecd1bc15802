use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::site::*;
use crate::support::*;

on_both_stores!(a_request_is_announced_once_signed_and_retried);

const SECRET: &str = "a synthetic webhook secret";

async fn a_request_is_announced_once_signed_and_retried(store: Store) {
    let (mut world, receiver) = (World::new(&holding(MANAGERS)).await, Mock::start().await);
    // Each store's run tries one of the two ways to write a secret.
    let secret = if store == Store::Redis {
        format!("whsec_{}", BASE64_STANDARD.encode(SECRET))
    } else {
        SECRET.into()
    };
    world.config["approval_webhook"] =
        json!({ "url": format!("{}/secret-path", receiver.origin), "secret": secret });
    let site = Site::of(store, world).await;
    let clerk = site.agent(json!({ "sub": "<!channel>" }));
    let call = async || {
        clerk
            .call(
                "pay",
                json!({ "amount": 20_000.125, "iban": "synthetic-iban" }),
            )
            .await
    };

    receiver.answer(|_| reply(503, "text/plain", ""));
    let link = text(&call().await.refusal()["approval_url"]);
    let id = pending(call().await);
    eventually("a retry", async || {
        (receiver.seen().len() > 1).then_some(())
    })
    .await;
    site.gateway.wait_for_log("will be retried").await;
    assert!(!site.gateway.log().contains("secret-path"));

    let deliveries = receiver.seen();
    assert_ne!(
        deliveries[0].header("webhook-timestamp"),
        deliveries[1].header("webhook-timestamp")
    );
    for seen in deliveries {
        let signed = format!(
            "{id}.{}.{}",
            seen.header("webhook-timestamp").unwrap(),
            seen.body
        );
        let signature = hmac::sign(
            &hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes()),
            signed.as_bytes(),
        );
        assert_eq!(
            seen.header("webhook-signature").unwrap(),
            format!("v1,{}", BASE64_STANDARD.encode(signature))
        );
        assert_eq!(
            (seen.header("webhook-id"), seen.header("content-type")),
            (Some(&*id), Some("application/json"))
        );
        assert_eq!(seen.method, "POST");
        let for_slack = text(&seen.json()["text"]);
        assert!(
            for_slack.contains(&link) && for_slack.contains("&lt;!channel&gt;"),
            "{for_slack}"
        );
        assert!(
            !seen.body.contains("20000.125") && !seen.body.contains("iban"),
            "{}",
            seen.body
        );
    }
}
