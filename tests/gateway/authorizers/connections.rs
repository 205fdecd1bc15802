//! Reaching an authorizer, and the ways in which that fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::*;

async fn assert_unavailable(deployment: &Deployment, cause: &str) {
    let refused = pay(&deployment.default_agent(), 5).await;
    assert_has(
        &refused.refusal(),
        json!({ "reason": "authorizer_unavailable", "action": "retry", "sent": false, "rule": "entitled" }),
    );
    assert_eq!(
        (refused.status, refused.header("retry-after")),
        (200, Some("1"))
    );
    assert!(!refused.body.contains("store"), "{refused:?}");
    let answer = &record_of(&deployment.env, &refused).await["authorizers"][0];
    assert_eq!(answer["answer"], "unavailable");
    assert_says(answer["reason"].as_str().unwrap(), &[cause]);
    assert_eq!(deployment.sent(), 0);
}

async fn reconfigure(deployment: &mut Deployment, settings: Value) {
    deployment.env.config["authorizers"]["pdp"] = settings;
    deployment.env.save();
    deployment.gateway.reload().await.unwrap();
}

#[tokio::test]
async fn only_a_plain_true_under_200_permits() {
    let (deployment, authorizer) = start(POLICY).await;
    let permit = r#"{"decision":true}"#;
    let oversized = format!("{permit}{}", " ".repeat(1 << 20));
    let nested = format!(r#"{{"decision":true,"context":{}}}"#, "[".repeat(100_000));
    for (status, body, cause) in [
        (500, permit, "HTTP 500"),
        (403, permit, "HTTP 403"),
        (202, permit, "HTTP 202"),
        (200, "", "not strict JSON"),
        (200, "<html>", "not strict JSON"),
        (
            200,
            r#"{"decision":false,"decision":true}"#,
            "not strict JSON",
        ),
        (200, &nested, "not strict JSON"),
        (200, "true", "no `decision`"),
        (200, r#"{"decision":"true"}"#, "no `decision`"),
        (200, r#"{"Decision":true}"#, "no `decision`"),
        (
            200,
            r#"{"decision":true,"context":{"obligations":[{"id":"notify"}]}}"#,
            "obligations",
        ),
        (200, &oversized, "larger than 1 MiB"),
    ] {
        let body = body.to_owned();
        authorizer.respond_with(move |_| reply(status, "application/json", body.clone()));
        assert_unavailable(&deployment, cause).await;
    }
    deployment
        .gateway
        .wait_for_log("an authorizer gave no usable answer")
        .await;
    assert_eq!(deployment.gateway.get_admin("/readyz").await.status, 200);

    let with_extras = json!({ "decision": true, "later": 1, "context": { "obligations": [] } });
    authorizer.respond_with(move |_| json_reply(200, with_extras.clone()));
    assert_eq!(pay(&deployment.default_agent(), 5).await.reason(), "ok");
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (deployment, authorizer) = start(POLICY).await;
    authorizer.respond_with(|received| match received.path.as_str() {
        "/moved" => json_reply(200, json!({ "decision": true })),
        _ => with_header(reply(307, "text/plain", ""), "location", "/moved"),
    });
    assert_unavailable(&deployment, "HTTP 307").await;
    assert_eq!(authorizer.received_requests().len(), 1);
}

#[tokio::test]
async fn a_slow_or_dead_one_refuses_until_a_reload_mends_it() {
    let (mut deployment, authorizer) = start(POLICY).await;
    reconfigure(
        &mut deployment,
        json!({ "url": authorizer.origin, "timeout": "100ms" }),
    )
    .await;
    authorizer.respond_with_async(|_| std::future::pending());
    assert_unavailable(&deployment, "timed out").await;
    authorizer
        .respond_with(|_| endless_response("application/json", r#"{"decision":true}"#.into()));
    assert_unavailable(&deployment, "timed out").await;

    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", closed.local_addr().unwrap());
    reconfigure(&mut deployment, json!({ "url": url, "timeout": "60s" })).await;
    assert_unavailable(&deployment, "refused").await;
    assert_eq!(deployment.default_agent().call_reason("work").await, "ok");

    authorizer.decide_by(|_| true);
    reconfigure(
        &mut deployment,
        json!({ "url": authorizer.origin, "timeout": "60s" }),
    )
    .await;
    assert_eq!(pay(&deployment.default_agent(), 5).await.reason(), "ok");
}

#[tokio::test]
async fn one_that_outlasts_the_calls_own_timeout_is_named_as_the_cause() {
    let policy = "
rules:
  - { name: all, effect: allow, tools: [pay], timeout: 2s }
  - { name: entitled, effect: external_authz, authorizer: pdp, tools: [pay] }
";
    let (deployment, authorizer) = start(policy).await;
    authorizer.respond_with_async(|_| std::future::pending());
    assert_unavailable(&deployment, "time ran out").await;
}

#[tokio::test]
async fn connections_are_reused() {
    const CALLS: usize = 20;
    let (mut deployment, authorizer) = start(POLICY).await;
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", relay.local_addr().unwrap());
    let connections = Arc::new(AtomicUsize::new(0));
    let counter = connections.clone();
    let address = authorizer.origin.replace("http://", "");
    tokio::spawn(async move {
        while let Ok((mut client, _)) = relay.accept().await {
            counter.fetch_add(1, Ordering::Relaxed);
            let mut server = TcpStream::connect(&address).await.unwrap();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut client, &mut server).await },
            );
        }
    });
    reconfigure(&mut deployment, json!({ "url": url, "timeout": "60s" })).await;
    let agent = deployment.default_agent();
    for _ in 0..CALLS {
        assert_eq!(pay(&agent, 5).await.reason(), "ok");
    }
    assert!((1..CALLS / 2).contains(&connections.load(Ordering::Relaxed)));
}

#[tokio::test]
async fn the_gateways_proxy_applies_unless_it_has_its_own_setting() {
    let (mut env, authorizer) = env_with_authorizer(POLICY).await;
    // A request for a plain http URL is forwarded, so a mock can stand in for the proxy.
    let proxy = MockServer::start().await;
    proxy.decide_by(|_| false);
    env.config["proxy"] = json!(proxy.origin);
    env.config["issuers"][0]["proxy"] = json!("none");
    env.config["servers"]["s"]["proxy"] = json!("none");
    let mut deployment = Deployment::of(Store::Sqlite, env).await;
    assert_eq!(
        pay(&deployment.default_agent(), 5).await.reason(),
        "policy_denied"
    );
    assert_eq!(
        proxy.last().path,
        format!("{}/access/v1/evaluation", authorizer.origin)
    );

    reconfigure(
        &mut deployment,
        json!({ "url": authorizer.origin, "timeout": "60s", "proxy": "none" }),
    )
    .await;
    assert_eq!(pay(&deployment.default_agent(), 5).await.reason(), "ok");
}

#[tokio::test]
async fn its_certificate_is_verified_and_the_gateway_shows_its_own() {
    let (mut deployment, authorizer) = start(POLICY).await;
    let authority = CertificateAuthority::new("authority");
    authority.install(&deployment.env);
    let url = authority.mtls_proxy(&authorizer, "127.0.0.1").await;
    let identity = json!({ "cert_file": "cert.pem", "key_file": "key.pem" });
    let mut settings = json!({ "url": url, "timeout": "60s", "tls": identity });
    reconfigure(&mut deployment, settings.clone()).await;
    assert_unavailable(&deployment, "certificate").await;

    settings["tls"]["ca_file"] = json!("ca.pem");
    reconfigure(&mut deployment, settings).await;
    assert_eq!(pay(&deployment.default_agent(), 5).await.reason(), "ok");
}
