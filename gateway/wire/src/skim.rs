//! A glance at a server's message while it streams past: how the call ended, and whether the
//! message holds anything that the gateway may have to edit. It keeps no text and checks no syntax.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};

use crate::json::unescape;
use crate::scan::{BLOCK, Block, enclosed, escapers};

/// The deepest key of interest: `result._meta.<related task>.taskId`.
const WATCHED_DEPTH: usize = 4;
/// The longest key of interest, with each letter spelled as an escape.
const LONGEST_WORD: usize = "resourceTemplates".len() * r"\u0000".len();

/// How a server answered a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Result,
    /// A result with `isError: true`.
    ToolError,
    /// A JSON-RPC error, with its code, or 0 if it has none.
    Error(i32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// `None` in a notification or a request.
    pub ending: Option<Ending>,
    /// It may hold a list that callers see only part of.
    pub has_list: bool,
    /// It may hold a task id, a cache scope, a request for input or the URI of an updated resource.
    pub has_details: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Section {
    #[default]
    Other,
    Result,
    Error,
    Params,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Awaiting {
    #[default]
    Nothing,
    ErrorFlag,
    CodeSign(i32),
}

#[derive(Clone, Debug, Default)]
pub struct Skimmer {
    summary: Summary,
    depth: usize,
    in_string: bool,
    after_backslash: bool,
    section: Section,
    awaiting: Awaiting,
    /// The latest string, which is a key if a colon follows: what earlier chunks held of it,
    earlier: Word,
    /// and where it is in this one.
    latest: Range<usize>,
}

/// A string as it was spelled, if it is short.
#[derive(Clone, Debug)]
struct Word {
    bytes: [u8; LONGEST_WORD],
    length: usize,
}

impl Default for Word {
    fn default() -> Self {
        Self { bytes: [0; LONGEST_WORD], length: 0 }
    }
}

impl Word {
    fn push(&mut self, text: &[u8]) {
        let end = self.length.saturating_add(text.len());
        if let Some(room) = self.bytes.get_mut(self.length..end) {
            room.copy_from_slice(text);
        }
        self.length = end;
    }
}

impl Skimmer {
    pub fn summary(&self) -> Summary {
        self.summary
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        self.scalar(chunk);
        dispatch!(Level::new(), simd => {
            let mut at = 0;
            while let Some(rest @ [_, ..]) = chunk.get(at..) {
                let block = Block::first_of(simd, rest);
                at += match block.places(b'"') {
                    0 if self.in_string => self.skip_text(rest),
                    quotes => self.read_block(chunk, at, block, quotes),
                };
            }
        });
        if self.in_string {
            self.latest.end = chunk.len();
        }
        self.earlier.push(chunk.get(std::mem::take(&mut self.latest)).unwrap_or_default());
    }

    /// Passes over a string's text up to the next quote, and returns how far that is.
    fn skip_text(&mut self, rest: &[u8]) -> usize {
        let text = rest.get(..memchr::memchr(b'"', rest).unwrap_or(rest.len())).unwrap_or_default();
        let backslashes = text.iter().rev().take_while(|byte| **byte == b'\\').count();
        self.after_backslash = (backslashes % 2 == 1) != (self.after_backslash && backslashes == text.len());
        text.len()
    }

    /// Returns the length of the block, which starts `at`.
    #[inline(always)]
    fn read_block(&mut self, chunk: &[u8], at: usize, block: Block<impl Simd>, quotes: u64) -> usize {
        let (length, first_is_escaped) = (BLOCK.min(chunk.len() - at), u64::from(self.after_backslash));
        let escapers = escapers(block.places(b'\\') & !first_is_escaped);
        let quotes = quotes & !(escapers << 1 | first_is_escaped);
        let strings = enclosed(quotes) ^ if self.in_string { u64::MAX } else { 0 };
        (self.after_backslash, self.in_string) = (escapers >> (length - 1) == 1, strings >> (BLOCK - 1) == 1);

        let [openers, closers] = [block.places_of_either(*b"{["), block.places_of_either(*b"}]")];
        let mut unread = (openers | closers | block.places(b':')) & !strings;
        loop {
            let heeded = if self.depth > WATCHED_DEPTH { unread & (openers | closers) } else { unread };
            if heeded == 0 {
                break;
            }
            let (place, up_to_it) = (at + heeded.trailing_zeros() as usize, heeded ^ (heeded - 1));
            let bit = heeded & up_to_it;
            unread &= !up_to_it;
            if bit & (openers | closers) == 0 {
                self.note_strings(at, quotes & up_to_it, strings);
                self.key(chunk);
                self.scalar(chunk.get(place + 1..).unwrap_or_default());
                continue;
            }
            match (self.depth, self.section, chunk.get(place)) {
                // A batch of answers is only told apart by parsing it.
                (0, _, Some(b'[')) => self.summary.has_list = true,
                (1, Section::Error, Some(b'{')) => self.summary.ending = Some(Ending::Error(0)),
                _ => {}
            }
            self.depth = (self.depth + 2 * usize::from(bit & openers != 0)).saturating_sub(1);
        }
        self.note_strings(at, quotes, strings);
        length
    }

    #[inline(always)]
    fn note_strings(&mut self, at: usize, quotes: u64, strings: u64) {
        if let Some(opening) = (quotes & strings).checked_ilog2() {
            (self.earlier.length, self.latest.start) = (0, at + opening as usize + 1);
        }
        if let Some(closing) = (quotes & !strings).checked_ilog2() {
            self.latest.end = at + closing as usize;
        }
    }

    fn key(&mut self, chunk: &[u8]) {
        let (mut spelled, mut joined) = (chunk.get(self.latest.clone()).unwrap_or_default(), None);
        if self.earlier.length > 0 || spelled.len() > LONGEST_WORD {
            let word = joined.insert(self.earlier.clone());
            word.push(spelled);
            spelled = word.bytes.get(..word.length).unwrap_or_default();
        }
        let key = match spelled.contains(&b'\\') {
            true => Cow::Owned(str::from_utf8(spelled).ok().and_then(unescape).unwrap_or_default().into()),
            false => Cow::Borrowed(spelled),
        };
        let summary = &mut self.summary;
        match (self.depth, self.section, &*key) {
            // Some servers send `"result":null` beside their error.
            (1, _, b"result") => {
                (self.section, summary.ending) = (Section::Result, summary.ending.or(Some(Ending::Result)));
            }
            (1, _, b"error") => self.section = Section::Error,
            (1, _, b"params") => self.section = Section::Params,
            (1, ..) => self.section = Section::Other,
            (2, Section::Result, b"isError") => self.awaiting = Awaiting::ErrorFlag,
            (2, Section::Error, b"code") => self.awaiting = Awaiting::CodeSign(1),
            (2, Section::Result, b"tools" | b"prompts" | b"resources" | b"resourceTemplates" | b"tasks") => {
                summary.has_list = true;
            }
            (2, Section::Result, b"cacheScope" | b"requestState" | b"inputRequests")
            | (2, Section::Params, b"uri")
            | (_, _, b"taskId" | b"taskIds") => {
                summary.has_details = true;
            }
            _ => {}
        }
    }

    /// Reads as much of the awaited value as `bytes` starts with.
    fn scalar(&mut self, bytes: &[u8]) {
        for byte in bytes {
            match (self.awaiting, byte, &mut self.summary.ending) {
                (Awaiting::Nothing, ..) => return,
                (_, b' ' | b'\t' | b'\r' | b'\n', _) => {}
                (Awaiting::ErrorFlag, b't', Some(ending @ Ending::Result)) => *ending = Ending::ToolError,
                (Awaiting::CodeSign(_), b'-', _) => self.awaiting = Awaiting::CodeSign(-1),
                (Awaiting::CodeSign(sign), b'0'..=b'9', Some(Ending::Error(code))) => {
                    *code = code.saturating_mul(10).saturating_add(sign * i32::from(byte - b'0'));
                }
                _ => self.awaiting = Awaiting::Nothing,
            }
        }
    }
}

pub fn summarise(message: &[u8]) -> Summary {
    let mut skimmer = Skimmer::default();
    skimmer.feed(message);
    skimmer.summary
}
