//! Making a result anew from its edited copies. Whatever could not be read is left out of it.

use std::cell::OnceCell;

use mcp_pep_wire::case::fold;
use mcp_pep_wire::json::{Kind, Splices, Value};

use super::applied::Applied;
use super::copies::{Block, Copies};
use super::notations::has_column;
use super::path_edits::{Edit, Tally, Walk};
use super::write::{new_block, with_text, write_result};
use super::{Act, Withheld};
use crate::Context;
use crate::condition::{ResultCopy, ResultScope};
use crate::entry::Action;
use crate::key_path::last_key;
use crate::redact::spliced;

const NOT_JSON: &str = "it is not JSON, and so cannot be checked";
const NOT_ALLOWED: &str = "you are not allowed to see it";
const UNKNOWN_REQUIREMENT: &str =
    "a value that decides whether you may see it is missing or cannot be read";
const PATHS_DIFFER: &str =
    "its text and its `structuredContent` hold the data to edit at different paths";
const TOO_MANY_COMPARISONS: &str = "checking it would take more than 10 million comparisons";

/// Why one copy cannot pass.
enum Failure {
    /// A `require` is false.
    Denied(Withheld),
    /// The copy has another shape than an entry expects. Another copy may stand in for it.
    WrongShape(Withheld),
}

/// One copy, edited.
struct Edited {
    /// This is `None` if the copy was one element of a list, and is dropped.
    json: Option<String>,
    tallies: Vec<Tally>,
    /// For each edit, whether `json` has its path's last key anywhere. Every block may ask this.
    has_last_keys: OnceCell<Vec<bool>>,
}

impl Edited {
    /// Whether the copy has the last key of the path of `edits[index]`, in any place.
    fn has_last_key(&self, edits: &[Edit<'_>], index: usize) -> bool {
        let Some(json) = &self.json else {
            return false;
        };
        let has_last_keys = self.has_last_keys.get_or_init(|| {
            let folded = fold(json);
            let has_key = |key: &str| folded.contains(&*fold(key));
            edits
                .iter()
                .map(|edit| last_key(&edit.edit.path.steps).is_none_or(has_key))
                .collect()
        });
        has_last_keys.get(index) == Some(&true)
    }
}

/// Applies the entries that need JSON to one result.
pub(super) struct Rebuilder<'a> {
    entries: &'a [&'a Applied<'a>],
    edits: Vec<Edit<'a>>,
    context: &'a Context<'a>,
    copies: &'a Copies<'a>,
    /// The text of the message that the result is in.
    source: &'a str,
    /// How often each edit acted on the primary copies.
    counts: Vec<u64>,
    replaced_blocks: u64,
}

impl<'a> Rebuilder<'a> {
    pub(super) fn new(
        entries: &'a [&'a Applied<'a>],
        context: &'a Context<'a>,
        copies: &'a Copies<'a>,
        source: &'a str,
    ) -> Self {
        let edits = Edit::all_of(entries);
        Self {
            entries,
            counts: vec![0; edits.len()],
            edits,
            context,
            copies,
            source,
            replaced_blocks: 0,
        }
    }

    /// Returns the JSON of the result that the caller gets.
    pub(super) fn rebuild(mut self, acts: &mut Vec<Act>) -> Result<String, Withheld> {
        let copies = self.copies;
        if copies.result.kind() != Kind::Object {
            return Err(self.not_json());
        }
        let structured = self.edit_structured()?;
        let structured_json = structured.as_ref().and_then(|edited| edited.json.clone());
        let mut blocks = self.edit_blocks(structured.as_ref())?;
        // `keep` has dropped the elements that it could not test, and a short list would mislead.
        let mut entries = self.entries.iter();
        if let Some(applied) = entries.find(|applied| applied.budget.is_exhausted()) {
            return Err(withheld(applied, TOO_MANY_COMPARISONS));
        }
        for (Edit { applied, edit }, count) in self.edits.iter().zip(&self.counts) {
            Act::new(applied.name(), edit.action.name(), *count).add_to(acts);
            if let Action::MaxItems(max) = edit.action
                && *count > 0
            {
                let path = edit.path.as_str();
                let note = format!(
                    "[The gateway cut {path} to its first {max} items, and left out {count} more.]"
                );
                blocks.push(new_block(copies, &note));
            }
        }
        Act::new(self.first_name(), "replace", self.replaced_blocks).add_to(acts);
        if copies.is_of_extension() {
            return structured_json.ok_or_else(|| self.not_json());
        }
        Ok(write_result(copies.result, structured_json, &blocks))
    }

