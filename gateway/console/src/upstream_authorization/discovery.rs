//! Finding a server's authorization server, as MCP's specification tells a client to.

use http::header::{ACCEPT, WWW_AUTHENTICATE};
use mcp_pep_auth::issuer::is_loopback;
use mcp_pep_auth::oauth::{
    MetadataUrls, UserCredential, UserOAuth, metadata_lists, wants_secret_in_form,
};
use mcp_pep_auth::token::{RESOURCE_METADATA_PATH, same_audience};
use serde_json::{Value, json};
use url::Url;

use super::challenge::challenge_parameter;

pub(super) struct AuthorizationServer {
    /// This is `None` where the configuration names the endpoints and no issuer.
    pub(super) issuer: Option<String>,
    pub(super) answer_names_issuer: bool,
    pub(super) authorization_url: Url,
    pub(super) token_url: Url,
    pub(super) registration_url: Option<Url>,
    pub(super) revocation_url: Option<Url>,
    pub(super) takes_public_clients: bool,
    pub(super) wants_secret_in_form: bool,
    pub(super) resource: Option<String>,
    pub(super) scope: Option<String>,
    /// Whether to send `prompt=consent`, without which OpenID Connect ignores `offline_access`.
    pub(super) needs_consent_prompt: bool,
}

/// What a server says of itself (RFC 9728).
struct ProtectedResource {
    resource: String,
    issuer: String,
    scope: Option<String>,
}

struct Discovery<'a> {
    server_url: &'a Url,
    settings: &'a UserOAuth,
}

/// Finds the authorization server, from the settings or else by discovery. The error is for the log.
pub(super) async fn find(
    credential: &UserCredential,
    settings: &UserOAuth,
) -> Result<AuthorizationServer, String> {
    let configured_scope = settings.scopes.as_ref().map(|scopes| scopes.join(" "));
    if let Some((authorization_url, token_url)) = settings.endpoints.clone() {
        return Ok(AuthorizationServer {
            issuer: settings.issuer.clone(),
            answer_names_issuer: false,
            authorization_url,
            token_url,
            registration_url: None,
            revocation_url: None,
            takes_public_clients: false,
            // Services with no metadata, such as Slack's and GitHub's own, document the form.
            wants_secret_in_form: true,
            resource: None,
            scope: configured_scope,
            needs_consent_prompt: false,
        });
    }

    let discovery = Discovery {
        server_url: &credential.url,
        settings,
    };
    let resource = discovery.protected_resource().await?;
    let issuer = settings.issuer.as_ref().unwrap_or(&resource.issuer);
    let document = discovery.issuer_metadata(issuer).await?;
    // Entra and Cognito have S256 and do not say so. An operator who names the issuer vouches for it.
    if settings.issuer.is_none()
        && !metadata_lists(&document, "code_challenge_methods_supported", "S256")
    {
        return Err(format!("{issuer} does not offer PKCE with S256"));
    }
    let endpoint = |name| match text(&document, name) {
        Some(url) => discovery.secure_url(url),
        None => Err(format!("the metadata of {issuer} has no `{name}`")),
    };
    let wants_offline_access = configured_scope.is_none()
        && metadata_lists(&document, "scopes_supported", "offline_access");
    let mut scope = configured_scope.or(resource.scope);
    if wants_offline_access
        && let Some(scope) = &mut scope
        && !has_offline_access(scope)
    {
        scope.push_str(" offline_access");
    }
    Ok(AuthorizationServer {
        issuer: text(&document, "issuer").map(str::to_owned),
        answer_names_issuer: document.get("authorization_response_iss_parameter_supported")
            == Some(&Value::Bool(true)),
        authorization_url: endpoint("authorization_endpoint")?,
        token_url: endpoint("token_endpoint")?,
        registration_url: endpoint("registration_endpoint").ok(),
        revocation_url: endpoint("revocation_endpoint").ok(),
        takes_public_clients: metadata_lists(
            &document,
            "token_endpoint_auth_methods_supported",
            "none",
        ),
        wants_secret_in_form: wants_secret_in_form(&document),
        resource: Some(resource.resource),
        needs_consent_prompt: scope.as_deref().is_some_and(has_offline_access),
        scope,
    })
}

