//! A mock OpenID provider that knows people, checks PKCE, and rotates its refresh tokens.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::response::Response;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::*;

/// The gateway's one application at the provider.
pub const APPLICATION: &str = "gateway-application";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum RefreshTokens {
    /// Each works once, and its answer has the next.
    #[default]
    Rotating,
    /// Only the code's answer has one, and that works for ever.
    Lasting,
    Never,
}

/// What the provider knows and how it behaves. A test may change it at any time.
#[derive(Default)]
pub struct ProviderState {
    /// Each person's claims, by `sub`.
    pub people: BTreeMap<String, Value>,
    pub refresh_tokens: RefreshTokens,
    /// The token endpoint answers with this status and body, whatever it is asked.
    pub failure: Option<(u16, Value)>,
    /// These changes are made to each of the token endpoint's good answers.
    pub answer_changes: Option<Value>,
    /// Each good answer so far.
    pub answers: Vec<Value>,
    /// The user and the authorization request of each code or refresh token that still works.
    grants: BTreeMap<String, (String, Attempt)>,
}

pub struct OpenIdProvider(Arc<Mutex<ProviderState>>);

impl OpenIdProvider {
    /// Makes a provider of the issuer's mock.
    pub fn serve(issuer: &Issuer) -> Self {
        let provider = Self(Arc::default());
        let state = provider.0.clone();
        let key = issuer.key.clone();
        let url = issuer.url().to_owned();
        let discovery = json!({
            "issuer": url,
            "jwks_uri": format!("{url}/keys"),
            "authorization_endpoint": format!("{url}/authorize"),
            "token_endpoint": format!("{url}/token"),
            "scopes_supported": ["openid", "profile", "offline_access"],
        });
        issuer
            .mock
            .respond_with(move |received| match received.path.as_str() {
                "/.well-known/openid-configuration" => json_reply(200, discovery.clone()),
                "/keys" => json_reply(200, json!({ "keys": [key.jwk()] })),
                "/token" => state.lock().answer(&parameters(&received.body), &url, &key),
                _ => reply(404, "text/plain", ""),
            });
        provider
    }

    pub fn state(&self) -> MutexGuard<'_, ProviderState> {
        self.0.lock()
    }

    pub fn set_roles(&self, user: &str, roles: &[&str]) {
        self.state()
            .people
            .insert(user.into(), json!({ "roles": roles }));
    }

    /// Signs `user` in for the authorization request at `url`, and returns where the browser goes next.
    pub fn sign_in(&self, url: &str, user: &str) -> String {
        let request = query_of(url);
        assert_eq!(request["client_id"], APPLICATION);
        assert!(!request.contains_key("resource"), "Entra would refuse it");
        let code = format!("provider-code-{}", request["nonce"]);
        let next = format!(
            "{}?code={code}&state={}",
            request["redirect_uri"], request["state"]
        );
        self.state().grants.insert(code, (user.into(), request));
        next
    }
}

impl ProviderState {
    fn answer(&mut self, form: &Attempt, issuer: &str, key: &TestKey) -> Response {
        if let Some((status, body)) = &self.failure {
            return json_reply(*status, body.clone());
        }
        let refusal = || json_reply(400, json!({ "error": "invalid_grant" }));
        let is_code = form["grant_type"] == "authorization_code";
        let presented = &form[if is_code { "code" } else { "refresh_token" }];
        let Some((user, request)) = self.grants.get(presented).cloned() else {
            return refusal();
        };
        let is_replaced = is_code || self.refresh_tokens == RefreshTokens::Rotating;
        if is_replaced {
            self.grants.remove(presented);
        }
        if is_code && sha256_base64url(&form["code_verifier"]) != request["code_challenge"] {
            return refusal();
        }
        let Some(person) = self.people.get(&user) else {
            return refusal();
        };

        let mut claims =
            json!({ "iss": issuer, "aud": APPLICATION, "sub": user, "exp": now() + 300 });
        if is_code {
            claims["nonce"] = json!(request["nonce"]);
        }
        let number = self.answers.len();
        let mut answer = json!({
            "access_token": format!("provider-access-{number}"),
            "token_type": "Bearer",
            "id_token": key.sign_with_header(&json!({ "typ": "JWT" }), &merged(claims, person)),
        });
        if is_replaced && self.refresh_tokens != RefreshTokens::Never {
            let refresh_token = format!("provider-refresh-{number}");
            answer["refresh_token"] = json!(refresh_token);
            self.grants.insert(refresh_token, (user, request));
        }
        if let Some(changes) = &self.answer_changes {
            answer = merged(answer, changes);
        }
        self.answers.push(answer.clone());
        json_reply(200, answer)
    }
}
