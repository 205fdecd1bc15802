//! What a decision's record says of the rules: why they refused, and what they would have decided.

use std::fmt;

use mcp_pep_common::text::{MAX_TEXT_BYTES, truncated};
use mcp_pep_policy::{Caller, NearMiss};

use super::field::members;
use super::{Pairs, Text};

/// A token may have hundreds of roles, and each observed call repeats them.
const MAX_ROLES: usize = 64;

members! {
    /// A rule that refused a call, or an allow that did not grant it. It is for operators, since it
    /// tells of rules that are meant for other callers.
    pub struct NearestRule {
        pub rule: Text,
        pub effect: Text,
        /// The conditions that counted against the caller, with none of the call's values.
        pub because: Vec<Text>,
    }

    /// What the rules of a server in `mode: observe` made of a call, and what `learn` needs of it.
    pub struct Observation {
        /// What enforcing would have answered: `allow`, `require_approval`, `external_authz`, or a
        /// refusal's reason.
        pub decision: Text,
        pub rule: Option<Text>,
        /// The allow, where `rule` would have held the call for an approver or an authorizer.
        pub granted_by: Option<Text>,
        pub roles: Option<Vec<Text>>,
        /// Patterns that would allow the message's URIs. An empty one stands for URIs that have none.
        pub resources: Option<Vec<Text>>,
        /// The path of each revealed argument, with its type.
        pub types: Option<Pairs<Text>>,
    }
}

impl NearestRule {
    /// A line for each rule, or one that says that there is none.
    pub fn describe_all(nearest: &[Self]) -> Vec<String> {
        if nearest.is_empty() {
            return vec!["no allow rule covers this tool, prompt or resource".to_owned()];
        }
        nearest.iter().map(Self::to_string).collect()
    }
}

impl From<&NearMiss<'_>> for NearestRule {
    fn from(miss: &NearMiss<'_>) -> Self {
        let reasons = miss.reasons.iter();
        Self {
            rule: miss.rule.into(),
            effect: Text::const_new(miss.effect),
            because: reasons.map(|reason| truncated(reason).into()).collect(),
        }
    }
}

/// As in "allow pay: `args.amount lte 100` is false".
impl fmt::Display for NearestRule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}: ", self.effect, self.rule)?;
        if self.because.is_empty() {
            return out.write_str("it applies to every call of this target");
        }
        out.write_str(&self.because.join("; "))
    }
}

impl Observation {
    /// A role that is too long is left out, since a cut one would be another role.
    pub fn set_roles(&mut self, caller: &Caller) {
        self.roles = caller.roles.as_ref().map(|roles| {
            let whole = roles.iter().filter(|role| role.len() <= MAX_TEXT_BYTES);
            whole.take(MAX_ROLES).map(Text::from).collect()
        });
    }
}

/// As in "policy_denied, by ceiling".
impl fmt::Display for Observation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.rule {
            Some(rule) => write!(out, "{}, by {rule}", self.decision),
            None => out.write_str(&self.decision),
        }
    }
}
