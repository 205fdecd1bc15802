//! `withhold:`: client features that a server is neither told of nor given.

use mcp_pep_policy::Denial;
use mcp_pep_wire::case::resembles;
use mcp_pep_wire::json::Value;
use mcp_pep_wire::{Message, Method};

use super::Exchange;
use super::outbound::Draft;
use crate::config::Feature;

/// The members that a lenient server might take for `name`.
fn like<'a>(object: Value<'a>, name: &'static str) -> impl Iterator<Item = Value<'a>> {
    object
        .members()
        .filter(move |(key, _)| resembles(key, name))
        .map(|(_, value)| value)
}

impl Exchange {
    /// Returns false for a message that is to be accepted and dropped.
    pub(super) fn withhold(
        &self,
        body: Option<(Value<'_>, &Message<'_>)>,
        draft: &mut Draft,
    ) -> Result<bool, Denial> {
        let withheld = &self.route.config.withheld;
        let Some((root, message)) = body.filter(|_| !withheld.is_empty()) else {
            return Ok(true);
        };
        let in_params = |name| {
            message
                .params
                .into_iter()
                .flat_map(move |params| like(params, name))
        };
        // A server may ask although it was never offered, so answers are told by their shape.
        for answer in root.get("result").into_iter().chain(
            in_params("inputResponses")
                .flat_map(Value::members)
                .map(|(_, answer)| answer),
        ) {
            if let Some(feature) = withheld
                .iter()
                .find(|feature| like(answer, feature.answer_key()).next().is_some())
            {
                return Err(Denial::Denied {
                    rule: None,
                    message: Some(format!("This server is not given {}.", feature.name())),
                });
            }
        }
        let in_meta = message
            .meta
            .into_iter()
            .flat_map(|meta| like(meta, "io.modelcontextprotocol/clientCapabilities"));
        for capabilities in in_params("capabilities")
            .filter(|_| message.method == Method::Initialize)
            .chain(in_meta)
        {
            // A client names them again, where it can serve them as tasks.
            let as_tasks = like(capabilities, "tasks").flat_map(|tasks| like(tasks, "requests"));
            for features in as_tasks.chain([capabilities]) {
                draft.splices.retain_members(features, |key| {
                    !withheld
                        .iter()
                        .any(|feature| resembles(key, feature.name()))
                });
            }
        }
        Ok(!(message.method == Method::RootsChanged && withheld.contains(&Feature::Roots)))
    }
}
