//! Judging one message from a server.

use mcp_pep_wire::answer::lookalike_in;
use mcp_pep_wire::json::{Depth, Document, Splices, Value};
use smallvec::SmallVec;

use super::applied::Applied;
use super::copies::{BLOCK_LISTS, Copies, STRUCTURED, final_result, has_data};
use super::history::{known_values, labels_of_result, labels_of_text, retain_released};
use super::path_edits::edit_error_data;
use super::rebuild::Rebuilder;
use super::{Act, CallSummary, Judgement, Withheld};
use crate::entry::Entry;
use crate::redact::{Redactor, spliced};
use crate::{Context, Policy};

/// The members of an answer that hold a server's definitions. Pins judge those, and an edit would
/// make them unusable.
const DEFINITION_KEYS: [&str; 7] = [
    "tools",
    "prompts",
    "resources",
    "resourceTemplates",
    "skills",
    "skill",
    "capabilities",
];
/// The members in which a notification, a request or an interim result has text.
const TEXT_KEYS: [&str; 6] = [
    "message",
    "messages",
    "data",
    "statusMessage",
    "inputRequests",
    "error",
];

/// What caused a message.
#[derive(Clone, Copy, Debug)]
pub enum Origin<'a> {
    Call(&'a CallSummary),
    /// A call of which nothing was kept.
    ForgottenCall,
    /// Another kind of request, or any of the caller's calls.
    Other,
}

impl Policy {
    /// Judges one JSON-RPC message, which must be indexed whole.
    pub fn judge(
        &self,
        origin: Origin<'_>,
        context: &Context<'_>,
        message: &Document<'_>,
    ) -> Judgement {
        let mut judgement = Judgement::default();
        let judged = match origin {
            Origin::Call(call) => self.judge_for_call(call, context, message, &mut judgement),
            _ => self.judge_without_call(origin, context, message, &mut judgement),
        };
        match judged {
            Ok(()) => judgement,
            Err(withheld) => Judgement::withholding(withheld),
        }
    }

    fn judge_for_call(
        &self,
        call: &CallSummary,
        context: &Context<'_>,
        message: &Document<'_>,
        judgement: &mut Judgement,
    ) -> Result<(), Withheld> {
        let context = &Context {
            now: call.made_at,
            ..*context
        };
        let entries = Applied::of_call(self, call);
        let needs_json = |applied: &&Applied<'_>| {
            applied
                .result_entry()
                .is_some_and(|entry| entry.needs_json())
        };
        let editing: Vec<_> = entries.iter().filter(needs_json).collect();
        let adds_history = entries.iter().any(|applied| match applied.rule.entry() {
            Some(Entry::Known(_)) => true,
            _ => applied.rule.when.reads_result(),
        });
        let root = message.root();
        let has_authorizer = entries
            .iter()
            .filter_map(Applied::result_entry)
            .any(|entry| entry.external_check.is_some());
        if editing.is_empty() && !adds_history && !has_authorizer {
            redact(&entries, message, judgement);
            return Ok(());
        }
        check_spelling(root)?;
        let Some(result) = final_result(root) else {
            if let Some(text) = text_in(root) {
                judgement.labels = labels_of_text(&entries, context, text);
            }
            let splices = match error_data(root) {
                Some(data) => edit_error_data(&editing, context, data, &mut judgement.acts),
                None => Splices::default(),
            };
            return splice_and_redact(&entries, message, splices, judgement);
        };

        for applied in &entries {
            applied.add_question(call.target(), &mut judgement.questions)?;
        }
        let kind = call.target().kind();
        let copies = Copies::new(kind, result);
        judgement.labels = labels_of_result(&entries, context, &copies);
        judgement.known = known_values(&entries, context, &copies);
        let mut splices = Splices::default();
        if !editing.is_empty() {
            let rebuilder = Rebuilder::new(&editing, context, &copies, message.text());
            splices.replace(result, rebuilder.rebuild(&mut judgement.acts)?);
        }
        splice_and_redact(&entries, message, splices, judgement)?;

