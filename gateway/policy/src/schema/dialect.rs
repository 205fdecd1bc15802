//! What differs between the drafts of JSON Schema, and how the validator is set up.

use std::borrow::Cow;

use jsonschema::{Draft, PatternOptions, Validator};
use mcp_pep_wire::json::{Kind, Value};
use serde_json::{Value as Tree, json};

/// The limit on one match of a schema's pattern. Only lookaround and backreferences backtrack.
const MAX_BACKTRACKS: usize = 100_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Dialect {
    Draft4,
    Draft6,
    Draft7,
    Draft2019,
    Draft2020,
}

impl Dialect {
    /// The draft that `$schema` names. MCP's default is 2020-12.
    pub(super) fn of(root: Value<'_>) -> Self {
        let uri = root
            .get("$schema")
            .and_then(Value::text)
            .unwrap_or_default();
        let names = [
            ("draft-04", Self::Draft4),
            ("draft-06", Self::Draft6),
            ("draft-07", Self::Draft7),
            ("2019-09", Self::Draft2019),
        ];
        let named = names.into_iter().find(|(name, _)| uri.contains(name));
        named.map_or(Self::Draft2020, |(_, dialect)| dialect)
    }

    /// The members of `schema` that count in this draft. Many serialisers write null for a keyword
    /// that is not set.
    pub(super) fn keywords<'a>(
        self,
        schema: Value<'a>,
    ) -> impl Iterator<Item = (Cow<'a, str>, Value<'a>)> + use<'a> {
        let is_only_a_reference =
            self < Self::Draft2019 && schema.get("$ref").and_then(Value::text).is_some();
        schema.members().filter(move |(keyword, value)| {
            self >= first_draft_with(keyword)
                && (value.kind() != Kind::Null || keyword == "const")
                && (!is_only_a_reference || keyword == "$ref")
        })
    }

    /// The keyword that means the same in draft 2020-12, if it means anything alone. In draft 4, a
    /// flag beside a limit makes that limit exclusive.
    pub(super) fn modern_name<'k>(self, schema: Value<'_>, keyword: &'k str) -> Option<&'k str> {
        let is_set =
            |flag| self == Self::Draft4 && schema.get(flag).map(Value::raw) == Some("true");
        match keyword {
            "minimum" if is_set("exclusiveMinimum") => Some("exclusiveMinimum"),
            "maximum" if is_set("exclusiveMaximum") => Some("exclusiveMaximum"),
            "exclusiveMinimum" | "exclusiveMaximum" if is_set(keyword) => None,
            _ => Some(keyword),
        }
    }
}

fn first_draft_with(keyword: &str) -> Dialect {
    match keyword {
        "const" | "contains" | "propertyNames" => Dialect::Draft6,
        "if" => Dialect::Draft7,
        "dependentRequired"
        | "dependentSchemas"
        | "minContains"
        | "maxContains"
        | "unevaluatedItems"
        | "unevaluatedProperties"
        | "$recursiveRef" => Dialect::Draft2019,
        "prefixItems" | "$dynamicRef" => Dialect::Draft2020,
        _ => Dialect::Draft4,
    }
}

/// Compiles a translated schema. The validator fetches nothing, and a pattern's work is bounded.
pub(super) fn compile(schema: &Tree) -> Result<Validator, String> {
    jsonschema::options()
        .offline()
        .with_draft(Draft::Draft202012)
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS))
        .build(schema)
        .map_err(|error| error.to_string())
}

/// Whether a pattern compiles, and has nothing that is sure to mean something else to its author:
/// a POSIX class, an anchor or escape of Perl's, or the slashes of a JavaScript literal. The
/// validator would take `\<` and `\>` for the ends of a word.
pub(super) fn is_ecma_pattern(pattern: &str) -> bool {
    let unescaped = pattern.replace(r"\\", "");
    let is_foreign = pattern.starts_with("/^")
        || (pattern.starts_with('/') && pattern.contains("$/") && !pattern.contains(r"\$/"))
        || has_posix_class(pattern)
        || [r"\A", r"\Z", r"\z", r"\Q", r"\h", r"\<", r"\>"]
            .iter()
            .any(|escape| unescaped.contains(escape));
    !is_foreign && compile(&json!({ "pattern": pattern })).is_ok()
}

fn has_posix_class(pattern: &str) -> bool {
    pattern.split("[:").skip(1).any(|rest| {
        let name = rest.split_once(":]").map_or("", |(name, _)| name);
        name.len() >= 4 && name.bytes().all(|byte| byte.is_ascii_lowercase())
    })
}
