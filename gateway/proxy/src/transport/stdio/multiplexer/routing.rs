//! Which open call or stream gets a message from a process.

use bytes::Bytes;
use mcp_pep_wire::Method;
use mcp_pep_wire::json::{Splices, Value};
use mcp_pep_wire::translate::SUBSCRIPTION_ID;

use super::{
    MAX_QUEUED_BYTES, MAX_QUEUED_MESSAGES, OWN_TOKEN_PREFIX, Sender, State, upstream_id_in,
};
use crate::transport::stdio::scope::ProcessScope;

impl State {
    pub(super) fn route_response(
        &mut self,
        message: Value<'_>,
        splices: &mut Splices,
    ) -> Option<Sender> {
        let id = message.get("id")?;
        let call = self.calls.remove(&parse_upstream_id(id)?)?;
        splices.replace(id, call.client_id.clone());
        if let Some(subscription) = subscription_id(message) {
            splices.replace(subscription, call.client_id);
        }
        Some(call.sender)
    }

    /// Routes a stateless process's notification or request to the call that it names.
    pub(super) fn route_stateless(
        &self,
        message: Value<'_>,
        scope: ProcessScope,
        splices: &mut Splices,
    ) -> Option<Sender> {
        let subscription = subscription_id(message);
        let request = message.at(&["params", "requestId"]);
        if let Some(id) = subscription.or(request) {
            let call = self.calls.get(&parse_upstream_id(id)?)?;
            if let Some(subscription) = subscription {
                splices.replace(subscription, call.client_id.clone());
            }
            if let Some(request) = request {
                splices.replace(request, call.client_id.clone());
            }
            return Some(call.sender.clone());
        }
        if let Some(token) = message.at(&["params", "progressToken"]) {
            let call = self.calls.get(&parse_upstream_id(token)?)?;
            splices.replace(token, call.progress.as_ref()?.client.clone());
            return Some(call.sender.clone());
        }
        // A message such as a log line names no call. With several calls open it could belong to
        // any of them, and is dropped. In a shared process it could be about another caller's.
        if scope == ProcessScope::Shared {
            return None;
        }
        let mut open_calls = self
            .calls
            .values()
            .filter(|call| call.method != Method::Listen);
        let call = open_calls.next()?;
        if open_calls.next().is_some() {
            return None;
        }
        Some(call.sender.clone())
    }

    fn route_progress(&self, message: Value<'_>, splices: &mut Splices) -> Option<Sender> {
        let token = message.at(&["params", "progressToken"])?;
        let call = self.call_with_token(token.raw())?;
        splices.replace(token, call.progress.as_ref()?.client.clone());
        Some(call.sender.clone())
    }

    /// Progress goes to its call. A changed list is about no caller, so any call may tell of it.
    pub(super) fn route_in_shared_session(
        &self,
        message: Value<'_>,
        splices: &mut Splices,
    ) -> Option<Sender> {
        let method = message.get("method")?.text()?;
        if message.get("id").is_some() {
            return None;
        }
        if !method.ends_with("/list_changed") {
            return self.route_progress(message, splices);
        }
        splices.retain_members(message, |key| key == "jsonrpc" || key == "method");
        let (_, newest) = self.calls.last_key_value()?;
        Some(newest.sender.clone())
    }

    /// Routes a session's notification or request to the call whose progress it reports, else to
    /// the GET stream, else to the newest call. With none of those, it is kept for later.
    pub(super) fn route_in_session(
        &mut self,
        message: Value<'_>,
        bytes: &Bytes,
        scope: ProcessScope,
        splices: &mut Splices,
    ) -> Option<Sender> {
        if let Some(sender) = self.route_progress(message, splices) {
            return Some(sender);
        }
        // No client knows a token of the gateway's own, and its call is over.
        let token = message
            .at(&["params", "progressToken"])
            .and_then(Value::text);
        if token.is_some_and(|token| token.starts_with(OWN_TOKEN_PREFIX)) {
            return None;
        }
        // The stream may be that of another of the caller's clients than the one whose call asks.
        let is_for_newest_call =
            scope == ProcessScope::Caller && message.get("id").is_some() && !self.calls.is_empty();
        if let Some(stream) = &self.stream
            && !stream.is_closed()
            && !is_for_newest_call
        {
            return Some(stream.clone());
        }
        if let Some((_, newest)) = self.calls.last_key_value() {
            return Some(newest.sender.clone());
        }
        self.undelivered.truncate(MAX_QUEUED_MESSAGES - 1);
        let queued_bytes: usize = self.undelivered.iter().map(Bytes::len).sum();
        if queued_bytes < MAX_QUEUED_BYTES {
            self.undelivered.push_back(bytes.clone());
        }
        None
    }
}

fn parse_upstream_id(id: Value<'_>) -> Option<u64> {
    upstream_id_in(id.raw())
}

fn subscription_id(message: Value<'_>) -> Option<Value<'_>> {
    message
        .at(&["params", "_meta", SUBSCRIPTION_ID])
        .or_else(|| message.at(&["result", "_meta", SUBSCRIPTION_ID]))
}