        if let Some(edited) = &judgement.edited
            && !judgement.known.is_empty()
        {
            let edited = parse_edited(edited)?;
            let released = final_result(edited.root()).unwrap_or(edited.root());
            let released = Copies::new(kind, released);
            retain_released(&mut judgement.known, &entries, context, &released);
        }
        Ok(())
    }

    /// A message that cannot be tied to one call is redacted as any of them could have asked.
    fn judge_without_call(
        &self,
        origin: Origin<'_>,
        context: &Context<'_>,
        message: &Document<'_>,
        judgement: &mut Judgement,
    ) -> Result<(), Withheld> {
        let root = message.root();
        check_spelling(root)?;
        if let Some(result) = final_result(root) {
            if has_data(result) || matches!(origin, Origin::ForgottenCall) {
                let cause = "the gateway no longer knows which call it belongs to";
                return Err(Withheld::because(None, cause));
            }
            if DEFINITION_KEYS.iter().any(|key| result.get(key).is_some()) {
                return Ok(());
            }
        }
        let entries = Applied::of_any_call(self, context);
        let is_request = root.get("method").and(root.get("id")).is_some();
        if let Some(text) = text_in(root).filter(|_| is_request) {
            judgement.labels = labels_of_text(&entries, context, text);
        }
        redact(&entries, message, judgement);
        Ok(())
    }
}

/// Makes the edits by path, and then redacts what they leave.
fn splice_and_redact(
    entries: &[Applied<'_>],
    message: &Document<'_>,
    splices: Splices,
    judgement: &mut Judgement,
) -> Result<(), Withheld> {
    let Some(edited) = spliced(message.text(), splices) else {
        redact(entries, message, judgement);
        return Ok(());
    };
    if entries.iter().any(|applied| !applied.matchers().is_empty()) {
        redact(entries, &parse_edited(&edited)?, judgement);
    }
    judgement.edited.get_or_insert(edited);
    Ok(())
}

/// The `data` of a JSON-RPC error: the answer's own, or that of a task which has failed.
fn error_data(message: Value<'_>) -> Option<Value<'_>> {
    let holders = [Some(message), message.get("result"), message.get("params")];
    let mut holders = holders.into_iter().flatten();
    holders.find_map(|holder| holder.at(&["error", "data"]))
}

fn parse_edited(message: &str) -> Result<Document<'_>, Withheld> {
    Document::parse_response(message.as_bytes(), Depth::whole(Depth::MAX))
        .map_err(|_| Withheld::because(None, "it cannot be edited"))
}

/// Fails if a client could find a result, or its data, under a key that is not read here.
fn check_spelling(message: Value<'_>) -> Result<(), Withheld> {
    let [content, contents, messages] = BLOCK_LISTS;
    let holders = [
        message.get("result"),
        message.get("params"),
        final_result(message),
    ];
    for holder in holders.into_iter().flatten() {
        if let Some(name) =
            lookalike_in(holder, &["result", STRUCTURED, content, contents, messages])
        {
            let cause = format!("it has a key that a client could take for `{name}`");
            return Err(Withheld::because(None, &cause));
        }
    }
    // Only one of the two would be judged.
    let has_two_results = message.get("result").is_some_and(|result| {
        let is_task = result.get("taskId").is_some();
        is_task && has_data(result) && result.get("result").is_some()
    });
    if has_two_results {
        return Err(Withheld::because(None, "it holds two results"));
    }
    Ok(())
}

/// The JSON of the part of a message that has text, where the message has no final result.
fn text_in(message: Value<'_>) -> Option<&str> {
    let body = ["error", "result", "params"]
        .into_iter()
        .find_map(|key| message.get(key))?;
    let holder = body
        .get("task")
        .filter(|task| task.get("taskId").is_some())
        .unwrap_or(body);
    let has_text = TEXT_KEYS.iter().any(|key| holder.get(key).is_some());
    has_text.then(|| body.raw())
}

fn redact(entries: &[Applied<'_>], message: &Document<'_>, judgement: &mut Judgement) {
    let matchers: SmallVec<[_; 8]> = entries.iter().flat_map(Applied::matchers).collect();
    if matchers.is_empty() {
        return;
    }
    let mut redactor = Redactor::new(&matchers);
    let mut splices = Splices::default();
    redactor.message(message.root(), &mut splices);
    judgement.edited = spliced(message.text(), splices);

    let mut counts = redactor.counts.iter();
    for applied in entries {
        for (matcher, &count) in applied.matchers().iter().zip(&mut counts) {
            if count > 0 {
                let act = Act {
                    detector: Some(matcher.name().to_owned()),
                    ..Act::new(applied.name(), "redact", count)
                };
                act.add_to(&mut judgement.acts);
            }
        }
    }
}
