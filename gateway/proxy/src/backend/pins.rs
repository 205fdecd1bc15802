//! Keeping a server to its pins: every definition that is seen is compared with the approved one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use mcp_pep_audit::record::{DefinitionChanged, Record, Text};
use mcp_pep_auth::caller::Owner;
use mcp_pep_common::text::truncated;
use mcp_pep_policy::pins::{Pins, Section, skill_contains, template_matches};
use mcp_pep_policy::{Denial, Target, Uri};
use mcp_pep_state::findings::Findings;
use mcp_pep_wire::Subject;
use mcp_pep_wire::json::{Depth, Document, Value};
use parking_lot::{Mutex, RwLock};

use super::{Backend, Catalog, Principal};
use crate::error::BackendError;
use crate::services::Services;

/// After a failed check, calls are refused for this long before another is tried.
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// A list of prompts or templates that failed is read again after this long, at the latest.
const UNREAD_RETRY_DELAY: Duration = Duration::from_secs(30);

pub(crate) struct PinVerifier {
    server: String,
    pins: Arc<Pins>,
    /// The SHA-256 of the lock file.
    pub(super) digest: String,
    pub(super) findings: Arc<Findings>,
    /// For each entry, the text that last matched, so that a list is compared as bytes.
    matched: RwLock<HashMap<Section, HashMap<String, Box<str>>>>,
    /// For each section, the JSON of a list of its pins. It is made when an endpoint first asks.
    lists: OnceLock<HashMap<Section, String>>,
    instructions_differ: AtomicBool,
    /// The sections with pins whose lists failed in the last check.
    unread: RwLock<Vec<Section>>,
    /// True at first, after a check failed, and when the server says that a list changed.
    is_invalidated: AtomicBool,
    /// This is `None` at first, and while a check that calls wait for is under way.
    last_check: Mutex<Option<Check>>,
    checking: tokio::sync::Mutex<()>,
}

#[derive(Clone, Copy)]
struct Check {
    began: Instant,
    /// What calls are told if the check failed.
    failure: Option<BackendError>,
    /// The caller whose user's own credential was used. What it failed to read, another's may read.
    reader: Option<Owner>,
}

impl Check {
    fn was_made_by_other_than(&self, caller: &Owner) -> bool {
        self.reader.is_some_and(|reader| reader != *caller)
    }
}

fn reader_of(backend: &Backend, principal: Principal<'_>) -> Option<Owner> {
    match (backend.settings.credential.of_user(), principal) {
        (Some(_), Principal::Caller(caller)) => Some(*caller.owner()),
        _ => None,
    }
}

impl PinVerifier {
    pub(super) fn new(server: &str, pins: Arc<Pins>, digest: &str) -> Self {
        Self {
            server: server.to_owned(),
            findings: Arc::new(Findings::new(server, pins.clone(), digest)),
            pins,
            digest: digest.to_owned(),
            matched: RwLock::default(),
            lists: OnceLock::new(),
            instructions_differ: AtomicBool::new(false),
            unread: RwLock::default(),
            is_invalidated: AtomicBool::new(true),
            last_check: Mutex::default(),
            checking: tokio::sync::Mutex::default(),
        }
    }

    /// The JSON of a list of all that is pinned in a section, without the lock file's indentation.
    pub(crate) fn as_list(&self, section: Section) -> &str {
        let list_of = |section| {
            let mut entries = Vec::new();
            for definition in self.pins.section(section).values() {
                // No string in JSON holds a line end, so this changes no value.
                let lines = definition.json().raw().lines();
                entries.push(lines.map(str::trim_start).collect::<String>());
            }
            (section, format!("[{}]", entries.join(",")))
        };
        let lists = self
            .lists
            .get_or_init(|| Section::ALL.into_iter().map(list_of).collect());
        lists.get(&section).map_or("[]", String::as_str)
    }

    /// Compares one entry of a list, and returns whether it may be shown.
    pub(crate) fn admits(
        &self,
        services: &Services,
        section: Section,
        name: &str,
        entry: &str,
    ) -> bool {
        if self.findings.contains(section, name) {
            return false;
        }
        if let Some(texts) = self.matched.read().get(&section)
            && texts.get(name).is_some_and(|text| **text == *entry)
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
        if self.findings.add(section, name) {
            self.report(services, Some((section, name)), pinned.is_some());
            if !self.findings.sightings.add(section, name, entry) {
                tracing::warn!(
                    server = self.server,
                    "a definition is too large, or one too many, to be kept for `mcp-pep pin`"
                );
            }
        }
        false
    }

