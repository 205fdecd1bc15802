//! Objects that `additionalProperties: false` closes against the rest of their own schema.
//!
//! The keyword sees only the `properties` beside it. Generators forget that when they join objects
//! with `allOf`, `$ref` or a union, and then no value fits.

use std::collections::BTreeSet;

use mcp_pep_wire::json::Value;

use super::dialect::Dialect;
use super::{MAX_SUBSCHEMAS, Schema, assertion};

/// Returns each closed subschema that keeps every value from fitting `source`, with the names that
/// it forbids and that the other parts declare.
pub(super) fn conflicts<'a>(
    schema: Schema<'a>,
    dialect: Dialect,
    source: Value<'a>,
) -> Vec<(Value<'a>, BTreeSet<String>)> {
    let reader = Reader { schema, dialect };
    if reader.get(source, "allOf").is_none() && !reader.is_closed(source) {
        return Vec::new();
    }
    let parts = reader.joined_parts(source);
    let mut closed = parts.clone();
    closed.retain(|part| reader.is_closed(*part));
    if closed.is_empty() {
        return Vec::new();
    }

    let mut cannot_be_met = reader.requires_forbidden(&parts, &closed);
    let mut declared = reader.declared_names(&parts);
    for keyword in ["anyOf", "oneOf"] {
        for union in parts.iter().filter_map(|part| reader.get(*part, keyword)) {
            let mut is_every_branch_barred = union.elements().next().is_some();
            for branch in union.elements() {
                let branch_parts = reader.joined_parts(branch);
                is_every_branch_barred &= reader.requires_forbidden(&branch_parts, &closed);
                declared.extend(reader.declared_names(&branch_parts));
            }
            cannot_be_met |= is_every_branch_barred;
        }
    }
    if !cannot_be_met {
        return Vec::new();
    }

    let mut conflicts = Vec::new();
    for part in closed {
        let mut forbidden = declared.clone();
        forbidden.retain(|name| !has_property(part, name));
        if !forbidden.is_empty() {
            conflicts.push((part, forbidden));
        }
    }
    conflicts
}

fn has_property(subschema: Value<'_>, name: &str) -> bool {
    subschema.at(&["properties", name]).is_some()
}

struct Reader<'a> {
    schema: Schema<'a>,
    dialect: Dialect,
}

impl<'a> Reader<'a> {
    fn get(&self, subschema: Value<'a>, keyword: &str) -> Option<Value<'a>> {
        let mut keywords = self.dialect.keywords(subschema);
        keywords.find_map(|(name, value)| (name == keyword).then_some(value))
    }

    fn is_closed(&self, subschema: Value<'a>) -> bool {
        self.get(subschema, "additionalProperties").map(Value::raw) == Some("false")
            && self.get(subschema, "patternProperties").is_none()
    }

    /// `source`, and the subschemas that a value must fit along with it.
    fn joined_parts(&self, source: Value<'a>) -> Vec<Value<'a>> {
        let mut parts = vec![source];
        let mut at = 0;
        while parts.len() < MAX_SUBSCHEMAS
            && let Some(&part) = parts.get(at)
        {
            parts.extend(self.schema.reference_in(part));
            if let Some(branches) = self.get(part, "allOf") {
                parts.extend(branches.elements().take(MAX_SUBSCHEMAS));
            }
            at += 1;
        }
        parts
    }

    fn required_names(&self, subschema: Value<'a>) -> Vec<String> {
        let required = self.get(subschema, "required");
        required.and_then(assertion::names).unwrap_or_default()
    }

    /// Whether one of `parts` requires a member that another subschema, of `closed`, forbids.
    fn requires_forbidden(&self, parts: &[Value<'a>], closed: &[Value<'a>]) -> bool {
        parts.iter().any(|part| {
            let required = self.required_names(*part);
            closed.iter().any(|other| {
                other.span() != part.span()
                    && required.iter().any(|name| !has_property(*other, name))
            })
        })
    }

    fn declared_names(&self, parts: &[Value<'a>]) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for &part in parts {
            names.extend(self.required_names(part));
            if let Some(properties) = self.get(part, "properties") {
                names.extend(properties.members().map(|(name, _)| name.into_owned()));
            }
        }
        names
    }
}
