//! The OAuth side of an MCP client that signs in through the gateway.

use reqwest::Url;
use serde_json::{Value, json};

use super::*;

/// Nothing listens here: tests read a code from the redirect, and do not follow it.
pub const REDIRECT_URI: &str = "http://127.0.0.1:33418/callback";
pub const VERIFIER: &str = "a-code-verifier-of-at-least-forty-three-letters";

/// Each `changes` sets parameters of the usual request, and a null there removes one.
#[derive(Clone)]
pub struct OAuthClient {
    /// Where the gateway really listens.
    pub origin: String,
    pub id: String,
}

impl OAuthClient {
    pub async fn register(origin: &str, redirect_uris: &[&str]) -> Self {
        let metadata = json!({ "client_name": "Test client", "redirect_uris": redirect_uris });
        let response = http()
            .post(format!("{origin}/oauth/register"))
            .json(&metadata)
            .fetch()
            .await;
        assert_eq!(response.status, 201, "{response:?}");
        Self {
            origin: origin.into(),
            id: string_of(&response.json()["client_id"]),
        }
    }

    /// The path of the consent page, below `/console`.
    pub fn authorize_path(&self, changes: Value) -> String {
        let usual = json!({
            "response_type": "code",
            "client_id": self.id,
            "redirect_uri": REDIRECT_URI,
            "state": "client-state",
            "code_challenge": sha256_base64url(VERIFIER),
            "code_challenge_method": "S256",
            "resource": RESOURCE,
        });
        let mut url = Url::parse("query:").unwrap();
        for (name, value) in merged(usual, &changes).as_object().unwrap() {
            url.query_pairs_mut().append_pair(name, &string_of(value));
        }
        format!("/authorize?{}", url.query().unwrap())
    }

    /// Posts a form to `/oauth/ENDPOINT`, with this client's id.
    pub async fn post(&self, endpoint: &str, form: Value, changes: Value) -> TestResponse {
        let form = merged(merged(json!({ "client_id": self.id }), &form), &changes);
        http()
            .post(format!("{}/oauth/{endpoint}", self.origin))
            .form(&form)
            .fetch()
            .await
    }

    pub async fn redeem(&self, code: &str, changes: Value) -> TestResponse {
        let form =
            json!({ "grant_type": "authorization_code", "code": code, "code_verifier": VERIFIER });
        self.post("token", form, changes).await
    }

    pub async fn refresh(&self, tokens: &IssuedTokens, changes: Value) -> TestResponse {
        let form = json!({ "grant_type": "refresh_token", "refresh_token": tokens.refresh });
        self.post("token", form, changes).await
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct IssuedTokens {
    pub access: String,
    pub refresh: Option<String>,
    pub scope: String,
}

impl TestResponse {
    /// The tokens in a token endpoint's answer, which must be good.
    #[track_caller]
    pub fn tokens(&self) -> IssuedTokens {
        assert_eq!(self.status, 200, "{self:?}");
        let answer = self.json();
        IssuedTokens {
            access: string_of(&answer["access_token"]),
            refresh: answer.get("refresh_token").map(string_of),
            scope: string_of(&answer["scope"]),
        }
    }
}

impl Browser {
    /// Posts a form that needs no session, as from a page of `origin`.
    pub async fn post_from(
        &mut self,
        origin: &str,
        path: &str,
        fields: &[(&str, &str)],
    ) -> TestResponse {
        let request = self.request(reqwest::Method::POST, path);
        self.send(request.header("origin", origin).form(fields))
            .await
    }

    /// Presses "Allow" on the consent page at `path`.
    pub async fn allow(&mut self, path: &str) -> TestResponse {
        self.post_from(PUBLIC_URL, path, &[("answer", "allow")])
            .await
    }
}
