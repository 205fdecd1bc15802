//! RFC 9449, from the resource server's side.

use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::future::join_all;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::support::*;

/// A client with a key, and a token that is bound to it.
struct Holder {
    key: TestKey,
    token: String,
}

impl Holder {
    fn new(env: &TestEnv) -> Self {
        let key = TestKey::new("client");
        let jwk = key.jwk();
        let thumbprint = sha256_base64url(format!(
            r#"{{"crv":"P-256","kty":"EC","x":{},"y":{}}}"#,
            jwk["x"], jwk["y"]
        ));
        // Keycloak adds the second member.
        let claims = env.claims(json!({ "cnf": { "jkt": thumbprint, "kc-jkt-type": "DPoP" } }));
        Self {
            key,
            token: env.issuer.key.sign(&claims),
        }
    }

    fn proof_with(&self, header: Value, claims: Value) -> String {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let id = MADE.fetch_add(1, Ordering::Relaxed).to_string();
        let usual = json!({ "jti": id, "htm": "POST", "htu": RESOURCE, "iat": now(), "ath": sha256_base64url(&self.token) });
        let mut changes = json!({ "typ": "dpop+jwt", "kid": null, "jwk": self.key.jwk() });
        changes
            .as_object_mut()
            .unwrap()
            .extend(header.as_object().unwrap().clone());
        self.key.sign_with_header(&changes, &merged(usual, &claims))
    }

    fn proof(&self, claims: Value) -> String {
        self.proof_with(json!({}), claims)
    }

    fn request(&self, gateway: &GatewayProcess, method: Method, proofs: &[&str]) -> RequestBuilder {
        let request = http().request(method, format!("{}/s/mcp", gateway.origin));
        let request = request.header("authorization", format!("DPoP {}", self.token));
        proofs
            .iter()
            .fold(request, |request, proof| request.header("dpop", *proof))
    }

    async fn call(&self, gateway: &GatewayProcess, proofs: &[&str]) -> TestResponse {
        let message =
            json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "t" } });
        self.request(gateway, Method::POST, proofs)
            .json(&message)
            .fetch()
            .await
    }
}

#[track_caller]
fn challenges(response: &TestResponse, start: &str) {
    let challenge = response.header("www-authenticate").unwrap();
    assert!(
        challenge.starts_with(start) && challenge.contains("resource_metadata="),
        "{challenge}"
    );
    assert_eq!(
        challenge.contains(r#"algs="ES256 "#),
        start.starts_with("DPoP"),
        "{challenge}"
    );
}

#[tokio::test]
async fn a_good_proof_passes_and_goes_no_further() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let holder = Holder::new(&env);
    for claims in [
        json!({}),
        json!({ "iat": now() + 5 }),
        json!({ "htu": "HTTPS://Gateway.test:443/s/mcp/?a=b#c" }),
        json!({ "nonce": "from another server" }),
    ] {
        assert_eq!(
            holder
                .call(&gateway, &[&holder.proof(claims.clone())])
                .await
                .reason(),
            "ok",
            "{claims}"
        );
    }
    let received = env.upstream.last();
    assert_eq!(
        (received.header("dpop"), received.claims().get("cnf")),
        (None, None)
    );
    let proof = holder.proof(json!({ "htm": "DELETE" }));
    assert_eq!(
        holder
            .request(&gateway, Method::DELETE, &[&proof])
            .fetch()
            .await
            .status,
        202
    );
}