    pub(crate) fn admits_instructions(&self, services: &Services, text: &str) -> bool {
        let is_pinned = text.is_empty() || Some(text) == self.pins.instructions.as_deref();
        if !is_pinned && !self.instructions_differ.swap(true, Ordering::Relaxed) {
            self.report(services, None, self.pins.instructions.is_some());
        }
        is_pinned
    }

    /// With no `entry`, it is the server's instructions that differ.
    fn report(&self, services: &Services, entry: Option<(Section, &str)>, was_pinned: bool) {
        let kind = entry.map_or("instructions", |(section, _)| section.noun());
        let name = entry.map(|(_, name)| truncated(name));
        let change = if was_pinned { "changed" } else { "new" };
        let mut record = DefinitionChanged {
            server: Text::from(&self.server),
            kind: kind.into(),
            change: change.into(),
            pins: Text::from(&self.digest),
            ..DefinitionChanged::default()
        };
        let recorded_name = name.as_deref().map(Text::from);
        match entry {
            Some((Section::Tools, _)) => record.tool = recorded_name,
            Some((Section::Prompts, _)) => record.prompt = recorded_name,
            Some((Section::Templates, _)) => record.template = recorded_name,
            Some((Section::Skills, _)) => record.skill = recorded_name,
            None => {}
        }
        services.trail.append(&Record::DefinitionChanged(record));
        services.metrics.definition_changed(&self.server, kind);
        tracing::warn!(
            server = self.server,
            kind,
            name = name.as_deref(),
            change,
            "a definition is not as pinned, and is withheld until `mcp-pep pin` approves it"
        );
    }

    /// Refuses a target whose definition was found changed.
    pub(crate) fn check_target(&self, target: Target<'_>) -> Result<(), Denial> {
        let has_changed = match target {
            Target::Tool(name) => self.findings.contains(Section::Tools, name),
            Target::Prompt(name) => self.findings.contains(Section::Prompts, name),
            Target::Resource(uri) => {
                self.findings.any(Section::Templates, |template| {
                    template_matches(template, uri)
                }) || self.is_in_changed_skill(uri)
            }
            Target::Method(_) => false,
        };
        refuse_if(has_changed)
    }

    /// A lock file with no skills may be from before they were pinned. A skill's files then stay
    /// the plain resources that they were.
    fn is_in_changed_skill(&self, uri: &Uri) -> bool {
        !self.pins.section(Section::Skills).is_empty()
            && self
                .findings
                .any(Section::Skills, |skill| skill_contains(skill, uri))
    }

    /// Refuses a prompt, or a resource of a template or a skill, whose list could not be compared.
    pub(crate) fn check_compared(&self, target: Target<'_>) -> Result<(), BackendError> {
        let is_unread = |section| self.unread.read().contains(&section);
        let is_uncompared = match target {
            Target::Prompt(_) => is_unread(Section::Prompts),
            Target::Resource(uri) => {
                let mut templates = self.pins.section(Section::Templates).keys();
                let mut skills = self.pins.section(Section::Skills).keys();
                (is_unread(Section::Templates)
                    && templates.any(|template| template_matches(template, uri)))
                    || (is_unread(Section::Skills)
                        && skills.any(|skill| skill_contains(skill, uri)))
            }
            _ => false,
        };
        if is_uncompared {
            return Err(BackendError::Unavailable { sent: false });
        }
        Ok(())
    }

    /// Completions and subscriptions are refused along with what they point at.
    pub(crate) fn check_subject(&self, subject: &Subject<'_>) -> Result<(), Denial> {
        let check_resource = |uri: &str| self.check_target(Target::Resource(&Uri::parse(uri)?));
        match subject {
            Subject::PromptArgument { prompt, .. } => {
                let is_pinned = self.pins.section(Section::Prompts).contains_key(&**prompt);
                refuse_if(!is_pinned || self.findings.contains(Section::Prompts, prompt))
            }
            Subject::TemplateArgument { template, .. } => {
                refuse_if(self.findings.contains(Section::Templates, template))
            }
            Subject::Resource(uri) => check_resource(uri),
            Subject::Resources(uris) => uris.iter().try_for_each(|uri| check_resource(uri)),
            _ => Ok(()),
        }
    }

    /// Asks for a new check if the server's notification says that a list changed.
    pub(crate) fn on_notification(&self, message: &[u8]) {
        if memchr::memmem::find(message, b"list_changed").is_some()
            && let Ok(document) = Document::parse_response(message, Depth::indexed(2))
            && let Some(method) = document.root().get("method").and_then(Value::text)
            && method.ends_with("/list_changed")
        {
            self.invalidate();
        }
    }

