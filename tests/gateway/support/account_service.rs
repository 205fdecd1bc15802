//! A mock MCP server at which each user has an account, and its authorization server.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::response::Response;
use parking_lot::{Mutex, MutexGuard};
use reqwest::Url;
use serde_json::{Value, json};
use tokio::sync::{OwnedRwLockWriteGuard, RwLock};

use super::*;

/// This account sees only the tool `work`, and may not list prompts.
pub const NARROW_ACCOUNT: &str = "narrow";
/// Every code, token and key of the service begins with this.
pub const SECRET_PREFIX: &str = "synthetic-secret-";

pub struct AccountService {
    pub authorization_server: MockServer,
    state: Arc<Mutex<ServiceState>>,
    /// The token endpoint answers only while nobody holds this for writing.
    token_gate: Arc<RwLock<()>>,
}

/// What the service publishes and has issued. A test may change it at any time.
#[derive(Default)]
pub struct ServiceState {
    pub resource_metadata: Value,
    pub metadata: Value,
    /// Changes to the token endpoint's answer to a code.
    pub first_answer: Value,
    /// Changes to its answer to a refresh. Without `refresh_token`, the old one stays good.
    pub refresh_answer: Value,
    /// The status and the OAuth error with which every refresh fails.
    pub refresh_failure: Option<(u16, &'static str)>,
    /// The account of each access token or key that is good.
    pub access_tokens: BTreeMap<String, String>,
    pub refresh_tokens: BTreeMap<String, String>,
    /// The account and the authorization request of each code.
    codes: BTreeMap<String, (String, Attempt)>,
    issued: usize,
}

impl AccountService {
    /// Makes `upstream` the MCP server. A tool's result is the name of the account that called it.
    pub async fn start(upstream: &MockServer) -> Self {
        let authorization_server = MockServer::start().await;
        let issuer = &authorization_server.origin;
        let state = Arc::new(Mutex::new(ServiceState {
            resource_metadata: json!({
                "resource": format!("{}/mcp", upstream.origin),
                "authorization_servers": [issuer],
                "scopes_supported": ["notes"],
            }),
            metadata: json!({
                "issuer": issuer,
                "authorization_endpoint": format!("{issuer}/authorize"),
                "token_endpoint": format!("{issuer}/token"),
                "registration_endpoint": format!("{issuer}/register"),
                "revocation_endpoint": format!("{issuer}/revoke"),
                "code_challenge_methods_supported": ["S256"],
                "scopes_supported": ["notes", "offline_access"],
                "authorization_response_iss_parameter_supported": true,
            }),
            first_answer: json!({}),
            refresh_answer: json!({}),
            ..ServiceState::default()
        }));
        let token_gate = Arc::<RwLock<()>>::default();

        let served = state.clone();
        upstream.respond_with(move |received| served.lock().serve_mcp(received));
        let served = state.clone();
        let gate = token_gate.clone();
        authorization_server.respond_with_async(move |received| {
            let response = served.lock().serve_oauth(&received);
            let gate = gate.clone();
            async move {
                if received.path == "/token" {
                    drop(gate.read().await);
                }
                response
            }
        });
        Self {
            authorization_server,
            state,
            token_gate,
        }
    }

    pub fn issuer(&self) -> &str {
        &self.authorization_server.origin
    }

    pub fn state(&self) -> MutexGuard<'_, ServiceState> {
        self.state.lock()
    }

    /// The token endpoint goes on issuing tokens, but sends no answer until this is dropped.
    pub async fn delay_token_answers(&self) -> OwnedRwLockWriteGuard<()> {
        self.token_gate.clone().write_owned().await
    }

    pub fn issue_key(&self, account: &str) -> String {
        self.state().new_access_token(account)
    }

    /// Plays a person who opens `authorization_url` and consents, and returns where they are sent.
    pub fn authorize(&self, authorization_url: &str, account: &str) -> String {
        assert!(authorization_url.starts_with(&format!("{}/authorize?", self.issuer())));
        let request = query_of(authorization_url);
        let mut state = self.state();
        let code = state.new_secret();
        let answer = [
            ("code", code.as_str()),
            ("state", &request["state"]),
            ("iss", self.issuer()),
        ];
        let url = Url::parse_with_params(&request["redirect_uri"], answer);
        state.codes.insert(code, (account.into(), request));
        url.unwrap().into()
    }

