//! Matching a pattern's parts against a text by dynamic programming, in time linear in the text.

use std::ops::Range;

use super::syntax::{Part, is_delimiter};

/// The table's entry for one part and one offset in the text.
#[derive(Clone, Copy)]
struct Cell {
    /// In how many ways the pattern, up to this part, can end at this offset.
    ways: u8,
    /// The offset at which the part starts.
    start: usize,
}

const NO_MATCH: Cell = Cell { ways: 0, start: 0 };

/// `None` if `text` does not match. Otherwise the spans of the variables, unless they are
/// ambiguous.
pub(super) fn locate(parts: &[Part], text: &str) -> Option<Option<Vec<Range<usize>>>> {
    // The commonest patterns need no table.
    match parts {
        [Part::Literal(whole)] => return (whole == text).then(|| Some(Vec::new())),
        [Part::Literal(start), ..] if !text.starts_with(start.as_str()) => return None,
        [Part::Literal(_), Part::Any] | [Part::Any] => return Some(Some(Vec::new())),
        _ => {}
    }
    // The table has a row for the empty pattern, and then one for each part.
    let width = text.len() + 1;
    let mut table: Vec<Cell> = vec![NO_MATCH; width * (parts.len() + 1)];
    *table.first_mut()? = Cell { ways: 1, start: 0 };
    for (row, part) in parts.iter().enumerate() {
        let (before, after) = table.get_mut(row * width..)?.split_at_mut_checked(width)?;
        fill_row(part, text, before, after)?;
    }
    let ways = table.last()?.ways;
    if ways == 0 {
        return None;
    }
    let mut spans = Vec::new();
    let mut end = text.len();
    for (row, part) in parts.iter().enumerate().rev() {
        let start = table.get((row + 1) * width + end)?.start;
        if matches!(part, Part::Variable { .. }) {
            spans.insert(0, start..end);
        }
        end = start;
    }
    Some((ways == 1 || spans.is_empty()).then_some(spans))
}

/// Fills the row of `part` from the row before it.
#[inline]
fn fill_row(part: &Part, text: &str, before: &[Cell], row: &mut [Cell]) -> Option<()> {
    // The matches of a wildcard that began earlier and may go on.
    let mut running = NO_MATCH;
    for (at, Cell { ways, .. }) in before.iter().copied().enumerate() {
        // A part can start only where the one before it ends, and between two characters.
        let rest = text.get(at..).filter(|_| ways > 0);
        let extended = match rest {
            Some(_) => Cell {
                ways: running.ways.saturating_add(ways),
                start: at,
            },
            None => running,
        };
        let (end, cell) = match part {
            Part::Literal(literal) => match rest {
                Some(rest) if rest.starts_with(literal.as_str()) => {
                    (at + literal.len(), Cell { ways, start: at })
                }
                _ => continue,
            },
            Part::One => match rest.and_then(|rest| rest.chars().next()) {
                Some(letter) => (at + letter.len_utf8(), Cell { ways, start: at }),
                None => continue,
            },
            Part::Any => (at, extended),
            Part::Variable {
                crosses_slashes, ..
            } => match text.as_bytes().get(at) {
                Some(byte) if *crosses_slashes || !is_delimiter(*byte) => (at + 1, extended),
                Some(_) => (at + 1, NO_MATCH),
                None => continue,
            },
        };
        running = cell;
        *row.get_mut(end)? = cell;
    }
    Some(())
}
