//! Drafting the least policy that allows a set of observed calls, with its cases.

mod bounds;
mod cases;
mod grantee;
mod quote;
mod rules;

use std::collections::BTreeMap;
use std::sync::Arc;

use mcp_pep_wire::Method;

use bounds::Bounds;
pub use bounds::SeenValue;
use grantee::Grantee;
pub use grantee::{Grouping, SeenCaller};

use crate::pins::{Pin, Pins, Section};
use crate::target::Pattern;
use crate::yaml::{Problems, Source};
use crate::{Kind, Policy};

/// Nobody could review a draft beyond these limits, and they bound the memory that it takes.
const MAX_GRANTEES: usize = 1_000;
const MAX_GRANTS: usize = 20_000;
/// This keeps one caller who invents names from using up [`MAX_GRANTS`].
const MAX_GRANTS_PER_GRANTEE: usize = 1_000;

/// One call that a server in `mode: observe` was sent.
#[derive(Debug)]
pub struct SeenCall<'a> {
    pub caller: SeenCaller<'a>,
    pub kind: Kind,
    /// A name, or for a resource a pattern that allows it.
    pub target: &'a str,
    /// The revealed arguments by their paths. This is `None` for a message that is decided without
    /// its arguments, such as a completion.
    pub arguments: Option<Vec<(&'a str, SeenValue<'a>)>>,
}

/// Why a draft cannot allow a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum LeftOut {
    #[error("a policy would read the name as a pattern, or cannot spell it")]
    Unspellable,
    #[error("the trail does not have the whole name, URI or template")]
    NotRecorded,
    #[error("the name is no longer pinned")]
    NotPinned,
    #[error("the caller used more than {MAX_GRANTS_PER_GRANTEE} names")]
    TooManyNames,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooLarge {
    #[error("the calls come from more than {MAX_GRANTEES} sets of roles, agents or users")]
    Grantees,
    #[error("the draft would have more than {MAX_GRANTS} grants")]
    Grants,
}

/// The server that a draft is for.
#[derive(Debug, Default)]
pub struct DraftSettings {
    pub grouping: Grouping,
    /// Whether rules name the issuer. Two issuers may give one name to different roles or agents.
    pub names_issuer: bool,
    pub baseline: Vec<Source>,
    pub pins: Option<Arc<Pins>>,
}

#[derive(Debug)]
pub struct Draft {
    /// The text of a policy file.
    pub policy: String,
    /// The text of its file of cases.
    pub cases: String,
    pub rule_count: usize,
    pub case_count: usize,
}

/// A tool, a prompt, an extension's method, or a pattern of resources.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct NamedTarget {
    kind: Kind,
    name: String,
}

/// How one grantee used one target.
#[derive(Debug, Default)]
struct Usage {
    calls: u64,
    bounds: Bounds,
}

type Grants = BTreeMap<Grantee, BTreeMap<NamedTarget, Usage>>;

/// Collects calls. Its memory grows with the grants, and not with the calls.
#[derive(Debug)]
pub struct Learner {
    settings: DraftSettings,
    grants: Grants,
    grant_count: usize,
}

impl Learner {
    pub fn new(settings: DraftSettings) -> Self {
        Self {
            settings,
            grants: Grants::new(),
            grant_count: 0,
        }
    }

    /// Widens the draft to allow the call, or returns why it is left out.
    pub fn add(&mut self, call: &SeenCall<'_>) -> Result<Option<LeftOut>, TooLarge> {
        let target = NamedTarget {
            kind: call.kind,
            name: call.target.to_owned(),
        };
        if !target.is_spellable() {
            return Ok(Some(LeftOut::Unspellable));
        }
        let is_pinnable = matches!(call.kind, Kind::Tool | Kind::Prompt);
        if is_pinnable && self.settings.pins.is_some() && self.settings.pin_of(&target).is_none() {
            return Ok(Some(LeftOut::NotPinned));
        }
        let grantee = Grantee::of(
            &call.caller,
            &self.settings.grouping,
            self.settings.names_issuer,
        );
        if self.grants.len() == MAX_GRANTEES && !self.grants.contains_key(&grantee) {
            return Err(TooLarge::Grantees);
        }
        let targets = self.grants.entry(grantee).or_default();
        if !targets.contains_key(&target) {
            if targets.len() == MAX_GRANTS_PER_GRANTEE {
                return Ok(Some(LeftOut::TooManyNames));
            }
            if self.grant_count == MAX_GRANTS {
                return Err(TooLarge::Grants);
            }
            self.grant_count += 1;
        }
        let usage = targets.entry(target).or_default();
        usage.calls += 1;
        if let Some(arguments) = &call.arguments {
            usage.bounds.widen(arguments);
        }
        Ok(None)
    }

    pub fn is_empty(&self) -> bool {
        self.grants.is_empty()
    }

    /// Writes the draft. It fails only if the draft does not load on the baseline.
    pub fn finish(self) -> Result<Draft, Problems> {
        let Self {
            settings, grants, ..
        } = self;
        let rules = rules::from_grants(grants, &settings);
        let policy = rules::policy_text(&rules);
        let mut sources = settings.baseline.clone();
        sources.push(Source {
            name: "the draft".to_owned(),
            text: policy.clone(),
        });
        let compiled =
            Policy::compile_on_baseline(&sources, settings.baseline.len(), settings.pins.clone())?;
        let cases = cases::for_rules(&rules, &compiled, &settings);
        Ok(Draft {
            policy,
            cases: cases::file_text(&cases),
            rule_count: rules.len(),
            case_count: cases.len(),
        })
    }
}

impl DraftSettings {
    fn pin_of(&self, target: &NamedTarget) -> Option<Pin<'_>> {
        let section = Section::of(target.kind)?;
        self.pins.as_ref()?.get(section, &target.name)
    }
}

impl NamedTarget {
    /// A name comes from a caller, so a rule must match that name alone. A resource's pattern comes
    /// from the gateway.
    fn is_spellable(&self) -> bool {
        let Ok(pattern) = Pattern::parse(self.kind, &self.name) else {
            return false;
        };
        match self.kind {
            Kind::Resource => true,
            Kind::Tool | Kind::Prompt => pattern.is_exact(),
            Kind::Method => pattern.is_exact() && !Method::is_reserved(&self.name),
        }
    }
}