    pub fn requests_to(&self, path: &str) -> Vec<ReceivedRequest> {
        let mut requests = self.authorization_server.received_requests();
        requests.retain(|request| request.path == path);
        requests
    }

    /// Returns the form of each refresh that was asked for.
    pub fn refreshes(&self) -> Vec<Value> {
        let requests = self.requests_to("/token");
        let forms = requests.iter().map(form_fields);
        forms
            .filter(|form| form["grant_type"] == "refresh_token")
            .collect()
    }
}

impl ServiceState {
    fn new_secret(&mut self) -> String {
        self.issued += 1;
        format!("{SECRET_PREFIX}{}", self.issued)
    }

    fn new_access_token(&mut self, account: &str) -> String {
        let token = self.new_secret();
        self.access_tokens.insert(token.clone(), account.into());
        token
    }

    fn serve_mcp(&self, received: &ReceivedRequest) -> Response {
        if received.path == "/.well-known/oauth-protected-resource/mcp" {
            return json_reply(200, self.resource_metadata.clone());
        }
        let authorization = received.header("authorization");
        let bearer = authorization.and_then(|value| value.strip_prefix("Bearer "));
        let secret = received.header("x-api-key").or(bearer).unwrap_or_default();
        let Some(account) = self.access_tokens.get(secret) else {
            let challenge = r#"Bearer error="invalid_token""#;
            return with_header(reply(401, "text/plain", ""), "www-authenticate", challenge);
        };
        let mut catalog = default_catalog();
        let is_narrow = account == NARROW_ACCOUNT;
        if is_narrow {
            catalog["tools"] = json!([tool_definition("work", json!({}))]);
        }
        match received.json()["method"].as_str() {
            Some("tools/call") => {
                received.result(json!({ "content": [{ "type": "text", "text": account }] }))
            }
            Some("prompts/list") if is_narrow => reply(403, "text/plain", ""),
            _ => respond_from_catalog(&catalog, received),
        }
    }

    fn serve_oauth(&mut self, received: &ReceivedRequest) -> Response {
        match received.path.as_str() {
            "/.well-known/oauth-authorization-server" => json_reply(200, self.metadata.clone()),
            "/register" => {
                let client =
                    json!({ "client_id": "registered", "client_secret": self.new_secret() });
                json_reply(201, merged(received.json(), &client))
            }
            "/token" => match self.issue_tokens(&form_fields(received)) {
                Ok(answer) => json_reply(200, answer),
                Err((status, error)) => json_reply(status, json!({ "error": error })),
            },
            "/revoke" => reply(200, "text/plain", ""),
            _ => reply(404, "text/plain", ""),
        }
    }

    /// A code is good once, and so is a refresh token that is replaced.
    fn issue_tokens(&mut self, form: &Value) -> Result<Value, (u16, &'static str)> {
        const INVALID_GRANT: (u16, &str) = (400, "invalid_grant");
        let used_token = form["refresh_token"].as_str();
        let (account, changes) = if let Some(token) = used_token {
            self.refresh_failure.map_or(Ok(()), Err)?;
            let account = self.refresh_tokens.get(token).ok_or(INVALID_GRANT)?;
            (account.clone(), self.refresh_answer.clone())
        } else {
            let code = string_of(&form["code"]);
            let (account, request) = self.codes.remove(&code).ok_or(INVALID_GRANT)?;
            if request["code_challenge"] != sha256_base64url(string_of(&form["code_verifier"]))
                || form["redirect_uri"] != request["redirect_uri"]
                || form["resource"] != json!(request.get("resource"))
            {
                return Err(INVALID_GRANT);
            }
            (account, self.first_answer.clone())
        };
        let answer = json!({
            "access_token": self.new_access_token(&account),
            "refresh_token": self.new_secret(),
            "token_type": "Bearer",
            "expires_in": 3600,
        });
        let answer = merged(answer, &changes);
        if let Some(token) = answer["refresh_token"].as_str() {
            self.refresh_tokens.remove(used_token.unwrap_or_default());
            self.refresh_tokens.insert(token.into(), account);
        }
        Ok(answer)
    }
}
