//! Which of a call's values the audit trail keeps, and in what form.

use smallvec::SmallVec;

use crate::condition::{Arguments, Environment, Lookup};
use crate::{Context, Exposure, Path, Policy, Selection};

impl Policy {
    /// Whether `audit` lets the value at this path be kept in clear. A mask wins over a reveal.
    pub fn reveals(&self, path: &str) -> bool {
        let mut stated = self.exposures.iter().map(|(stated, _)| stated);
        stated.any(|stated| stated.as_str() == path && !self.masks_part_of(stated))
    }

    fn masks_part_of(&self, path: &Path) -> bool {
        self.exposures
            .iter()
            .any(|(stated, exposure)| *exposure == Exposure::Masked && stated.overlaps(path))
    }

    /// How the value at `path` is kept, if `audit` names it. A mask wins, also over a reveal of the
    /// object or list that contains the masked value.
    pub(crate) fn exposure_of(&self, path: &Path) -> Option<Exposure> {
        if !self.exposures.iter().any(|(stated, _)| stated == path) {
            None
        } else if self.masks_part_of(path) {
            Some(Exposure::Masked)
        } else {
            Some(Exposure::Clear)
        }
    }
}

impl Selection<'_> {
    /// Visits each value that the matching rules read, that a URI's template binds, or that the
    /// policy's `audit` names. Each element of a list is a visit, and one name's visits are
    /// adjacent.
    pub fn visit_values(
        &self,
        context: &Context<'_>,
        visit: &mut dyn FnMut(&str, &str, Option<Exposure>),
    ) {
        self.visit_variables(visit);

        let arguments = Arguments::Json(self.arguments);
        let env = Environment::new(context, &arguments);
        let stated = self.policy.exposures.iter().map(|(path, _)| path);
        let read = self.matches.iter().flat_map(|found| &found.rule.reads);
        let mut seen = SmallVec::<[&Path; 8]>::new();
        for path in stated.chain(read) {
            if seen.contains(&path) {
                continue;
            }
            seen.push(path);
            let exposure = self.policy.exposure_of(path);
            path.visit(&env, &mut |found| {
                if let Lookup::Value(value) = found {
                    for item in value.each() {
                        visit(path.as_str(), &item.canonical_text(), exposure);
                    }
                }
            });
        }
    }

    /// Visits each value that a URI's template binds.
    fn visit_variables(&self, visit: &mut dyn FnMut(&str, &str, Option<Exposure>)) {
        let mut variables: Vec<(&str, &str)> = Vec::new();
        for found in &self.matches {
            if let Arguments::Variables(Some(bound)) = &found.arguments {
                variables.extend(bound.iter().map(|(name, value)| (*name, &**value)));
            }
        }
        variables.sort_unstable();
        variables.dedup();
        for (name, value) in variables {
            let is_variable = |path: &Path| path.steps.len() == 1 && path.argument() == Some(name);
            let stated = self
                .policy
                .exposures
                .iter()
                .filter(|(path, _)| is_variable(path));
            let exposure = stated.map(|(_, exposure)| *exposure).min();
            visit(&format!("args.{name}"), value, exposure);
        }
    }
}
