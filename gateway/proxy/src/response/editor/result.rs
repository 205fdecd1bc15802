//! The edits to a result: its lists, its instructions, its tasks and its cache hints.

use mcp_pep_policy::Target;
use mcp_pep_policy::pins::Section;
use mcp_pep_wire::answer::lookalike_in;
use mcp_pep_wire::case::resembles;
use mcp_pep_wire::json::{Kind, Splices, Value, quoted};
use mcp_pep_wire::watched::ResultKey;
use mcp_pep_wire::{Method, RELATED_TASK};

use super::Editor;
use crate::response::list_changes;

/// A client may keep a filtered answer for this long at most, so that a reload reaches it.
const MAX_TTL_MS: f64 = 300_000.0;

impl Editor<'_> {
    pub(super) fn edit_result(&mut self, result: Value<'_>, splices: &mut Splices) {
        let policy = self.filter.context.policy();
        let context = self.context;
        // Discovery is the same for every caller.
        let is_private = result.get("supportedVersions").is_none();
        if self.filter.request.method.is_some_and(Method::is_handshake) {
            list_changes::advertise(result, &self.filter.context.backend().lists, splices);
        }
        for (key, value) in result.members() {
            let Some(key) = ResultKey::parse(&key) else {
                continue;
            };
            match key {
                ResultKey::Tools => {
                    self.filter_definitions(value, Section::Tools, splices, &|name| {
                        policy.lists(&context, Target::Tool(name))
                    })
                }
                ResultKey::Prompts => {
                    self.filter_definitions(value, Section::Prompts, splices, &|name| {
                        policy.lists(&context, Target::Prompt(name))
                    })
                }
                ResultKey::ResourceTemplates => {
                    self.filter_definitions(value, Section::Templates, splices, &|template| {
                        policy.lists_template(&context, template)
                    })
                }
                ResultKey::Resources => self.filter_resources(value, splices),
                ResultKey::Skills => self.filter_skills(value, splices),
                ResultKey::Skill => self.filter_skill_files(value, splices),
                ResultKey::Tasks => splices.retain(value, |splices, task| {
                    lookalike_in(task, &["taskId"]).is_none()
                        && self.seal_task(task.get("taskId"), false, splices)
                }),
                ResultKey::Task => {
                    self.claim_task(value.get("taskId"), splices);
                }
                ResultKey::TaskId => {
                    self.claim_task(Some(value), splices);
                }
                ResultKey::Meta => {
                    self.seal_task(value.at(&[RELATED_TASK, "taskId"]), true, splices);
                }
                ResultKey::Instructions => {
                    if self.are_instructions_unpinned(result, value) {
                        splices.retain_members(result, |other| other != key.name());
                    }
                }
                ResultKey::CacheScope => {
                    if is_private && value.raw() != "\"private\"" {
                        splices.replace(value, quoted("private"));
                    }
                }
                ResultKey::TtlMs => {
                    if is_private
                        && value
                            .raw()
                            .parse()
                            .is_ok_and(|ttl: f64| ttl > MAX_TTL_MS || ttl.is_nan())
                    {
                        splices.replace(value, MAX_TTL_MS.to_string());
                    }
                }
                // The modules for obligations and for withheld features read these.
                ResultKey::RequestState | ResultKey::InputRequests | ResultKey::ResultType => {}
            }
        }
    }

    pub(super) fn filter_resources(&self, list: Value<'_>, splices: &mut Splices) {
        let policy = self.filter.context.policy();
        splices.retain(list, |_, entry| {
            let Some(uri) = entry.get("uri").and_then(Value::text) else {
                return false;
            };
            policy.lists_resource(&self.context, &uri) && lookalike_in(entry, &["uri"]).is_none()
        });
    }

    /// Every entry is compared with its pin, also one that this caller would not be shown.
    fn filter_definitions(
        &self,
        list: Value<'_>,
        section: Section,
        splices: &mut Splices,
        is_shown: &dyn Fn(&str) -> bool,
    ) {
        let request = &self.filter.context;
        let pins = request.backend().pins.as_ref();
        splices.retain(list, |splices, entry| {
            let Some(name) = entry.get(section.name_key()).and_then(Value::text) else {
                return false;
            };
            let is_pinned = pins
                .is_none_or(|pins| pins.admits(request.services(), section, &name, entry.raw()));
            let is_kept = is_pinned
                && is_shown(&name)
                && lookalike_in(entry, &[section.name_key()]).is_none();
            if is_kept && section == Section::Tools && request.policy().judges_results() {
                self.loosen_output_schema(&name, entry, splices);
            }
            is_kept
        });
    }

    fn loosen_output_schema(&self, name: &str, tool: Value<'_>, splices: &mut Splices) {
        let policy = self.filter.context.policy();
        if let Some(schema) = tool.get("outputSchema")
            && let Some(loosened) = policy.output_schema(&self.context, name, schema.raw())
        {
            splices.replace(schema, loosened);
        }
    }

    /// Seals the id of a task that an answer names. If the request made that task, what is known of
    /// the call is stored with it.
    fn claim_task(&mut self, id: Option<Value<'_>>, splices: &mut Splices) {
        let filter = self.filter;
        let is_poll = matches!(
            filter.request.method,
            Some(Method::GetTask | Method::TaskResult)
        );
        if self.seal_task(id, true, splices)
            && !is_poll
            && let Some(task) = id.and_then(Value::text).filter(|task| !task.is_empty())
        {
            let step =
                filter
                    .cause
                    .keep_for_task(filter.context.keys(), filter.caller.owner(), &task);
            self.claims.extend(step);
        }
    }

    fn are_instructions_unpinned(&self, result: Value<'_>, instructions: Value<'_>) -> bool {
        let request = &self.filter.context;
        let Some(pins) = &request.backend().pins else {
            return false;
        };
        if instructions.kind() == Kind::Null || !self.is_handshake(result) {
            return false;
        }
        // What cannot be read as text here may still be read by a client.
        let text = instructions.text().unwrap_or(instructions.raw().into());
        !pins.admits_instructions(request.services(), &text)
    }

    /// A resumed stream does not know its request's method, so the result's shape counts too.
    fn is_handshake(&self, result: Value<'_>) -> bool {
        let is_of_handshake = |key: &str| {
            ["capabilities", "protocolVersion", "supportedVersions"]
                .iter()
                .any(|name| resembles(key, name))
        };
        self.filter.request.method.is_some_and(Method::is_handshake)
            || result.members().any(|(key, _)| is_of_handshake(&key))
    }
}
