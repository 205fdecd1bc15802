//! Reading and writing a lock file. Format 2 is format 1 with the keys `next` and `withheld`.

use std::collections::BTreeMap;

use mcp_pep_wire::json::{Depth, Document, Kind, Value, pretty, quoted};

use super::{Names, Pins, Section};
use crate::yaml::{Problem, Source};

impl Pins {
    pub fn read(source: &Source) -> Result<Self, Problem> {
        Self::parse(source.body()).map_err(|why| {
            Problem::new(format!("{} is not a lock file: {why}", source.name))
                .hint("make it again with `mcp-pep pin`")
        })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let document = Document::parse(text.as_bytes(), Depth::whole(256))
            .map_err(|error| error.to_string())?;
        let root = document.root();
        match root.get("version").map(Value::raw) {
            Some("1") => Self::read_version(root),
            Some("2") => Self::read_format_2(root),
            _ => Err("its `version` is not one that this gateway reads".into()),
        }
    }

    fn read_format_2(root: Value<'_>) -> Result<Self, String> {
        let mut pins = Self::read_version(root)?;
        if let Some(next) = root.get("next") {
            let next = Self::read_version(next).map_err(|why| format!("in `next`, {why}"))?;
            pins.next = Some(Box::new(next));
        }
        if let Some(withheld) = root.get("withheld") {
            // To pass over a part that cannot be read would serve what it names.
            if !is_object_of_names(withheld) {
                return Err("`withheld` must give a list of names for each section".into());
            }
            pins.withheld = read_names(withheld);
        }
        Ok(pins)
    }

    /// Reads the definitions of one version of the server, and who approved them.
    fn read_version(object: Value<'_>) -> Result<Self, String> {
        let text = |key| object.get(key).and_then(Value::text).map(String::from);
        let mut pins = Self {
            approved_by: text("approved_by").ok_or("`approved_by` is missing")?,
            approved_at: text("approved_at").ok_or("`approved_at` is missing")?,
            instructions: text("instructions"),
            unlisted: object.get("unlisted").map(read_names).unwrap_or_default(),
            ..Self::default()
        };
        for section in Section::ALL {
            let key = section.key();
            let entries = match object.get(key) {
                Some(entries) if entries.kind() == Kind::Object => entries,
                None if section == Section::Skills => continue,
                _ => return Err(format!("`{key}` is missing")),
            };
            for (_, entry) in entries.members() {
                pins.add(section, entry.raw())?;
            }
        }
        Ok(pins)
    }

    /// The lock file's text, one value to a line. The same pins always give the same text. It is in
    /// format 1 wherever that can hold them, so that older gateways read it.
    pub fn render(&self) -> String {
        let needs_format_2 = self.next.is_some() || !self.withheld.is_empty();
        let format = if needs_format_2 { "2" } else { "1" };
        let mut members = vec![("version", format.to_owned())];
        members.extend(self.version_members());
        if !self.withheld.is_empty() {
            members.push(("withheld", render_names(&self.withheld)));
        }
        if let Some(next) = &self.next {
            members.push(("next", render_object(&next.version_members())));
        }
        render_object(&members) + "\n"
    }

    fn version_members(&self) -> Vec<(&'static str, String)> {
        let mut members = vec![
            ("approved_by", quoted(&self.approved_by)),
            ("approved_at", quoted(&self.approved_at)),
        ];
        if let Some(text) = &self.instructions {
            members.push(("instructions", reformatted(&quoted(text))));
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
            let object = format!("{{{}}}", entries.join(","));
            members.push((section.key(), reformatted(&object)));
        }
        if !self.unlisted.is_empty() {
            members.push(("unlisted", render_names(&self.unlisted)));
        }
        members
    }
}

fn is_object_of_names(object: Value<'_>) -> bool {
    object.kind() == Kind::Object
        && object.members().all(|(key, names)| {
            Section::ALL.iter().any(|section| section.key() == key)
                && names.kind() == Kind::Array
                && names.elements().all(|name| name.kind() == Kind::String)
        })
}

fn read_names(object: Value<'_>) -> Names {
    let mut all = Names::new();
    for section in Section::ALL {
        if let Some(names) = object.get(section.key()) {
            for name in names.elements().filter_map(Value::text) {
                all.insert((section, name.into_owned()));
            }
        }
    }
    all
}

fn render_names(names: &Names) -> String {
    let mut by_section = BTreeMap::<_, Vec<_>>::new();
    for (section, name) in names {
        by_section.entry(section.key()).or_default().push(name);
    }
    reformatted(&serde_json::json!(by_section).to_string())
}

fn reformatted(json: &str) -> String {
    Document::parse(json.as_bytes(), Depth::whole(Depth::MAX))
        .map(|document| pretty(document.root()))
        .unwrap_or_default()
}

/// An object whose members stay in the given order.
fn render_object(members: &[(&str, String)]) -> String {
    let lines: Vec<_> = members
        .iter()
        .map(|(key, value)| format!("  \"{key}\": {}", value.replace('\n', "\n  ")))
        .collect();
    format!("{{\n{}\n}}", lines.join(",\n"))
}
