//! Which bucket of a limit a call counts against.

use mcp_pep_policy::{Context, Denial, RateLimit, Target};

/// How many of one limit's buckets a caller may use under `per: [tool]`. The caller chooses the
/// tool names, and could otherwise make buckets without end.
pub(super) const MAX_TOOL_BUCKETS: usize = 1000;

pub(super) fn is_per_tool(limit: &RateLimit) -> bool {
    limit.per.names().any(|name| name == "tool")
}

/// Calls `visit` with each part of the bucket's key. Fails if the token lacks a claim in the key.
pub(super) fn visit_key_parts(
    limit: &RateLimit,
    context: &Context<'_>,
    target: Option<Target<'_>>,
    visit: impl FnMut(&str),
) -> Result<(), Denial> {
    let visited = limit.per.key(context, target, visit);
    visited.map_err(|path| Denial::MissingClaim {
        rule: limit.name.clone(),
        claim: path.as_str().to_owned(),
    })
}
