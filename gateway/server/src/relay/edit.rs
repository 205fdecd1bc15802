//! The few edits to a server's messages: ids, list entries, cache hints, task ids and round tickets.
//!
//! They go by a message's shape and not by the request, because a server may deliver an answer on
//! another stream than the one that asked for it.

use std::cell::{Cell, RefCell};

use mcp_pep_policy::pins::Section;
use mcp_pep_policy::{Context, Denial, Target};
use mcp_pep_wire::answer::{lookalike, lookalike_in};
use mcp_pep_wire::case::resembles;
use mcp_pep_wire::json::{Depth, Kind, Splices, Value, quoted};
use mcp_pep_wire::skim::{ResponseKind, Skimmer};
use mcp_pep_wire::{Method, RELATED_TASK};

use super::request_id::{Routing, find_upstream_id};
use super::{ResponseFilter, ownership};
use crate::config::Feature;
use crate::credential::Principal;
use crate::keys::Sealed;
use crate::refusal::{Refusal, RequestInfo};
use crate::request::{ClientSession, Exchange, ResponseObligations};
use crate::store::{Mode, Step};

/// How long a client may keep a filtered answer, so that a reload reaches it.
const MAX_TTL_MS: f64 = 300_000.0;
/// The error with which a 2025-11-25 server sends the user to a URL.
const URL_ELICITATION: f64 = -32042.0;

pub(super) enum Edit {
    Unchanged,
    Changed(Vec<u8>),
    /// The caller must not see the message before the store knows that what is in it is theirs.
    Claimed(Vec<u8>, Vec<Step>),
    /// A refusal stands in the place of the server's answer.
    Refused(Vec<u8>),
    /// Not for this caller.
    Withheld,
    /// It cannot be checked, for this reason.
    Unreadable(String),
}

impl ResponseFilter {
    /// `skimmed` has read the whole message, where it was skimmed as it came.
    pub(super) fn edit(
        &self,
        exchange: &Exchange,
        bytes: &[u8],
        skimmed: Option<&Skimmer>,
    ) -> (Edit, Option<ResponseKind>) {
        if self.inspects {
            return self.inspect(exchange, bytes);
        }
        let mut own = None;
        let skimmer = skimmed.unwrap_or_else(|| {
            let skimmer = own.insert(Skimmer::default());
            skimmer.feed(bytes);
            skimmer
        });
        let summary = skimmer.summary();
        if summary.has_list || summary.has_details {
            return self.inspect(exchange, bytes);
        }
        let offset = skimmer
            .id_offset()
            .filter(|_| summary.response_kind.is_some() && !self.answers.is_unchanged());
        match offset.map_or(Edit::Unchanged, |offset| {
            self.restore_id(exchange, bytes, offset)
        }) {
            Edit::Withheld => (Edit::Withheld, None),
            edit => (edit, summary.response_kind),
        }
    }

    /// Gives an answer that was not parsed its client's id. The id's value starts at `offset`.
    pub(super) fn restore_id(&self, exchange: &Exchange, bytes: &[u8], offset: usize) -> Edit {
        let (before, from_id) = bytes.split_at_checked(offset).unwrap_or_default();
        match self
            .answers
            .route(from_id, &self.identity.owner, &exchange.gateway.open_calls)
        {
            Routing::Pass => Edit::Unchanged,
            Routing::Drop => Edit::Withheld,
            Routing::Restore(id) => {
                let after = find_upstream_id(from_id).and_then(|(_, span)| from_id.get(span.end..));
                Edit::Changed([before, id.as_bytes(), after.unwrap_or_default()].concat())
            }
        }
    }

