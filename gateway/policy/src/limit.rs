//! Rate limits as a policy states them. The buckets live in the server.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::time::Duration;

use jiff::tz::TimeZone;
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
    /// `None` where the limit counts everything.
    pub(crate) targets: Option<Vec<Pattern>>,
}

/// What tells one bucket from another: a policy's `per`.
#[derive(Debug, PartialEq)]
pub struct BucketKey {
    pub(crate) paths: Vec<Path>,
    pub(crate) tool: bool,
}

impl RateLimit {
    pub fn counts(&self, target: Option<Target<'_>>) -> bool {
        let matches = |target: Target<'_>| {
            let mut patterns = self
                .targets
                .iter()
                .flatten()
                .filter(|pattern| pattern.kind == target.kind());
            patterns.any(|pattern| {
                target
                    .spellings()
                    .any(|name| pattern.matches(name, true).is_some())
            })
        };
        self.targets.is_none() || target.is_some_and(matches)
    }
}

impl BucketKey {
    /// What each part of a key is, in the order of [`Self::key`].
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let paths = self
            .paths
            .iter()
            .map(|path| path.as_str().trim_start_matches("caller."));
        self.paths
            .first()
            .map(|_| "issuer")
            .into_iter()
            .chain(paths)
            .chain(self.tool.then_some("tool"))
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
        let env = Environment {
            context,
            arguments: &Arguments::Json(None),
            timezone: &TimeZone::UTC,
        };
        for path in &self.paths {
            match path.find(&env) {
                Lookup::Value(value @ (Value::Text(_) | Value::Number(_) | Value::Bool(_))) => {
                    part(&value.canonical_text())
                }
                _ => return Err(path),
            }
        }
        if self.tool {
            part(&if let Some(Target::Tool(name)) = target {
                fold(name)
            } else {
                Cow::Borrowed("")
            });
        }
        Ok(())
    }
}
