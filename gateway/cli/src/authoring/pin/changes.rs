//! The changes that a person can approve or decline, one for each definition.

use std::collections::BTreeSet;

use mcp_pep_policy::pins::{Names, Pins, Section};

use super::differences::{self, Difference};
use crate::authoring::hints::title;

pub(super) struct Change {
    /// The definition's section and name, or `None` for the server's instructions.
    pub(super) entry: Option<(Section, String)>,
    pub(super) kind: ChangeKind,
    /// Whether only a gateway has seen the new definition.
    pub(super) is_unlisted: bool,
    pub(super) differences: Vec<Difference>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ChangeKind {
    Changed,
    New,
    Removed,
    /// Nothing differs now, but gateways refuse the name because something once did.
    Withheld,
}

impl Change {
    pub(super) fn title(&self) -> String {
        match &self.entry {
            Some((section, name)) => title(*section, name),
            None => "instructions".to_owned(),
        }
    }

    pub(super) fn tool(&self) -> Option<&str> {
        match &self.entry {
            Some((Section::Tools, name)) => Some(name),
            _ => None,
        }
    }
}

/// How `fresh` differs from the version `earlier`. `withheld` are the names that gateways refuse.
pub(super) fn between(earlier: &Pins, fresh: &Pins, withheld: &Names) -> Vec<Change> {
    let mut changes = Vec::from_iter(of_instructions(earlier, fresh));
    let mut entries: BTreeSet<_> = withheld
        .iter()
        .map(|(section, name)| (*section, name))
        .collect();
    for section in Section::ALL {
        let names = earlier
            .section(section)
            .keys()
            .chain(fresh.section(section).keys());
        entries.extend(names.map(|name| (section, name)));
    }
    for (section, name) in entries {
        let entry = (section, name.clone());
        let before = earlier.section(section).get(name);
        let after = fresh.section(section).get(name);
        let differences = after
            .map(|after| differences::of_definitions(before, after))
            .unwrap_or_default();
        let kind = match (before, after) {
            (Some(_), None) => ChangeKind::Removed,
            (None, Some(_)) => ChangeKind::New,
            _ if !differences.is_empty() => ChangeKind::Changed,
            _ if withheld.contains(&entry) => ChangeKind::Withheld,
            _ => continue,
        };
        changes.push(Change {
            is_unlisted: !differences.is_empty() && fresh.unlisted.contains(&entry),
            entry: Some(entry),
            kind,
            differences,
        });
    }
    changes
}

fn of_instructions(earlier: &Pins, fresh: &Pins) -> Option<Change> {
    let before = earlier.instructions.as_deref();
    let after = fresh.instructions.as_deref();
    let kind = match (before, after) {
        _ if before == after => return None,
        (None, _) => ChangeKind::New,
        (_, None) => ChangeKind::Removed,
        _ => ChangeKind::Changed,
    };
    Some(Change {
        entry: None,
        kind,
        is_unlisted: false,
        differences: Vec::from_iter(after.map(|after| differences::of_instructions(before, after))),
    })
}

/// Takes a declined change out of `fresh`, which then has what `earlier` had.
pub(super) fn revert(change: &Change, earlier: &Pins, fresh: &mut Pins) {
    let Some(entry @ (section, name)) = &change.entry else {
        fresh.instructions.clone_from(&earlier.instructions);
        return;
    };
    fresh.remove(*section, name);
    fresh.unlisted.remove(entry);
    if let Some(pinned) = earlier.section(*section).get(name) {
        // It was read from a lock file, so it is valid.
        fresh.add(*section, pinned.json().raw()).ok();
        fresh.unlisted.extend(earlier.unlisted.get(entry).cloned());
    }
}

/// The names that the next lock file must withhold. A gateway forgets its findings with each new
/// lock file, and may not see a declined definition again before a call reaches it.
pub(super) fn to_withhold(declined: &[&Change], lock: &Pins, withheld: &Names) -> Names {
    let mut names = Names::new();
    for change in declined {
        let Some(entry @ (section, name)) = &change.entry else {
            continue;
        };
        // A tool or prompt with no pin is refused as it is. The URIs of a template or skill are not.
        let is_callable = lock.contains(*section, name)
            || matches!(section, Section::Templates | Section::Skills);
        if withheld.contains(entry) || (is_callable && change.kind != ChangeKind::Removed) {
            names.insert(entry.clone());
        }
    }
    names
}
