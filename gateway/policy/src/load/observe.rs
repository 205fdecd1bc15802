//! What is still enforced for a server in `mode: observe`.

use jiff::tz::TimeZone;

use super::Loader;
use crate::rule::{Effect, Rule};
use crate::target::Pattern;
use crate::yaml::Problem;
use crate::{Kind, OBSERVE_RULE};

impl Loader {
    /// Replaces every allow, and the server's other entries under `rules`, by one allow of
    /// everything. What the baseline takes away stays, and so do budgets and handles.
    pub(super) fn replace_own_rules(&mut self) -> Result<(), Problem> {
        let mut targets = Vec::new();
        for kind in [Kind::Tool, Kind::Prompt, Kind::Resource] {
            targets.push(Pattern::parse(kind, "*").map_err(Problem::new)?);
        }
        // An extension's method, and a URI with an encoded slash, pass only where an allow names them.
        for rule in self.rules.iter().filter(|rule| rule.grants()) {
            let patterns = rule.targets.iter().cloned();
            targets.extend(
                patterns.filter(|pattern| matches!(pattern.kind, Kind::Method | Kind::Resource)),
            );
        }
        self.rules.retain(|rule| {
            let place = self.effects.get(&rule.name);
            let is_in_baseline = place.is_some_and(|(file, _)| *file < self.baseline);
            !rule.is_plain() || (is_in_baseline && !rule.grants())
        });
        let allow_all = Rule::new(OBSERVE_RULE, Effect::Allow, targets, &TimeZone::UTC);
        self.rules.push(allow_all);
        Ok(())
    }
}
