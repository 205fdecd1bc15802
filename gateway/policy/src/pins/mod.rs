//! The definitions that a person approved for one server: a lock file, format 1.

mod definition;
mod name_index;
mod order;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use mcp_pep_wire::json::{Depth, Document, Kind as JsonKind, Value, pretty, quoted};

pub use definition::Definition;
use name_index::NameIndex;

use crate::rule::Rule;
use crate::schema::Checked;
use crate::target::Pattern;
use crate::yaml::{Problem, Source};
use crate::{Denial, Kind, Target, Uri};

const FORMAT: &str = "1";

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

#[derive(Debug, Default)]
pub struct Pins {
    pub approved_by: String,
    pub approved_at: String,
    pub instructions: Option<String>,
    /// The definitions that the server offers only during a session, and so not to `pin`.
    pub unlisted: BTreeSet<(Section, String)>,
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
    pub fn read(source: &Source) -> Result<Self, Problem> {
        let fail = |why: &str| {
            Problem::new(format!("{} is not a lock file: {why}", source.name))
                .hint("make it again with `mcp-pep pin`")
        };
        let document = Document::parse(source.body().as_bytes(), Depth::whole(256))
            .map_err(|error| fail(&error.to_string()))?;
        let root = document.root();
        if root.get("version").map(Value::raw) != Some(FORMAT) {
            return Err(fail("its `version` is not one that this gateway reads"));
        }
        let text = |key| root.get(key).and_then(Value::text).map(String::from);
        let mut pins = Self {
            approved_by: text("approved_by").ok_or_else(|| fail("`approved_by` is missing"))?,
            approved_at: text("approved_at").ok_or_else(|| fail("`approved_at` is missing"))?,
            instructions: text("instructions"),
            ..Self::default()
        };
        for section in Section::ALL {
            let key = section.key();
            let entries = match root.get(key) {
                Some(entries) if entries.kind() == JsonKind::Object => entries,
                None if section == Section::Skills => continue,
                _ => return Err(fail(&format!("`{key}` is missing"))),
            };
            for (_, entry) in entries.members() {
                pins.add(section, entry.raw()).map_err(|why| fail(&why))?;
            }
            if let Some(names) = root.at(&["unlisted", key]) {
                for name in names.elements().filter_map(Value::text) {
                    pins.unlisted.insert((section, name.into_owned()));
                }
            }
        }
        Ok(pins)
    }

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

    pub fn section(&self, section: Section) -> &BTreeMap<String, Definition> {
        match section {
            Section::Tools => &self.tools,
            Section::Prompts => &self.prompts,
            Section::Templates => &self.templates,
            Section::Skills => &self.skills,
        }
    }

    /// The definitions whose names `pattern` matches.
    pub(crate) fn matching<'a>(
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

    /// Checks a call's arguments against the schema of `tool`. `rules` are those about the tool.
    pub(crate) fn validate<'r>(
        &self,
        tool: &Definition,
        arguments: Option<Value<'_>>,
        rules: impl Iterator<Item = &'r Rule>,
    ) -> Result<(), Denial> {
        if self.validation == Validation::Rules {
            return Self::validate_what_rules_read(tool, arguments, rules);
        }
        let Err(denial) = tool.validate(arguments, Checked::All) else {
            return Ok(());
        };
        match Self::validate_what_rules_read(tool, arguments, rules) {
            Ok(()) => Err(denial.with_validate_rules_hint()),
            Err(_) => Err(denial),
        }
    }

    fn validate_what_rules_read<'r>(
        tool: &Definition,
        arguments: Option<Value<'_>>,
        rules: impl Iterator<Item = &'r Rule>,
    ) -> Result<(), Denial> {
        let paths = rules.flat_map(|rule| &rule.reads);
        let read: Vec<_> = paths
            .filter(|path| path.argument().is_some())
            .map(|path| path.steps.as_slice())
            .collect();
        if read.is_empty() {
            return Ok(());
        }
        tool.validate(arguments, Checked::Only(&read))
    }

    /// The lock file's text, one value to a line. The same pins always give the same text.
    pub fn render(&self) -> String {
        let mut members = vec![
            format!("\"version\": {FORMAT}"),
            format!("\"approved_by\": {}", quoted(&self.approved_by)),
            format!("\"approved_at\": {}", quoted(&self.approved_at)),
        ];
        let indented = |json: &str| {
            let document = Document::parse(json.as_bytes(), Depth::whole(Depth::MAX));
            document
                .map(|document| pretty(document.root()).replace('\n', "\n  "))
                .unwrap_or_default()
        };
        if let Some(text) = &self.instructions {
            members.push(format!("\"instructions\": {}", indented(&quoted(text))));
        }
        for section in Section::ALL {
            if section == Section::Skills && self.skills.is_empty() {
                continue;
            }
            let entries: Vec<_> = self
                .section(section)
                .iter()
                .map(|(name, entry)| format!("{}:{}", quoted(name), entry.json().raw()))
                .collect();
            let object = indented(&format!("{{{}}}", entries.join(",")));
            members.push(format!("\"{}\": {object}", section.key()));
        }
        if !self.unlisted.is_empty() {
            let mut names = BTreeMap::<_, Vec<_>>::new();
            for (section, name) in &self.unlisted {
                names.entry(section.key()).or_default().push(name);
            }
            let object = indented(&serde_json::json!(names).to_string());
            members.push(format!("\"unlisted\": {object}"));
        }
        format!("{{\n  {}\n}}\n", members.join(",\n  "))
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
