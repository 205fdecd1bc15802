//! Protected resource metadata (RFC 9728), and the challenges that point to it.

use bytes::Bytes;
use mcp_pep_policy::{Caller, Scope};
use mcp_pep_wire::json::{ObjectWriter, Value};
use url::Url;

use super::RejectionCause;
use crate::jwk;

/// The most scopes of a policy that are advertised. More would not fit in a client's authorization
/// request.
const MAX_SCOPES: usize = 100;
/// The room for a token's own scopes in a challenge. By default nginx takes 4 KiB of headers in a
/// response.
const MAX_HELD_SCOPE_BYTES: usize = 2000;
/// These belong to no resource, so an issuer never puts a prefix before them.
const OPENID_SCOPES: [&str; 5] = ["openid", "profile", "email", "address", "phone"];

/// An endpoint's metadata is at this path followed by the endpoint's own.
pub const RESOURCE_METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// Whether a client could look for metadata at this issuer. Clients fail on any other name, such as
/// `development` or a URN.
pub fn is_authorization_server(issuer: &str) -> bool {
    Url::parse(issuer).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

/// What the metadata says of one endpoint.
pub struct ProtectedResource<'a> {
    pub name: &'a str,
    /// The endpoint's path below `public_url`.
    pub path: &'a str,
    /// Some clients try only the first of these.
    pub issuers: &'a [String],
    /// The scopes that the configuration tells clients to ask for first.
    pub scopes_supported: Option<Vec<String>>,
    /// Every scope that the policy asks for, sorted.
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
    /// The scopes that the policy asks for, sorted. Like `initial_scopes`, they have the prefix.
    policy_scopes: Vec<String>,
    requires_dpop: bool,
}

impl Metadata {
    /// Builds the metadata of `server`. `origin` and `prefix` are the origin and the path of
    /// `public_url`.
    pub fn new(origin: &str, prefix: &str, server: &ProtectedResource<'_>) -> Self {
        let endpoint_path = format!("{prefix}{}", server.path);
        let path = format!("{RESOURCE_METADATA_PATH}{endpoint_path}");
        let resource = format!("{origin}{endpoint_path}");
        Self {
            url: format!("{origin}{path}"),
            document: server.document(&resource).into(),
            scope_prefix: server.scope_prefix.clone(),
            initial_scopes: with_prefix(
                &server.scope_prefix,
                server.scopes_supported.as_deref().unwrap_or_default(),
            ),
            policy_scopes: with_prefix(&server.scope_prefix, &server.policy_scopes),
            requires_dpop: server.requires_dpop,
            path,
            resource,
        }
    }

    /// The scopes that the policy asks for, as it spells them.
    pub fn policy_scopes(&self) -> Vec<String> {
        let scopes = self.policy_scopes.iter();
        scopes
            .filter_map(|scope| scope.strip_prefix(&self.scope_prefix))
            .map(str::to_owned)
            .collect()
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

    /// The `WWW-Authenticate` value that asks the client for a token with the `needed` scopes, and
    /// with those that [`Self::held_scopes`] returned.
    pub fn step_up(&self, needed: &[String], held: &[String], used_dpop: bool) -> String {
        let mut scopes = with_prefix(&self.scope_prefix, needed);
        for scope in held {
            if !scopes.contains(scope) {
                scopes.push(scope.clone());
            }
        }
        let error = r#"error="insufficient_scope""#.to_owned();
        self.header(Some(error), &scopes, used_dpop)
    }

    /// The scopes that a client must ask for again to keep what `caller` has. Where not all fit
    /// in a challenge, those that this server names come first.
    pub fn held_scopes(&self, caller: &Caller) -> Vec<String> {
        let mut scopes = self.as_requested(caller);
        // The specification keeps `offline_access` out of challenges.
        scopes.retain(|scope| scope != "offline_access" && Scope::parse(scope).is_ok());
        scopes.sort_by_cached_key(|scope| {
            self.policy_scopes.binary_search(scope).is_err() && !self.initial_scopes.contains(scope)
        });
        let mut length = 0;
        scopes.retain(|scope| {
            length += scope.len() + 1;
            length <= MAX_HELD_SCOPE_BYTES
        });
        scopes
    }

    /// The caller's scopes as a request to the issuer spells them. Cognito keeps the prefix in its
    /// tokens, beside other resources' scopes. Entra leaves it out.
    fn as_requested(&self, caller: &Caller) -> Vec<String> {
        let prefix = self.scope_prefix.as_str();
        if !prefix.is_empty()
            && let Some(claim) = caller.claims.root().get("scope").and_then(Value::text)
            && claim.split(' ').any(|scope| scope.starts_with(prefix))
        {
            return claim.split(' ').map(str::to_owned).collect();
        }
        let spell = |scope: &String| {
            if OPENID_SCOPES.contains(&scope.as_str()) || scope == "offline_access" {
                scope.clone()
            } else {
                format!("{prefix}{scope}")
            }
        };
        caller.scopes.iter().map(spell).collect()
    }

    fn header(&self, error: Option<String>, scopes: &[String], used_dpop: bool) -> String {
        let mut parameters = Vec::new();
        if let Some(error) = error {
            parameters.push(error);
        }
        if !scopes.is_empty() {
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
            .text("resource_name", self.name);
        let mut issuers = self.issuers.to_vec();
        issuers.retain(|issuer| is_authorization_server(issuer));
        if !issuers.is_empty() {
            document.texts("authorization_servers", &issuers);
        }
        document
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
