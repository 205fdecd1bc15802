//! Whether two patterns match some text in common: a search of the product of their automata.

use foldhash::HashSet;

use super::syntax::{Part, is_delimiter};

pub(super) fn overlap(left: &[Part], right: &[Part]) -> bool {
    if let (Some(Part::Literal(left)), Some(Part::Literal(right))) = (left.first(), right.first())
        && !(left.starts_with(right.as_str()) || right.starts_with(left.as_str()))
    {
        return false;
    }
    if let ([Part::Literal(left)], [Part::Literal(right)]) = (left, right) {
        return left == right;
    }
    let left = states(left);
    let right = states(right);
    let mut seen = HashSet::default();
    let mut pending = vec![(0, 0)];
    while let Some((at_left, at_right)) = pending.pop() {
        let ours = left.get(at_left);
        let theirs = right.get(at_right);
        if ours.is_none() && theirs.is_none() {
            return true;
        }
        if !seen.insert((at_left, at_right)) {
            continue;
        }
        if ours.is_some_and(|state| state.repeats) {
            pending.push((at_left + 1, at_right));
        }
        if theirs.is_some_and(|state| state.repeats) {
            pending.push((at_left, at_right + 1));
        }
        if let (Some(ours), Some(theirs)) = (ours, theirs)
            && ours.intersects(theirs)
        {
            let next_left = at_left + usize::from(!ours.repeats);
            let next_right = at_right + usize::from(!theirs.repeats);
            pending.push((next_left, next_right));
        }
    }
    false
}

/// One byte of a pattern or, if it `repeats`, a run of any number of them.
struct State {
    /// The byte that it accepts; `None` for a wildcard.
    only: Option<u8>,
    /// Whether a wildcard accepts delimiters too.
    crosses_slashes: bool,
    repeats: bool,
}

impl State {
    fn accepts(&self, byte: u8) -> bool {
        match self.only {
            Some(only) => only == byte,
            None => self.crosses_slashes || !is_delimiter(byte),
        }
    }

    /// Whether both accept some byte.
    fn intersects(&self, other: &Self) -> bool {
        self.only.is_none_or(|byte| other.accepts(byte))
            && other.only.is_none_or(|byte| self.accepts(byte))
    }
}

fn states(parts: &[Part]) -> Vec<State> {
    let literal = |byte| State {
        only: Some(byte),
        crosses_slashes: true,
        repeats: false,
    };
    let one = |crosses_slashes| State {
        only: None,
        crosses_slashes,
        repeats: false,
    };
    let run = |crosses_slashes| State {
        only: None,
        crosses_slashes,
        repeats: true,
    };
    let mut states = Vec::new();
    for part in parts {
        match part {
            Part::Literal(text) => states.extend(text.bytes().map(literal)),
            Part::One => states.push(one(true)),
            Part::Any => states.push(run(true)),
            Part::Variable {
                crosses_slashes, ..
            } => states.extend([one(*crosses_slashes), run(*crosses_slashes)]),
        }
    }
    states
}
