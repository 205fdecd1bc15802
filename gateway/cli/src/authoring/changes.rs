//! How a server differs from its pins, for a person to read.

use std::collections::BTreeSet;
use std::io::{self, Write};

use mcp_pep_policy::pins::{Definition, Pins, Section};
use mcp_pep_wire::visible;
use similar::{ChangeTag, TextDiff};

use super::hints::{all_hints, print_hints, title};
use super::proposal::Proposal;

const LINES_OF_CONTEXT: usize = 2;

/// Returns how many definitions differ.
pub(super) fn show_changes(
    out: &mut impl Write,
    earlier: &Pins,
    proposal: &Proposal,
) -> io::Result<usize> {
    let fresh = &proposal.pins;
    let lines = |pins: &Pins| {
        pins.instructions
            .as_ref()
            .map(|text| text.split('\n').map(|line| visible(line) + "\n").collect())
    };
    // A long description goes on after each of its line ends, so that a change to one line stands out.
    let shown = |definition: &Definition| definition.display().replace("\\n", "\\n\n      ") + "\n";
    let mut versions = vec![("instructions".to_owned(), lines(earlier), lines(fresh))];
    for section in Section::ALL {
        let earlier = earlier.section(section);
        let fresh = fresh.section(section);
        for name in earlier.keys().chain(fresh.keys()).collect::<BTreeSet<_>>() {
            versions.push((
                title(section, name),
                earlier.get(name).map(shown),
                fresh.get(name).map(shown),
            ));
        }
    }
    versions.retain(|(_, before, after)| before != after);
    let unlisted = fresh.unlisted.iter();
    let unlisted: BTreeSet<_> = unlisted
        .map(|(section, name)| title(*section, name))
        .collect();
    for (title, before, after) in &versions {
        let Some(after) = after else {
            writeln!(out, "removed {title}")?;
            continue;
        };
        let change = if before.is_some() { "changed" } else { "new" };
        if unlisted.contains(title) {
            writeln!(
                out,
                "{change} {title} (the gateway saw it; the server does not list it now)"
            )?;
        } else {
            writeln!(out, "{change} {title}")?;
        }
        print_diff(out, before.as_deref().unwrap_or_default(), after)?;
    }
    let mut hints = all_hints(fresh);
    hints.retain(|(about, _)| versions.iter().any(|(title, ..)| title == about));
    print_hints(out, &hints)?;
    proposal.print_notes(out)?;
    if !versions.is_empty() {
        writeln!(out)?;
    }
    Ok(versions.len())
}

fn print_diff(out: &mut impl Write, before: &str, after: &str) -> io::Result<()> {
    let diff = TextDiff::from_lines(before, after);
    for (at, hunk) in diff.grouped_ops(LINES_OF_CONTEXT).iter().enumerate() {
        if at > 0 {
            writeln!(out, "    ...")?;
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
            write!(out, "  {sign} {}", change.value())?;
        }
    }
    Ok(())
}
