use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use crate::support::*;

on_both_stores!(a_request_is_announced_once_signed_and_retried);

const SECRET: &str = "a synthetic webhook secret";

async fn a_request_is_announced_once_signed_and_retried(store: Store) {
    let mut env = TestEnv::new(&approval_policy(MANAGERS)).await;
    let receiver = MockServer::start().await;
    // Each store's run tries one of the two ways to write a secret.
    let secret = if store == Store::Redis {
        format!("whsec_{}", BASE64_STANDARD.encode(SECRET))
    } else {
        SECRET.into()
    };
    env.config["approval_webhook"] =
        json!({ "url": format!("{}/secret-path", receiver.origin), "secret": secret });
    let deployment = Deployment::of(store, env).await;
    let clerk = deployment.agent(json!({ "sub": "<!channel>" }));
    let call = async || {
        clerk
            .call(
                "pay",
                json!({ "amount": 20_000.125, "iban": "synthetic-iban" }),
            )
            .await
    };

    receiver.respond_with(|_| reply(503, "text/plain", ""));
    let link = string_of(&call().await.refusal()["approval_url"]);
    let id = pending_approval_id(call().await);
    eventually("a retry", async || {
        (receiver.received_requests().len() > 1).then_some(())
    })
    .await;
    deployment.gateway.wait_for_log("will be retried").await;
    assert!(!deployment.gateway.log().contains("secret-path"));

    let deliveries = receiver.received_requests();
    assert_ne!(
        deliveries[0].header("webhook-timestamp"),
        deliveries[1].header("webhook-timestamp")
    );
    for received in deliveries {
        let signed = format!(
            "{id}.{}.{}",
            received.header("webhook-timestamp").unwrap(),
            received.body
        );
        let signature = hmac::sign(
            &hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes()),
            signed.as_bytes(),
        );
        assert_eq!(
            received.header("webhook-signature").unwrap(),
            format!("v1,{}", BASE64_STANDARD.encode(signature))
        );
        assert_eq!(
            (
                received.header("webhook-id"),
                received.header("content-type")
            ),
            (Some(&*id), Some("application/json"))
        );
        assert_eq!(received.method, "POST");
        assert_eq!(
            received.json()["data"]["waits_for"],
            "a person with the role `manager`"
        );
        let for_slack = string_of(&received.json()["text"]);
        assert!(
            for_slack.contains(&link) && for_slack.contains("&lt;!channel&gt;"),
            "{for_slack}"
        );
        assert!(
            !received.body.contains("20000.125") && !received.body.contains("iban"),
            "{}",
            received.body
        );
    }
}