    fn edit_structured(&mut self) -> Result<Option<Edited>, Withheld> {
        let copies = self.copies;
        let edited = match copies.structured() {
            Some(copy) if !only_wraps_text(copy) => self.edit_copy(copy, None, None),
            Some(_) => Err(Failure::WrongShape(self.not_json())),
            None if copies.blocks.iter().all(Block::is_empty) && !copies.is_error() => {
                return match self.check_requirements(ResultCopy::Text("")) {
                    Ok(()) => Ok(None),
                    Err(Failure::Denied(withheld) | Failure::WrongShape(withheld)) => Err(withheld),
                };
            }
            None => return Ok(None),
        };
        match edited {
            Ok(edited) => {
                self.count(&edited);
                Ok(Some(edited))
            }
            // The text of an error passes without it.
            Err(_) if copies.is_error() && !copies.is_of_extension() => Ok(None),
            Err(Failure::Denied(withheld) | Failure::WrongShape(withheld)) => Err(withheld),
        }
    }

    /// Returns each block that the caller gets, with the list that it is in.
    fn edit_blocks(
        &mut self,
        structured: Option<&Edited>,
    ) -> Result<Vec<(&'static str, String)>, Withheld> {
        let copies = self.copies;
        let mut blocks = Vec::new();
        let mut has_stand_in = false;
        for block in &copies.blocks {
            if block.is_empty() {
                blocks.push((block.list, with_text(block.element, "")));
                continue;
            }
            let blocks_before = structured.is_none().then_some(blocks.len());
            let failure = match self.edit_block(block, blocks_before) {
                Ok(edited) => {
                    // Nothing stands in for an error's text, so it passes as edited in any shape.
                    if self.agrees_with(&edited, structured)? || copies.is_error() {
                        if structured.is_none() {
                            self.count(&edited);
                        }
                        blocks.extend(
                            edited
                                .json
                                .map(|json| (block.list, with_text(block.element, &json))),
                        );
                        continue;
                    }
                    Failure::WrongShape(self.not_json())
                }
                Err(failure) => failure,
            };
            let stand_in = structured.and_then(|edited| edited.json.as_deref());
            match (failure, stand_in) {
                _ if copies.is_error() => {
                    let text = block.text.as_deref();
                    blocks.extend(text.map(|text| (block.list, with_text(block.element, text))));
                }
                (Failure::WrongShape(_), Some(json)) => {
                    self.replaced_blocks += 1;
                    if !has_stand_in {
                        has_stand_in = true;
                        blocks.push(new_block(copies, json));
                    }
                }
                (Failure::Denied(withheld) | Failure::WrongShape(withheld), _) => {
                    return Err(withheld);
                }
            }
        }
        Ok(blocks)
    }

    fn edit_block(
        &self,
        block: &Block<'_>,
        blocks_before: Option<usize>,
    ) -> Result<Edited, Failure> {
        match (block.copy(), &block.text) {
            (Some(copy @ ResultCopy::Json { .. }), Some(text)) if !only_wraps_text(copy) => {
                self.edit_copy(copy, Some(text), blocks_before)
            }
            _ => Err(Failure::WrongShape(self.not_json())),
        }
    }

    /// Whether a block has each path that `structuredContent` has. If it lacks one, it holds that
    /// data in a shape that the path misses. If the reverse is so, no copy can stand in.
    fn agrees_with(&self, block: &Edited, structured: Option<&Edited>) -> Result<bool, Withheld> {
        let Some(structured) = structured else {
            return Ok(true);
        };
        let mut agrees = true;
        let tallies = block.tallies.iter().zip(&structured.tallies);
        for (index, (edit, (in_block, in_structured))) in self.edits.iter().zip(tallies).enumerate()
        {
            if in_structured.is_reached {
                agrees &= in_block.is_reached;
            } else if in_block.count > 0 && structured.has_last_key(&self.edits, index) {
                return Err(withheld(edit.applied, PATHS_DIFFER));
            }
        }
        Ok(agrees)
    }

