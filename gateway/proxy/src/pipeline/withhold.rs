//! `withhold:`: client features that a server is neither told of nor given.

use mcp_pep_policy::Denial;
use mcp_pep_wire::case::resembles;
use mcp_pep_wire::json::Value;
use mcp_pep_wire::translate::CLIENT_CAPABILITIES;
use mcp_pep_wire::{Message, Method};

use super::Call;
use super::draft::Draft;
use crate::message::ParsedMessage;
use crate::settings::Feature;

/// Returns false for a message that is to be accepted and dropped.
pub(super) fn apply(call: &Call<'_>, draft: &mut Draft) -> Result<bool, Denial> {
    let withheld = &call.backend().settings.withheld;
    let Some(message) = call.message else {
        return Ok(true);
    };
    if withheld.is_empty() {
        return Ok(true);
    }
    if draft.own_answer.is_none() {
        refuse_answers(message, withheld)?;
    }
    for capabilities in offered_capabilities(message) {
        let is_kept = |key: &str| {
            !withheld
                .iter()
                .any(|feature| resembles(key, feature.name()))
        };
        // A client names its features again, where it can serve them as tasks.
        for tasks in members_like(Some(capabilities), "tasks") {
            for requests in members_like(Some(tasks), "requests") {
                draft.splices.retain_members(requests, is_kept);
            }
        }
        draft.splices.retain_members(capabilities, is_kept);
    }
    Ok(!(message.method == Method::RootsChanged && withheld.contains(&Feature::Roots)))
}

/// Refuses a client's answer that uses a withheld feature. A server may ask for a feature that it
/// was never offered, so such answers are recognised by their keys.
fn refuse_answers(message: &ParsedMessage<'_>, withheld: &[Feature]) -> Result<(), Denial> {
    let mut answers = Vec::from_iter(message.root().get("result"));
    for responses in members_like(message.params, "inputResponses") {
        answers.extend(responses.members().map(|(_, answer)| answer));
    }
    for answer in answers {
        for feature in withheld {
            if !members_like(Some(answer), feature.answer_key()).is_empty() {
                return Err(Denial::Denied {
                    rule: None,
                    message: Some(format!("This server is not given {}.", feature.name())),
                });
            }
        }
    }
    Ok(())
}

fn offered_capabilities<'a>(message: &Message<'a>) -> Vec<Value<'a>> {
    let mut all = members_like(message.meta, CLIENT_CAPABILITIES);
    if message.method == Method::Initialize {
        all.extend(members_like(message.params, "capabilities"));
    }
    all
}

/// The members that a lenient server might take for `name`.
fn members_like<'a>(object: Option<Value<'a>>, name: &str) -> Vec<Value<'a>> {
    let Some(object) = object else {
        return Vec::new();
    };
    object
        .members()
        .filter(|(key, _)| resembles(key, name))
        .map(|(_, value)| value)
        .collect()
}
