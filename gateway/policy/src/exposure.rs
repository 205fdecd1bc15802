//! Which of a call's values the audit trail keeps, and in what form.

use jiff::tz::TimeZone;
use smallvec::SmallVec;

use crate::condition::{Arguments, Environment, Lookup};
use crate::{Context, Exposure, Path, Policy, Selection};

impl Policy {
    /// Whether `audit` lets the value at this path be kept in clear. A mask wins over a reveal.
    pub fn reveals(&self, path: &str) -> bool {
        let is_masked = |path: &Path| {
            self.exposures
                .iter()
                .any(|(stated, exposure)| *exposure == Exposure::Masked && stated.overlaps(path))
        };
        self.exposures
            .iter()
            .any(|(stated, _)| stated.as_str() == path && !is_masked(stated))
    }
}

impl Selection<'_> {
    /// Visits each value that the matching rules read, that a URI's template binds, or that the
    /// policy's `audit` names. Each element of a list is a visit, and one name's visits are adjacent.
    pub fn visit_values(
        &self,
        context: &Context<'_>,
        visit: &mut dyn FnMut(&str, &str, Option<Exposure>),
    ) {
        let exposures = &self.policy.exposures;
        let mut variables: Vec<(&str, &str)> = Vec::new();
        for found in &self.matches {
            if let Arguments::Variables(Some(bound)) = &found.arguments {
                variables.extend(bound.iter().map(|(name, value)| (*name, &**value)));
            }
        }
        variables.sort_unstable();
        variables.dedup();
        for (name, value) in variables {
            let stated = exposures
                .iter()
                .filter(|(path, _)| path.steps.len() == 1 && path.argument() == Some(name));
            visit(
                &format!("args.{name}"),
                value,
                stated.map(|(_, exposure)| *exposure).min(),
            );
        }

        let env = Environment {
            context,
            arguments: &Arguments::Json(self.arguments),
            timezone: &TimeZone::UTC,
        };
        let read = self.matches.iter().flat_map(|found| &found.rule.reads);
        let mut seen = SmallVec::<[&Path; 8]>::new();
        for path in exposures.iter().map(|(path, _)| path).chain(read) {
            if seen.contains(&path) {
                continue;
            }
            seen.push(path);
            // A mask wins, also over a reveal of the object or list that holds the masked value.
            let stated = exposures
                .iter()
                .filter(|(stated, exposure)| match exposure {
                    Exposure::Masked => stated.overlaps(path),
                    Exposure::Clear => stated == path,
                });
            let is_named = exposures.iter().any(|(stated, _)| stated == path);
            let exposure = stated
                .map(|(_, exposure)| *exposure)
                .min()
                .filter(|_| is_named);
            path.visit(&env, &mut |found| {
                if let Lookup::Value(value) = found {
                    value
                        .each()
                        .for_each(|item| visit(path.as_str(), &item.canonical_text(), exposure));
                }
            });
        }
    }
}
