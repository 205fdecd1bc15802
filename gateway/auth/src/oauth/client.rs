//! OAuth client authentication, for every request that the gateway makes to a token or
//! introspection endpoint.

use jiff::Timestamp;
use mcp_pep_common::id::unique_id;
use reqwest::{Client, StatusCode};
use url::Url;

use super::HttpClient;
use crate::keys::Signer;

const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const ASSERTION_LIFETIME_SECONDS: i64 = 60;

/// The gateway's registration at one authorization server.
pub struct OAuthClient {
    pub id: String,
    pub authentication: ClientAuthentication,
}

/// How a client proves who it is.
pub enum ClientAuthentication {
    /// A public client only states its id.
    None,
    /// `client_secret_basic`, with the secret.
    Basic(String),
    /// `client_secret_post`, with the secret.
    Form(String),
    /// `private_key_jwt` (RFC 7523), as SMART Backend Services uses it.
    Assertion {
        signer: Box<Signer>,
        /// The authorization server's issuer identifier, if that is to be the assertion's `aud`.
        /// With `None`, the `aud` is the endpoint's URL.
        audience: Option<String>,
    },
}

impl OAuthClient {
    /// A client that has a secret, or else a public one.
    pub fn with_secret(id: &str, secret: Option<&str>, sends_secret_in_form: bool) -> Self {
        let authentication = match secret {
            None => ClientAuthentication::None,
            Some(secret) if sends_secret_in_form => ClientAuthentication::Form(secret.to_owned()),
            Some(secret) => ClientAuthentication::Basic(secret.to_owned()),
        };
        Self {
            id: id.to_owned(),
            authentication,
        }
    }

    /// Posts a form as this client, and returns the status and the body of the response.
    pub async fn post(
        &self,
        http: &HttpClient,
        url: &Url,
        form: Vec<(&str, &str)>,
    ) -> Result<(StatusCode, Vec<u8>), String> {
        let assertion;
        let mut form = form;
        match &self.authentication {
            ClientAuthentication::None => form.push(("client_id", &self.id)),
            ClientAuthentication::Basic(_) => {}
            ClientAuthentication::Form(secret) => {
                form.push(("client_id", &self.id));
                form.push(("client_secret", secret));
            }
            ClientAuthentication::Assertion { signer, audience } => {
                assertion = self.assertion(signer, audience.as_deref(), url)?;
                form.push(("client_id", &self.id));
                form.push(("client_assertion_type", ASSERTION_TYPE));
                form.push(("client_assertion", &assertion));
            }
        }
        let build_request = |client: &Client| {
            let mut request = client
                .post(url.clone())
                .header("accept", "application/json")
                .form(&form);
            if let ClientAuthentication::Basic(secret) = &self.authentication {
                request = request.basic_auth(form_encoded(&self.id), Some(form_encoded(secret)));
            }
            request
        };
        http.send(build_request).await
    }

    /// Signs a client assertion for one request to `endpoint`.
    fn assertion(
        &self,
        signer: &Signer,
        audience: Option<&str>,
        endpoint: &Url,
    ) -> Result<String, &'static str> {
        // The revision of RFC 7523 that makes the issuer the audience also gives the assertion a
        // type of its own. SMART and Entra, which want the endpoint, also want the type `JWT`.
        let (audience, token_type) = match audience {
            Some(issuer) if issuer != endpoint.as_str() => (issuer, "client-authentication+jwt"),
            _ => (endpoint.as_str(), "JWT"),
        };
        let now = Timestamp::now().as_second();
        let claims = serde_json::json!({
            "iss": self.id,
            "sub": self.id,
            "aud": audience,
            "jti": *unique_id(),
            "iat": now,
            "exp": now + ASSERTION_LIFETIME_SECONDS,
        });
        signer
            .sign(token_type, &claims.to_string())
            .ok_or("the assertion cannot be signed")
    }
}

/// Form-encodes an id or a secret, as RFC 6749, section 2.3.1, requires for Basic authentication.
fn form_encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
