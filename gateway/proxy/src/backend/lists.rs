//! Which lists a server has, and whether a reload may have changed what callers see of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use super::Backend;
use crate::settings::BackendSettings;

/// A list whose changes a client can be told of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ListKind {
    Tools,
    Prompts,
    Resources,
}

impl ListKind {
    pub(crate) const ALL: [Self; 3] = [Self::Tools, Self::Prompts, Self::Resources];

    /// The name of its capability, and of the prefix of its methods.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
        }
    }

    /// The method that says that it has changed.
    pub(crate) fn notification(self) -> &'static str {
        match self {
            Self::Tools => "notifications/tools/list_changed",
            Self::Prompts => "notifications/prompts/list_changed",
            Self::Resources => "notifications/resources/list_changed",
        }
    }

    /// Its key in the filter of `subscriptions/listen`.
    pub(crate) fn subscription_key(self) -> &'static str {
        match self {
            Self::Tools => "toolsListChanged",
            Self::Prompts => "promptsListChanged",
            Self::Resources => "resourcesListChanged",
        }
    }

    fn bit(self) -> u8 {
        1 << self as u8
    }
}

#[derive(Default)]
pub(crate) struct Lists {
    /// This grows with each reload that changes the server's policy, its pins or its address.
    pub(crate) revision: u64,
    /// One bit for each list that a handshake has advertised.
    advertised: Arc<AtomicU8>,
}

impl Lists {
    /// After a reload, `previous` is the backend of the same name.
    pub(super) fn new(settings: &BackendSettings, previous: Option<&Backend>) -> Self {
        let Some(previous) = previous else {
            return Self::default();
        };
        let old = &previous.settings;
        let is_unchanged = old.upstream.is_same_as(&settings.upstream)
            && old.pins_digest == settings.pins_digest
            && old.policy_text.says_the_same_as(&settings.policy_text);
        Self {
            revision: previous.lists.revision + u64::from(!is_unchanged),
            advertised: previous.lists.advertised.clone(),
        }
    }

    pub(crate) fn note_advertised(&self, kind: ListKind) {
        self.advertised.fetch_or(kind.bit(), Ordering::Relaxed);
    }

    pub(crate) fn is_any_advertised(&self) -> bool {
        self.advertised.load(Ordering::Relaxed) != 0
    }

    /// Until this replica has seen a handshake, the server may have any list.
    pub(crate) fn may_include(&self, kind: ListKind) -> bool {
        let advertised = self.advertised.load(Ordering::Relaxed);
        advertised == 0 || advertised & kind.bit() != 0
    }
}
