//! Deciding and recording the rules of a server in `mode: observe`. Nothing here refuses a call.

use mcp_pep_audit::record::{Observation, Pairs, Text};
use mcp_pep_common::text::truncated;
use mcp_pep_policy::{Context, Policy, Selection, Target, Uri, Verdict};
use mcp_pep_wire::{Method, Subject};

use super::Call;
use crate::clearance::{Allowed, PolicyQuery};
use crate::message::ParsedMessage;
use crate::recorder::CallRecorder;
use crate::refusal::Refusal;

/// A subscription may name any number of URIs. Its record keeps this many patterns for them.
const MAX_PATTERNS: usize = 16;

/// Records what `query`, which has the rules of the `written` policy, would decide.
pub(super) fn record(
    call: &Call<'_>,
    written: &Policy,
    query: &PolicyQuery<'_>,
    context: &Context<'_>,
    recorder: &mut CallRecorder,
) {
    let Some(message) = call.message.filter(|message| is_judged_by_rules(message)) else {
        return;
    };
    let decision = query.decide(context);
    if let Err(refusal) = &decision {
        recorder.note_nearest_rules(query.selected(), context, refusal);
    }
    let (verdict, rule) = verdict(&decision);
    let granting = decision.as_ref().ok().and_then(Allowed::rule);
    let selection = query.selected().map(|(_, selection)| selection);
    let mut observation = Observation {
        decision: Text::const_new(verdict),
        rule: rule.map(Text::from),
        granted_by: granting.filter(|_| granting != rule).map(Text::from),
        resources: resource_patterns(written, message),
        types: selection.and_then(|selection| revealed_types(selection, context)),
        roles: None,
    };
    observation.set_roles(context.caller);
    recorder.note(|record| record.observed = Some(Box::new(observation)));
    let server = &call.backend().settings.name;
    let metrics = &call.context.services().metrics;
    metrics.observed_decision(server, verdict, rule);
}

fn is_judged_by_rules(message: &ParsedMessage<'_>) -> bool {
    match (message.method, &message.subject) {
        (Method::Extension, _) => true,
        (Method::Unsubscribe, _) | (_, Subject::Nothing | Subject::Task(_)) => false,
        (_, Subject::Resources(uris)) => !uris.is_empty(),
        _ => true,
    }
}

/// The decision in a word, with its rule. No authorizer or approver is asked.
fn verdict(decision: &Result<Allowed, Refusal>) -> (&'static str, Option<&str>) {
    let allowed = match decision {
        Ok(allowed) => allowed,
        Err(refusal) => return (refusal.wire_format().reason, refusal.rule()),
    };
    let obligations = allowed.obligations();
    if let Some(question) = obligations.questions.first() {
        (Verdict::UNANSWERED, Some(&question.check.rule))
    } else if let Some(approval) = obligations.approvals.first() {
        ("require_approval", Some(&approval.rule))
    } else {
        ("allow", allowed.rule())
    }
}

fn resource_patterns(policy: &Policy, message: &ParsedMessage<'_>) -> Option<Vec<Text>> {
    let uris = match &message.subject {
        Subject::Resource(uri) => std::slice::from_ref(uri),
        Subject::Resources(uris) => uris.as_slice(),
        _ => return None,
    };
    let mut patterns = Vec::new();
    for uri in uris.iter().filter_map(|uri| Uri::parse(uri).ok()) {
        let selection = policy.select(Target::Resource(&uri), None);
        let pattern = Text::from(truncated(&selection.pattern_to_allow().unwrap_or_default()));
        if patterns.len() == MAX_PATTERNS {
            patterns.push(Text::default());
            break;
        }
        if !patterns.contains(&pattern) {
            patterns.push(pattern);
        }
    }
    Some(patterns)
}

fn revealed_types(selection: &Selection<'_>, context: &Context<'_>) -> Option<Pairs<Text>> {
    let types = selection.revealed_types(context).into_iter();
    let pairs: Vec<_> = types
        .map(|(path, found)| (Text::from(path), Text::const_new(found.name())))
        .collect();
    (!pairs.is_empty()).then_some(Pairs(pairs))
}
