//! Applying the plan to one message of a response.

use mcp_pep_state::store::Step;
use mcp_pep_wire::Method;
use mcp_pep_wire::answer::lookalike;
use mcp_pep_wire::json::{self, Depth, Document, Splices, Value};
use mcp_pep_wire::skim::{ResponseKind, Skimmer, summarise};

use super::editor::{Editor, has_skills, response_kind};
use super::{ResponseFilter, ResponsePlan};
use crate::ids::{Routing, find_upstream_id};

/// The edits reach this deep: the envelope, the result, a list, and its entries.
const EDITED_DEPTH: usize = 4;
/// A skill's entry also has a list of files, with entries of its own.
const SKILLS_DEPTH: usize = 6;
/// This reaches the members of the envelope, and those of its result or error.
const TOP_DEPTH: usize = 2;

/// What becomes of one message.
pub(super) enum Edit {
    Unchanged,
    Changed(Vec<u8>),
    /// The caller must not see the message before these steps have told the store that the handles
    /// and tasks in it are theirs.
    Claimed(Vec<u8>, Vec<Step>),
    /// A refusal stands in the place of the server's answer.
    Refused(Vec<u8>),
    /// The message is not for this caller.
    Withheld,
    /// The message cannot be checked, for this reason.
    Unreadable(String),
}

impl ResponseFilter {
    /// Returns the edit of a message, and what kind of answer it is, if it is one. `skimmer` has read
    /// the whole message, where it was skimmed as it came.
    pub(super) fn apply(
        &self,
        bytes: &[u8],
        skimmer: Option<&Skimmer>,
    ) -> (Edit, Option<ResponseKind>) {
        match (self.plan, skimmer) {
            (ResponsePlan::Inspect | ResponsePlan::Judge, _) => self.inspect(bytes),
            (ResponsePlan::Passthrough, Some(skimmer)) => self.pass_through(bytes, skimmer),
            (ResponsePlan::Passthrough, None) => self.pass_through(bytes, &skimmed(bytes)),
        }
    }

    /// Like [`Self::apply`], for a message that judging has parsed and let pass. If judging changed
    /// the message, there must be no `skimmer`.
    pub(super) fn apply_to_judged(
        &self,
        bytes: &[u8],
        skimmer: Option<&Skimmer>,
    ) -> (Edit, Option<ResponseKind>) {
        if self.plan != ResponsePlan::Judge {
            return self.apply(bytes, skimmer);
        }
        let skimmer = skimmed(bytes);
        match skimmer.summary().response_kind {
            Some(ResponseKind::Result | ResponseKind::ToolError) => {
                self.pass_through(bytes, &skimmer)
            }
            _ => self.inspect(bytes),
        }
    }

    fn pass_through(&self, bytes: &[u8], skimmer: &Skimmer) -> (Edit, Option<ResponseKind>) {
        let summary = skimmer.summary();
        if summary.has_list || summary.has_details {
            return self.inspect(bytes);
        }
        // A handshake gains `listChanged` if it can be parsed, and passes without that if not.
        if self.request.method.is_some_and(Method::is_handshake)
            && summary.response_kind == Some(ResponseKind::Result)
        {
            match self.inspect(bytes) {
                (Edit::Unreadable(_), _) => {}
                inspected => return inspected,
            }
        }
        let mut edit = Edit::Unchanged;
        if summary.response_kind.is_some()
            && !self.answers.is_unchanged()
            && let Some(offset) = skimmer.id_offset()
        {
            edit = self.restore_id(bytes, offset);
        }
        match edit {
            Edit::Withheld => (Edit::Withheld, None),
            edit => (edit, skimmer.final_kind()),
        }
    }

    /// Gives an answer that was not parsed its client's id. The id's value starts at `offset`.
    pub(super) fn restore_id(&self, bytes: &[u8], offset: usize) -> Edit {
        let (before, from_id) = bytes.split_at_checked(offset).unwrap_or_default();
        match self.route(from_id) {
            Routing::Pass => Edit::Unchanged,
            Routing::Drop => Edit::Withheld,
            Routing::Restore(id) => {
                let after = find_upstream_id(from_id).and_then(|(_, span)| from_id.get(span.end..));
                Edit::Changed([before, id.as_bytes(), after.unwrap_or_default()].concat())
            }
        }
    }

