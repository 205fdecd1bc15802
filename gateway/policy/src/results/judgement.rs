//! What judging one message has found.

use std::sync::Arc;

use crate::{ExternalCheck, KnownSource, Label, Question};

/// What the policy makes of one message from a server.
#[derive(Debug, Default)]
pub struct Judgement {
    /// The message that the caller gets, if it is not the one that the server sent.
    pub edited: Option<String>,
    /// If this is set, the caller gets none of the message.
    pub withheld: Option<Withheld>,
    /// What authorizers must permit before the message is released.
    pub questions: Vec<Question>,
    pub acts: Vec<Act>,
    /// The labels that must be stored before the message is released.
    pub labels: Vec<Arc<Label>>,
    pub known: Vec<KnownValues>,
}

impl Judgement {
    pub fn withholding(withheld: Withheld) -> Self {
        let act = withheld
            .entry
            .as_deref()
            .map(|entry| Act::new(entry, "withhold", 1));
        Self {
            acts: Vec::from_iter(act),
            withheld: Some(withheld),
            ..Self::default()
        }
    }
}

/// Why a result is withheld. Neither field holds anything from the result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Withheld {
    pub entry: Option<String>,
    pub message: String,
}

impl Withheld {
    /// Why a result that an authorizer does not permit is withheld.
    pub fn by_authorizer(check: &ExternalCheck) -> Self {
        let mut withheld = Self::because(Some(&check.rule), "its authorizer does not permit it");
        if let Some(message) = &check.message {
            withheld.message.clone_from(message);
        }
        withheld
    }

    /// `cause` completes "The policy withholds its result, because".
    pub fn because(entry: Option<&str>, cause: &str) -> Self {
        let who = match entry {
            Some(entry) => format!("the policy's `{entry}`"),
            None => "the policy".to_owned(),
        };
        Self {
            entry: entry.map(str::to_owned),
            message: format!(
                "The call ran, but {who} withholds its result, because {cause}; do not retry it."
            ),
        }
    }
}

/// How often one entry did one thing to a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Act {
    pub entry: String,
    /// The entry's key that acted, or `replace` for a text that could not be edited, or `withhold`.
    pub action: &'static str,
    /// For `redact`, the detector that matched.
    pub detector: Option<String>,
    pub count: u64,
}

impl Act {
    pub(super) fn new(entry: &str, action: &'static str, count: u64) -> Self {
        Self {
            entry: entry.to_owned(),
            action,
            detector: None,
            count,
        }
    }

    /// Adds this to the like act in `acts`, or appends it.
    pub fn add_to(self, acts: &mut Vec<Self>) {
        let is_alike = |other: &&mut Self| {
            other.entry == self.entry
                && other.action == self.action
                && other.detector == self.detector
        };
        match acts.iter_mut().find(is_alike) {
            Some(other) => other.count += self.count,
            None if self.count > 0 => acts.push(self),
            None => {}
        }
    }
}

/// The values that a result adds to one set, each as canonical JSON.
#[derive(Debug)]
pub struct KnownValues {
    pub source: Arc<KnownSource>,
    pub values: Vec<String>,
}

impl KnownValues {
    /// The most values that one person's set holds, and so the most that one result adds.
    pub const MAX: usize = 10_000;
}
