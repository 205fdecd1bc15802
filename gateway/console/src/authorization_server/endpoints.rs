//! Serving the token, registration and revocation endpoints.

use std::error::Error;
use std::sync::Arc;

use http::header::{CACHE_CONTROL, RETRY_AFTER};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Bytes;
use mcp_pep_common::net::{Body, Peer, json_response};
use mcp_pep_state::access::EndCause;
use mcp_pep_state::store;
use serde_json::{Value, json};

use super::metadata::{JWT_BEARER_GRANT, OAuthEndpoint};
use super::parameters::Parameters;
use super::token_request::TokenRequest;
use super::{AuthorizationServer, OAuthError};
use crate::body::RequestBody;
use crate::error::ConsoleError;
use crate::instance::Console;
use crate::rate_limit::address_of;
use crate::settings::ConsoleServices;

/// Answers one request to one of the OAuth endpoints.
pub async fn respond_to_client<B>(
    services: Arc<ConsoleServices>,
    console: Arc<Console>,
    peer: Arc<Peer>,
    endpoint: OAuthEndpoint,
    request: Request<B>,
) -> Response<Body>
where
    B: hyper::body::Body<Data = Bytes> + Send + 'static,
    B::Error: Into<Box<dyn Error + Send + Sync>>,
{
    let (mut head, body) = request.map(RequestBody::new).into_parts();
    head.extensions.insert(peer);
    // On a task of its own, the provider's rotated token is stored even if the client hangs up.
    let handling =
        tokio::spawn(async move { handle(&services, &console, endpoint, &head, body).await });
    let mut response = match handling.await {
        Ok(Ok(response)) => response,
        Ok(Err(error)) => error_response(error),
        Err(_) => error_response(ConsoleError::unavailable("is stopping").into()),
    };
    response
        .headers_mut()
        .insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

async fn handle(
    services: &ConsoleServices,
    console: &Console,
    endpoint: OAuthEndpoint,
    head: &Parts,
    body: RequestBody,
) -> Result<Response<Body>, OAuthError> {
    let server = AuthorizationServer::of(services, console);
    let server = server.ok_or_else(|| ConsoleError::not_found("Clients do not sign in here."))?;
    if head.method != Method::POST {
        return Err(ConsoleError::new(StatusCode::METHOD_NOT_ALLOWED, "Use POST.").into());
    }
    let body = body.read(console.context.body_timeout).await?;
    match endpoint {
        OAuthEndpoint::Token => {
            let answer = server.token(&TokenRequest::parse(head, &body)?).await?;
            Ok(json_response(StatusCode::OK, answer))
        }
        OAuthEndpoint::Registration => {
            let registration = server.register(&body, address_of(head))?;
            Ok(json_response(StatusCode::CREATED, registration.to_string()))
        }
        OAuthEndpoint::Revocation => {
            server
                .revoke(
                    Parameters::parse(&body)?.require("token")?,
                    address_of(head),
                )
                .await?;
            Ok(json_response(StatusCode::OK, "{}"))
        }
    }
}

fn error_response(error: OAuthError) -> Response<Body> {
    let body = json!({ "error": error.code, "error_description": error.description });
    let mut response = json_response(error.status, body.to_string());
    if error.is_temporary() {
        response
            .headers_mut()
            .insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}

impl AuthorizationServer<'_> {
    async fn token(&self, request: &TokenRequest<'_>) -> Result<String, OAuthError> {
        match request.parameters.require("grant_type")? {
            "authorization_code" => self.redeem_code(request).await,
            "refresh_token" => self.refresh(request).await,
            JWT_BEARER_GRANT => self.redeem_assertion(request).await,
            _ => Err(OAuthError::new(
                "unsupported_grant_type",
                "The gateway's metadata lists the grants that it takes.",
            )),
        }
    }

    fn register(&self, body: &[u8], address: &str) -> Result<Value, OAuthError> {
        self.console.rate_limits.registrations.check(address)?;
        let metadata = serde_json::from_slice(body).ok().filter(Value::is_object);
        let metadata = metadata.ok_or_else(|| {
            OAuthError::new("invalid_client_metadata", "The body is not a JSON object.")
        })?;
        self.clients.register(&metadata).ok_or_else(|| {
            OAuthError::new(
                "invalid_redirect_uri",
                "One of `redirect_uris` must be on loopback, or be listed in the gateway's `sign_in.redirect_uris`.",
            )
        })
    }

    /// Ends a token's grant, which anyone who holds the token may do. An unknown token is no error
    /// (RFC 7009).
    async fn revoke(&self, text: &str, address: &str) -> Result<(), OAuthError> {
        let codec = self.codec();
        let limits = &self.console.rate_limits;
        let (user, id) = match (
            codec.read_refresh_token(text),
            codec.read_access_token(text.as_bytes()),
        ) {
            (Some(reference), _) => (reference.user, reference.grant),
            (_, Some(token)) if token.expires > store::now() => (token.user, token.grant),
            _ => return Ok(limits.unproven_token_requests.check(address)?),
        };
        if let Some(grant) = self.presented_grant(&user, &id, address).await? {
            self.access_of(&user)
                .end_grant(&grant, EndCause::Client)
                .await?;
        }
        Ok(())
    }
}