    /// Parses a message, and makes every edit that it needs.
    pub(super) fn inspect(&self, bytes: &[u8]) -> (Edit, Option<ResponseKind>) {
        let is_batch = bytes.trim_ascii_start().starts_with(b"[");
        let document = match self.parse(bytes, is_batch) {
            Ok(document) => document,
            Err(error) => return self.inspect_repaired(bytes, error),
        };
        let root = document.root();
        let messages = || root.elements().chain([root]);
        if let Some(name) = messages().find_map(lookalike) {
            let cause = format!("a message has a key that a client could take for `{name}`");
            return (Edit::Unreadable(cause), None);
        }

        let mut editor = Editor::new(self);
        let mut splices = Splices::default();
        if is_batch {
            splices.retain(root, |splices, message| {
                editor.edit_message(message, splices)
            });
        } else if !editor.edit_message(root, &mut splices) {
            return (Edit::Withheld, None);
        }
        let edit = if !editor.claims.is_empty() {
            Edit::Claimed(splices.apply(bytes), editor.claims)
        } else if splices.is_empty() {
            Edit::Unchanged
        } else if editor.has_refused {
            Edit::Refused(splices.apply(bytes))
        } else {
            Edit::Changed(splices.apply(bytes))
        };
        (edit, messages().find_map(recorded_kind))
    }

    /// Indexes a message as deep as its edits reach.
    fn parse<'a>(&self, bytes: &'a [u8], is_batch: bool) -> Result<Document<'a>, json::Error> {
        let parse = |levels: usize| {
            let depth = Depth::indexed(levels + usize::from(is_batch));
            self.context.backend().tools_cache.parse(bytes, depth)
        };
        let levels = self.indexed_depth();
        match parse(levels) {
            Ok(document) if has_skills(document.root()) => parse(levels.max(SKILLS_DEPTH)),
            // A tool's own data may repeat a key, where nothing in it is edited or read.
            Err(_) if self.reads_only_top_of(bytes) => parse(TOP_DEPTH),
            parsed => parsed,
        }
    }

    fn reads_only_top_of(&self, bytes: &[u8]) -> bool {
        let summary = summarise(bytes);
        let has_handles = self
            .obligations
            .as_ref()
            .is_some_and(|obligations| !obligations.handles.is_empty());
        let is_handshake = self.request.method.is_some_and(Method::is_handshake);
        !(summary.has_list || summary.has_details || has_handles || is_handshake)
    }

    /// Where only a message's encoding is at fault, the caller gets the repaired text, so that it
    /// reads what was inspected.
    fn inspect_repaired(&self, bytes: &[u8], error: json::Error) -> (Edit, Option<ResponseKind>) {
        let Some(repaired) = json::repair_encoding(bytes) else {
            let cause = format!(
                "a message is not strict JSON, and so cannot be filtered ({})",
                error.fault
            );
            return (Edit::Unreadable(cause), None);
        };
        match self.inspect(&repaired) {
            (Edit::Unchanged, kind) => (Edit::Changed(repaired), kind),
            inspected => inspected,
        }
    }

    /// Whether a message that cannot be parsed looks like the answer to this response's request.
    pub(super) fn is_own_answer(&self, bytes: &[u8]) -> bool {
        let skimmer = skimmed(bytes);
        let Some(id) = skimmer.id_offset().and_then(|offset| bytes.get(offset..)) else {
            return false;
        };
        skimmer.summary().response_kind.is_some() && !matches!(self.route(id), Routing::Drop)
    }

    /// A handle's path starts inside the envelope and the result.
    fn indexed_depth(&self) -> usize {
        let Some(obligations) = &self.obligations else {
            return EDITED_DEPTH;
        };
        obligations
            .handles
            .iter()
            .map(|handle| handle.depth() + 2)
            .fold(EDITED_DEPTH, usize::max)
    }
}

fn skimmed(message: &[u8]) -> Skimmer {
    let mut skimmer = Skimmer::default();
    skimmer.feed(message);
    skimmer
}

/// Returns the [`response_kind`], or `Unfinished` for a result that asks for input or starts a task.
fn recorded_kind(message: Value<'_>) -> Option<ResponseKind> {
    let result_type = message.at(&["result", "resultType"]).and_then(Value::text);
    let is_unfinished = matches!(result_type.as_deref(), Some("input_required" | "task"))
        || message.at(&["result", "task", "taskId"]).is_some();
    match response_kind(message)? {
        ResponseKind::Result if is_unfinished => Some(ResponseKind::Unfinished),
        kind => Some(kind),
    }
}
