//! The policy language: YAML files compiled to rules, and one function that decides a call.
//! Nothing here does I/O or reads a clock.

mod amount;
mod caller;
mod cases;
mod condition;
mod decide;
mod denial;
mod explain;
mod exposure;
mod limit;
mod listing;
mod load;
mod obligation;
pub mod pins;
mod rule;
mod scope;
mod target;
mod trial;
mod unicode;
pub mod yaml;

use std::sync::Arc;

use jiff::Timestamp;

pub use amount::Amount;
pub use caller::{BadClaims, Caller, ClaimNames, ClaimPath, actor_claim};
pub use cases::{CASES_FILE_KEYS, Case};
pub use condition::{Path, claim_path};
pub use decide::{Grant, Selection};
pub use denial::Denial;
pub use explain::{Clause, ConditionExplanation, RuleExplanation, Verdict};
pub use exposure::Exposure;
pub use limit::{BucketKey, RateLimit};
pub use listing::Completion;
pub use load::{Finding, POLICY_KEYS};
pub use obligation::{Approval, Budget, Charge, Handle, Obligations};
pub use scope::{Scope, ScopeError, ScopeSet};
pub use target::{Kind, Target, Uri, UriError};
pub use trial::{SimulatedCall, SimulatedCaller};

/// One server's rules, from all of its policy files.
#[derive(Debug)]
pub struct Policy {
    /// Sorted by name, so that the order in the files cannot matter.
    rules: Vec<rule::Rule>,
    /// For each [`Kind`], the places of a rule and of one of its patterns.
    indexes: Vec<target::Index<(u32, u32)>>,
    implications: Vec<(Scope, Vec<Scope>)>,
    list_only_granted: bool,
    rate_limits: Vec<RateLimit>,
    budgets: Vec<Arc<Budget>>,
    exposures: Vec<(Path, Exposure)>,
    pins: Option<Arc<pins::Pins>>,
}

/// All that a decision depends on besides the call itself.
#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    pub caller: &'a Caller,
    /// The name in the connection's client certificate.
    pub workload: Option<&'a str>,
    pub now: Timestamp,
}

impl Policy {
    pub fn rule_count(&self) -> usize {
        self.rules.iter().filter(|rule| rule.is_plain()).count()
    }

    pub fn approvals(&self) -> impl Iterator<Item = &Arc<Approval>> {
        self.rules.iter().filter_map(|rule| match &rule.effect {
            rule::Effect::RequireApproval(approval) => Some(approval),
            _ => None,
        })
    }

    pub fn pins(&self) -> Option<&Arc<pins::Pins>> {
        self.pins.as_ref()
    }

    pub fn budgets(&self) -> &[Arc<Budget>] {
        &self.budgets
    }

    pub fn rate_limits(&self) -> &[RateLimit] {
        &self.rate_limits
    }

    /// Every scope that some rule asks for, sorted.
    pub fn scopes(&self) -> Vec<&str> {
        let mut scopes: Vec<_> = self
            .rules
            .iter()
            .flat_map(|rule| &rule.scopes)
            .map(Scope::as_str)
            .collect();
        scopes.sort_unstable();
        scopes.dedup();
        scopes
    }
}
