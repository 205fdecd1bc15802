//! The gateway's discovery document (OpenID Connect Discovery, and RFC 8414).
//!
//! It has two kinds of reader. A server finds in it the keys behind minted tokens. A client finds in
//! it where to sign in: at the gateway, with `sign_in`, and otherwise at the issuer, which only a
//! client of 2025-03-26 looks for here.

use std::collections::BTreeSet;
use std::sync::Arc;

use mcp_pep_auth::issuer::KeySet;
use mcp_pep_auth::token::is_authorization_server;
use mcp_pep_proxy::Endpoint;
use mcp_pep_proxy::settings::CredentialConfig;
use mcp_pep_wire::json::ObjectWriter;

pub(super) const KEY_SET_PATH: &str = "/.well-known/jwks.json";
/// The keys file always has a key for this algorithm.
const DEFAULT_ALGORITHM: &str = "ES256";

#[derive(Clone)]
pub(crate) struct Discovery {
    /// The members that describe the gateway as the issuer of minted tokens.
    own_members: Arc<str>,
    /// The members that describe the gateway's own sign-in, if it has that.
    own_sign_in: Option<Arc<str>>,
    /// The issuer at which clients sign in, if the document is to name one.
    sign_in_issuer: Option<Arc<KeySet>>,
}

impl Discovery {
    pub(super) fn new(
        public_url: &str,
        endpoints: &[&Arc<Endpoint>],
        own_sign_in: Option<String>,
    ) -> Self {
        let mut algorithms = BTreeSet::from([DEFAULT_ALGORITHM]);
        for endpoint in endpoints {
            if let CredentialConfig::Mint { algorithm, .. } = endpoint.backend.settings.credential {
                algorithms.insert(algorithm);
            }
        }
        let mut members = ObjectWriter::default();
        members
            .text("issuer", public_url)
            .text("jwks_uri", &format!("{public_url}{KEY_SET_PATH}"))
            .texts("subject_types_supported", &["public"])
            // The gateway signs no ID tokens, but verifiers take their algorithms from here.
            .texts(
                "id_token_signing_alg_values_supported",
                &Vec::from_iter(algorithms),
            );
        Self {
            own_members: members.members().into(),
            own_sign_in: own_sign_in.map(Arc::from),
            sign_in_issuer: None,
        }
    }

    /// The same document, which also leads to the endpoints' issuer if they have only one.
    pub(super) fn with_sign_in(
        &self,
        endpoints: &[&Arc<Endpoint>],
        issuers: &[Arc<KeySet>],
    ) -> Self {
        let is_trusted = |name: &String| {
            let mut endpoints = endpoints.iter();
            endpoints.any(|endpoint| endpoint.settings.issuers.contains(name))
        };
        let mut candidates = issuers.iter().filter(|issuer| {
            is_authorization_server(&issuer.config.name) && is_trusted(&issuer.config.name)
        });
        let sign_in_issuer = match (candidates.next(), candidates.next()) {
            (Some(only), None) => Some(only.clone()),
            _ => None,
        };
        Self {
            sign_in_issuer,
            ..self.clone()
        }
    }

    pub(crate) fn document(&self) -> String {
        let mut document = ObjectWriter::default();
        document.extend(&self.own_members);
        if let Some(own_sign_in) = &self.own_sign_in {
            document.extend(own_sign_in);
            return document.finish();
        }
        let issuer = self.sign_in_issuer.as_ref();
        match issuer.and_then(|issuer| issuer.sign_in_metadata()) {
            Some(sign_in) => document.extend(sign_in.members()),
            // Both specifications require this member. Kubernetes, which also only signs tokens,
            // gives it this value.
            None => document.texts("response_types_supported", &["id_token"]),
        };
        document.finish()
    }
}
