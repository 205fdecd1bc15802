//! The few edits to a server's messages: ids, list entries, cache hints, task ids and round tickets.
//!
//! They go by a message's shape and not by the request, because a server may deliver an answer on
//! another stream than the one that asked for it.

mod obligations;
mod result;
mod skills;
mod versions;
mod withheld;

use jiff::Timestamp;
use mcp_pep_policy::Context;
use mcp_pep_state::store::Step;
use mcp_pep_wire::RELATED_TASK;
use mcp_pep_wire::json::{Kind, Splices, Value, quoted};
use mcp_pep_wire::skim::ResponseKind;
use mcp_pep_wire::watched::ParamsKey;

use super::ResponseFilter;
use crate::ids::Routing;
use crate::refusal::Refusal;

pub(super) use skills::has_skills;

pub(super) struct Editor<'a> {
    filter: &'a ResponseFilter,
    context: Context<'a>,
    /// The steps that tell the store whose the new handles and tasks are.
    pub(super) claims: Vec<Step>,
    pub(super) has_refused: bool,
}

impl<'a> Editor<'a> {
    pub(super) fn new(filter: &'a ResponseFilter) -> Self {
        Self {
            filter,
            context: filter
                .context
                .policy_context(&filter.caller.identity, Timestamp::now()),
            claims: Vec::new(),
            has_refused: false,
        }
    }

    /// Returns whether the caller may see the message.
    pub(super) fn edit_message(&mut self, message: Value<'_>, splices: &mut Splices) -> bool {
        let id = message.get("id");
        let result = message.get("result");
        let is_answer = result.is_some() || message.get("error").is_some();
        let mut restored_id = None;
        if is_answer && !self.filter.answers.is_unchanged() {
            let spelled = id.map(Value::raw).unwrap_or_default();
            match (self.filter.route(spelled.as_bytes()), id) {
                (Routing::Drop, _) => return false,
                (Routing::Restore(restored), Some(id)) => {
                    splices.replace(id, restored.to_string());
                    restored_id = Some(restored);
                }
                _ => {}
            }
        }
        if let Some(refusal) = self.refusal_of(message) {
            let mut request = self.filter.request.clone();
            request.id = restored_id.or(request.id);
            splices.replace(message, refusal.to_message(&request));
            self.has_refused = true;
            return true;
        }
        if let Some(result) = result {
            self.edit_result(result, splices);
            self.filter_versions(result, splices);
            self.apply_obligations(message, result, splices);
            // A client could take a message that also has a method for a request.
            return !self.asks_for_withheld(message);
        }
        if self.asks_for_withheld(message) {
            if let Some(id) = id {
                self.decline(id.raw().to_owned());
            }
            return false;
        }
        match message.get("params") {
            Some(params) => self.edit_params(message, params, splices),
            None => message.kind() == Kind::Object,
        }
    }

    /// Returns the refusal that must stand in the place of an answer, if one must.
    fn refusal_of(&self, message: Value<'_>) -> Option<Refusal> {
        if self.answer_asks_for_withheld(message) {
            return Some(withheld::refusal());
        }
        let result = message.get("result")?;
        self.check_version(result)
            .and_then(|()| self.check_skill(result))
            .err()
    }

    /// Edits a notification or a request of the server's, and returns whether the caller may see it.
    fn edit_params(
        &mut self,
        message: Value<'_>,
        params: Value<'_>,
        splices: &mut Splices,
    ) -> bool {
        if self.has_withheld_input_request(params.get(ParamsKey::InputRequests.name())) {
            return false;
        }
        let is_own = self.filter.owns_tasks;
        self.seal_task(
            params.at(&["_meta", RELATED_TASK, "taskId"]),
            is_own,
            splices,
        );
        match message.get("method").and_then(Value::text).as_deref() {
            Some("notifications/resources/updated") => {
                let uri = params.get(ParamsKey::Uri.name()).and_then(Value::text);
                uri.is_some_and(|uri| {
                    self.filter
                        .context
                        .policy()
                        .lists_resource(&self.context, &uri)
                })
            }
            Some("notifications/tasks" | "notifications/tasks/status") => {
                self.seal_task(params.get(ParamsKey::TaskId.name()), is_own, splices)
            }
            Some("notifications/subscriptions/acknowledged") => {
                if let Some(ids) = params.at(&[ParamsKey::Notifications.name(), "taskIds"]) {
                    splices.retain(ids, |splices, id| self.seal_task(Some(id), false, splices));
                }
                true
            }
            _ => true,
        }
    }

    /// Seals the id if the task is this caller's, and returns whether it is. With `is_own`, the
    /// task becomes the caller's.
    fn seal_task(&mut self, id: Option<Value<'_>>, is_own: bool, splices: &mut Splices) -> bool {
        let Some(id) = id else { return false };
        let Some(text) = id.text() else { return false };
        let owner = self.filter.caller.owner();
        let tasks = &self.filter.context.proxy.tasks;
        if is_own {
            self.claims.extend(tasks.claim(owner, &text));
        } else if !tasks.is_owner(owner, &text) {
            return false;
        }
        let Some(sealed) = self.filter.seal_task_id(&text) else {
            return false;
        };
        splices.replace(id, quoted(&sealed));
        true
    }
}

pub(super) fn response_kind(message: Value<'_>) -> Option<ResponseKind> {
    match message.get("result") {
        Some(result)
            if result
                .get("isError")
                .is_some_and(|flag| flag.raw() == "true") =>
        {
            Some(ResponseKind::ToolError)
        }
        Some(_) => Some(ResponseKind::Result),
        None => Some(ResponseKind::Error(
            message
                .at(&["error", "code"])?
                .raw()
                .parse()
                .unwrap_or_default(),
        )),
    }
}
