//! The endpoints that clients call themselves, and the metadata that leads to them.

use std::error::Error;
use std::sync::Arc;

use http::header::{CACHE_CONTROL, RETRY_AFTER};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Bytes;
use mcp_pep_auth::jwk;
use mcp_pep_common::net::{Body, Peer, json_response};
use mcp_pep_state::access::EndCause;
use mcp_pep_state::store;
use mcp_pep_wire::json::ObjectWriter;
use serde_json::{Value, json};

use super::parameters::Parameters;
use super::token_request::TokenRequest;
use super::{AuthorizationServer, OAuthError};
use crate::body::RequestBody;
use crate::error::ConsoleError;
use crate::instance::Console;
use crate::rate_limit::address_of;
use crate::settings::{ConsoleServices, PATH};

const JWT_BEARER_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const ID_JAG_PROFILE: &str = "urn:ietf:params:oauth:grant-profile:id-jag";

/// These are outside `/console`, which an ingress may keep from the internet.
#[derive(Clone, Copy)]
pub enum OAuthEndpoint {
    Token,
    Registration,
    Revocation,
}

impl OAuthEndpoint {
    pub const ALL: [Self; 3] = [Self::Token, Self::Registration, Self::Revocation];

    /// The path below `public_url`.
    pub fn path(self) -> &'static str {
        match self {
            Self::Token => "/oauth/token",
            Self::Registration => "/oauth/register",
            Self::Revocation => "/oauth/revoke",
        }
    }

    pub(super) fn url(self, public_url: &str) -> String {
        format!("{public_url}{}", self.path())
    }
}

impl Console {
    /// The members of the gateway's metadata (RFC 8414) that tell a client how to sign in, if it can.
    pub fn authorization_metadata(&self) -> Option<String> {
        let config = self.config.authorization_server.as_ref()?;
        let public_url = &self.context.public_url;
        let algorithms: Vec<_> = jwk::accepted().collect();
        let mut members = ObjectWriter::default();
        members
            .text(
                "authorization_endpoint",
                &format!("{public_url}{PATH}/authorize"),
            )
            .text("token_endpoint", &OAuthEndpoint::Token.url(public_url))
            .text(
                "registration_endpoint",
                &OAuthEndpoint::Registration.url(public_url),
            )
            .text(
                "revocation_endpoint",
                &OAuthEndpoint::Revocation.url(public_url),
            )
            .texts("response_types_supported", &["code"])
            .texts("response_modes_supported", &["query"])
            .texts(
                "grant_types_supported",
                &["authorization_code", "refresh_token", JWT_BEARER_GRANT],
            )
            .texts("authorization_grant_profiles_supported", &[ID_JAG_PROFILE])
            .texts("code_challenge_methods_supported", &["S256"])
            .texts(
                "token_endpoint_auth_methods_supported",
                &["none", "private_key_jwt"],
            )
            .texts(
                "token_endpoint_auth_signing_alg_values_supported",
                &algorithms,
            )
            .texts("revocation_endpoint_auth_methods_supported", &["none"])
            .flag("authorization_response_iss_parameter_supported", true)
            // A client that sees this uses its document, and would not fall back to registering.
            .flag(
                "client_id_metadata_document_supported",
                !config.client_hosts.is_empty(),
            );
        Some(members.members().to_owned())
    }
}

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
    let stopping = |_| Err(ConsoleError::unavailable("is stopping").into());
    let mut response = handling
        .await
        .unwrap_or_else(stopping)
        .unwrap_or_else(error_response);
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
                .revoke(Parameters::parse(&body)?.need("token")?, address_of(head))
                .await?;
            Ok(json_response(StatusCode::OK, "{}"))
        }
    }
}

fn error_response(error: OAuthError) -> Response<Body> {
    let body = json!({ "error": error.code, "error_description": error.description });
    let mut response = json_response(error.status, body.to_string());
    if error.code == "temporarily_unavailable" {
        response
            .headers_mut()
            .insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}

impl AuthorizationServer<'_> {
    async fn token(&self, request: &TokenRequest<'_>) -> Result<String, OAuthError> {
        match request.parameters.need("grant_type")? {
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

    /// Whoever holds a token may end its grant. An unknown token is no error (RFC 7009).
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
