//! The authorization server's metadata (RFC 8414), and the endpoints that it names.

use mcp_pep_auth::jwk;
use mcp_pep_wire::json::ObjectWriter;

use crate::instance::Console;
use crate::settings::PATH;

pub(super) const JWT_BEARER_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const ID_JAG_PROFILE: &str = "urn:ietf:params:oauth:grant-profile:id-jag";

/// An endpoint that clients call themselves. It is outside `/console`, which an ingress may keep from
/// the internet.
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