impl Discovery<'_> {
    async fn protected_resource(&self) -> Result<ProtectedResource, String> {
        let challenge = self.challenge().await?;
        let mut own_url = self.server_url.clone();
        own_url.set_query(None);
        let mut resource = ProtectedResource {
            resource: own_url.to_string(),
            // A server of 2025-03-26 has no such document, and is its own authorization server.
            issuer: own_url.origin().ascii_serialization(),
            scope: challenge_parameter(&challenge, "scope").map(str::to_owned),
        };
        let Some(document) = self.resource_metadata(&challenge).await? else {
            return Ok(resource);
        };
        // Without this check, a server could have users fetch tokens for another server, and be sent
        // those.
        let stated = text(&document, "resource").unwrap_or_default();
        if !is_within(&own_url, stated) {
            return Err(format!(
                "the server's metadata is for another resource, {stated}"
            ));
        }
        resource.resource = stated.to_owned();
        if let Some(issuer) = texts(&document, "authorization_servers").first() {
            resource.issuer = (*issuer).to_owned();
        }
        let supported = texts(&document, "scopes_supported");
        if resource.scope.is_none() && !supported.is_empty() {
            resource.scope = Some(supported.join(" "));
        }
        Ok(resource)
    }

    /// Returns the `WWW-Authenticate` header with which the server answers a ping that has no token.
    async fn challenge(&self) -> Result<String, String> {
        let ping = json!({ "jsonrpc": "2.0", "id": 0, "method": "ping" });
        let asking = self.settings.server_http.send_for_headers(|client| {
            client
                .post(self.server_url.clone())
                .header(ACCEPT, "application/json, text/event-stream")
                .header("content-type", "application/json")
                .body(ping.to_string())
        });
        let (_, headers, _) = asking
            .await
            .map_err(|cause| format!("the server cannot be reached: {cause}"))?;
        let challenges = headers.get_all(WWW_AUTHENTICATE).into_iter();
        let challenges: Vec<_> = challenges.filter_map(|value| value.to_str().ok()).collect();
        Ok(challenges.join(", "))
    }

    async fn resource_metadata(&self, challenge: &str) -> Result<Option<Value>, String> {
        if let Some(stated) = challenge_parameter(challenge, "resource_metadata") {
            return self.get(&self.secure_url(stated)?).await.map(Some);
        }
        for path in [self.server_url.path().trim_end_matches('/'), ""] {
            let mut url = self.server_url.clone();
            url.set_path(&format!("{RESOURCE_METADATA_PATH}{path}"));
            url.set_query(None);
            if let Ok(document) = self.get(&url).await {
                return Ok(Some(document));
            }
        }
        Ok(None)
    }

    async fn issuer_metadata(&self, issuer: &str) -> Result<Value, String> {
        let urls = MetadataUrls::of(&self.secure_url(issuer)?);
        let mut candidates = vec![urls.oauth, urls.openid_before_path, urls.openid];
        candidates.dedup();
        let mut causes = Vec::new();
        for url in candidates {
            match self.get(&url).await {
                Ok(document)
                    if same_audience(issuer, text(&document, "issuer").unwrap_or_default()) =>
                {
                    return Ok(document);
                }
                Ok(_) => causes.push(format!("{url} is for another issuer")),
                Err(cause) => causes.push(cause),
            }
        }
        Err(causes.join("; "))
    }

    async fn get(&self, url: &Url) -> Result<Value, String> {
        if url.origin() == self.server_url.origin() {
            self.settings.server_http.get_json(url).await
        } else {
            self.settings.http.get_json(url).await
        }
    }

    /// Refuses plain HTTP, unless it is allowed or both the server and the URL are on loopback.
    fn secure_url(&self, text: &str) -> Result<Url, String> {
        let url = Url::parse(text).map_err(|_| format!("{text} is not a URL"))?;
        let is_local = is_loopback(self.server_url) && is_loopback(&url);
        match url.scheme() {
            "https" => Ok(url),
            "http" if self.settings.allow_http || is_local => Ok(url),
            _ => Err(format!("{url} is not served over https")),
        }
    }
}

/// Whether `resource` is `url`, or a part of it that ends before a slash.
fn is_within(url: &Url, resource: &str) -> bool {
    let Ok(resource) = Url::parse(resource) else {
        return false;
    };
    let as_folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    resource.origin() == url.origin() && as_folder(url).starts_with(&as_folder(&resource))
}

fn has_offline_access(scope: &str) -> bool {
    scope.split(' ').any(|scope| scope == "offline_access")
}

pub(super) fn text<'a>(document: &'a Value, name: &str) -> Option<&'a str> {
    document.get(name)?.as_str()
}

fn texts<'a>(document: &'a Value, name: &str) -> Vec<&'a str> {
    let list = document.get(name).and_then(Value::as_array);
    list.into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect()
}
