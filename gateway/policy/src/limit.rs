//! Rate limits as a policy states them. The buckets live in the server.

use std::num::NonZeroU32;
use std::time::Duration;

use mcp_pep_wire::case::fold;

use crate::condition::{Arguments, Environment, Lookup, Value};
use crate::target::Pattern;
use crate::{Context, Path, Target};

#[derive(Debug)]
pub struct RateLimit {
    pub name: String,
    /// The time in which one call is earned back.
    pub interval: Duration,
    pub burst: NonZeroU32,
    pub per: BucketKey,
    /// The targets that the limit counts; `None` if it counts everything.
    pub(crate) targets: Option<Vec<Pattern>>,
}

/// What tells one bucket from another: a policy's `per`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BucketKey {
    pub(crate) paths: Vec<Path>,
    pub(crate) tool: bool,
}

impl RateLimit {
    /// Whether a call to `target` counts against this limit.
    pub fn counts(&self, target: Option<Target<'_>>) -> bool {
        let Some(patterns) = &self.targets else {
            return true;
        };
        let Some(target) = target else {
            return false;
        };
        patterns
            .iter()
            .any(|pattern| pattern.kind == target.kind() && pattern.matches_any_spelling(target))
    }
}

impl BucketKey {
    /// What each part of a key is, in the order of [`Self::key`].
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let issuer = (!self.paths.is_empty()).then_some("issuer");
        let paths = self
            .paths
            .iter()
            .map(|path| path.as_str().trim_start_matches("caller."));
        let tool = self.tool.then_some("tool");
        issuer.into_iter().chain(paths).chain(tool)
    }

    /// The paths that the key reads, as [`Self::of_paths`] takes them back.
    pub fn paths(&self) -> Vec<String> {
        self.paths.iter().map(|path| path.text.clone()).collect()
    }

    pub fn of_paths(paths: &[String]) -> Option<Self> {
        let paths = paths.iter().map(|text| Path::of_token(text));
        Some(Self {
            paths: paths.collect::<Option<_>>()?,
            tool: false,
        })
    }

    /// The parts of the caller's key; `None` if the token lacks one.
    pub fn parts(&self, context: &Context<'_>) -> Option<Vec<String>> {
        let mut parts = Vec::new();
        self.key(context, None, |part| parts.push(part.to_owned()))
            .ok()?;
        Some(parts)
    }

    /// Hands each part of this call's key to `part`. The error is the path that the token lacks.
    pub fn key<'a>(
        &'a self,
        context: &Context<'_>,
        target: Option<Target<'_>>,
        mut part: impl FnMut(&str),
    ) -> Result<(), &'a Path> {
        if !self.paths.is_empty() {
            part(&context.caller.issuer);
        }
        let arguments = Arguments::Json(None);
        let env = Environment::new(context, &arguments);
        for path in &self.paths {
            match path.find(&env) {
                Lookup::Value(value @ (Value::Text(_) | Value::Number(_) | Value::Bool(_))) => {
                    part(&value.canonical_text())
                }
                _ => return Err(path),
            }
        }
        if self.tool {
            match target {
                Some(Target::Tool(name)) => part(&fold(name)),
                _ => part(""),
            }
        }
        Ok(())
    }
}
