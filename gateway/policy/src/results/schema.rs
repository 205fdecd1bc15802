//! Loosening a tool's `outputSchema`, so that an edited result still fits it. Clients validate
//! results, and would reject one that lacks a required key or has a mask where a number was.

use mcp_pep_wire::case::eq_ignore_case;
use mcp_pep_wire::json::{Depth, Document, Kind, Splices, Value};

use super::applied::Applied;
use crate::detect::Detector;
use crate::entry::Action;
use crate::key_path::{Step, last_key};
use crate::redact::{
    MAX_RESULT_DEPTH, Matcher, Redactor, SearchCache, may_be_value_of_pair, spliced,
};
use crate::{Context, Policy};

/// Any edit can break these, wherever they stand.
const FRAGILE_KEYWORDS: [&str; 14] = [
    "pattern",
    "minLength",
    "maxLength",
    "contentEncoding",
    "contentMediaType",
    "contentSchema",
    "propertyNames",
    "uniqueItems",
    "contains",
    "not",
    "if",
    "then",
    "else",
    "discriminator",
];
/// Only taking out a member or an element can break these.
const COUNTING_KEYWORDS: [&str; 7] = [
    "minItems",
    "minProperties",
    "dependentRequired",
    "dependencies",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
];
/// No built-in detector matches a value in one of these formats.
const TIME_FORMATS: [&str; 4] = ["\"date-time\"", "\"date\"", "\"time\"", "\"duration\""];

impl Policy {
    /// The schema that this caller must be shown for a tool, if it is not the server's own.
    pub fn output_schema(&self, context: &Context<'_>, tool: &str, schema: &str) -> Option<String> {
        let entries = Applied::of_tool(self, tool, context);
        let mut edits = Edits::default();
        for entry in entries.iter().filter_map(Applied::result_entry) {
            edits.matchers.extend(&entry.redact);
            for edit in &entry.edits {
                edits.add(&edit.action, &edit.path.steps);
            }
        }
        if edits.matchers.is_empty()
            && !edits.removes_any
            && edits.masked.is_empty()
            && !edits.masks_all
        {
            return None;
        }
        let Ok(document) =
            Document::parse_response(schema.as_bytes(), Depth::whole(MAX_RESULT_DEPTH))
        else {
            return Some(r#"{"type":"object"}"#.to_owned());
        };
        let mut splices = Splices::default();
        edits.loosen(document.root(), None, edits.masks_all, &mut splices);
        spliced(schema, splices)
    }
}

/// What may be done to a tool's results. A key is taken to be edited wherever it is declared.
#[derive(Default)]
struct Edits<'a> {
    matchers: Vec<&'a Matcher>,
    removed: Vec<&'a str>,
    masked: Vec<&'a str>,
    masks_all: bool,
    removes_any: bool,
}

impl<'a> Edits<'a> {
    fn add(&mut self, action: &Action, steps: &'a [Step]) {
        let last_key = last_key(steps);
        match (action, last_key) {
            (Action::Mask, Some(key)) => self.masked.push(key),
            (Action::Mask, None) => self.masks_all = true,
            (Action::Remove, _) => {
                self.removed.extend(last_key);
                self.removes_any = true;
            }
            (Action::MaxItems(_) | Action::Keep(_), _) => self.removes_any = true,
        }
    }

    /// `key` is the property that `schema` describes, where that is certain.
    fn loosen(&self, schema: Value<'_>, key: Option<&str>, is_masked: bool, splices: &mut Splices) {
        for element in schema.elements() {
            self.loosen(element, key, is_masked, splices);
        }
        // A key that the schema does not name may be a masked one.
        let may_be_masked = is_masked || !self.masked.is_empty();
        let has = |keyword| schema.get(keyword).is_some();
        splices.retain_and_edit_members(schema, |splices, keyword, value| {
            match keyword {
                "format" => {
                    return !is_masked
                        && Matcher::are_all_detectors(&self.matchers)
                        && TIME_FORMATS.contains(&value.raw());
                }
                "enum" | "const" => return !is_masked && !self.redacts(value, key),
                "$ref" => return !is_masked,
                "type" if is_masked || self.may_redact_number(key) => allow_string(value, splices),
                "required" => splices.retain(value, |_, name| {
                    !name
                        .text()
                        .is_some_and(|name| may_be_edited(&name, &self.removed))
                }),
                "properties" => {
                    for (name, property) in value.members() {
                        let is_masked = is_masked || may_be_edited(&name, &self.masked);
                        self.loosen(property, Some(&name), is_masked, splices);
                    }
                }
                "$defs" | "definitions" | "dependentSchemas" | "patternProperties" => {
                    let is_masked = may_be_masked && keyword == "patternProperties";
                    for (_, inner) in value.members() {
                        self.loosen(inner, None, is_masked, splices);
                    }
                }
                // A redacted key no longer matches its pattern.
                "additionalProperties" | "unevaluatedProperties" if has("patternProperties") => {
                    return false;
                }
                "additionalProperties" | "unevaluatedProperties" => {
                    self.loosen(value, None, may_be_masked, splices)
                }
                // The elements of a tuple move up when one is taken out.
                "items"
                    if self.removes_any && (has("prefixItems") || value.kind() == Kind::Array) =>
                {
                    return false;
                }
                keyword if self.removes_any && COUNTING_KEYWORDS.contains(&keyword) => {
                    return false;
                }
                "oneOf" if has("anyOf") => return false,
                "items" | "prefixItems" | "allOf" | "anyOf" | "oneOf" => {
                    self.loosen(value, key, is_masked, splices)
                }
                keyword => return !FRAGILE_KEYWORDS.contains(&keyword),
            }
            true
        });
        // Loosened alternatives may overlap.
        if let Some((keyword, _)) = schema
            .pairs()
            .find(|(keyword, _)| keyword.raw() == "\"oneOf\"")
            && !has("anyOf")
        {
            splices.replace(keyword, "\"anyOf\"".to_owned());
        }
    }

    fn redacts(&self, value: Value<'_>, key: Option<&str>) -> bool {
        Redactor::new(&self.matchers).has_match(value, key, 0, &mut SearchCache::default())
    }

    /// A redacted number becomes a string.
    fn may_redact_number(&self, key: Option<&str>) -> bool {
        self.matchers.iter().any(|matcher| match matcher {
            Matcher::Detector(Detector::Email | Detector::Url | Detector::Iban | Detector::Ip) => {
                false
            }
            // Digits are a secret only by the name of their key, which any digits will reveal.
            Matcher::Detector(Detector::Secrets) if key.is_some() => {
                let mut found = Vec::new();
                matcher.find("48151623429075316842", key, &mut found);
                !found.is_empty()
            }
            _ => true,
        })
    }
}

/// Whether an edit of one of `keys` can reach the property `name`.
fn may_be_edited(name: &str, keys: &[&str]) -> bool {
    keys.iter()
        .any(|key| eq_ignore_case(key, name) || may_be_value_of_pair(name))
}

/// Adds `string` to a `type` that has a number or a boolean.
fn allow_string(types: Value<'_>, splices: &mut Splices) {
    let mut names: Vec<_> = types.elements().map(Value::raw).collect();
    if types.kind() == Kind::String {
        names.push(types.raw());
    }
    let has_scalar = ["\"number\"", "\"integer\"", "\"boolean\""]
        .iter()
        .any(|name| names.contains(name));
    if has_scalar && !names.contains(&"\"string\"") {
        splices.replace(types, format!("[{},\"string\"]", names.join(",")));
    }
}
