//! Keeping a server's handshake within `protocol_versions`.

use mcp_pep_common::text::truncated;
use mcp_pep_wire::Method;
use mcp_pep_wire::json::{Splices, Value};

use super::Editor;
use crate::refusal::Refusal;

impl Editor<'_> {
    /// Returns `protocol_versions`, if it is set and the response is to `handshake`.
    fn allowed_versions(&self, handshake: Method) -> Option<&[&'static str]> {
        let settings = &self.filter.context.backend().settings;
        let allowed = settings.protocol_versions.as_deref()?;
        (self.filter.request.method == Some(handshake)).then_some(allowed)
    }

    /// Fails an `initialize` after which every request would be refused.
    pub(super) fn check_version(&self, result: Value<'_>) -> Result<(), Refusal> {
        if let Some(allowed) = self.allowed_versions(Method::Initialize)
            && let Some(chosen) = result.get("protocolVersion").and_then(Value::text)
            && !allowed.contains(&&*chosen)
        {
            let chosen = truncated(&chosen).into_owned();
            let server = &self.filter.context.backend().settings.name;
            tracing::warn!(
                server,
                chosen,
                "the server chose a revision that `protocol_versions` does not list"
            );
            return Err(Refusal::ServerVersion {
                chosen,
                supported: allowed.to_vec(),
            });
        }
        Ok(())
    }

    /// A client must not choose a revision that the gateway would then refuse.
    pub(super) fn filter_versions(&self, result: Value<'_>, splices: &mut Splices) {
        if let Some(allowed) = self.allowed_versions(Method::Discover)
            && let Some(offered) = result.get("supportedVersions")
        {
            splices.retain(offered, |_, version| {
                version
                    .text()
                    .is_some_and(|version| allowed.contains(&&*version))
            });
        }
    }
}