    /// Asks for a new check if the last one, with another user's credential, left `target` uncompared.
    pub(crate) fn invalidate_if_unread_by_other(&self, target: Target<'_>, caller: &Owner) {
        if self.check_compared(target).is_ok() {
            return;
        }
        let last_check = *self.last_check.lock();
        if last_check.is_some_and(|check| check.was_made_by_other_than(caller)) {
            self.invalidate();
        }
    }

    fn invalidate(&self) {
        self.is_invalidated.store(true, Ordering::Relaxed);
    }

    /// True until the server's definitions have been compared with the pins again.
    pub(crate) fn needs_check(&self) -> bool {
        self.is_invalidated.load(Ordering::Relaxed) || self.last_check.lock().is_none()
    }

    pub(super) fn is_checking(&self) -> bool {
        self.checking.try_lock().is_err()
    }

    /// Reads the server's lists, unless another call just did.
    pub(crate) async fn check_now(
        &self,
        backend: &Backend,
        services: &Services,
        principal: Principal<'_>,
    ) -> Result<(), BackendError> {
        let arrived = Instant::now();
        let _checking = self.checking.lock().await;
        if !self.needs_check() {
            return Ok(());
        }
        // One check serves all the calls that waited for it. Otherwise a server that often tells
        // of changes would queue them.
        let last_check = *self.last_check.lock();
        if let Some(Check {
            began,
            failure,
            reader,
        }) = last_check
        {
            if failure.is_none() && began >= arrived {
                return Ok(());
            }
            if let Some(failure) = failure
                && began + RETRY_DELAY > arrived
                && reader == reader_of(backend, principal)
                && failure != BackendError::CredentialRefused
            {
                return Err(failure);
            }
        }
        self.findings
            .read_once(&services.state.store)
            .await
            .map_err(BackendError::Store)?;
        *self.last_check.lock() = None;
        self.is_invalidated.store(false, Ordering::Relaxed);
        self.compare_with_server(backend, services, principal).await
    }

    /// Makes the periodic check. Where the gateway has no credential of its own, the next call does.
    pub(super) async fn recheck(&self, backend: &Backend, services: &Services) {
        let last_check = *self.last_check.lock();
        let mut interval = backend.settings.pins_interval;
        if !self.unread.read().is_empty() {
            interval = interval.min(UNREAD_RETRY_DELAY);
        }
        let is_due = last_check.is_some_and(|check| check.began.elapsed() >= interval);
        let has_failed = last_check.is_some_and(|check| check.failure.is_some());
        let principal = Principal::Gateway(None);
        if backend.settings.credential.needs_callers_token() {
            if is_due {
                self.invalidate();
            }
        } else if self.needs_check() && !has_failed {
            self.check_now(backend, services, principal).await.ok();
        } else if is_due && let Ok(_checking) = self.checking.try_lock() {
            self.compare_with_server(backend, services, principal)
                .await
                .ok();
        }
    }

    fn note_unread(&self, catalog: &Catalog) {
        let mut unread = Vec::new();
        for (section, cause) in &catalog.unread {
            if !self.pins.section(*section).is_empty() {
                tracing::warn!(
                    server = self.server,
                    kind = section.noun(),
                    cause,
                    "cannot compare one of the server's lists with its pins, so what is pinned from it is refused"
                );
                unread.push(*section);
            }
        }
        *self.unread.write() = unread;
    }

    async fn compare_with_server(
        &self,
        backend: &Backend,
        services: &Services,
        principal: Principal<'_>,
    ) -> Result<(), BackendError> {
        let began = Instant::now();
        let catalog = Catalog::read_as(backend, principal).await;
        match &catalog {
            Ok(catalog) => {
                for text in &catalog.instructions {
                    self.admits_instructions(services, text);
                }
                for entry in &catalog.entries {
                    self.admits(services, entry.section, &entry.name, &entry.json);
                }
                self.note_unread(catalog);
            }
            Err(error) => {
                tracing::warn!(
                    server = self.server,
                    cause = error.cause,
                    "cannot compare the server with its pins, so its calls are refused"
                );
                self.invalidate();
            }
        }
        let reader = reader_of(backend, principal);
        let failure = catalog.err().map(|error| match error.backend_error {
            Some(BackendError::Process { fault, .. }) => {
                BackendError::Process { sent: false, fault }
            }
            Some(BackendError::CredentialRefused) if reader.is_some() => {
                BackendError::CredentialRefused
            }
            _ => BackendError::Unavailable { sent: false },
        });
        *self.last_check.lock() = Some(Check {
            began,
            failure,
            reader,
        });
        failure.map_or(Ok(()), Err)
    }
}

fn refuse_if(has_changed: bool) -> Result<(), Denial> {
    if has_changed {
        Err(Denial::DefinitionChanged)
    } else {
        Ok(())
    }
}
