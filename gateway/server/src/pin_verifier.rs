//! Keeping a server to its pins: every definition that is seen is compared with the approved one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use mcp_pep_policy::pins::{Pins, Section, template_matches};
use mcp_pep_policy::{Denial, Target, Uri};
use mcp_pep_wire::Subject;
use mcp_pep_wire::json::{Depth, Document, Value};
use parking_lot::{Mutex, RwLock};

use crate::audit::truncated;
use crate::credential::Principal;
use crate::encoding::unique_id;
use crate::gateway::Gateway;
use crate::refusal::{Outage, Refusal};
use crate::request::Catalog;
use crate::snapshot::Route;
use crate::store::{Action, META, Mode, NEVER, Store};
use mcp_pep_wire::json::ObjectWriter;

/// A server can invent names without end. Past this many they are still refused, but not recorded.
const MAX_NEW_NAMES: usize = 1000;
const RETRY: Duration = Duration::from_secs(1);
/// The store has a new value under this key whenever a replica has added a finding.
pub(crate) const REVISION_KEY: &str = "findings";
const STEPS_PER_WRITE: usize = 200;

/// Lives as long as the lock file and the upstream stay the same. Its findings are also in the store,
/// under the lock file's digest, so that neither a restart nor another replica forgives a change.
pub(crate) struct PinVerifier {
    server: String,
    pins: Arc<Pins>,
    pub(crate) digest: String,
    /// What stays refused until it is pinned again, even if the server takes the change back.
    changed: RwLock<HashMap<Section, HashSet<String>>>,
    /// For each entry, the text that last matched, so that a list is compared as bytes.
    matched: RwLock<HashMap<Section, HashMap<String, Box<str>>>>,
    has_unsaved_findings: AtomicBool,
    /// The revision at which the store's findings were last read, if they have been.
    findings_read: Mutex<Option<String>>,
    instructions_differ: AtomicBool,
    /// Whether calls must wait for a look: at first, after a look failed, and when a list changed.
    is_invalidated: AtomicBool,
    /// When it began, and whether it succeeded.
    last_check: Mutex<Option<(Instant, bool)>>,
    checking: tokio::sync::Mutex<()>,
}

impl PinVerifier {
    pub(crate) fn new(server: &str, pins: Arc<Pins>, digest: &str) -> Self {
        let (changed, matched, instructions_differ, last_check, checking) = Default::default();
        Self {
            server: server.to_owned(),
            pins,
            digest: digest.to_owned(),
            changed,
            matched,
            has_unsaved_findings: false.into(),
            findings_read: Mutex::default(),
            instructions_differ,
            is_invalidated: true.into(),
            last_check,
            checking,
        }
    }

    /// Compares one entry of a list, and returns whether it may be shown.
    pub(crate) fn admits(
        &self,
        gateway: &Gateway,
        section: Section,
        name: &str,
        entry: &str,
    ) -> bool {
        if self.has_changed(section, name) {
            return false;
        }
        if self
            .matched
            .read()
            .get(&section)
            .and_then(|texts| texts.get(name))
            .is_some_and(|text| **text == *entry)
        {
            return true;
        }
        let pinned = self.pins.section(section).get(name);
        if pinned.is_some_and(|pinned| pinned.accepts(entry)) {
            self.matched
                .write()
                .entry(section)
                .or_default()
                .insert(name.to_owned(), entry.into());
            return true;
        }
        let mut changed = self.changed.write();
        let names = changed.entry(section).or_default();
        if (pinned.is_some() || (names.len() < MAX_NEW_NAMES && name.len() <= 4096))
            && names.insert(name.to_owned())
        {
            if self.needs_sharing(section, name) {
                self.has_unsaved_findings.store(true, Ordering::Relaxed);
            }
            self.report(
                gateway,
                section.noun(),
                Some(name),
                if pinned.is_some() { "changed" } else { "new" },
            );
        }
        false
    }

    pub(crate) fn admits_instructions(&self, gateway: &Gateway, text: &str) -> bool {
        let is_pinned = text.is_empty() || Some(text) == self.pins.instructions.as_deref();
        if !is_pinned && !self.instructions_differ.swap(true, Ordering::Relaxed) {
            self.report(
                gateway,
                "instructions",
                None,
                if self.pins.instructions.is_some() {
                    "changed"
                } else {
                    "new"
                },
            );
        }
        is_pinned
    }

