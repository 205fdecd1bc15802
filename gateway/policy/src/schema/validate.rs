//! Checking a call's arguments against a tool's schema, and saying what is wrong with them.

use jsonschema::error::ValidationErrorKind as ErrorKind;
use jsonschema::{ValidationError, Validator};
use mcp_pep_wire::json::Value;
use mcp_pep_wire::visible;
use serde_json::Value as Tree;

use super::reference::unescape_pointer_key;
use super::{Schema, dialect, instance};
use crate::key_path::Step;

/// Each error takes memory, so the errors of arguments with more values than this are not listed.
const MAX_EXPLAINED_VALUES: usize = 100_000;
const MAX_KEY_LETTERS: usize = 100;

/// Which values are held to the schema.
#[derive(Clone, Copy)]
pub(crate) enum Checked<'a> {
    All,
    /// The values at these paths, with all that is in them.
    Only(&'a [&'a [Step]]),
}

/// Why arguments do not fit. Neither variant has a value from the call.
pub(crate) enum Mismatch {
    /// The path of a key that the schema forbids.
    UndeclaredKey(String),
    Argument {
        name: String,
        expected: String,
    },
}

#[derive(Debug)]
pub(crate) struct SchemaValidator {
    /// This is `None` if no part of the schema can be checked.
    validator: Option<Validator>,
    /// A sentence for each part that is not checked.
    pub(crate) skipped: Vec<String>,
}

impl SchemaValidator {
    pub(crate) fn new(schema: Schema<'_>) -> Self {
        let translation = schema.translate();
        match dialect::compile(&translation.schema) {
            Ok(validator) => Self {
                validator: Some(validator),
                skipped: translation.skipped,
            },
            Err(cause) => Self {
                validator: None,
                skipped: vec![format!("the whole schema cannot be compiled: {cause}")],
            },
        }
    }

    /// `schema` is the one that this validator was made from.
    pub(crate) fn validate(
        &self,
        schema: Schema<'_>,
        arguments: Option<Value<'_>>,
        checked: Checked<'_>,
    ) -> Result<(), Mismatch> {
        let Some(validator) = &self.validator else {
            return Ok(());
        };
        let (rounded, exact) = match arguments {
            Some(arguments) => instance::readings(arguments, schema.0),
            None => (serde_json::json!({}), None),
        };
        validate_reading(validator, schema, &rounded, checked)?;
        match exact {
            Some(exact) => validate_reading(validator, schema, &exact, checked),
            None => Ok(()),
        }
    }
}

fn validate_reading(
    validator: &Validator,
    schema: Schema<'_>,
    arguments: &Tree,
    checked: Checked<'_>,
) -> Result<(), Mismatch> {
    if validator.is_valid(arguments) {
        return Ok(());
    }
    if count_values(arguments) > MAX_EXPLAINED_VALUES {
        return Err(Mismatch::Argument {
            name: "arguments".into(),
            expected: "as the tool's schema says (they have too many values to say where)".into(),
        });
    }
    let error = match checked {
        Checked::All => validator.validate(arguments).err(),
        Checked::Only(paths) => {
            let mut errors = validator.iter_errors(arguments);
            errors.find(|error| concerns(error, paths))
        }
    };
    error.map_or(Ok(()), |error| Err(describe(schema, &error)))
}

fn count_values(value: &Tree) -> usize {
    1 + match value {
        Tree::Array(elements) => elements.iter().map(count_values).sum(),
        Tree::Object(members) => members.values().map(count_values).sum(),
        _ => 0,
    }
}

/// The keys and indexes that lead to the value that is in error.
fn place_of(error: &ValidationError<'_>) -> Vec<String> {
    let pointer = error.instance_path().to_string();
    let keys = pointer.split('/').skip(1);
    keys.map(unescape_pointer_key).collect()
}

fn leads_to(step: &Step, key: &str) -> bool {
    match step {
        Step::Key(name) => name == key,
        Step::Index(index) => key.parse() == Ok(*index),
        Step::Each | Step::Descendant(_) => true,
    }
}

/// Whether an error may be about a value at one of `paths`. In doubt, it is.
fn concerns(error: &ValidationError<'_>, paths: &[&[Step]]) -> bool {
    // The validator has given up, and may have left other errors out.
    if matches!(error.kind(), ErrorKind::BacktrackLimitExceeded { .. }) {
        return true;
    }
    let place = place_of(error);
    let mut next_steps = Vec::new();
    for path in paths {
        if path
            .iter()
            .zip(&place)
            .all(|(step, key)| leads_to(step, key))
        {
            match path.get(place.len()) {
                Some(step) => next_steps.push(step),
                None => return true,
            }
        }
    }
    if next_steps.is_empty() {
        return false;
    }
    // The error is about an object or a list on the way to a checked value.
    let is_checked = |key: &str| next_steps.iter().any(|step| leads_to(step, key));
    match error.kind() {
        ErrorKind::Required { property } => property.as_str().is_some_and(is_checked),
        ErrorKind::AdditionalProperties { unexpected }
        | ErrorKind::UnevaluatedProperties { unexpected } => {
            unexpected.iter().any(|key| is_checked(key))
        }
        ErrorKind::AnyOf { context } | ErrorKind::OneOfNotValid { context } => {
            // A branch whose `const` fails is for another kind of call, so its limits do not count.
            let rules_out = |error: &ValidationError<'_>| {
                matches!(error.kind(), ErrorKind::Constant { .. }) || concerns(error, paths)
            };
            context.iter().all(|branch| branch.iter().any(rules_out))
        }
        ErrorKind::PropertyNames { .. }
        | ErrorKind::MinProperties { .. }
        | ErrorKind::MaxProperties { .. }
        | ErrorKind::OneOfMultipleValid { .. } => false,
        _ => true,
    }
}

/// The path of the forbidden key that an error is about, also inside a branch of a union.
fn undeclared_key(error: &ValidationError<'_>) -> Option<String> {
    match error.kind() {
        ErrorKind::AdditionalProperties { unexpected }
        | ErrorKind::UnevaluatedProperties { unexpected } => {
            let mut path = place_of(error);
            path.push(unexpected.first()?.clone());
            let path: String = path.join(".").chars().take(MAX_KEY_LETTERS).collect();
            Some(visible(&path).into_owned())
        }
        ErrorKind::AnyOf { context } | ErrorKind::OneOfNotValid { context } => {
            context.iter().find_map(|branch| match branch.as_slice() {
                [only] => undeclared_key(only),
                _ => None,
            })
        }
        _ => None,
    }
}

fn describe(schema: Schema<'_>, error: &ValidationError<'_>) -> Mismatch {
    if let Some(path) = undeclared_key(error) {
        return Mismatch::UndeclaredKey(path);
    }
    // Only a declared top-level key is named, since any other may be the caller's own data.
    let top = place_of(error).into_iter().next();
    let top = top.filter(|name| schema.declares(&[Step::Key(name.clone())]));
    let (name, expected) = match (top.as_deref(), error.kind()) {
        (None, ErrorKind::Required { property }) => (property.as_str(), "present".to_owned()),
        (top, ErrorKind::PropertyNames { .. }) => (
            top,
            "free of keys that the tool's schema forbids".to_owned(),
        ),
        (top, _) => (
            top,
            format!("as the tool's schema says ({})", error.masked()),
        ),
    };
    Mismatch::Argument {
        name: name.unwrap_or("arguments").to_owned(),
        expected,
    }
}
