//! What the gateway's own answer to a request must echo.

use compact_str::CompactString;
use mcp_pep_wire::Method;
use mcp_pep_wire::json::ObjectWriter;

/// What is known of the request that is being answered.
#[derive(Clone, Debug, Default)]
pub(crate) struct RequestInfo {
    pub(crate) call_id: CompactString,
    /// This is spelled as the client sent it.
    pub(crate) id: Option<CompactString>,
    pub(crate) method: Option<Method>,
    pub(crate) stateless: bool,
    pub(crate) used_dpop: bool,
    /// The token's scopes, where a challenge to step up must name them too.
    pub(crate) held_scopes: Vec<String>,
    /// A legacy call that expects a task in return, and so cannot take a tool's result.
    pub(crate) wants_task: bool,
}

impl RequestInfo {
    /// Whether the request is a notification or a reply, which gets no answer.
    pub(crate) fn is_one_way(&self) -> bool {
        self.method.is_some() && self.id.is_none()
    }

    /// A result that the gateway gives in the server's place.
    pub(crate) fn result(&self, mut result: ObjectWriter) -> String {
        if self.stateless {
            result.text("resultType", "complete");
        }
        self.envelope("result", result)
    }

    pub(crate) fn envelope(&self, key: &str, content: ObjectWriter) -> String {
        let mut message = ObjectWriter::default();
        message
            .text("jsonrpc", "2.0")
            .json("id", self.id.as_deref().unwrap_or("null"))
            .object(key, content);
        message.finish()
    }
}
