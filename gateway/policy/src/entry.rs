//! The entries of `results`, `labels` and `known`, which act on what a call brings back.

use std::sync::Arc;
use std::time::Duration;

use crate::condition::Condition;
use crate::redact::Matcher;
use crate::{BucketKey, ExternalCheck, Path};

#[derive(Debug)]
pub(crate) enum Entry {
    Result(ResultEntry),
    Label(Arc<Label>),
    Known(Arc<KnownSource>),
}

#[derive(Debug)]
pub(crate) struct ResultEntry {
    pub(crate) edits: Vec<PathEdit>,
    pub(crate) require: Option<Condition>,
    pub(crate) redact: Vec<Matcher>,
    pub(crate) external_check: Option<Arc<ExternalCheck>>,
    /// Whether a result may lack the lists that `keep` names.
    pub(crate) optional: bool,
    pub(crate) message: Option<String>,
}

impl ResultEntry {
    /// Whether the entry can be applied only to a result that is JSON.
    pub(crate) fn needs_json(&self) -> bool {
        !self.edits.is_empty() || self.require.is_some()
    }
}

#[derive(Debug)]
pub(crate) struct PathEdit {
    pub(crate) path: Path,
    pub(crate) action: Action,
}

#[derive(Debug)]
pub(crate) enum Action {
    Remove,
    Mask,
    MaxItems(usize),
    Keep(Condition),
}

impl Action {
    /// The action's key in a policy.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Remove => "remove",
            Self::Mask => "mask",
            Self::MaxItems(_) => "max_items",
            Self::Keep(_) => "keep",
        }
    }

    pub(crate) fn is_for_list(&self) -> bool {
        matches!(self, Self::MaxItems(_) | Self::Keep(_))
    }
}

/// A mark that a call leaves on the person that it is made for.
#[derive(Debug)]
pub struct Label {
    pub name: String,
    pub expires: Duration,
    /// What narrows the label within the person.
    pub per: BucketKey,
}

/// A trusted source of values for one set.
#[derive(Debug)]
pub struct KnownSource {
    /// The name of the set.
    pub name: String,
    pub expires: Duration,
    /// What narrows the set within the person.
    pub per: BucketKey,
    /// The path of a list whose elements are trusted one by one.
    pub(crate) each: Option<Path>,
    pub(crate) values: Vec<Path>,
    pub(crate) finds: Vec<Matcher>,
    pub(crate) is_in_baseline: bool,
}
