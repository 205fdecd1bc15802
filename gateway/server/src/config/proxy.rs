//! The `proxy` key, wherever it stands.

use mcp_pep_auth::outgoing::{Proxy, ProxySetting};
use mcp_pep_policy::yaml::{Fields, Node, Problem};

/// Returns the section's own setting, or else `inherited`.
pub(super) fn read(
    fields: &Fields<'_, '_>,
    inherited: &ProxySetting,
) -> Result<ProxySetting, Problem> {
    let own = fields.read("proxy", setting).map_err(Problem::concealed)?;
    Ok(own.unwrap_or_else(|| inherited.clone()))
}

fn setting(node: &Node<'_>) -> Result<ProxySetting, Problem> {
    let text = node.text()?;
    if text == "none" {
        return Ok(ProxySetting::Direct);
    }
    // Without this check, `false` or `direct` would be taken for a proxy's name.
    if !text.contains("://") {
        return Err(node.problem("expected `none`, or a URL that starts with http:// or https://"));
    }
    Proxy::parse(text)
        .map(ProxySetting::Through)
        .map_err(|error| node.problem(error.to_string()))
}
