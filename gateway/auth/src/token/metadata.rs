//! Protected resource metadata (RFC 9728), and the challenges that point to it.

use bytes::Bytes;
use mcp_pep_wire::json::ObjectWriter;

use super::RejectionCause;
use crate::jwk;

/// The most scopes of a policy that are advertised. More would not fit in a client's authorization
/// request.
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

/// One endpoint's metadata document, and what its `WWW-Authenticate` challenges need.
pub struct Metadata {
    /// The path at which the document is served.
    pub path: String,
    pub document: Bytes,
    /// The server's URL, as clients call it.
    pub resource: String,
    /// The document's URL.
    url: String,
    scope_prefix: String,
    /// The scopes that a challenge tells clients to ask for first.
    initial_scopes: Vec<String>,
    requires_dpop: bool,
}

impl Metadata {
    /// Builds the metadata of `server`. `origin` and `prefix` are the origin and the path of
    /// `public_url`.
    pub fn new(origin: &str, prefix: &str, server: &ProtectedResource<'_>) -> Self {
        let endpoint_path = format!("{prefix}{}", server.path);
        let path = format!("/.well-known/oauth-protected-resource{endpoint_path}");
        let resource = format!("{origin}{endpoint_path}");
        Self {
            url: format!("{origin}{path}"),
            document: server.document(&resource).into(),
            scope_prefix: server.scope_prefix.clone(),
            initial_scopes: server.scopes_supported.clone().unwrap_or_default(),
            requires_dpop: server.requires_dpop,
            path,
            resource,
        }
    }

    /// The `WWW-Authenticate` value for a request whose token was missing or rejected.
    pub fn challenge(&self, cause: RejectionCause, used_dpop: bool) -> String {
        let code = match cause {
            // A request with no token gets no error code (RFC 6750, 3.1).
            RejectionCause::NoToken => return self.header(None, &self.initial_scopes, used_dpop),
            RejectionCause::BadProof => "invalid_dpop_proof",
            _ => "invalid_token",
        };
        let (_, description) = cause.code_and_message();
        let error = format!(r#"error="{code}", error_description="{description}""#);
        self.header(Some(error), &self.initial_scopes, used_dpop)
    }

    /// The `WWW-Authenticate` value that asks the client for a token with `scopes`.
    pub fn step_up(&self, scopes: &[String], used_dpop: bool) -> String {
        let error = r#"error="insufficient_scope""#.to_owned();
        self.header(Some(error), scopes, used_dpop)
    }

    fn header(&self, error: Option<String>, scopes: &[String], used_dpop: bool) -> String {
        let mut parameters = Vec::new();
        if let Some(error) = error {
            parameters.push(error);
        }
        if !scopes.is_empty() {
            let scopes = with_prefix(&self.scope_prefix, scopes);
            parameters.push(format!(r#"scope="{}""#, scopes.join(" ")));
        }
        parameters.push(format!(r#"resource_metadata="{}""#, self.url));

        let is_dpop = used_dpop || self.requires_dpop;
        if is_dpop {
            let algorithms: Vec<_> = jwk::accepted().collect();
            parameters.push(format!(r#"algs="{}""#, algorithms.join(" ")));
        }
        let scheme = if is_dpop { "DPoP" } else { "Bearer" };
        format!("{scheme} {}", parameters.join(", "))
    }
}

impl ProtectedResource<'_> {
    /// Writes the metadata document. `resource` is the endpoint's URL.
    fn document(&self, resource: &str) -> String {
        let algorithms: Vec<_> = jwk::accepted().collect();
        let scopes = self.advertised_scopes();
        let mut document = ObjectWriter::default();
        document
            .text("resource", resource)
            .text("resource_name", self.name)
            .texts("authorization_servers", self.issuers)
            .texts("bearer_methods_supported", &["header"])
            .texts("dpop_signing_alg_values_supported", &algorithms);
        if !scopes.is_empty() {
            document.texts("scopes_supported", &scopes);
        }
        if self.requires_dpop {
            document.flag("dpop_bound_access_tokens_required", true);
        }
        document.finish()
    }

    /// The configured scopes, or else the policy's unless there are too many.
    fn advertised_scopes(&self) -> Vec<String> {
        if let Some(configured) = &self.scopes_supported {
            with_prefix(&self.scope_prefix, configured)
        } else if self.policy_scopes.len() <= MAX_SCOPES {
            with_prefix(&self.scope_prefix, &self.policy_scopes)
        } else {
            Vec::new()
        }
    }
}

fn with_prefix(prefix: &str, scopes: &[impl AsRef<str>]) -> Vec<String> {
    scopes
        .iter()
        .map(|scope| format!("{prefix}{}", scope.as_ref()))
        .collect()
}