    /// `text` is the text of the block that the copy was parsed from, if it is a block's.
    fn edit_copy(
        &self,
        copy: ResultCopy<'_>,
        text: Option<&str>,
        blocks_before: Option<usize>,
    ) -> Result<Edited, Failure> {
        let ResultCopy::Json { value, .. } = copy else {
            return Err(Failure::WrongShape(self.not_json()));
        };
        let is_error = self.copies.is_error();
        let is_error_text = is_error && text.is_some();
        if !is_error_text {
            self.check_requirements(copy)?;
        }
        let mut walk = Walk::new(&self.edits, self.context, copy);
        let mut splices = Splices::default();
        let stays = walk.edit(value, blocks_before.filter(|_| !is_error), &mut splices);
        if !is_error_text {
            for (edit, tally) in self.edits.iter().zip(&walk.tallies) {
                if let Some(cause) = shape_problem(edit, tally, value, stays) {
                    return Err(Failure::WrongShape(withheld(edit.applied, &cause)));
                }
            }
        }
        let span = value.span();
        let source = text.unwrap_or(self.source);
        let json = match spliced(source.get(..span.end).unwrap_or_default(), splices) {
            Some(mut edited) => {
                edited.drain(..span.start);
                edited
            }
            None => value.raw().to_owned(),
        };
        Ok(Edited {
            json: stays.then_some(json),
            tallies: walk.tallies,
            has_last_keys: OnceCell::new(),
        })
    }

    fn check_requirements(&self, copy: ResultCopy<'_>) -> Result<(), Failure> {
        let scope = ResultScope::whole(copy);
        let mut outcome = Ok(());
        for applied in self.entries {
            let Some(require) = applied
                .result_entry()
                .and_then(|entry| entry.require.as_ref())
            else {
                continue;
            };
            match applied.passes(require, self.context, &scope) {
                Some(true) => {}
                Some(false) => {
                    return Err(Failure::Denied(withheld(applied, NOT_ALLOWED)));
                }
                None => outcome = Err(Failure::WrongShape(withheld(applied, UNKNOWN_REQUIREMENT))),
            }
        }
        outcome
    }

    fn count(&mut self, edited: &Edited) {
        for (count, tally) in self.counts.iter_mut().zip(&edited.tallies) {
            *count += tally.count;
        }
    }

    fn first_name(&self) -> &str {
        self.entries.first().map_or("", |applied| applied.name())
    }

    fn not_json(&self) -> Withheld {
        match self.entries.first() {
            Some(applied) => withheld(applied, NOT_JSON),
            None => Withheld::because(None, NOT_JSON),
        }
    }
}

fn withheld(applied: &Applied<'_>, cause: &str) -> Withheld {
    let mut withheld = Withheld::because(Some(applied.name()), cause);
    if let Some(message) = applied
        .result_entry()
        .and_then(|entry| entry.message.as_ref())
    {
        withheld.message.clone_from(message);
    }
    withheld
}

/// Why an edit cannot do its job on `copy`, if it cannot. `stays` is whether any of the copy passes.
fn shape_problem(edit: &Edit<'_>, tally: &Tally, copy: Value<'_>, stays: bool) -> Option<String> {
    let Edit { applied, edit } = edit;
    let is_optional = applied.result_entry().is_some_and(|entry| entry.optional);
    let needs_list = matches!(edit.action, Action::Keep(_)) && !is_optional && stays;
    if tally.has_wrong_shape || (needs_list && !tally.is_reached && holds_data(copy)) {
        return Some(format!("it has no list at {}", edit.path.as_str()));
    }
    let key = last_key(&edit.path.steps)?;
    let is_column = !tally.row_lengths.is_empty() && has_column(copy, key, &tally.row_lengths, 0);
    is_column.then(|| format!("it has a table with the column `{key}`"))
}

/// Whether the copy is prose that an SDK has put in an object, as `{"result": "..."}`.
fn only_wraps_text(copy: ResultCopy<'_>) -> bool {
    match copy {
        ResultCopy::Json { value, wrapped } => {
            let inner = wrapped.unwrap_or(value);
            inner.kind() == Kind::String && inner.raw() != r#""""#
        }
        ResultCopy::Text(_) => true,
    }
}

/// Whether a value has a string or a list's element in it. One that has neither hides no record.
fn holds_data(value: Value<'_>) -> bool {
    value.kind() == Kind::String
        || value.elements().next().is_some()
        || value.members().any(|(_, member)| holds_data(member))
}