    fn report(&self, gateway: &Gateway, kind: &'static str, name: Option<&str>, change: &str) {
        let (server, name, mut record) = (
            self.server.as_str(),
            name.map(truncated),
            ObjectWriter::default(),
        );
        record
            .text("server", server)
            .text("kind", kind)
            .optional_text(kind, name.as_deref());
        gateway.trail.append(
            "definition_changed",
            record.text("change", change).text("pins", &self.digest),
        );
        gateway.metrics.definition_changed(server, kind);
        tracing::warn!(
            server,
            kind,
            name = name.as_deref(),
            change,
            "a definition is not as pinned, and is withheld until `mcp-pep pin` approves it"
        );
    }

    /// Every replica refuses a tool or prompt that is not pinned. A new template matters to all,
    /// since it makes them refuse the URIs that it matches.
    fn needs_sharing(&self, section: Section, name: &str) -> bool {
        section == Section::Templates || self.pins.section(section).contains_key(name)
    }

    fn space(&self) -> String {
        format!("findings:{}:{}", self.server, self.digest)
    }

    pub(crate) fn save_findings_again(&self) {
        self.has_unsaved_findings.store(true, Ordering::Relaxed);
    }

    /// Writes this replica's findings to the store, and reads the others' if `revision` is new.
    pub(crate) async fn sync_findings(&self, store: &Store, revision: &str) -> Result<(), Outage> {
        if self.has_unsaved_findings.swap(false, Ordering::Relaxed) {
            self.save_findings(store)
                .await
                .inspect_err(|_| self.save_findings_again())?;
        }
        if self.findings_read.lock().as_deref() != Some(revision) {
            self.read_findings(store).await?;
            *self.findings_read.lock() = Some(revision.to_owned());
        }
        Ok(())
    }

    async fn save_findings(&self, store: &Store) -> Result<(), Outage> {
        let put = |value: String| Action::Put {
            value,
            expires: NEVER,
        };
        let mut steps = Vec::new();
        for (section, names) in self.changed.read().iter() {
            for name in names
                .iter()
                .filter(|name| self.needs_sharing(*section, name))
            {
                steps
                    .push(put(String::new()).at(self.space(), format!("{}:{name}", section.key())));
            }
        }
        steps.push(put(unique_id().into()).at(META, REVISION_KEY));
        for steps in steps.chunks(STEPS_PER_WRITE) {
            store
                .apply_even_if_lost(steps.to_vec(), Mode::Commit)
                .await?
                .ok();
        }
        Ok(())
    }

    async fn read_findings(&self, store: &Store) -> Result<(), Outage> {
        for key in store.list(&self.space()).await?.keys() {
            let Some((list, name)) = key.split_once(':') else {
                continue;
            };
            let Some(section) = Section::ALL
                .into_iter()
                .find(|section| section.key() == list)
            else {
                continue;
            };
            if self
                .changed
                .write()
                .entry(section)
                .or_default()
                .insert(name.to_owned())
            {
                tracing::warn!(
                    server = self.server,
                    kind = section.noun(),
                    name = &*truncated(name),
                    "a definition was found changed earlier or by another replica, and is withheld until `mcp-pep pin --renew` approves it"
                );
            }
        }
        Ok(())
    }

    fn has_changed(&self, section: Section, name: &str) -> bool {
        self.changed
            .read()
            .get(&section)
            .is_some_and(|names| names.contains(name))
    }

    pub(crate) fn check(&self, target: Target<'_>) -> Result<(), Denial> {
        let has_changed = match target {
            Target::Tool(name) => self.has_changed(Section::Tools, name),
            Target::Prompt(name) => self.has_changed(Section::Prompts, name),
            Target::Resource(uri) => self
                .changed
                .read()
                .get(&Section::Templates)
                .into_iter()
                .flatten()
                .any(|template| template_matches(template, uri)),
            Target::Method(_) => false,
        };
        if has_changed {
            Err(Denial::DefinitionChanged)
        } else {
            Ok(())
        }
    }

