//! Each backend shows its upstream its own credential, and never the caller's token.

use http::HeaderName;
use mcp_pep_common::encoding::from_base64;
use mcp_pep_proxy::settings::CredentialConfig;
use serde_json::Value;

use crate::mock::{MockUpstream, Received, Script};
use crate::support::{SHARED_AUDIENCE, TestEnv, USER, allowed_call};

fn minted_for(audience: &str) -> CredentialConfig {
    CredentialConfig::Mint {
        algorithm: "ES256",
        audience: audience.into(),
        scopes: None,
    }
}

fn minted_claims(received: &Received) -> Value {
    let values = received.headers.get_all("authorization");
    assert_eq!(values.iter().count(), 1);
    let bearer = received.headers["authorization"].to_str().unwrap();
    let payload = bearer.split('.').nth(1).unwrap();
    serde_json::from_slice(&from_base64(payload).unwrap()).unwrap()
}

#[tokio::test]
async fn a_token_that_two_endpoints_accept_gets_each_backend_its_own_minted_token() {
    let mut env = TestEnv::new().await;
    let token = env.token(USER, SHARED_AUDIENCE);
    let mut servers = Vec::new();
    for name in ["finance", "records"] {
        let upstream = MockUpstream::start(&env, Script::success());
        let audience = format!("{name}-upstream");
        let endpoint = env.add_server(name, &upstream, minted_for(&audience));
        servers.push((env.client(&endpoint, &token), upstream, audience));
    }

    // The second round finds the token and both credentials cached.
    for _ in 0..2 {
        for (client, upstream, audience) in &mut servers {
            client.send(allowed_call()).await.assert_success();

            let claims = minted_claims(&upstream.next_request().await);
            assert_eq!(claims["aud"], audience.as_str());
            assert_eq!(claims["sub"], USER);
        }
    }
}

#[tokio::test]
async fn a_backend_with_a_fixed_key_and_one_that_mints_do_not_see_each_others_credential() {
    let mut env = TestEnv::new().await;
    let mut finance = MockUpstream::start(&env, Script::success());
    let mut records = MockUpstream::start(&env, Script::success());
    let fixed_key = CredentialConfig::Header {
        name: HeaderName::from_static("x-api-key"),
        file: env.write_file("api-key", "key-of-records"),
        team_directory: None,
        prefix: String::new(),
    };
    let finance_endpoint = env.add_server("finance", &finance, minted_for("finance-upstream"));
    let records_endpoint = env.add_server("records", &records, fixed_key);
    let token = env.token(USER, SHARED_AUDIENCE);

    for _ in 0..2 {
        for endpoint in [&finance_endpoint, &records_endpoint] {
            let client = env.client(endpoint, &token);
            client.send(allowed_call()).await.assert_success();
        }

        let at_finance = finance.next_request().await;
        assert_eq!(minted_claims(&at_finance)["aud"], "finance-upstream");
        assert_eq!(at_finance.headers.get("x-api-key"), None);
        let at_records = records.next_request().await;
        assert_eq!(at_records.headers["x-api-key"], "key-of-records");
        assert_eq!(at_records.headers.get("authorization"), None);
    }
}

#[tokio::test]
async fn a_token_that_one_endpoint_has_accepted_is_still_refused_by_another() {
    let mut env = TestEnv::new().await;
    let finance = MockUpstream::start(&env, Script::success());
    let records = MockUpstream::start(&env, Script::success());
    let finance_endpoint = env.add_server("finance", &finance, minted_for("finance-upstream"));
    let records_endpoint = env.add_server("records", &records, minted_for("records-upstream"));
    let token = env.token(USER, "finance");

    let accepted = env
        .client(&finance_endpoint, &token)
        .send(allowed_call())
        .await;
    let refused = env
        .client(&records_endpoint, &token)
        .send(allowed_call())
        .await;

    accepted.assert_success();
    assert_eq!(refused.status, 401);
    assert_eq!(records.unread_requests(), 0);
}

#[tokio::test]
async fn each_caller_of_a_backend_gets_a_token_in_their_own_name() {
    let mut env = TestEnv::new().await;
    let mut upstream = MockUpstream::start(&env, Script::success());
    let endpoint = env.add_server("finance", &upstream, minted_for("finance-upstream"));

    for user in ["ada", "bob", "ada"] {
        let client = env.client(&endpoint, &env.token(user, "finance"));
        client.send(allowed_call()).await.assert_success();

        assert_eq!(minted_claims(&upstream.next_request().await)["sub"], user);
    }
}
