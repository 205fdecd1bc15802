//! Following a `$ref` within one schema. Nothing is ever fetched.

use std::borrow::Cow;

use mcp_pep_wire::json::{Kind, Value};
use percent_encoding::percent_decode_str;
use url::Url;

use super::Schema;

/// What a relative `$id` is resolved against.
const DEFAULT_BASE: &str = "https://schema.invalid/";

impl<'a> Schema<'a> {
    /// What `reference`, which stands in `subschema`, points at.
    pub(super) fn resolve(self, subschema: Value<'a>, reference: &str) -> Option<Value<'a>> {
        let (uri, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
        if !uri.is_empty() {
            return in_resource(self.resource_named(uri)?, &fragment);
        }
        // Generators often give a subschema an `$id`, and still point from the root.
        let steps = self.steps_to(subschema);
        let resources = steps.iter().rev().map(|(_, value)| *value);
        resources
            .filter(|value| id(*value).is_some_and(|id| !id.starts_with('#')))
            .chain([self.0])
            .find_map(|resource| in_resource(resource, &fragment))
    }

    /// Where `target` stands in the schema, as a JSON Pointer.
    pub(super) fn pointer_to(self, target: Value<'a>) -> String {
        let mut pointer = String::new();
        for (key, _) in self.steps_to(target) {
            pointer.push('/');
            pointer.push_str(&key.replace('~', "~0").replace('/', "~1"));
        }
        pointer
    }

    /// Each key or index, with its value, on the way from the root to `target`.
    fn steps_to(self, target: Value<'a>) -> Vec<(Cow<'a, str>, Value<'a>)> {
        let contains = |value: &Value<'_>| value.span().contains(&target.span().start);
        let mut steps = Vec::new();
        let mut parent = self.0;
        loop {
            let member = parent.members().find(|(_, value)| contains(value));
            let element = parent
                .elements()
                .zip(0..)
                .find(|(value, _)| contains(value));
            let element =
                element.map(|(value, index): (_, usize)| (index.to_string().into(), value));
            let Some(step) = member.or(element) else {
                return steps;
            };
            parent = step.1;
            steps.push(step);
        }
    }

    fn resource_named(self, uri: &str) -> Option<Value<'a>> {
        let mut base = Url::parse(DEFAULT_BASE).ok()?;
        if let Some(own) = id(self.0).and_then(|id| base.join(&id).ok()) {
            base = own;
        }
        let absolute = |uri: &str| match base.join(uri) {
            Ok(url) => url.into(),
            Err(_) => uri.to_owned(),
        };
        let wanted = absolute(uri);
        search(self.0, &|value| {
            id(value).is_some_and(|id| absolute(id.trim_end_matches('#')) == wanted)
        })
    }
}

/// Draft 4 spells the keyword `id`.
fn id(schema: Value<'_>) -> Option<Cow<'_, str>> {
    schema.get("$id").or_else(|| schema.get("id"))?.text()
}

/// What a fragment, which is a JSON Pointer or an anchor's name, means in `resource`.
fn in_resource<'a>(resource: Value<'a>, fragment: &str) -> Option<Value<'a>> {
    if !fragment.is_empty() && !fragment.starts_with('/') {
        return search(resource, &|value| has_anchor(value, fragment));
    }
    let mut target = resource;
    for key in fragment.split('/').skip(1) {
        target = match target.kind() {
            Kind::Array => target.elements().nth(key.parse().ok()?)?,
            _ => target.get(&unescape_pointer_key(key))?,
        };
    }
    Some(target)
}

/// Decodes one step of a JSON Pointer.
pub(super) fn unescape_pointer_key(key: &str) -> String {
    key.replace("~1", "/").replace("~0", "~")
}

fn has_anchor(schema: Value<'_>, name: &str) -> bool {
    let is_named_by = |keyword| schema.get(keyword).and_then(Value::text).as_deref() == Some(name);
    is_named_by("$anchor")
        || is_named_by("$dynamicAnchor")
        || id(schema).is_some_and(|id| id.strip_prefix('#') == Some(name))
}

fn search<'a>(value: Value<'a>, is_wanted: &impl Fn(Value<'a>) -> bool) -> Option<Value<'a>> {
    if is_wanted(value) {
        return Some(value);
    }
    let members = value.members().map(|(_, member)| member);
    members
        .chain(value.elements())
        .find_map(|child| search(child, is_wanted))
}
