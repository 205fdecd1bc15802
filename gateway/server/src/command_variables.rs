//! The environment variables in which an operator gives a command its credentials.

/// The operator's own token: one for the console, or a caller's for a server that exchanges it.
pub fn operator_token() -> Option<String> {
    variable("MCP_PEP_TOKEN")
}

/// The user whose stored credential is to be sent to a server that takes each user's own.
pub(crate) fn upstream_user() -> Option<String> {
    variable("MCP_PEP_UPSTREAM_USER")
}

/// The token or key that the operator has given for one server that takes each user's own.
pub fn upstream_token() -> Option<String> {
    variable("MCP_PEP_UPSTREAM_TOKEN")
}

/// Reads an environment variable, trimmed, unless it is empty. CI systems set a missing secret to
/// the empty string, and a secret that was read from a file ends in a newline.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?.trim().to_owned();
    (!value.is_empty()).then_some(value)
}