    /// Completions and subscriptions are refused along with what they point at.
    pub(crate) fn check_follower(&self, subject: &Subject<'_>) -> Result<(), Denial> {
        let resource = |uri: &str| self.check(Target::Resource(&Uri::parse(uri)?));
        let (section, name) = match subject {
            Subject::PromptArgument { prompt, .. } => (Section::Prompts, prompt),
            Subject::TemplateArgument { template, .. } => (Section::Templates, template),
            Subject::Resource(uri) => return resource(uri),
            Subject::Resources(uris) => return uris.iter().try_for_each(|uri| resource(uri)),
            _ => return Ok(()),
        };
        let is_unknown =
            section == Section::Prompts && !self.pins.section(section).contains_key(&**name);
        if is_unknown || self.has_changed(section, name) {
            Err(Denial::DefinitionChanged)
        } else {
            Ok(())
        }
    }

    /// Takes note of a server's notification, if it says that a list changed.
    pub(crate) fn on_notification(&self, message: &[u8]) {
        let says_so = |message: Document<'_>| {
            message
                .root()
                .get("method")
                .and_then(Value::text)
                .is_some_and(|name| name.ends_with("/list_changed"))
        };
        if memchr::memmem::find(message, b"list_changed").is_some()
            && Document::parse_answer(message, Depth::indexed(2)).is_ok_and(says_so)
        {
            self.invalidate();
        }
    }

    fn invalidate(&self) {
        self.is_invalidated.store(true, Ordering::Relaxed);
    }

    /// Also while a look is under way that doubt called for.
    pub(crate) fn needs_check(&self) -> bool {
        self.is_invalidated.load(Ordering::Relaxed) || self.last_check.lock().is_none()
    }

    /// Reads the server's lists, unless another call just did.
    pub(crate) async fn verify_now(
        &self,
        gateway: &Gateway,
        route: &Route,
        principal: Principal<'_>,
    ) -> Result<(), Refusal> {
        let (arrived, _turn) = (Instant::now(), self.checking.lock().await);
        if !self.needs_check() {
            return Ok(());
        }
        // One look serves all the calls that waited for it, or a server that often tells of changes would queue them.
        match *self.last_check.lock() {
            Some((began, true)) if began >= arrived => return Ok(()),
            Some((began, false)) if began + RETRY > arrived => {
                return Err(Refusal::UpstreamUnavailable { sent: false });
            }
            _ => {}
        }
        if self.findings_read.lock().is_none() {
            self.read_findings(&gateway.store).await?;
        }
        *self.last_check.lock() = None;
        self.is_invalidated.store(false, Ordering::Relaxed);
        self.compare_with_server(gateway, route, principal).await
    }

    async fn compare_with_server(
        &self,
        gateway: &Gateway,
        route: &Route,
        principal: Principal<'_>,
    ) -> Result<(), Refusal> {
        let (began, catalog) = (
            Instant::now(),
            Catalog::take(&route.upstream_client(), principal).await,
        );
        match &catalog {
            Ok(catalog) => {
                catalog
                    .instructions
                    .iter()
                    .for_each(|text| _ = self.admits_instructions(gateway, text));
                catalog.entries.iter().for_each(|(section, name, entry)| {
                    _ = self.admits(gateway, *section, name, entry)
                });
            }
            Err(cause) => {
                tracing::warn!(
                    server = self.server,
                    cause,
                    "cannot compare the server with its pins, so its calls are refused"
                );
                self.invalidate();
            }
        }
        *self.last_check.lock() = Some((began, catalog.is_ok()));
        catalog
            .map(drop)
            .map_err(|_| Refusal::UpstreamUnavailable { sent: false })
    }

    /// The look at intervals. Where the gateway has no credential of its own, the next call makes it.
    pub(crate) async fn recheck(gateway: Arc<Gateway>, route: Arc<Route>) {
        let Some(this) = route.pin_verifier.as_ref() else {
            return;
        };
        let is_due = this
            .last_check
            .lock()
            .is_some_and(|(time, _)| time.elapsed() >= route.config.pins_interval);
        if route.config.credential.needs_callers_token() {
            return if is_due {
                this.invalidate()
            };
        }
        let has_failed = this
            .last_check
            .lock()
            .is_some_and(|(_, succeeded)| !succeeded);
        if this.needs_check() && !has_failed {
            this.verify_now(&gateway, &route, Principal::Gateway(None))
                .await
                .ok();
        } else if is_due && let Ok(_turn) = this.checking.try_lock() {
            this.compare_with_server(&gateway, &route, Principal::Gateway(None))
                .await
                .ok();
        }
    }

    pub(crate) fn is_being_read(&self) -> bool {
        self.checking.try_lock().is_err()
    }
}
