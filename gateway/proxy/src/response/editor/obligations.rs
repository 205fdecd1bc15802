//! What a call's obligations ask of its result.

use std::sync::Arc;

use mcp_pep_policy::Handle;
use mcp_pep_state::approval::Round;
use mcp_pep_state::ownership::grant_handle;
use mcp_pep_wire::json::{Kind, Splices, Value, quoted};
use mcp_pep_wire::skim::ResponseKind;
use mcp_pep_wire::watched::ResultKey;

use super::{Editor, response_kind};

impl Editor<'_> {
    pub(super) fn apply_obligations(
        &mut self,
        message: Value<'_>,
        result: Value<'_>,
        splices: &mut Splices,
    ) {
        let Some(obligations) = &self.filter.obligations else {
            return;
        };
        // A tool's error may echo whatever the caller sent.
        if response_kind(message) == Some(ResponseKind::Result) {
            self.claim_handles(&obligations.handles, result);
        }
        if let Some(round) = &obligations.round {
            self.issue_ticket(round, result, splices);
        }
    }

    fn claim_handles(&mut self, handles: &[Arc<Handle>], result: Value<'_>) {
        let keys = self.filter.context.keys();
        for handle in handles {
            if let Some(value) = handle.find_in(result) {
                self.claims.push(grant_handle(
                    keys,
                    self.filter.caller.owner(),
                    handle,
                    &value,
                ));
            }
        }
    }

    /// Where the server asks for more input, its `requestState` is wrapped in a ticket.
    fn issue_ticket(&self, round: &Round, result: Value<'_>, splices: &mut Splices) {
        let result_type = result
            .get(ResultKey::ResultType.name())
            .and_then(Value::text);
        if result_type.as_deref() != Some("input_required") {
            return;
        }
        let key = ResultKey::RequestState.name();
        let state = result.get(key);
        let servers_state = state
            .filter(|state| state.kind() != Kind::Null)
            .map(Value::raw);
        let Some(ticket) = round.ticket(
            servers_state,
            self.filter.context.keys(),
            self.filter.caller.owner(),
        ) else {
            return;
        };
        match state {
            Some(state) => splices.replace(state, quoted(&ticket)),
            None => splices.insert(result, format!(r#""{key}":{}"#, quoted(&ticket))),
        }
    }
}
