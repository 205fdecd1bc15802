//! From grants to the rules of a draft, and their text.

use std::collections::BTreeMap;

use super::grantee::Grantee;
use super::quote::quote;
use super::{DraftSettings, Grants, NamedTarget, Usage};
use crate::Kind;

const HEADER: &str = "\
# Drafted by `mcp-pep learn` from observed calls. Read it before you enforce it: it allows every
# call that was seen, also one that should not have been made.
";

/// An allow of all the targets that one grantee used within the same bounds.
pub(super) struct LearnedRule {
    pub(super) name: String,
    pub(super) grantee: Grantee,
    pub(super) targets: Vec<(NamedTarget, Usage)>,
    /// The lines of `when` that are about arguments.
    conditions: Vec<String>,
}

pub(super) fn from_grants(mut grants: Grants, settings: &DraftSettings) -> Vec<LearnedRule> {
    for (target, usage) in grants.values_mut().flatten() {
        usage.bounds.fit_to(settings.pin_of(target));
    }
    remove_covered(&mut grants);

    let mut rules = Vec::new();
    for (grantee, targets) in grants {
        let mut by_conditions = BTreeMap::<_, Vec<_>>::new();
        for (target, usage) in targets {
            let group = by_conditions.entry(usage.bounds.conditions()).or_default();
            group.push((target, usage));
        }
        for (conditions, targets) in by_conditions {
            let name = format!("learned-{}-{}", rules.len() + 1, grantee.label());
            rules.push(LearnedRule {
                name: name.trim_end_matches('-').to_owned(),
                grantee: grantee.clone(),
                targets,
                conditions,
            });
        }
    }
    rules
}

/// Removes each grant whose calls a grant to fewer roles allows, and counts its calls there.
fn remove_covered(grants: &mut Grants) {
    let grantees: Vec<_> = grants.keys().cloned().collect();
    for narrow in &grantees {
        let mut own = grants.remove(narrow).unwrap_or_default();
        for (wide, theirs) in grants.iter_mut() {
            if !wide.is_wider_than(narrow) {
                continue;
            }
            own.retain(|target, usage| match theirs.get_mut(target) {
                Some(wider) if wider.bounds.cover(&usage.bounds) => {
                    wider.calls += usage.calls;
                    false
                }
                _ => true,
            });
        }
        grants.insert(narrow.clone(), own);
    }
}

pub(super) fn policy_text(rules: &[LearnedRule]) -> String {
    if rules.is_empty() {
        return format!("{HEADER}\nrules: []\n");
    }
    let texts: Vec<_> = rules.iter().map(LearnedRule::text).collect();
    format!("{HEADER}\nrules:\n{}", texts.join("\n"))
}

impl LearnedRule {
    fn text(&self) -> String {
        let mut text = format!("  - name: {}\n    effect: allow\n", self.name);
        let mut listed_kind = None;
        for (target, usage) in &self.targets {
            if listed_kind.replace(target.kind) != Some(target.kind) {
                text.push_str(&format!("    {}:\n", target.kind.key()));
            }
            let name = quote(&target.name);
            let calls = usage.calls;
            let plural = if calls == 1 { "" } else { "s" };
            let advice = match target.kind {
                Kind::Resource => "; the trail has no URIs, so narrow this if you can",
                _ => "",
            };
            text.push_str(&format!(
                "      - {name}    # {calls} call{plural}{advice}\n"
            ));
        }
        text.push_str("    when:\n");
        for line in self.grantee.conditions().iter().chain(&self.conditions) {
            text.push_str(&format!("      {line}\n"));
        }
        text
    }
}
