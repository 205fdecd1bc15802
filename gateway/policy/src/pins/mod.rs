//! The definitions that a person approved for one server.

mod definition;
mod lock_file;
mod name_index;
mod order;
mod pin;
mod sample;
mod versions;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

pub use definition::Definition;
use name_index::NameIndex;
pub use pin::Pin;
pub use versions::{Listed, Version};

use crate::target::Pattern;
use crate::{Kind, Target, Uri};

/// Definitions, each by its section and name.
pub type Names = BTreeSet<(Section, String)>;

/// A part of a server that is listed, and so can be pinned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Section {
    Tools,
    Prompts,
    Templates,
    Skills,
}

impl Section {
    pub const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Templates, Self::Skills];

    /// Its key in a list's result, and in a lock file.
    pub fn key(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Templates => "resourceTemplates",
            Self::Skills => "skills",
        }
    }

    pub fn name_key(self) -> &'static str {
        match self {
            Self::Tools | Self::Prompts => "name",
            Self::Templates => "uriTemplate",
            Self::Skills => "uri",
        }
    }

    pub fn noun(self) -> &'static str {
        if self == Self::Templates {
            "template"
        } else {
            self.key().trim_end_matches('s')
        }
    }

    pub fn of(kind: Kind) -> Option<Self> {
        match kind {
            Kind::Tool => Some(Self::Tools),
            Kind::Prompt => Some(Self::Prompts),
            Kind::Resource | Kind::Method => None,
        }
    }
}

/// Which of a call's arguments must fit the pinned schema.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Validation {
    #[default]
    Schema,
    /// Only the values that a rule about the tool reads.
    Rules,
}

/// The approved definitions of one version of a server. The present version also holds what is about
/// the whole lock file: `next`, `withheld` and `validation`.
#[derive(Debug, Default)]
pub struct Pins {
    pub approved_by: String,
    pub approved_at: String,
    pub instructions: Option<String>,
    /// The definitions that the server offers only during a session, and so not to `pin`.
    pub unlisted: Names,
    /// The version that is approved beside this one, during an upgrade.
    pub next: Option<Box<Pins>>,
    /// The names under which the server has had a definition that nobody approved. They are refused
    /// whatever it lists now.
    pub withheld: Names,
    /// This comes from the server's settings, and is not in the lock file.
    pub validation: Validation,
    tools: BTreeMap<String, Definition>,
    prompts: BTreeMap<String, Definition>,
    templates: BTreeMap<String, Definition>,
    skills: BTreeMap<String, Definition>,
    /// The indexes of the sections. Each is built when a glob first needs it.
    name_indexes: [OnceLock<NameIndex>; 4],
}

impl Pins {
    /// Adds a list's entry. A server may send fewer members in one protocol era than in the other,
    /// so a second entry of one name adds those that the first lacked.
    pub fn add(&mut self, section: Section, entry: &str) -> Result<(), String> {
        let fresh = Definition::new(section, entry)?;
        let entries = self.section_mut(section);
        let definition = match entries.get(fresh.name()) {
            Some(known) => known.merged(section, &fresh)?,
            None => fresh,
        };
        entries.insert(definition.name().to_owned(), definition);
        Ok(())
    }

    pub fn remove(&mut self, section: Section, name: &str) {
        self.section_mut(section).remove(name);
    }

    fn section_mut(&mut self, section: Section) -> &mut BTreeMap<String, Definition> {
        self.name_indexes = Default::default();
        match section {
            Section::Tools => &mut self.tools,
            Section::Prompts => &mut self.prompts,
            Section::Templates => &mut self.templates,
            Section::Skills => &mut self.skills,
        }
    }

    /// The definitions of this version alone. [`Self::get`] and [`Self::names`] cover both.
    pub fn section(&self, section: Section) -> &BTreeMap<String, Definition> {
        match section {
            Section::Tools => &self.tools,
            Section::Prompts => &self.prompts,
            Section::Templates => &self.templates,
            Section::Skills => &self.skills,
        }
    }

    /// For each name in either version that `pattern` matches, one definition.
    pub(crate) fn matching<'a>(
        &'a self,
        pattern: &'a Pattern,
        any_case: bool,
    ) -> impl Iterator<Item = &'a Definition> {
        let is_added = move |definition: &&Definition| {
            Section::of(pattern.kind)
                .is_some_and(|section| !self.section(section).contains_key(definition.name()))
        };
        let in_next = self
            .next
            .iter()
            .flat_map(move |next| next.matching_in_version(pattern, any_case));
        self.matching_in_version(pattern, any_case)
            .chain(in_next.filter(is_added))
    }

    fn matching_in_version<'a>(
        &'a self,
        pattern: &'a Pattern,
        any_case: bool,
    ) -> Box<dyn Iterator<Item = &'a Definition> + 'a> {
        let Some(section) = Section::of(pattern.kind) else {
            return Box::new(std::iter::empty());
        };
        let entries = self.section(section);
        if pattern.is_exact() && !any_case {
            return Box::new(entries.get(&pattern.text).into_iter());
        }
        let anchor = pattern.anchor().unwrap_or_default();
        let candidates = self.name_index(section).containing(anchor);
        let names = candidates.filter(move |name| pattern.matches(name, any_case).is_some());
        Box::new(names.filter_map(|name| entries.get(name)))
    }

    fn name_index(&self, section: Section) -> &NameIndex {
        let [tools, prompts, templates, skills] = &self.name_indexes;
        let index = match section {
            Section::Tools => tools,
            Section::Prompts => prompts,
            Section::Templates => templates,
            Section::Skills => skills,
        };
        index.get_or_init(|| NameIndex::of(self.section(section).keys()))
    }
}

/// Whether a server might serve `uri` from `template`.
pub fn template_matches(template: &str, uri: &Uri) -> bool {
    Pattern::of_server_template(template)
        .is_some_and(|pattern| pattern.matches_any_spelling(Target::Resource(uri)))
}

/// Whether a server might serve `uri` as a file of the skill whose `SKILL.md` is at `skill`.
pub fn skill_contains(skill: &str, uri: &Uri) -> bool {
    match skill.strip_suffix("/SKILL.md") {
        Some(folder) => template_matches(&format!("{folder}/*"), uri),
        None => template_matches(skill, uri),
    }
}