    /// Parses a message, and makes every edit that it needs.
    pub(super) fn inspect(
        &self,
        exchange: &Exchange,
        bytes: &[u8],
    ) -> (Edit, Option<ResponseKind>) {
        let is_batch = bytes.trim_ascii_start().starts_with(b"[");
        let handles = self
            .response_obligations
            .iter()
            .flat_map(|obligations| &obligations.handles);
        let indexed =
            handles.map(|handle| handle.depth() + 2).fold(4, usize::max) + usize::from(is_batch);
        let document = match exchange
            .route
            .last_tools
            .parse(bytes, Depth::indexed(indexed))
        {
            Ok(document) => document,
            Err(error) => {
                let cause = format!(
                    "a message is not strict JSON, and so cannot be filtered: {}",
                    error.fault
                );
                return (Edit::Unreadable(cause), None);
            }
        };
        let (root, mut splices) = (document.root(), Splices::default());
        if let Some(name) = root.elements().chain([root]).find_map(lookalike) {
            let cause = format!("a message has a key that a client could take for `{name}`");
            return (Edit::Unreadable(cause), None);
        }
        let editor = Editor {
            exchange,
            filter: self,
            context: exchange.context(&self.identity),
            claims: RefCell::default(),
            has_refused: Cell::new(false),
        };
        if is_batch {
            splices.retain(root, |splices, message| editor.message(message, splices));
        } else if !editor.message(root, &mut splices) {
            return (Edit::Withheld, None);
        }
        let response_kind = root.elements().chain([root]).find_map(response_kind);
        let edit = match editor.claims.into_inner() {
            claims if !claims.is_empty() => Edit::Claimed(splices.apply(bytes), claims),
            _ if splices.is_empty() => Edit::Unchanged,
            _ if editor.has_refused.get() => Edit::Refused(splices.apply(bytes)),
            _ => Edit::Changed(splices.apply(bytes)),
        };
        (edit, response_kind)
    }
}

/// The call has run, so its answer passes even if this fails. Its handles then stay unusable.
pub(super) fn store_claims(
    exchange: &Exchange,
    claims: Vec<Step>,
) -> impl Future<Output = ()> + use<> {
    let gateway = exchange.gateway.clone();
    async move { _ = gateway.store.apply(claims, Mode::Commit).await }
}

fn response_kind(message: Value<'_>) -> Option<ResponseKind> {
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

struct Editor<'a> {
    exchange: &'a Exchange,
    filter: &'a ResponseFilter,
    context: Context<'a>,
    claims: RefCell<Vec<Step>>,
    has_refused: Cell<bool>,
}

