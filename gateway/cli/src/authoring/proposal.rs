//! What a server's next lock file would hold, and why anything is left out of it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use mcp_pep_policy::pins::{Definition, Listed, Pins, Section};
use mcp_pep_proxy::{Catalog, CatalogEntry};
use mcp_pep_server::{Config, ServerConfig, Sighting, inspect};
use mcp_pep_wire::visible;

use super::hints::title;
use crate::runtime::runtime;

const RESTRICT_REVISIONS_HINT: &str = "set `protocol_versions` to use only one of the two";

#[derive(Default)]
pub(super) struct Proposal {
    pub(super) pins: Pins,
    /// Whether an earlier pin could not be compared, because its list failed.
    pub(super) is_incomplete: bool,
    /// All that the server listed, also what cannot be pinned.
    listed: BTreeSet<(Section, String)>,
    /// The sections whose lists failed.
    unread: BTreeSet<Section>,
    notes: BTreeSet<String>,
}

/// Reads a server's definitions, and proposes to pin them.
pub(super) fn read_server(config: &Config, server: &ServerConfig) -> anyhow::Result<Proposal> {
    match runtime()?.block_on(inspect(config, server)) {
        Ok(catalog) => Ok(Proposal::of(catalog)),
        Err(cause) => anyhow::bail!("cannot read the server `{}`: {cause}", server.name()),
    }
}

impl Proposal {
    /// All of the catalog that can be pinned.
    fn of(catalog: Catalog) -> Self {
        let mut proposal = Self::default();
        proposal.add_instructions(&catalog.instructions);
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for entry in &catalog.entries {
            let key = (entry.section, entry.name.clone());
            by_name.entry(key).or_default().push(entry);
        }
        for ((section, name), entries) in by_name {
            if let Err(cause) = add_entries(&mut proposal.pins, &entries) {
                proposal.pins.remove(section, &name);
                proposal.leave_out(section, &name, &cause);
            }
            proposal.listed.insert((section, name));
        }
        for (section, cause) in catalog.unread {
            let noun = section.noun();
            proposal.note(format!("the {noun}s could not be read: {cause}"));
            proposal.unread.insert(section);
        }
        proposal.notes.extend(catalog.flaws);
        proposal
    }

    fn add_instructions(&mut self, texts: &[String]) {
        let mut texts = texts.iter().filter(|text| !text.is_empty());
        let first = texts.next();
        if texts.all(|text| Some(text) == first) {
            self.pins.instructions = first.cloned();
        } else {
            self.note(format!(
                "the instructions are left out: they differ between 2026-07-28 and earlier revisions; {RESTRICT_REVISIONS_HINT}"
            ));
        }
    }

    pub(super) fn as_listed(&self) -> Listed<'_> {
        let mut entries = Vec::new();
        for section in Section::ALL {
            for (name, definition) in self.pins.section(section) {
                entries.push((section, name.as_str(), definition.json().raw()));
            }
        }
        Listed {
            instructions: self.pins.instructions.as_deref(),
            entries,
        }
    }

    pub(super) fn note(&mut self, sentence: String) {
        self.notes.insert(sentence);
    }

    fn leave_out(&mut self, section: Section, name: &str, cause: &str) {
        self.note(format!("{} is left out: {cause}", title(section, name)));
    }

    fn is_listed(&self, section: Section, name: &str) -> bool {
        self.listed.contains(&(section, name.to_owned()))
    }

    /// Adds what a gateway saw and the server did not list now. What the server lists always wins.
    pub(super) fn add_sightings(&mut self, sightings: Vec<Sighting>) {
        for Sighting {
            section,
            name,
            json,
        } in sightings
        {
            if self.is_listed(section, &name) {
                continue;
            }
            match self.pins.add(section, &json) {
                Ok(()) => {
                    self.pins.unlisted.insert((section, name));
                }
                Err(cause) => self.leave_out(section, &name, &cause),
            }
        }
    }

    /// Keeps the earlier pins that this reading says nothing about, and the earlier text of those
    /// that mean the same.
    pub(super) fn keep_from(&mut self, earlier: &Pins, keeps_unlisted: bool) {
        for section in Section::ALL {
            for (name, pinned) in earlier.section(section) {
                let key = (section, name.clone());
                let was_unlisted = earlier.unlisted.contains(&key);
                let keeps = match self.pins.section(section).get(name) {
                    Some(fresh) => means_the_same(pinned, fresh),
                    None if self.listed.contains(&key) => false,
                    None if was_unlisted => keeps_unlisted,
                    None => {
                        self.is_incomplete |= self.unread.contains(&section);
                        self.unread.contains(&section)
                    }
                };
                if !keeps {
                    continue;
                }
                self.pins.remove(section, name);
                // It was read from a lock file, so it is valid.
                self.pins.add(section, pinned.json().raw()).ok();
                if was_unlisted && !self.listed.contains(&key) {
                    self.pins.unlisted.insert(key);
                }
            }
        }
    }

    /// Prints the server's flaws, and each part of a schema that calls are not checked against.
    pub(super) fn print_notes(&self, out: &mut impl Write) -> io::Result<()> {
        let mut notes: Vec<_> = self
            .notes
            .iter()
            .map(|note| visible(note).into_owned())
            .collect();
        for (name, tool) in self.pins.section(Section::Tools) {
            let title = title(Section::Tools, name);
            for part in tool.skipped_parts() {
                notes.push(format!("{title}: {}, and is not checked", visible(part)));
            }
        }
        if !notes.is_empty() {
            writeln!(out, "\nNot pinned or not checked:")?;
        }
        for note in &notes {
            writeln!(out, "  {note}")?;
        }
        Ok(())
    }
}

fn means_the_same(left: &Definition, right: &Definition) -> bool {
    left.accepts(right.json().raw()) && right.accepts(left.json().raw())
}

/// Adds all the entries of one name. The error says why they cannot be pinned.
fn add_entries(pins: &mut Pins, entries: &[&CatalogEntry]) -> Result<(), String> {
    for is_stateless in [false, true] {
        let mut of_same_revision = Pins::default();
        for entry in entries.iter().filter(|it| it.is_stateless == is_stateless) {
            let alone = Pins::default().add(entry.section, &entry.json);
            alone.map_err(|cause| format!("its definition has {cause}"))?;
            of_same_revision.add(entry.section, &entry.json).map_err(
                |_| "the server lists that name twice, with different definitions; rename one",
            )?;
        }
    }
    for entry in entries {
        pins.add(entry.section, &entry.json).map_err(|_| {
            format!(
                "it differs between 2026-07-28 and earlier revisions; {RESTRICT_REVISIONS_HINT}"
            )
        })?;
    }
    Ok(())
}
