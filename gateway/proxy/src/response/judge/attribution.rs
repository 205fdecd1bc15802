//! Telling which call a message belongs to.

use mcp_pep_state::error::StoreError;
use mcp_pep_wire::json::Value;

use super::message::{Judge, is_answer};
use crate::cause::Cause;

impl Judge {
    /// Returns `None` for the answer to a request that this response does not belong to.
    pub(super) async fn cause_of(&self, message: Value<'_>) -> Result<Option<Cause>, StoreError> {
        let context = &self.context;
        let owner = self.caller.owner();
        if is_answer(message) {
            let id = message.get("id").map(Value::raw).unwrap_or_default();
            return Ok(self.expected.cause_of(
                id.as_bytes(),
                &self.cause,
                owner,
                &context.proxy.open_calls,
            ));
        }
        // A task may report on any of its caller's streams.
        if let Some(task) = message.at(&["params", "taskId"]).and_then(Value::text) {
            let cause = Cause::of_task(
                context.store(),
                context.keys(),
                context.policy(),
                owner,
                &task,
            );
            return cause.await.map(Some);
        }
        // A stdio session has one stream, from which only progress can be traced to its call.
        let is_shared_stream =
            context.backend().upstream.url().is_none() && !self.request.stateless;
        if is_shared_stream && message.at(&["params", "progressToken"]).is_none() {
            return Ok(Some(Cause::Other));
        }
        Ok(Some(self.cause.clone()))
    }
}
