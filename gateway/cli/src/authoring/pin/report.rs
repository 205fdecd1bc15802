//! Printing changes for a person to read. Like changes to many definitions are one entry, and text
//! that the model reads comes first.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use mcp_pep_policy::pins::{Pins, Section};
use mcp_pep_wire::visible;
use similar::{ChangeTag, TextDiff};

use super::changes::{Change, ChangeKind};
use super::differences::{Aspect, Difference};
use crate::authoring::hints::{all_hints, print_hints};
use crate::output::counted;

const LINES_OF_CONTEXT: usize = 2;
const LINE_WIDTH: usize = 100;

/// The parts of a report, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Text,
    Added,
    Arguments,
    Other,
    Withheld,
}

impl Part {
    fn of(aspect: Aspect) -> Self {
        match aspect {
            Aspect::Text => Self::Text,
            Aspect::Arguments => Self::Arguments,
            Aspect::Other => Self::Other,
        }
    }

    fn heading(self) -> &'static str {
        match self {
            Self::Text => "Text that the model reads:",
            Self::Added => "New definitions, all of which the model may read:",
            Self::Arguments => "Arguments:",
            Self::Other => "Other changes:",
            Self::Withheld => {
                "The gateway refuses these because the server once changed them. Approve them to allow them again:"
            }
        }
    }
}

/// What the changes of one entry have in common besides their differences.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    section: Option<Section>,
    kind: ChangeKind,
    is_unlisted: bool,
}

/// Differences that are the same in each of some definitions.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry<'a> {
    part: Part,
    class: Class,
    names: Vec<&'a str>,
    differences: Vec<&'a Difference>,
}

fn entries<'a>(changes: &[&'a Change]) -> Vec<Entry<'a>> {
    let mut entries = Vec::new();
    let mut names_by_difference = BTreeMap::<_, Vec<_>>::new();
    for change in changes {
        let name = change.entry.as_ref().map_or("", |(_, name)| name);
        let class = Class {
            section: change.entry.as_ref().map(|(section, _)| *section),
            kind: change.kind,
            is_unlisted: change.is_unlisted,
        };
        let mut add = |part, difference| {
            let names = names_by_difference.entry((part, class, difference));
            names.or_default().push(name);
        };
        match change.kind {
            ChangeKind::New if change.entry.is_some() => entries.push(Entry {
                part: Part::Added,
                class,
                names: vec![name],
                differences: change.differences.iter().collect(),
            }),
            ChangeKind::New | ChangeKind::Changed => {
                for difference in &change.differences {
                    add(Part::of(difference.aspect), Some(difference));
                }
            }
            ChangeKind::Removed => add(Part::Other, None),
            ChangeKind::Withheld => add(Part::Withheld, None),
        }
    }
    let mut differences_by_names = BTreeMap::<_, Vec<_>>::new();
    for ((part, class, difference), names) in names_by_difference {
        let differences = differences_by_names.entry((part, class, names));
        differences.or_default().extend(difference);
    }
    for ((part, class, names), differences) in differences_by_names {
        entries.push(Entry {
            part,
            class,
            names,
            differences,
        });
    }
    entries.sort();
    entries
}

/// Prints the changes, and then the hints about them. `fresh` has their new definitions.
pub(super) fn print_changes(
    out: &mut impl Write,
    changes: &[&Change],
    fresh: &Pins,
) -> io::Result<()> {
    let mut last_part = None;
    for entry in entries(changes) {
        if last_part != Some(entry.part) {
            let gap = if last_part.is_some() { "\n" } else { "" };
            writeln!(out, "{gap}{}", entry.part.heading())?;
            last_part = Some(entry.part);
        }
        writeln!(out)?;
        print_entry(out, &entry)?;
    }
    let titles: BTreeSet<_> = changes.iter().map(|change| change.title()).collect();
    let mut hints = all_hints(fresh);
    hints.retain(|(about, _)| titles.contains(about));
    print_hints(out, &hints)
}

/// Prints one change with no headings.
pub(super) fn print_change(out: &mut impl Write, change: &Change) -> io::Result<()> {
    let mut entries = entries(&[change]).into_iter();
    let Some(mut whole) = entries.next() else {
        return Ok(());
    };
    whole
        .differences
        .extend(entries.flat_map(|entry| entry.differences));
    print_entry(out, &whole)
}

fn print_entry(out: &mut impl Write, entry: &Entry<'_>) -> io::Result<()> {
    let verb = match entry.class.kind {
        ChangeKind::Changed => "changed",
        ChangeKind::New => "new",
        ChangeKind::Removed => "removed",
        ChangeKind::Withheld => "withheld",
    };
    let origin = if entry.class.is_unlisted {
        " (the gateway saw it; the server does not list it now)"
    } else {
        ""
    };
    match (entry.class.section, entry.names.as_slice()) {
        (None, _) => writeln!(out, "{verb} instructions")?,
        (Some(section), [name]) => {
            writeln!(out, "{verb} {} {}{origin}", section.noun(), visible(name))?
        }
        (Some(section), names) => {
            let count = counted(names.len(), section.noun());
            print_names(out, format!("{verb} {count}{origin}:"), names)?;
        }
    }
    for difference in &entry.differences {
        print_difference(out, difference)?;
    }
    Ok(())
}

/// Prints `line`, and after it the names, on as many lines as they need.
fn print_names(out: &mut impl Write, mut line: String, names: &[&str]) -> io::Result<()> {
    for name in names {
        let name = visible(name);
        if line.len() + name.len() + ", ".len() > LINE_WIDTH {
            writeln!(out, "{line}")?;
            line = "   ".to_owned();
        }
        line.extend([" ", &name, ","]);
    }
    writeln!(out, "{}", line.strip_suffix(',').unwrap_or(&line))
}

fn print_difference(out: &mut impl Write, difference: &Difference) -> io::Result<()> {
    let Difference {
        path,
        before,
        after,
        ..
    } = difference;
    let lines = |text: &Option<String>| {
        text.as_ref()
            .map(|text| format!("{text}\n"))
            .unwrap_or_default()
    };
    if path.is_empty() {
        return print_diff(out, "", &lines(before), &lines(after));
    }
    if before.iter().chain(after).any(|text| text.contains('\n')) {
        writeln!(out, "    {path}:")?;
        return print_diff(out, "      ", &lines(before), &lines(after));
    }
    for (sign, value) in [('-', before), ('+', after)] {
        if let Some(value) = value {
            writeln!(out, "  {sign} {path}: {value}")?;
        }
    }
    Ok(())
}

fn print_diff(out: &mut impl Write, indent: &str, before: &str, after: &str) -> io::Result<()> {
    let diff = TextDiff::from_lines(before, after);
    for (at, hunk) in diff.grouped_ops(LINES_OF_CONTEXT).iter().enumerate() {
        if at > 0 {
            writeln!(out, "    {indent}...")?;
        }
        for change in hunk
            .iter()
            .flat_map(|operation| diff.iter_changes(operation))
        {
            let sign = match change.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            write!(out, "  {sign} {indent}{}", change.value())?;
        }
    }
    Ok(())
}
