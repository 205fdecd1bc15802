//! The part of an issuer's discovery document that tells a client how to sign in.

use mcp_pep_wire::json::ObjectWriter;
use serde_json::Value;

use super::IssuerConfig;

const REQUIRED_ENDPOINTS: [&str; 2] = ["authorization_endpoint", "token_endpoint"];
const OPTIONAL_ENDPOINTS: [&str; 2] = ["registration_endpoint", "revocation_endpoint"];
const LISTS: [&str; 3] = [
    "grant_types_supported",
    "code_challenge_methods_supported",
    "token_endpoint_auth_methods_supported",
];

/// It never has `issuer` or `jwks_uri`, so no reader comes to trust the issuer's keys through it.
pub struct SignInMetadata(String);

impl SignInMetadata {
    /// Returns `None` for an issuer at which no client can sign in, such as a Kubernetes cluster.
    pub(super) fn read(issuer: &IssuerConfig, document: &Value) -> Option<Self> {
        let mut members = ObjectWriter::default();
        for name in REQUIRED_ENDPOINTS {
            members.text(name, issuer.endpoint(document, name).ok()?.as_str());
        }
        for name in OPTIONAL_ENDPOINTS {
            if let Ok(url) = issuer.endpoint(document, name) {
                members.text(name, url.as_str());
            }
        }
        members.texts("response_types_supported", &["code"]);
        for name in LISTS {
            if let Some(list) = document.get(name).filter(|list| list.is_array()) {
                members.json(name, &list.to_string());
            }
        }
        Some(Self(members.members().to_owned()))
    }

    /// The members of a JSON object, without its braces.
    pub fn members(&self) -> &str {
        &self.0
    }
}
