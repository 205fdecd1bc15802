//! Protected resource metadata (RFC 9728), and the challenges that point to it.

use bytes::Bytes;
use mcp_pep_wire::json::ObjectWriter;

use super::Cause;
use crate::jwk;

/// Past this many, the policy's scopes would not fit in a client's authorization request.
const MAX_SCOPES: usize = 100;

/// What the metadata says of one endpoint.
pub struct ProtectedResource<'a> {
    pub name: &'a str,
    /// The endpoint's path below `public_url`.
    pub path: &'a str,
    pub issuers: &'a [String],
    /// The scopes that the configuration tells clients to ask for first.
    pub scopes_supported: Option<Vec<String>>,
    /// Every scope that the policy asks for.
    pub policy_scopes: Vec<&'a str>,
    pub scope_prefix: String,
    pub requires_dpop: bool,
}

pub struct Metadata {
    pub path: String,
    pub document: Bytes,
    /// The server's URL, as clients call it.
    pub resource: String,
    url: String,
    scope_prefix: String,
    initial_scopes: Vec<String>,
    requires_dpop: bool,
}

impl Metadata {
    /// `prefix` is the path of `public_url`.
    pub fn new(origin: &str, prefix: &str, server: &ProtectedResource<'_>) -> Self {
        let (path, resource) = (
            format!(
                "/.well-known/oauth-protected-resource{prefix}{}",
                server.path
            ),
            format!("{origin}{prefix}{}", server.path),
        );
        let scopes = match &server.scopes_supported {
            Some(stated) => stated.iter().map(String::as_str).collect(),
            None => Some(server.policy_scopes.clone())
                .filter(|all| all.len() <= MAX_SCOPES)
                .unwrap_or_default(),
        };
        let mut document = ObjectWriter::default();
        document
            .text("resource", &resource)
            .text("resource_name", server.name)
            .texts("authorization_servers", server.issuers);
        document
            .texts("bearer_methods_supported", &["header"])
            .texts(
                "dpop_signing_alg_values_supported",
                &jwk::accepted().collect::<Vec<_>>(),
            );
        if !scopes.is_empty() {
            document.texts(
                "scopes_supported",
                &scopes
                    .iter()
                    .map(|scope| format!("{}{scope}", server.scope_prefix))
                    .collect::<Vec<_>>(),
            );
        }
        if server.requires_dpop {
            document.flag("dpop_bound_access_tokens_required", true);
        }
        Self {
            url: format!("{origin}{path}"),
            document: document.finish().into(),
            scope_prefix: server.scope_prefix.clone(),
            initial_scopes: server.scopes_supported.clone().unwrap_or_default(),
            requires_dpop: server.requires_dpop,
            path,
            resource,
        }
    }

    pub fn challenge(&self, cause: Cause, used_dpop: bool) -> String {
        let error = if cause == Cause::BadProof {
            "invalid_dpop_proof"
        } else {
            "invalid_token"
        };
        let error = (cause != Cause::NoToken).then(|| {
            format!(
                r#"error="{error}", error_description="{}""#,
                cause.wording().1
            )
        });
        self.header(error, &self.initial_scopes, used_dpop)
    }

    pub fn step_up(&self, scopes: &[String], used_dpop: bool) -> String {
        self.header(
            Some(r#"error="insufficient_scope""#.into()),
            scopes,
            used_dpop,
        )
    }

    fn header(&self, error: Option<String>, scopes: &[String], used_dpop: bool) -> String {
        let scopes: Vec<_> = scopes
            .iter()
            .map(|scope| format!("{}{scope}", self.scope_prefix))
            .collect();
        let scope = (!scopes.is_empty()).then(|| format!(r#"scope="{}""#, scopes.join(" ")));
        let algorithms = (used_dpop || self.requires_dpop).then(|| {
            format!(
                r#"algs="{}""#,
                jwk::accepted().collect::<Vec<_>>().join(" ")
            )
        });
        let scheme = if algorithms.is_some() {
            "DPoP"
        } else {
            "Bearer"
        };
        let parts: Vec<_> = [
            error,
            scope,
            Some(format!(r#"resource_metadata="{}""#, self.url)),
            algorithms,
        ]
        .into_iter()
        .flatten()
        .collect();
        format!("{scheme} {}", parts.join(", "))
    }
}
