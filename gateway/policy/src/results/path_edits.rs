//! Applying `remove`, `mask`, `max_items` and `keep` to one copy of a result.
//!
//! All paths are followed in one walk, so each condition sees the result as the server sent it.
//! An edit takes away, so a path is read generously: keys match in any letter case, a key applies
//! to each element of a list, `[*]` also applies to a lone value, and JSON in a string is entered.

use std::collections::HashSet;

use mcp_pep_wire::case::eq_ignore_case;
use mcp_pep_wire::json::{Kind, Splices, Value, quoted};

use super::Act;
use super::applied::Applied;
use super::cursors::{Cursor, Cursors};
use super::notations::keys_in_text;
use crate::Context;
use crate::condition::{ResultCopy, ResultScope, SharedReads, names_wrapper, wrapped_in};
use crate::entry::{Action, PathEdit};
use crate::key_path::Step;
use crate::redact::{embedded_json, masked, name_in_pair, spliced};

/// What either boolean is masked as. An initial or a length would tell which it was.
const MASKED_BOOLEAN: &str = "\"*****\"";

/// One edit of one entry.
pub(super) struct Edit<'a> {
    pub(super) applied: &'a Applied<'a>,
    pub(super) edit: &'a PathEdit,
}

impl<'a> Edit<'a> {
    pub(super) fn all_of(entries: &[&'a Applied<'a>]) -> Vec<Self> {
        let mut edits = Vec::new();
        for applied in entries {
            if let Some(entry) = applied.result_entry() {
                edits.extend(entry.edits.iter().map(|edit| Self { applied, edit }));
            }
        }
        edits
    }
}

/// Edits an error's `data` as if it were a result. It often quotes the record that the call failed
/// on. Like the text of a tool's error, it need not have the shape that the entries expect.
pub(super) fn edit_error_data<'a>(
    entries: &[&'a Applied<'a>],
    context: &Context<'_>,
    data: Value<'_>,
    acts: &mut Vec<Act>,
) -> Splices {
    let edits = Edit::all_of(entries);
    let copy = ResultCopy::Json {
        value: data,
        wrapped: wrapped_in(data),
    };
    let mut walk = Walk::new(&edits, context, copy);
    let mut splices = Splices::default();
    if !walk.edit(data, None, &mut splices) {
        splices.replace(data, "null".to_owned());
    }
    for (Edit { applied, edit }, tally) in edits.iter().zip(&walk.tallies) {
        Act::new(applied.name(), edit.action.name(), tally.count).add_to(acts);
    }
    splices
}

/// What one edit did to one copy.
#[derive(Clone, Default)]
pub(super) struct Tally {
    /// Whether the copy has the edit's path.
    pub(super) is_reached: bool,
    /// Whether the path leads to something that the edit cannot be applied to.
    pub(super) has_wrong_shape: bool,
    /// The lengths of the rows that are lists, where the path expects an object with its last key.
    pub(super) row_lengths: HashSet<usize>,
    pub(super) count: u64,
}

