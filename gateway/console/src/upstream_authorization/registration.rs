//! The gateway's client at a server's authorization server: the operator's application, or else
//! one that it registers (RFC 7591).

use mcp_pep_auth::oauth::UserOAuth;
use mcp_pep_state::access::UpstreamClient;
use serde_json::{Value, json};

use super::discovery::{AuthorizationServer, text};

/// Returns the client to use at `server`. Without an application, each connection registers anew. So
/// none depends on a registration that has lapsed, and replicas need not agree on one.
pub(super) async fn client_at(
    server: &AuthorizationServer,
    settings: &UserOAuth,
    redirect_uri: &str,
) -> Result<UpstreamClient, String> {
    let mut client = UpstreamClient {
        id: String::new(),
        secret: None,
        sends_secret_in_form: server.wants_secret_in_form,
        token_url: server.token_url.clone(),
        revocation_url: server.revocation_url.clone(),
        resource: server.resource.clone(),
    };
    if let Some(application) = &settings.application {
        client.id = application.id.clone();
        return Ok(client);
    }

    let registration = register(server, settings, redirect_uri).await?;
    client.id = text(&registration, "client_id")
        .ok_or("the registration has no `client_id`")?
        .to_owned();
    let method = text(&registration, "token_endpoint_auth_method");
    if method != Some("none") {
        client.secret = text(&registration, "client_secret").map(str::to_owned);
    }
    if let Some(method) = method {
        client.sends_secret_in_form = method == "client_secret_post";
    }
    Ok(client)
}

async fn register(
    server: &AuthorizationServer,
    settings: &UserOAuth,
    redirect_uri: &str,
) -> Result<Value, String> {
    let Some(url) = &server.registration_url else {
        return Err(format!(
            "its authorization server does not support dynamic client registration; register an application there with the redirect URI {redirect_uri}, and set `client_id`"
        ));
    };
    let method = if server.takes_public_clients {
        "none"
    } else if server.wants_secret_in_form {
        "client_secret_post"
    } else {
        "client_secret_basic"
    };
    let metadata = json!({
        "client_name": "mcp-pep",
        "application_type": if redirect_uri.starts_with("https:") { "web" } else { "native" },
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    });
    let sending = settings.http.send(|client| {
        client
            .post(url.clone())
            .header("accept", "application/json")
            .header("content-type", "application/json")
            .body(metadata.to_string())
    });
    let (status, body) = sending.await.map_err(|cause| format!("{url}: {cause}"))?;
    let response: Value = serde_json::from_slice(&body).unwrap_or_default();
    if !status.is_success() {
        let error = text(&response, "error").unwrap_or_default();
        return Err(format!("{url} answered {status} {error}"));
    }
    Ok(response)
}
