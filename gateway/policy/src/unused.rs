//! Finding the rules and grants of a policy that no call used.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use crate::pins::Section;
use crate::rule::Effect;
use crate::target::Pattern;
use crate::{Kind, Policy};

/// The rules and grants of one policy that no call has used so far.
#[derive(Debug, Default)]
pub struct UnusedRules(HashMap<String, RuleUse>);

#[derive(Debug)]
struct RuleUse {
    effect: &'static str,
    is_used: bool,
    /// An allow's unused exact names, for each [`Kind`].
    names: [HashSet<String>; 4],
    /// Its other unused targets.
    patterns: Vec<Pattern>,
    /// The patterns of resources that were marked. Comparing one with `patterns` is slow.
    marked_resources: HashSet<String>,
}

/// A rule that decided nothing, or with a `target` one grant of an allow that decided other calls.
#[derive(Debug, PartialEq, Eq)]
pub struct Unused {
    pub rule: String,
    pub effect: &'static str,
    pub target: Option<(Kind, String)>,
}

impl UnusedRules {
    /// With pins, a glob stands for the names that it matches. An `external_authz` rule is left
    /// out, since a record names it only when it refuses.
    pub fn of(policy: &Policy) -> Self {
        let mut rules = HashMap::default();
        for rule in &policy.rules {
            if !rule.is_plain() || matches!(rule.effect, Effect::ExternalAuthz(_)) {
                continue;
            }
            let mut usage = RuleUse {
                effect: rule.effect_name(),
                is_used: false,
                names: Default::default(),
                patterns: Vec::new(),
                marked_resources: HashSet::default(),
            };
            for pattern in rule.targets.iter().filter(|_| rule.grants()) {
                let is_pinned = policy.pins.is_some() && Section::of(pattern.kind).is_some();
                if pattern.kind == Kind::Resource || !(is_pinned || pattern.is_exact()) {
                    usage.patterns.push(pattern.clone());
                } else if let Some(names) = usage.names.get_mut(pattern.kind as usize) {
                    let matched = policy.target_names(rule, pattern);
                    names.extend(matched.into_iter().map(str::to_owned));
                }
            }
            rules.insert(rule.name.clone(), usage);
        }
        Self(rules)
    }

    /// Notes that an allow granted a call. For a resource, `target` is the pattern in its record.
    pub fn mark_granted(&mut self, rule: &str, kind: Kind, target: &str) {
        let Some(usage) = self.0.get_mut(rule) else {
            return;
        };
        usage.is_used = true;
        if kind == Kind::Resource {
            return usage.mark_resource(target);
        }
        if let Some(names) = usage.names.get_mut(kind as usize) {
            names.remove(target);
        }
        usage
            .patterns
            .retain(|pattern| pattern.kind != kind || pattern.matches(target, false).is_none());
    }

    /// Notes that a rule refused or held a call. A refusal may also name the allow that it missed,
    /// which is no use of that allow.
    pub fn mark_restricted(&mut self, rule: &str) {
        if let Some(usage) = self.0.get_mut(rule)
            && usage.effect != "allow"
        {
            usage.is_used = true;
        }
    }

    /// What is left, sorted by rule.
    pub fn into_list(self) -> Vec<Unused> {
        let mut rules: Vec<_> = self.0.into_iter().collect();
        rules.sort_by(|(left, _), (right, _)| left.cmp(right));
        let mut list = Vec::new();
        for (rule, usage) in rules {
            let effect = usage.effect;
            let unused = |target| Unused {
                rule: rule.clone(),
                effect,
                target,
            };
            if usage.is_used {
                list.extend(usage.into_targets().into_iter().map(Some).map(unused));
            } else {
                list.push(unused(None));
            }
        }
        list
    }
}

impl RuleUse {
    /// The record has the closest pattern of any rule. If that is not one of this rule's own, the
    /// URI may have matched any that overlaps it.
    fn mark_resource(&mut self, recorded: &str) {
        let is_resource = |pattern: &Pattern| pattern.kind == Kind::Resource;
        if !self.patterns.iter().any(is_resource) || self.marked_resources.contains(recorded) {
            return;
        }
        self.marked_resources.insert(recorded.to_owned());
        let is_own = |pattern: &Pattern| is_resource(pattern) && pattern.text == recorded;
        if self.patterns.iter().any(is_own) {
            self.patterns.retain(|pattern| !is_own(pattern));
        } else if let Ok(recorded) = Pattern::parse(Kind::Resource, recorded) {
            self.patterns
                .retain(|pattern| !is_resource(pattern) || !pattern.overlaps(&recorded, false));
        }
    }

    fn into_targets(self) -> BTreeSet<(Kind, String)> {
        let mut targets = BTreeSet::new();
        for (kind, names) in Kind::ALL.into_iter().zip(self.names) {
            targets.extend(names.into_iter().map(|name| (kind, name)));
        }
        let patterns = self.patterns.into_iter();
        targets.extend(patterns.map(|pattern| (pattern.kind, pattern.text)));
        targets
    }
}
