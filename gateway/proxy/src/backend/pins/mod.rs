//! Comparing each definition that a server shows with its pin, and refusing those that differ.

mod check;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use mcp_pep_audit::record::{DefinitionChanged, Record, Text};
use mcp_pep_common::text::truncated;
use mcp_pep_policy::pins::{Pins, Section, Version, skill_contains, template_matches};
use mcp_pep_policy::{Denial, Target, Uri};
use mcp_pep_state::findings::Findings;
use mcp_pep_wire::Subject;
use parking_lot::{Mutex, RwLock};

use crate::error::BackendError;
use crate::services::Services;
use check::Check;

type TextsByName = HashMap<String, Box<str>>;

pub(crate) struct PinVerifier {
    server: String,
    pins: Arc<Pins>,
    /// The SHA-256 of the lock file.
    pub(super) digest: String,
    pub(crate) findings: Arc<Findings>,
    /// For each entry of each version, the text that last matched, so that a list is compared as bytes.
    matched: RwLock<HashMap<(Version, Section), TextsByName>>,
    /// The version that the last check found.
    running: Mutex<Version>,
    /// For each version and section, the JSON of a list of its pins. It is made when an endpoint first asks.
    lists: OnceLock<HashMap<(Version, Section), String>>,
    instructions_differ: AtomicBool,
    /// The sections with pins whose lists failed in the last check.
    unread: RwLock<Vec<Section>>,
    /// True at first, after a check failed, and when the server says that a list changed.
    is_invalidated: AtomicBool,
    /// This is `None` at first, and while a check that calls wait for is under way.
    last_check: Mutex<Option<Check>>,
    /// A check holds this lock, so that only one runs at a time.
    checking: tokio::sync::Mutex<()>,
}

impl PinVerifier {
    pub(super) fn new(server: &str, pins: Arc<Pins>, digest: &str) -> Self {
        Self {
            server: server.to_owned(),
            findings: Arc::new(Findings::new(server, pins.clone(), digest)),
            pins,
            digest: digest.to_owned(),
            matched: RwLock::default(),
            running: Mutex::new(Version::Present),
            lists: OnceLock::new(),
            instructions_differ: AtomicBool::new(false),
            unread: RwLock::default(),
            is_invalidated: AtomicBool::new(true),
            last_check: Mutex::default(),
            checking: tokio::sync::Mutex::default(),
        }
    }

    /// The pinned version that the server was most like at the last check.
    pub(crate) fn running_version(&self) -> Version {
        *self.running.lock()
    }

    /// The pinned instructions of the running version.
    pub(crate) fn instructions(&self) -> Option<&str> {
        let version = self.pins.version(self.running_version())?;
        version.instructions.as_deref()
    }

    /// The JSON of a list of all that the running version has pinned in a section.
    pub(crate) fn as_list(&self, section: Section) -> &str {
        let lists = self.lists.get_or_init(|| {
            let mut lists = HashMap::default();
            for version in Version::ALL {
                if let Some(pins) = self.pins.version(version) {
                    lists.extend(
                        Section::ALL.map(|section| ((version, section), list_of(pins, section))),
                    );
                }
            }
            lists
        });
        lists
            .get(&(self.running_version(), section))
            .map_or("[]", String::as_str)
    }

    /// Whether the name was found changed, or the lock file withholds it.
    fn is_refused(&self, section: Section, name: &str) -> bool {
        self.findings.contains(section, name) || self.pins.is_withheld(section, name)
    }

    fn is_any_refused(&self, section: Section, matches: impl Fn(&str) -> bool) -> bool {
        let mut withheld = self.pins.withheld.iter();
        withheld.any(|(its_section, name)| *its_section == section && matches(name))
            || self.findings.any(section, matches)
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
        if self.has_matched(section, name, entry) || self.compare(section, name, entry) {
            return !self.pins.is_withheld(section, name);
        }
        if self.findings.add(section, name) {
            self.report(
                services,
                Some((section, name)),
                self.pins.contains(section, name),
            );
            if !self.findings.sightings.add(section, name, entry) {
                tracing::warn!(
                    server = self.server,
                    "a definition is too large, or one too many, to be kept for `mcp-pep pin`"
                );
            }
        }
        false
    }

    fn has_matched(&self, section: Section, name: &str, entry: &str) -> bool {
        let matched = self.matched.read();
        Version::ALL.into_iter().any(|version| {
            let text = matched
                .get(&(version, section))
                .and_then(|texts| texts.get(name));
            text.is_some_and(|text| **text == *entry)
        })
    }

    /// Whether one version accepts the whole entry. Nobody approved a mix of the two.
    fn compare(&self, section: Section, name: &str, entry: &str) -> bool {
        let accepts = |version: &Version| {
            let pins = self.pins.version(*version);
            pins.and_then(|pins| pins.section(section).get(name))
                .is_some_and(|pinned| pinned.accepts(entry))
        };
        let Some(version) = Version::ALL.into_iter().find(accepts) else {
            return false;
        };
        self.matched
            .write()
            .entry((version, section))
            .or_default()
            .insert(name.to_owned(), entry.into());
        true
    }

    pub(crate) fn admits_instructions(&self, services: &Services, text: &str) -> bool {
        let pinned = || {
            self.pins
                .versions()
                .filter_map(|pins| pins.instructions.as_deref())
        };
        let is_pinned = text.is_empty() || pinned().any(|pinned| pinned == text);
        if !is_pinned && !self.instructions_differ.swap(true, Ordering::Relaxed) {
            self.report(services, None, pinned().next().is_some());
        }
        is_pinned
    }

    /// Reports a difference in the audit trail, the metrics and the log. With no `entry`, it is the
    /// server's instructions that differ.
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
            Target::Tool(name) => self.is_refused(Section::Tools, name),
            Target::Prompt(name) => self.is_refused(Section::Prompts, name),
            Target::Resource(uri) => {
                self.is_any_refused(Section::Templates, |template| {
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
        self.pins.names(Section::Skills).next().is_some()
            && self.is_any_refused(Section::Skills, |skill| skill_contains(skill, uri))
    }

    /// Refuses a prompt, or a resource of a template or a skill, whose list could not be compared.
    pub(crate) fn check_compared(&self, target: Target<'_>) -> Result<(), BackendError> {
        let is_unread = |section| self.unread.read().contains(&section);
        let is_uncompared = match target {
            Target::Prompt(_) => is_unread(Section::Prompts),
            Target::Resource(uri) => {
                let mut templates = self.pins.names(Section::Templates);
                let mut skills = self.pins.names(Section::Skills);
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
                let is_pinned = self.pins.contains(Section::Prompts, prompt);
                refuse_if(!is_pinned || self.is_refused(Section::Prompts, prompt))
            }
            Subject::TemplateArgument { template, .. } => {
                refuse_if(self.is_refused(Section::Templates, template))
            }
            Subject::Resource(uri) => check_resource(uri),
            Subject::Resources(uris) => uris.iter().try_for_each(|uri| check_resource(uri)),
            _ => Ok(()),
        }
    }
}

/// The JSON of a list of one version's pins, without the lock file's indentation.
fn list_of(pins: &Pins, section: Section) -> String {
    let mut entries = Vec::new();
    for definition in pins.section(section).values() {
        // No string in JSON holds a line end, so this changes no value.
        let lines = definition.json().raw().lines();
        entries.push(lines.map(str::trim_start).collect::<String>());
    }
    format!("[{}]", entries.join(","))
}

fn refuse_if(has_changed: bool) -> Result<(), Denial> {
    if has_changed {
        Err(Denial::DefinitionChanged)
    } else {
        Ok(())
    }
}
