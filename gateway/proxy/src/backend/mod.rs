//! One upstream server: its policy's limiters, its pins, its credentials and its transport.

mod callers;
mod catalog;
mod credential;
mod credential_slot;
mod health;
mod lists;
mod observed;
mod pages;
mod pins;
mod session;
mod tools_cache;

use std::sync::Arc;

use mcp_pep_audit::record::{Mode, ServerFields, Text};
use mcp_pep_auth::keys::Keys;
use mcp_pep_auth::token::{Identity, TokenLimits};
use mcp_pep_state::findings::Findings;
use mcp_pep_state::rate::RateLimiters;

use crate::error::SetupError;
use crate::services::Services;
use crate::settings::{BackendSettings, ProtectedFiles};
use crate::transport::{ProcessBounds, Transcript, Upstream};
use callers::CallerCache;
use credential::Credentials;
use health::HealthMonitor;
use tools_cache::ToolsCache;

pub(crate) use callers::BackendCaller;
pub use catalog::{Catalog, CatalogEntry};
pub(crate) use credential::Principal;
pub(crate) use lists::{ListKind, Lists};
pub(crate) use observed::{Observed, ProtocolFeature};
pub(crate) use pages::{MAX_PAGES, Pages};
pub(crate) use pins::PinVerifier;
pub(crate) use session::{ACCEPTED_TYPES, ClientSession};

pub struct Backend {
    pub settings: Arc<BackendSettings>,
    pub(crate) rate_limiters: RateLimiters,
    pub(crate) upstream: Upstream,
    pub(crate) credentials: Credentials,
    /// This is present where the server has pins.
    pub(crate) pins: Option<Arc<PinVerifier>>,
    pub(crate) health: Arc<HealthMonitor>,
    pub(crate) lists: Lists,
    pub(crate) observed: Arc<Observed>,
    pub(crate) tools_cache: ToolsCache,
    pub(crate) audit_fields: Arc<ServerFields>,
    callers: CallerCache,
}

impl Backend {
    /// After a reload, `previous` is the backend of the same name. Its buckets, processes and
    /// findings are carried over as far as they still apply.
    pub fn new(
        settings: Arc<BackendSettings>,
        keys: Arc<Keys>,
        public_url: &str,
        token_limits: TokenLimits,
        previous: Option<&Self>,
    ) -> Result<Self, SetupError> {
        // A running process may already have been given what is now withheld.
        let reusable = previous.filter(|previous| previous.settings.withheld == settings.withheld);
        let upstream = Upstream::new(
            &settings.name,
            &settings.upstream,
            reusable.map(|previous| &previous.upstream),
        )?;
        let audit_fields = ServerFields {
            server: Text::from(&settings.name),
            policy: Text::from(&settings.policy_text.digest),
            mode: settings.is_observing().then_some(Mode::Observe),
        };
        Ok(Self {
            rate_limiters: RateLimiters::new(
                &settings.policy,
                previous.map(|previous| &previous.rate_limiters),
            ),
            upstream,
            credentials: Credentials::new(settings.clone(), keys, public_url)?,
            pins: pin_verifier(&settings, previous),
            health: HealthMonitor::new(&settings, previous),
            lists: Lists::new(&settings, previous),
            observed: Observed::new(&settings, previous),
            tools_cache: ToolsCache::default(),
            audit_fields: Arc::new(audit_fields),
            callers: CallerCache::new(token_limits),
            settings,
        })
    }

    pub(crate) fn caller(&self, identity: Arc<Identity>) -> BackendCaller {
        self.callers.get(&self.settings.name, identity)
    }

    /// The definitions that were found changed, where the server has pins.
    pub fn findings(&self) -> Option<Arc<Findings>> {
        Some(self.pins.as_ref()?.findings.clone())
    }

    /// Keeps what a stdio server's next process prints besides its messages.
    pub fn transcribe_next_process(&self) -> Option<Transcript> {
        self.upstream.transcribe_next_process()
    }

    /// Tells stdio servers what their processes are kept from, and how many may run. Call it before
    /// they are used, and whenever a protected file may have changed. It blocks.
    pub fn bound_processes<'a>(
        backends: impl Iterator<Item = &'a Self>,
        files: &Arc<ProtectedFiles>,
        share_of_processes: impl Fn(usize) -> usize,
    ) {
        let mut inodes = None;
        for backend in backends {
            backend.upstream.bound_processes(|max| ProcessBounds {
                files: files.clone(),
                inodes: inodes
                    .get_or_insert_with(|| Arc::new(files.inodes()))
                    .clone(),
                max: share_of_processes(max),
            });
        }
    }

    /// Closes idle connections and processes, and starts the checks of pins and health that are due.
    pub fn maintain(self: &Arc<Self>, services: &Arc<Services>) {
        self.upstream.sweep();
        let has_work = match &self.pins {
            Some(pins) => !pins.is_checking(),
            None => self.is_health_check_due(),
        };
        if !has_work {
            return;
        }
        let backend = self.clone();
        let services = services.clone();
        tokio::spawn(async move {
            // The pins come first, since a check of them that succeeds also shows the server's health.
            if let Some(pins) = &backend.pins {
                pins.recheck(&backend, &services).await;
            }
            backend.check_health_if_due().await;
        });
    }

    /// Frees what idle callers left behind. It blocks.
    pub fn sweep(&self) {
        self.rate_limiters.sweep();
        self.callers.sweep();
    }

    /// Lets go of the connections and processes that `successor` did not take over.
    pub fn retire(&self, successor: Option<&Self>) {
        self.upstream
            .retire(successor.map(|successor| &successor.upstream));
    }
}

/// A verifier lives as long as the lock file and the upstream stay the same.
fn pin_verifier(
    settings: &BackendSettings,
    previous: Option<&Backend>,
) -> Option<Arc<PinVerifier>> {
    let pins = settings.policy.pins()?;
    let digest = settings.pins_digest.as_ref()?;
    if let Some(previous) = previous
        && let Some(verifier) = &previous.pins
        && verifier.digest == *digest
        && previous.settings.upstream.is_same_as(&settings.upstream)
    {
        return Some(verifier.clone());
    }
    Some(Arc::new(PinVerifier::new(
        &settings.name,
        pins.clone(),
        digest,
    )))
}
