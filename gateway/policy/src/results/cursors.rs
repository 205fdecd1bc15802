//! Following the paths of several edits at once, one step for each level of a result.

use mcp_pep_wire::case::eq_ignore_case;
use smallvec::SmallVec;

use crate::entry::Action;
use crate::key_path::Step;

/// An edit, and the steps of its path that are still to go.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub(super) index: usize,
    pub(super) action: &'a Action,
    pub(super) steps: &'a [Step],
}

/// The edits whose paths have led to one value.
#[derive(Default)]
pub(super) struct Cursors<'a>(pub(super) SmallVec<[Cursor<'a>; 4]>);

impl<'a> Cursors<'a> {
    /// Adds `cursor` with `steps` to go, unless it is there already.
    fn add(&mut self, cursor: Cursor<'a>, steps: &'a [Step]) {
        let is_same =
            |other: &Cursor<'_>| other.index == cursor.index && other.steps.len() == steps.len();
        if !self.0.iter().any(is_same) {
            self.0.push(Cursor { steps, ..cursor });
        }
    }

    /// The value of a pair goes by the pair's name, as well as by its own key.
    pub(super) fn for_member(&self, key: &str, name_in_pair: Option<&str>) -> Self {
        let is_named = |name: &str| {
            eq_ignore_case(name, key) || name_in_pair.is_some_and(|pair| eq_ignore_case(name, pair))
        };
        let mut inner = Self::default();
        for cursor in &self.0 {
            match cursor.steps {
                [Step::Key(name), rest @ ..] if is_named(name) => inner.add(*cursor, rest),
                [Step::Descendant(name), rest @ ..] => {
                    inner.add(*cursor, cursor.steps);
                    if is_named(name) {
                        inner.add(*cursor, rest);
                    }
                }
                // Some servers send a list as an object whose keys are ids.
                [Step::Each, rest @ ..] => inner.add(*cursor, rest),
                _ => {}
            }
        }
        inner
    }

    pub(super) fn for_element(&self, position: usize) -> Self {
        let mut inner = Self::default();
        for cursor in &self.0 {
            match cursor.steps {
                [Step::Each, rest @ ..] => inner.add(*cursor, rest),
                [Step::Index(index), rest @ ..] if *index == position => inner.add(*cursor, rest),
                [Step::Key(_) | Step::Descendant(_), ..] => inner.add(*cursor, cursor.steps),
                _ => {}
            }
        }
        inner
    }

    /// Lets a value that is no list stand for a list of one.
    pub(super) fn add_for_lone_value(&mut self) {
        let mut position = 0;
        while let Some(cursor) = self.0.get(position).copied() {
            if let [Step::Each | Step::Index(0), rest @ ..] = cursor.steps {
                self.add(cursor, rest);
            }
            position += 1;
        }
    }

    /// Adds the masks that end at the list or object `outer`, since they apply to everything in it.
    pub(super) fn add_masks_of(&mut self, outer: &Self) {
        for cursor in outer.arrived() {
            if matches!(cursor.action, Action::Mask) {
                self.add(*cursor, &[]);
            }
        }
    }

    /// The edits whose paths end at this value.
    pub(super) fn arrived(&self) -> impl Iterator<Item = &Cursor<'a>> {
        self.0.iter().filter(|cursor| cursor.steps.is_empty())
    }
}
