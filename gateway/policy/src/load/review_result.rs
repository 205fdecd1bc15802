//! Checking `result.` and `item.` paths against the pinned output schemas.

use mcp_pep_wire::case::eq_ignore_case;
use mcp_pep_wire::json::Value;

use super::Loader;
use super::condition::Stage;
use crate::Path;
use crate::condition::{Root, names_wrapper, wrapped_in};
use crate::key_path::Step;
use crate::pins::Pin;
use crate::schema::{Declared, Schema, Undeclared};
use crate::yaml::Node;

impl Loader {
    /// Reports a path that none of the entry's tools declares. A tool with no output schema, or with
    /// one that leaves its keys open, may return anything, and so clears every path.
    pub(super) fn review_result_path(
        &mut self,
        node: &Node<'_>,
        path: &Path,
        accepted_types: &[&str],
    ) {
        let (Some(review), Some(pins)) = (&self.review, self.pins.clone()) else {
            return;
        };
        let steps = match (&self.stage, path.root) {
            (Stage::Item(list), Root::Item) => {
                [&list.steps[..], &[Step::Each], &path.steps].concat()
            }
            _ => path.steps.clone(),
        };
        let mut problem = None;
        let subjects = review.subjects.iter();
        let tools = subjects.filter_map(|(section, name)| pins.get(*section, name));
        for tool in tools.flat_map(Pin::definitions) {
            let name = tool.name();
            let Some(schema) = tool.json().get("outputSchema") else {
                return;
            };
            let text = path.as_str();
            match find(schema, &steps) {
                Ok(found) if found.may_be_one_of(accepted_types) => return,
                Ok(found) => {
                    let has = found.types.join(" or ");
                    let needs = accepted_types.join(" or ");
                    let message =
                        format!("`{text}` of `{name}` has the type {has}, and this needs {needs}");
                    problem = Some(node.problem(message));
                }
                Err(missing) => {
                    let known = missing.known.iter().map(|key| &**key);
                    let is_open = missing.known.is_empty() && missing.key != "[*]";
                    if is_open || known.clone().any(|key| eq_ignore_case(key, &missing.key)) {
                        return;
                    }
                    let message = format!("the pinned output schema of `{name}` has no `{text}`");
                    problem.get_or_insert(node.problem(message).suggest(&missing.key, known));
                }
            }
        }
        // A key at any depth is often named as a precaution, for whatever a tool may return.
        let is_precaution = steps.iter().any(|step| matches!(step, Step::Descendant(_)));
        if let Some(problem) = problem {
            self.report(!is_precaution, || problem);
        }
    }
}

/// Like [`Schema::find`], where the schema may be that of a wrapper.
fn find<'a>(schema: Value<'a>, steps: &[Step]) -> Result<Declared<'a>, Undeclared<'a>> {
    let properties = schema.get("properties");
    let wrapped = properties.and_then(wrapped_in);
    let (Some(properties), Some(wrapped)) = (properties, wrapped) else {
        return Schema::new(schema).find(steps);
    };
    if wrapped.get("type").map(Value::raw) == Some("\"string\"") {
        // The string may hold any JSON.
        return Ok(Declared {
            types: Vec::new(),
            required: false,
        });
    }
    if names_wrapper(steps, properties) {
        return Schema::new(schema).find(steps);
    }
    let keys = properties
        .members()
        .map(|(key, _)| Step::Key(key.into_owned()));
    let steps: Vec<_> = keys.chain(steps.iter().cloned()).collect();
    Schema::new(schema).find(&steps)
}