impl Editor<'_> {
    /// Returns whether the caller may see the message.
    fn message(&self, message: Value<'_>, splices: &mut Splices) -> bool {
        let (filter, asked) = (self.filter, &self.exchange.asked);
        let is_answer = message.get("result").or(message.get("error")).is_some();
        let (id, mut client_id) = (message.get("id"), asked.id.clone());
        if is_answer && !filter.answers.is_unchanged() {
            let spelled = id.map(Value::raw).unwrap_or_default().as_bytes();
            match (
                filter.answers.route(
                    spelled,
                    &filter.identity.owner,
                    &self.exchange.gateway.open_calls,
                ),
                id,
            ) {
                (Routing::Drop, _) => return false,
                (Routing::Restore(restored), Some(id)) => {
                    splices.replace(id, restored.to_string());
                    client_id = Some(restored);
                }
                _ => {}
            }
        }
        if self.answer_asks_for_withheld(message) {
            let denial = Denial::Denied {
                rule: None,
                message: Some("The server asks for a client feature that it is not given.".into()),
            };
            let asked = RequestInfo {
                id: client_id,
                ..asked.clone()
            };
            splices.replace(message, Refusal::Policy(denial).to_message(&asked));
            self.has_refused.set(true);
            return true;
        }
        if let Some(result) = message.get("result") {
            self.result(result, splices);
            self.filter
                .response_obligations
                .iter()
                .for_each(|obligations| {
                    self.apply_obligations(obligations, message, result, splices)
                });
            // A client could take a message that also has a method for a request.
            return !self.asks_for_withheld(message);
        }
        if self.asks_for_withheld(message) {
            message
                .get("id")
                .into_iter()
                .for_each(|id| self.decline(id.raw().to_owned()));
            return false;
        }
        let Some(params) = message.get("params") else {
            return message.kind() == Kind::Object;
        };
        if self.has_withheld_input_request(params) {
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
                let policy = &self.exchange.route.config.policy;
                params
                    .get("uri")
                    .and_then(Value::text)
                    .is_some_and(|uri| policy.lists_resource(&self.context, &uri))
            }
            Some("notifications/tasks" | "notifications/tasks/status") => {
                self.seal_task(params.get("taskId"), is_own, splices)
            }
            Some("notifications/subscriptions/acknowledged") => {
                if let Some(ids) = params.at(&["notifications", "taskIds"]) {
                    splices.retain(ids, |splices, id| self.seal_task(Some(id), false, splices));
                }
                true
            }
            _ => true,
        }
    }

    fn result(&self, result: Value<'_>, splices: &mut Splices) {
        let (policy, context) = (&self.exchange.route.config.policy, &self.context);
        let (pin_verifier, gateway) = (
            self.exchange.route.pin_verifier.as_ref(),
            &self.exchange.gateway,
        );
        // Every entry is compared with its pin, also one that this caller would not be shown.
        let keep =
            |splices: &mut Splices, list, section: Section, is_shown: &dyn Fn(&str) -> bool| {
                let is_pinned = |name: &str, entry: Value<'_>| {
                    pin_verifier.is_none_or(|pins| pins.admits(gateway, section, name, entry.raw()))
                };
                splices.retain(list, |_, entry| {
                    let name = entry.get(section.name_key()).and_then(Value::text);
                    name.is_some_and(|name| is_pinned(&name, entry) && is_shown(&name))
                        && lookalike_in(entry, &[section.name_key()]).is_none()
                });
            };
        // Discovery is the same for every caller.
        let is_private = result.get("supportedVersions").is_none();
        for (key, value) in result.members() {
            match &*key {
                "tools" => keep(splices, value, Section::Tools, &|name| {
                    policy.lists(context, Target::Tool(name))
                }),
                "prompts" => keep(splices, value, Section::Prompts, &|name| {
                    policy.lists(context, Target::Prompt(name))
                }),
                "resources" => splices.retain(value, |_, entry| {
                    let uri = entry.get("uri").and_then(Value::text);
                    uri.is_some_and(|uri| policy.lists_resource(context, &uri))
                        && lookalike_in(entry, &["uri"]).is_none()
                }),
                "instructions"
                    if self.is_handshake(result)
                        && pin_verifier.is_some_and(|pins| {
                            // What cannot be read as text here may still be read by a client.
                            value.kind() != Kind::Null
                                && !pins.admits_instructions(
                                    gateway,
                                    &value.text().unwrap_or(value.raw().into()),
                                )
                        }) =>
                {
                    splices.retain_members(result, |key| key != "instructions");
                }
                "resourceTemplates" => keep(splices, value, Section::Templates, &|template| {
                    policy.lists_template(context, template)
                }),
                "tasks" => splices.retain(value, |splices, task| {
                    lookalike_in(task, &["taskId"]).is_none()
                        && self.seal_task(task.get("taskId"), false, splices)
                }),
                "task" => _ = self.seal_task(value.get("taskId"), true, splices),
                "taskId" => _ = self.seal_task(Some(value), true, splices),
                "_meta" => _ = self.seal_task(value.at(&[RELATED_TASK, "taskId"]), true, splices),
                "cacheScope" if is_private && value.raw() != "\"private\"" => {
                    splices.replace(value, quoted("private"))
                }
                "ttlMs"
                    if is_private && value.raw().parse().is_ok_and(|ttl: f64| ttl > MAX_TTL_MS) =>
                {
                    splices.replace(value, MAX_TTL_MS.to_string());
                }
                _ => {}
            }
        }
    }

    /// A resumed stream does not know its request's method, so the result's shape counts too.
    fn is_handshake(&self, result: Value<'_>) -> bool {
        let is_of_handshake = |key: &str| {
            ["capabilities", "protocolVersion", "supportedVersions"]
                .iter()
                .any(|name| resembles(key, name))
        };
        self.exchange.asked.method.is_some_and(Method::is_handshake)
            || result.members().any(|(key, _)| is_of_handshake(&key))
    }

    fn asks_for_withheld(&self, request: Value<'_>) -> bool {
        let withheld = &self.exchange.route.config.withheld;
        let is_withheld = |method: &str| {
            withheld
                .iter()
                .any(|feature| method.split('/').next() == Some(feature.name()))
        };
        request
            .get("method")
            .and_then(Value::text)
            .is_some_and(|method| is_withheld(&method))
    }

    fn has_withheld_input_request(&self, holder: Value<'_>) -> bool {
        let mut requests = holder
            .get("inputRequests")
            .into_iter()
            .flat_map(Value::members);
        requests.any(|(_, request)| self.asks_for_withheld(request))
    }

    fn answer_asks_for_withheld(&self, message: Value<'_>) -> bool {
        // Clients also take `-32042.0` for that code, and some take `"-32042"`.
        let is_url_elicitation = |code: Value<'_>| {
            code.text().unwrap_or(code.raw().into()).trim().parse() == Ok(URL_ELICITATION)
        };
        message
            .get("result")
            .is_some_and(|result| self.has_withheld_input_request(result))
            || (self
                .exchange
                .route
                .config
                .withheld
                .contains(&Feature::Elicitation)
                && message
                    .at(&["error", "code"])
                    .is_some_and(is_url_elicitation))
    }

    /// Answers in the client's place, so that the server does not wait.
    fn decline(&self, id: String) {
        let (route, identity, session) = (
            self.exchange.route.clone(),
            self.filter.identity.clone(),
            self.filter.session.clone(),
        );
        tokio::spawn(async move {
            let upstream_client = route.upstream_client();
            ClientSession::new(
                &upstream_client,
                Principal::Caller(&identity),
                *session.unwrap_or_default(),
            )
            .decline(identity.owner, &id)
            .await;
        });
    }

    fn apply_obligations(
        &self,
        obligations: &ResponseObligations,
        message: Value<'_>,
        result: Value<'_>,
        splices: &mut Splices,
    ) {
        let (keys, owner) = (
            &self.exchange.route.common.keys,
            &self.filter.identity.owner,
        );
        // A tool's error may echo whatever the caller sent.
        if response_kind(message) == Some(ResponseKind::Result) {
            let found = obligations.handles.iter().filter_map(|handle| {
                Some(ownership::grant(
                    keys,
                    owner,
                    handle,
                    &handle.find_in(result)?,
                ))
            });
            self.claims.borrow_mut().extend(found);
        }
        if result.get("resultType").and_then(Value::text).as_deref() != Some("input_required") {
            return;
        }
        let state = result.get("requestState");
        let own = state
            .filter(|state| state.kind() != Kind::Null)
            .map(Value::raw);
        match (
            obligations
                .round
                .as_ref()
                .and_then(|round| round.ticket(own, keys, owner)),
            state,
        ) {
            (Some(ticket), Some(state)) => splices.replace(state, quoted(&ticket)),
            (Some(ticket), None) => {
                splices.insert(result, format!(r#""requestState":{}"#, quoted(&ticket)))
            }
            (None, _) => {}
        }
    }

    /// Seals the id if the task is this caller's, and returns whether it is.
    fn seal_task(&self, id: Option<Value<'_>>, is_own: bool, splices: &mut Splices) -> bool {
        let (owner, tasks) = (&self.filter.identity.owner, &self.exchange.gateway.tasks);
        let Some((id, text)) = id.zip(id.and_then(Value::text)) else {
            return false;
        };
        if is_own {
            self.claims.borrow_mut().extend(tasks.claim(owner, &text));
        } else if !tasks.is_owner(owner, &text) {
            return false;
        }
        let sealed =
            self.exchange
                .route
                .common
                .keys
                .sealer
                .seal(Sealed::Task, owner, text.as_bytes());
        sealed
            .map(|sealed| splices.replace(id, quoted(&sealed)))
            .is_some()
    }
}
