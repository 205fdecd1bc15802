//! Signing in, with a mock OpenID provider on a loopback port.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use mcp_pep_common::encoding::{base64, sha256};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use url::{Url, form_urlencoded};

use crate::support::{AUDITOR, CLIENT_ID, CONSOLE_URL, Reply, TestEnv, User};

/// What the provider's token endpoint answers, and the form that it last got.
#[derive(Default)]
struct TokenEndpoint {
    response: Value,
    form: BTreeMap<String, String>,
}

async fn serve_provider(
    listener: TcpListener,
    issuer: String,
    endpoint: Arc<Mutex<TokenEndpoint>>,
) {
    loop {
        let (socket, _) = listener.accept().await.unwrap();
        let mut socket = BufReader::new(socket);
        let mut length = 0;
        let mut line = String::new();
        while socket.read_line(&mut line).await.unwrap() > "\r\n".len() {
            if let Some(value) = line.strip_prefix("content-length:") {
                length = value.trim().parse().unwrap();
            }
            line.clear();
        }
        let mut form = vec![0; length];
        socket.read_exact(&mut form).await.unwrap();
        let body = if form.is_empty() {
            json!({
            "issuer": issuer,
            "authorization_endpoint": format!("{issuer}/authorize"),
            "token_endpoint": format!("{issuer}/token"),
            })
        } else {
            let mut endpoint = endpoint.lock().unwrap();
            endpoint.form = form_urlencoded::parse(&form).into_owned().collect();
            endpoint.response.clone()
        };
        let response = format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{body}");
        socket.write_all(response.as_bytes()).await.unwrap();
    }
}

fn first_cookie(reply: &Reply) -> &str {
    let header = reply.headers["set-cookie"].to_str().unwrap();
    header.split(';').next().unwrap()
}

/// Signs in with an ID token that gives [`AUDITOR`] no role, and an access token that does. The
/// overrides replace claims of the two tokens. Returns the answer to the callback.
async fn sign_in(next: &str, id_overrides: Value, access_overrides: Value) -> (TestEnv, Reply) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let issuer = format!("http://{}", listener.local_addr().unwrap());
    let endpoint = Arc::new(Mutex::default());
    tokio::spawn(serve_provider(listener, issuer.clone(), endpoint.clone()));
    let env = TestEnv::with_issuer(&issuer).await;

    let begun = env
        .send(&format!("GET /sign-in?next={next}"), &[], "")
        .await;
    let location = Url::parse(begun.headers["location"].to_str().unwrap()).unwrap();
    let query: BTreeMap<_, _> = location.query_pairs().into_owned().collect();
    let token = |user, audience, overrides: Value| {
        let mut claims =
            json!({ "iss": issuer, "aud": audience, "azp": CLIENT_ID, "nonce": query["nonce"] });
        for (name, value) in overrides.as_object().unwrap() {
            claims[name] = value.clone();
        }
        env.token(user, claims)
    };
    endpoint.lock().unwrap().response = json!({
    "id_token": token(User(AUDITOR.0, "staff"), CLIENT_ID, id_overrides),
    "access_token": token(AUDITOR, "another-api", access_overrides),
    });

    let callback = format!("GET /callback?code=the-code&state={}", query["state"]);
    let reply = env
        .send(&callback, &[("cookie", first_cookie(&begun))], "")
        .await;
    let form = endpoint.lock().unwrap().form.clone();
    assert_eq!(form["code"], "the-code");
    assert_eq!(
        base64(sha256(&form["code_verifier"])),
        query["code_challenge"]
    );
    (env, reply)
}

#[tokio::test]
async fn roles_count_only_from_an_access_token_for_this_client() {
    for (access, status) in [
        (json!({}), 200),
        (json!({ "azp": "other" }), 403),
        (json!({ "act": { "sub": "bot" } }), 403),
    ] {
        let (env, reply) = sign_in("", json!({ "name": "Audrey A." }), access).await;
        let page = env
            .send("GET /policy", &[("cookie", first_cookie(&reply))], "")
            .await;
        page.assert_has(status, "Audrey A.");
    }
}

#[tokio::test]
async fn tokens_that_do_not_fit_open_no_session() {
    for (id, access, status) in [
        (json!({ "nonce": "other" }), json!({}), 502),
        (json!({ "azp": "other" }), json!({}), 502),
        (json!({ "aud": "other" }), json!({}), 502),
        (json!({}), json!({ "sub": "other" }), 403),
    ] {
        let (env, reply) = sign_in("", id, access).await;
        assert_eq!(reply.status, status);
        assert!(!reply.headers.contains_key("set-cookie"));
        assert_eq!(env.records().await, []);
    }
}

#[tokio::test]
async fn a_sign_in_returns_only_to_the_console() {
    for (next, path) in [("/blocks", "/blocks"), ("/../finance", ""), ("-other/", "")] {
        let (_, reply) = sign_in(next, json!({}), json!({})).await;
        assert_eq!(reply.headers["location"], format!("{CONSOLE_URL}{path}"));
    }
}