#[tokio::test]
async fn each_check_on_a_proof_refuses_and_says_why() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let holder = Holder::new(&env);
    let other = Holder::new(&env);
    let headed = |header| vec![holder.proof_with(header, json!({}))];
    let claiming = |claims| vec![holder.proof(claims)];
    let signed_by_other = other.proof_with(
        json!({ "jwk": holder.key.jwk() }),
        json!({ "ath": sha256_base64url(&holder.token) }),
    );
    for (proofs, detail) in [
        (vec![], "expected one DPoP header, but got 0"),
        (
            vec![holder.proof(json!({})), holder.proof(json!({}))],
            "but got 2",
        ),
        (vec!["text".into()], "expected a signed JWT"),
        (
            claiming(json!({ "more": "x".repeat(9000) })),
            "over 8192 bytes",
        ),
        (headed(json!({ "typ": "JWT" })), "to be dpop+jwt"),
        (headed(json!({ "typ": null })), "to be dpop+jwt"),
        (headed(json!({ "alg": "none" })), "expected an RSA"),
        (headed(json!({ "alg": "HS256" })), "expected an RSA"),
        (headed(json!({ "jwk": null })), "to be a public key"),
        (
            headed(json!({ "jwk": merged(holder.key.jwk(), &json!({ "d": "AAAA" })) })),
            "to be a public key",
        ),
        (vec![signed_by_other], "signature is not valid"),
        (
            claiming(json!({ "htm": "GET" })),
            "`htm` to be POST, but got GET",
        ),
        (
            claiming(json!({ "htu": "https://gateway.test/t/mcp" })),
            "/s/mcp, but got https://gateway.test/t/mcp",
        ),
        (
            claiming(json!({ "htu": format!("{}/s/mcp", gateway.origin) })),
            "`htu`",
        ),
        (claiming(json!({ "htu": null })), "but got none"),
        (claiming(json!({ "iat": now() - 61 })), "`iat`"),
        (claiming(json!({ "iat": now() + 600 })), "`iat`"),
        (claiming(json!({ "iat": now().to_string() })), "`iat`"),
        (claiming(json!({ "iat": null })), "`iat`"),
        (claiming(json!({ "jti": null })), "`jti`"),
        (
            claiming(json!({ "ath": sha256_base64url(&other.token) })),
            "`ath`",
        ),
        (claiming(json!({ "ath": null })), "`ath`"),
    ] {
        let response = holder
            .call(
                &gateway,
                &proofs.iter().map(String::as_str).collect::<Vec<_>>(),
            )
            .await;
        let record = rejection_record(&env, &response);
        assert!(
            record["detail"].as_str().unwrap().contains(detail),
            "{detail}: {record}"
        );
        assert_eq!(
            [&record["cause"], &record["unverified"]["sub"]],
            ["bad_proof", "user-1"]
        );
        challenges(&response, r#"DPoP error="invalid_dpop_proof""#);
    }
    let response = holder
        .call(
            &gateway,
            &[&other.proof(json!({ "ath": sha256_base64url(&holder.token) }))],
        )
        .await;
    assert_eq!(rejection_record(&env, &response)["cause"], "bound_token");
    challenges(&response, r#"DPoP error="invalid_token""#);
    assert_eq!(env.upstream.received_requests().len(), 0);
}

#[tokio::test]
async fn the_scheme_must_fit_the_token() {
    let (env, gateway) = serve(ALLOW_ALL).await;
    let mut holder = Holder::new(&env);
    let plain = env.agent(&gateway, json!({}));
    assert_eq!(
        holder
            .call(&gateway, &[&holder.proof(json!({}))])
            .await
            .reason(),
        "ok"
    );
    let as_bearer = Agent {
        token: holder.token.clone(),
        ..plain.clone()
    }
    .legacy("ping", json!({}));
    let response = as_bearer
        .header("dpop", holder.proof(json!({})))
        .fetch()
        .await;
    assert_eq!(rejection_record(&env, &response)["cause"], "bound_token");
    challenges(&response, r#"Bearer error="invalid_token""#);

    holder.token = plain.token;
    let response = holder.call(&gateway, &[&holder.proof(json!({}))]).await;
    assert_eq!(rejection_record(&env, &response)["cause"], "unbound_token");
}

#[tokio::test]
async fn a_server_can_require_it_even_of_open_streams() {
    let (mut env, gateway) =
        serve("rules: [{ name: r, effect: allow, tools: [t], scopes: [more] }]").await;
    let holder = Holder::new(&env);
    let plain = env.agent(&gateway, json!({}));
    let _plain_events = env.upstream.stream_next();
    let plain_stream = plain.bare(Method::GET).stream().await;
    let events = env.upstream.stream_next();
    let mut proven = holder
        .request(
            &gateway,
            Method::GET,
            &[&holder.proof(json!({ "htm": "GET" }))],
        )
        .stream()
        .await;
    env.config["servers"]["s"]["dpop"] = json!("required");
    env.save();
    gateway.reload().await.unwrap();
    plain_stream.rest().await;
    events
        .send(sse(json!({ "method": "notifications/tools/list_changed" })))
        .unwrap();
    proven.until("list_changed").await;

    assert_eq!(auth_outcome(&env, &plain).await, "unbound_token");
    challenges(
        &http().get(&plain.url).fetch().await,
        "DPoP resource_metadata=",
    );
    let response = holder.call(&gateway, &[&holder.proof(json!({}))]).await;
    challenges(
        &response,
        r#"DPoP error="insufficient_scope", scope="more""#,
    );
    let metadata = gateway
        .get("/.well-known/oauth-protected-resource/s/mcp")
        .await
        .json();
    assert_eq!(metadata["dpop_bound_access_tokens_required"], true);
}

async fn a_proof_is_used_once_among_replicas(store: Store) -> Deployment {
    let mut deployment = Deployment::start(store, ALLOW_ALL).await;
    let replica = deployment.replica().await;
    let holder = Holder::new(&deployment.env);
    let proof = holder.proof(json!({ "jti": "once" }));
    let proofs = [proof.as_str()];
    let gateways = [&deployment.gateway, &replica].into_iter().cycle().take(10);
    let answers = join_all(gateways.map(|gateway| holder.call(gateway, &proofs))).await;
    assert_eq!(
        (
            answers
                .iter()
                .filter(|response| response.status == 401)
                .count(),
            deployment.sent()
        ),
        (9, 1)
    );

    let other = Holder::new(&deployment.env);
    assert_eq!(
        other
            .call(&replica, &[&other.proof(json!({ "jti": "once" }))])
            .await
            .reason(),
        "ok"
    );
    deployment.crash().await;
    let response = holder
        .call(
            &deployment.gateway,
            &[&holder.proof(json!({ "jti": "once" }))],
        )
        .await;
    assert_eq!(
        rejection_record(&deployment.env, &response)["detail"],
        "this proof was used before"
    );
    deployment
}

#[tokio::test]
async fn a_proof_is_used_once_on_sqlite() {
    a_proof_is_used_once_among_replicas(Store::Sqlite).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_proof_is_used_once_on_redis_and_not_at_all_without_it() {
    let mut deployment = a_proof_is_used_once_among_replicas(Store::Redis).await;
    deployment.redis.as_mut().unwrap().kill();
    let holder = Holder::new(&deployment.env);
    assert_eq!(
        holder
            .call(&deployment.gateway, &[&holder.proof(json!({}))])
            .await
            .status,
        503
    );
    assert_eq!(deployment.default_agent().call_reason("t").await, "ok");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_used_proof_is_not_good_again_after_the_store_has_lost_its_data() {
    for is_volatile in [false, true] {
        let redis = Redis::start("").await;
        let mut env = TestEnv::new(ALLOW_ALL).await;
        env.config["store"] = json!({ "url": redis.url(), "volatile": is_volatile });
        let deployment = Deployment::of(Store::Sqlite, env).await;
        let holder = Holder::new(&deployment.env);
        let call = async |proof: &str| holder.call(&deployment.gateway, &[proof]).await.reason();
        let dated = |ahead| holder.proof(json!({ "iat": now() + ahead }));
        let used = [dated(0), dated(10)];
        for proof in &used {
            assert_eq!(call(proof).await, "ok");
        }

        redis.command(&["FLUSHALL"]).await;
        assert_eq!(call(&used[0]).await, "gateway_unavailable");
        deployment
            .admin()
            .post("store/accept-loss", json!({}))
            .await;
        let is_served = async || (call(&dated(10)).await == "ok").then_some(());
        eventually("a new proof to pass", is_served).await;
        for proof in &used {
            assert_eq!(call(proof).await, "gateway_unavailable");
        }
    }
}
