//! The `cnf` claim (RFC 7800), which binds a token to a key or to a client certificate.

use mcp_pep_wire::json::Value;

/// What a token's `cnf` claim requires its sender to possess.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Binding {
    /// The thumbprint of a DPoP key, from `jkt`.
    pub(super) key: Option<String>,
    /// The thumbprint of a client certificate, from `x5t#S256`.
    pub(super) certificate: Option<String>,
}

impl Binding {
    /// Parses a `cnf` claim. Returns `None` for a kind of binding that cannot be checked here.
    /// Other members beside a known one, such as Keycloak's `kc-jkt-type`, are ignored (RFC 7800,
    /// 3.1).
    pub(super) fn read(claim: Option<Value<'_>>) -> Option<Self> {
        let Some(claim) = claim else {
            return Some(Self::default());
        };
        let binding = Self {
            key: claim.get("jkt").map(thumbprint_text),
            certificate: claim.get("x5t#S256").map(thumbprint_text),
        };
        if binding.is_empty() {
            None
        } else {
            Some(binding)
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.key.is_none() && self.certificate.is_none()
    }

    pub(super) fn has_key(&self) -> bool {
        self.key.is_some()
    }
}

/// The text of a thumbprint. A value that is not a string is taken as JSON, so the token stays
/// bound, to something that no sender has.
fn thumbprint_text(value: Value<'_>) -> String {
    value.text().unwrap_or(value.raw().into()).into_owned()
}