pub(super) struct Walk<'a> {
    edits: &'a [Edit<'a>],
    context: &'a Context<'a>,
    copy: ResultCopy<'a>,
    shared: SharedReads<'a>,
    pub(super) tallies: Vec<Tally>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(
        edits: &'a [Edit<'a>],
        context: &'a Context<'a>,
        copy: ResultCopy<'a>,
    ) -> Self {
        let conditions = edits
            .iter()
            .filter_map(|Edit { edit, .. }| match &edit.action {
                Action::Keep(condition) => Some(condition),
                _ => None,
            });
        Self {
            edits,
            context,
            copy,
            shared: SharedReads::new(conditions, copy),
            tallies: vec![Tally::default(); edits.len()],
        }
    }

    /// Edits the copy, and returns whether any of it stays. Some SDKs send a list as one block for
    /// each element; `blocks_before` is then the number of those that have passed.
    pub(super) fn edit(
        &mut self,
        root: Value<'_>,
        blocks_before: Option<usize>,
        splices: &mut Splices,
    ) -> bool {
        let is_wrapper = wrapped_in(root).is_some();
        let mut cursors = Cursors::default();
        for (index, Edit { edit, .. }) in self.edits.iter().enumerate() {
            let steps = match edit.path.steps.as_slice() {
                steps @ [_, rest @ ..] if is_wrapper && names_wrapper(steps, root) => rest,
                steps => steps,
            };
            let action = &edit.action;
            cursors.0.push(Cursor {
                index,
                action,
                steps,
            });
        }
        if is_wrapper {
            splices.retain_and_edit_members(root, |splices, _, wrapped| {
                self.value(wrapped, Cursors(cursors.0.clone()), 1, splices)
            });
            return true;
        }
        if let Some(before) = blocks_before
            && root.kind() == Kind::Object
        {
            if !self.admits(&cursors, root, before) {
                return false;
            }
            cursors
                .0
                .retain(|cursor| !(cursor.steps.is_empty() && cursor.action.is_for_list()));
        }
        self.value(root, cursors, 0, splices)
    }

    /// Edits one value, and returns whether it stays.
    fn value(
        &mut self,
        value: Value<'_>,
        mut cursors: Cursors<'a>,
        depth: usize,
        splices: &mut Splices,
    ) -> bool {
        if cursors.0.is_empty() {
            return true;
        }
        let kind = value.kind();
        let text = value.text_lossy().filter(|_| kind == Kind::String);
        let embedded = text.as_deref().and_then(|text| embedded_json(text, depth));
        if kind != Kind::Array && embedded.is_none() {
            cursors.add_for_lone_value();
        }
        if self.count_arrivals(&cursors, |action| matches!(action, Action::Remove)) {
            return false;
        }
        if matches!(value.raw(), "null" | "[]") {
            for cursor in &cursors.0 {
                // A key at any depth may yet be found elsewhere, or nowhere.
                let is_searching = matches!(cursor.steps.first(), Some(Step::Descendant(_)));
                self.tally(cursor).is_reached |= !is_searching;
            }
            return true;
        }
        let is_masked = self.count_arrivals(&cursors, |action| matches!(action, Action::Mask));
        match (kind, &text, embedded) {
            (_, Some(text), Some((document, depth))) if !is_masked => {
                let mut inner = Splices::default();
                let stays = self.value(document.root(), cursors, depth, &mut inner);
                if let Some(edited) = spliced(text, inner) {
                    splices.replace(value, quoted(&edited));
                }
                return stays;
            }
            (Kind::Array, ..) => self.list(value, &cursors, is_masked, depth, splices),
            (Kind::Object, ..) => self.object(value, &cursors, is_masked, depth, splices),
            (Kind::Bool, ..) if is_masked => splices.replace(value, MASKED_BOOLEAN.to_owned()),
            _ => {
                let text = text.as_deref();
                let hides_key = text.is_some_and(|text| self.hides_key(text, &cursors));
                if is_masked || hides_key {
                    splices.replace(value, quoted(&masked(text.unwrap_or(value.raw()))));
                }
            }
        }
        true
    }

    fn list(
        &mut self,
        list: Value<'_>,
        cursors: &Cursors<'a>,
        is_masked: bool,
        depth: usize,
        splices: &mut Splices,
    ) {
        let mut position = 0;
        let mut passed = 0;
        splices.retain(list, |splices, element| {
            let mut inner = cursors.for_element(position);
            if is_masked {
                inner.add_masks_of(cursors);
            }
            position += 1;
            if element.kind() == Kind::Array {
                self.note_row(element, &inner);
            }
            let stays = self.admits(cursors, element, passed)
                && self.value(element, inner, depth + 1, splices);
            passed += usize::from(stays);
            stays
        });
    }

    /// Notes a list inside a list, for each edit that would take a key of it if it were an object.
    fn note_row(&mut self, row: Value<'_>, cursors: &Cursors<'a>) {
        for cursor in &cursors.0 {
            if matches!(cursor.steps, [Step::Key(_) | Step::Descendant(_)])
                && !cursor.action.is_for_list()
            {
                let length = row.elements().count();
                self.tally(cursor).row_lengths.insert(length);
            }
        }
    }

    fn object(
        &mut self,
        object: Value<'_>,
        cursors: &Cursors<'a>,
        is_masked: bool,
        depth: usize,
        splices: &mut Splices,
    ) {
        for cursor in cursors
            .arrived()
            .filter(|cursor| cursor.action.is_for_list())
        {
            self.tally(cursor).has_wrong_shape = true;
        }
        splices.retain_and_edit_members(object, |splices, key, member| {
            let name = name_in_pair(object, key);
            let mut inner = cursors.for_member(key, name.as_deref());
            if is_masked {
                inner.add_masks_of(cursors);
            }
            self.value(member, inner, depth + 1, splices)
        });
    }

    /// Counts each edit of one kind whose path ends here, and returns whether there is any.
    fn count_arrivals(&mut self, cursors: &Cursors<'a>, is_wanted: fn(&Action) -> bool) -> bool {
        let mut has_any = false;
        for cursor in cursors.arrived().filter(|cursor| is_wanted(cursor.action)) {
            let tally = self.tally(cursor);
            tally.is_reached = true;
            tally.count += 1;
            has_any = true;
        }
        has_any
    }

    /// Whether `keep` and `max_items` let an element pass, after `passed` others.
    fn admits(&mut self, cursors: &Cursors<'a>, element: Value<'_>, passed: usize) -> bool {
        for cursor in cursors.arrived() {
            self.tally(cursor).is_reached = true;
        }
        let scope = ResultScope::of_item(self.copy, element, &self.shared);
        let drops = |cursor: &&Cursor<'_>| match (cursor.action, self.edits.get(cursor.index)) {
            (Action::Keep(condition), Some(edit)) => {
                edit.applied.passes(condition, self.context, &scope) != Some(true)
            }
            _ => false,
        };
        // An element that `keep` drops is not among those that the model is told were cut.
        let cuts =
            |cursor: &&Cursor<'_>| matches!(cursor.action, Action::MaxItems(max) if passed >= *max);
        let refusing = cursors
            .arrived()
            .find(drops)
            .or_else(|| cursors.arrived().find(cuts));
        if let Some(cursor) = refusing {
            self.tally(cursor).count += 1;
        }
        refusing.is_none()
    }

    /// Whether a string that is not JSON uses a path's next key as a key. It then
    /// holds a structure that cannot be edited.
    fn hides_key(&mut self, text: &str, cursors: &Cursors<'a>) -> bool {
        let mut is_hidden = false;
        for key in keys_in_text(text) {
            for cursor in &cursors.0 {
                if let Some(Step::Key(name) | Step::Descendant(name)) = cursor.steps.first()
                    && eq_ignore_case(name, key)
                {
                    let tally = self.tally(cursor);
                    tally.is_reached = true;
                    tally.count += 1;
                    is_hidden = true;
                }
            }
        }
        for cursor in cursors
            .arrived()
            .filter(|cursor| cursor.action.is_for_list())
        {
            self.tally(cursor).has_wrong_shape |= !text.is_empty();
        }
        is_hidden
    }

    fn tally(&mut self, cursor: &Cursor<'_>) -> &mut Tally {
        #[expect(
            clippy::indexing_slicing,
            reason = "each cursor was made from the edit at its index"
        )]
        &mut self.tallies[cursor.index]
    }
}
