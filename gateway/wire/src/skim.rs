//! A streaming scan of a server's message: how the call ended, and whether the message contains
//! anything that the gateway may have to edit. It keeps no text and checks no syntax.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};

use crate::RELATED_TASK;
use crate::answer::{ENVELOPE, is_lookalike};
use crate::json::unescape;
use crate::scan::{BLOCK, Block, escape_starts, string_mask};
use crate::watched::{LISTS, PARAMS_DETAILS, RESULT_CONTEXT, RESULT_DETAILS};

/// The deepest key of interest: `result._meta.<related task>`.
const MAX_WATCHED_DEPTH: usize = 3;
/// The longest key of interest, with each letter spelled as an escape.
const MAX_KEY_BYTES: usize = RELATED_TASK.len() * r"\u0000".len();

/// How a server answered a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResponseKind {
    Result,
    /// A result that only starts a task, or asks for more input. Only a parse tells it from
    /// [`Self::Result`], so a skim never returns this.
    Unfinished,
    /// A result with `isError: true`.
    ToolError,
    /// A JSON-RPC error, with its code, or 0 if it has none.
    Error(i32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// How the request was answered. A notification or a request has `None`.
    pub response_kind: Option<ResponseKind>,
    /// Whether the message may contain a list to filter, or a key that could pass for another.
    pub has_list: bool,
    /// Whether the message may contain a task id, a cache scope, a request for input or the URI of
    /// an updated resource.
    pub has_details: bool,
}

/// The first member of a result that may need an edit. Everything before it can pass as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Detail {
    /// How many bytes of the message come before the member's value.
    pub offset: usize,
    key: &'static str,
}

impl Detail {
    /// The text that makes a whole message of everything from [`Self::offset`] on.
    pub fn opening(&self) -> String {
        let parent = if self.key == RELATED_TASK {
            r#""_meta":{"#
        } else {
            ""
        };
        format!(r#"{{"result":{{{parent}"{}":"#, self.key)
    }
}

/// The top-level member that the scan is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Section {
    #[default]
    Other,
    Result,
    Error,
    Params,
}

/// The value that the scan reads next: that of `isError`, or an error's `code` with its sign.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Awaiting {
    #[default]
    Nothing,
    ErrorFlag,
    CodeSign(i32),
}

/// The state of the scan of one message, which may arrive in any number of chunks.
#[derive(Clone, Debug, Default)]
pub struct Skimmer {
    summary: Summary,
    depth: usize,
    in_string: bool,
    after_backslash: bool,
    section: Section,
    in_meta: bool,
    /// The number of bytes in earlier chunks.
    fed: usize,
    id_offset: Option<usize>,
    has_jsonrpc: bool,
    first_detail: Option<Detail>,
    awaiting: Awaiting,
    /// The part of the latest string that was in earlier chunks. It is a key if a colon follows.
    earlier: KeyBuffer,
    /// The part of the latest string that is in this chunk.
    latest: Range<usize>,
}

/// A string as it was spelled. If it does not fit, `length` still counts all of it.
#[derive(Clone, Debug)]
struct KeyBuffer {
    bytes: [u8; MAX_KEY_BYTES],
    length: usize,
}

impl Default for KeyBuffer {
    fn default() -> Self {
        Self {
            bytes: [0; MAX_KEY_BYTES],
            length: 0,
        }
    }
}

impl KeyBuffer {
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

    /// How the request was answered, once all of the message has been fed. A result that breaks
    /// off is no answer, since `isError` may have been in the rest.
    pub fn final_kind(&self) -> Option<ResponseKind> {
        let is_whole = self.depth == 0 && !self.in_string;
        let kind = self.summary.response_kind;
        kind.filter(|kind| is_whole || *kind != ResponseKind::Result)
    }

    /// How many bytes of the message come before the value of its `id`.
    pub fn id_offset(&self) -> Option<usize> {
        self.id_offset
    }

    /// Whether the text has a `jsonrpc` member, as a line of a log in JSON has not.
    pub fn has_jsonrpc(&self) -> bool {
        self.has_jsonrpc
    }

    pub fn first_detail(&self) -> Option<Detail> {
        self.first_detail
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        self.read_awaited_value(chunk);
        dispatch!(Level::new(), simd => {
            let mut at = 0;
            while let Some(rest @ [_, ..]) = chunk.get(at..) {
                let block = Block::first_of(simd, rest);
                at += match block.mask_of(b'"') {
                    0 if self.in_string => self.skip_text(rest),
                    quotes => self.read_block(chunk, at, block, quotes),
                };
            }
        });
        if self.in_string {
            self.latest.end = chunk.len();
        }
        let latest = std::mem::take(&mut self.latest);
        self.earlier.push(chunk.get(latest).unwrap_or_default());
        self.fed = self.fed.saturating_add(chunk.len());
    }

    /// Passes over a string's text up to the next quote, and returns how far that is.
    fn skip_text(&mut self, rest: &[u8]) -> usize {
        let end = memchr::memchr(b'"', rest).unwrap_or(rest.len());
        let text = rest.get(..end).unwrap_or_default();
        let backslashes = text.iter().rev().take_while(|byte| **byte == b'\\').count();
        let continues_run = self.after_backslash && backslashes == text.len();
        self.after_backslash = (backslashes % 2 == 1) != continues_run;
        text.len()
    }

    /// Scans the block that starts at offset `at` of `chunk`, and returns its length.
    #[inline(always)]
    fn read_block(
        &mut self,
        chunk: &[u8],
        at: usize,
        block: Block<impl Simd>,
        quotes: u64,
    ) -> usize {
        let length = BLOCK.min(chunk.len() - at);
        let first_is_escaped = u64::from(self.after_backslash);
        let escape_starts = escape_starts(block.mask_of(b'\\') & !first_is_escaped);
        let quotes = quotes & !(escape_starts << 1 | first_is_escaped);
        let strings = string_mask(quotes) ^ if self.in_string { u64::MAX } else { 0 };
        self.after_backslash = escape_starts >> (length - 1) == 1;
        self.in_string = strings >> (BLOCK - 1) == 1;

        let openers = block.mask_of_either(*b"{[");
        let closers = block.mask_of_either(*b"}]");
        let mut unread = (openers | closers | block.mask_of(b':')) & !strings;
        loop {
            let relevant = if self.depth > MAX_WATCHED_DEPTH {
                unread & (openers | closers)
            } else {
                unread
            };
            if relevant == 0 {
                break;
            }
            let place = at + relevant.trailing_zeros() as usize;
            let up_to_it = relevant ^ (relevant - 1);
            let bit = relevant & up_to_it;
            unread &= !up_to_it;
            if bit & (openers | closers) == 0 {
                self.track_latest_string(at, quotes & up_to_it, strings);
                self.key(chunk, self.fed.saturating_add(place + 1));
                self.read_awaited_value(chunk.get(place + 1..).unwrap_or_default());
                continue;
            }
            match (self.depth, self.section, chunk.get(place)) {
                // A batch of answers is only told apart by parsing it.
                (0, _, Some(b'[')) => self.summary.has_list = true,
                (1, Section::Error, Some(b'{')) => {
                    self.summary.response_kind = Some(ResponseKind::Error(0))
                }
                _ => {}
            }
            // An opener adds one and a closer takes one, without a branch.
            self.depth = (self.depth + 2 * usize::from(bit & openers != 0)).saturating_sub(1);
        }
        self.track_latest_string(at, quotes, strings);
        length
    }

    #[inline(always)]
    fn track_latest_string(&mut self, at: usize, quotes: u64, strings: u64) {
        if let Some(opening) = (quotes & strings).checked_ilog2() {
            self.earlier.length = 0;
            self.latest.start = at + opening as usize + 1;
        }
        if let Some(closing) = (quotes & !strings).checked_ilog2() {
            self.latest.end = at + closing as usize;
        }
    }

    /// Handles the latest string as a key, whose value starts at `offset`.
    fn key(&mut self, chunk: &[u8], offset: usize) {
        let is_watched = match self.depth {
            1 => true,
            2 => self.section != Section::Other,
            3 => self.in_meta,
            _ => false,
        };
        if !is_watched {
            return;
        }
        let mut spelled = chunk.get(self.latest.clone()).unwrap_or_default();
        let mut buffer;
        if self.earlier.length > 0 || spelled.len() > MAX_KEY_BYTES {
            buffer = self.earlier.clone();
            buffer.push(spelled);
            let Some(whole) = buffer.bytes.get(..buffer.length) else {
                return self.overlong_key();
            };
            spelled = whole;
        }
        let key = if spelled.contains(&b'\\') {
            let unescaped = str::from_utf8(spelled).ok().and_then(unescape);
            Cow::Owned(unescaped.unwrap_or_default().into_bytes())
        } else {
            Cow::Borrowed(spelled)
        };
        match (self.depth, self.section) {
            (1, _) => self.envelope_key(&key, offset),
            (2, Section::Result) => self.result_key(&key, offset),
            (2, Section::Params) => {
                self.in_meta = *key == *b"_meta";
                self.summary.has_details |= find(&key, PARAMS_DETAILS).is_some();
                self.check_lookalike(&key, &[PARAMS_DETAILS]);
            }
            (2, Section::Error) if *key == *b"code" => self.awaiting = Awaiting::CodeSign(1),
            (3, _) if *key == *RELATED_TASK.as_bytes() => self.record_detail(RELATED_TASK, offset),
            _ => {}
        }
    }

    /// Handles a key that is too long to keep. Some clients ignore any number of dashes in a key,
    /// so only a parse can tell what this one is.
    fn overlong_key(&mut self) {
        if self.depth == 1 {
            self.section = Section::Other;
        }
        if self.depth < MAX_WATCHED_DEPTH && self.section != Section::Error {
            self.in_meta = false;
            self.summary.has_list = true;
        }
    }

    fn envelope_key(&mut self, key: &[u8], offset: usize) {
        self.section = Section::Other;
        self.in_meta = false;
        match key {
            b"result" => {
                self.section = Section::Result;
                // Some servers send `"result":null` beside their error.
                self.summary
                    .response_kind
                    .get_or_insert(ResponseKind::Result);
            }
            b"error" => self.section = Section::Error,
            b"params" => self.section = Section::Params,
            b"id" => {
                self.id_offset.get_or_insert(offset);
            }
            b"jsonrpc" => self.has_jsonrpc = true,
            b"method" => {}
            _ => self.check_lookalike(key, &[ENVELOPE]),
        }
    }

    fn result_key(&mut self, key: &[u8], offset: usize) {
        self.in_meta = key == b"_meta";
        match key {
            b"isError" => self.awaiting = Awaiting::ErrorFlag,
            // Nearly every answer has these, and they need no search. This saves 1.0% of a small
            // call's instructions.
            b"content" | b"structuredContent" | b"resultType" | b"_meta" => {}
            _ if find(key, LISTS).is_some() => self.summary.has_list = true,
            _ => match find(key, RESULT_DETAILS) {
                Some(name) => self.record_detail(name, offset),
                None => self.check_lookalike(key, &[LISTS, RESULT_DETAILS, RESULT_CONTEXT]),
            },
        }
    }

    fn record_detail(&mut self, key: &'static str, offset: usize) {
        self.summary.has_details = true;
        if self.section == Section::Result {
            self.first_detail.get_or_insert(Detail { offset, key });
        }
    }

    fn check_lookalike(&mut self, key: &[u8], groups: &[&[&str]]) {
        let key = String::from_utf8_lossy(key);
        let mut names = groups.iter().copied().flatten();
        self.summary.has_list |= names.any(|name| is_lookalike(&key, name));
    }

    /// Reads as much of the awaited value as `bytes` starts with.
    fn read_awaited_value(&mut self, bytes: &[u8]) {
        for byte in bytes {
            match (self.awaiting, byte, &mut self.summary.response_kind) {
                (Awaiting::Nothing, ..) => return,
                (_, b' ' | b'\t' | b'\r' | b'\n', _) => {}
                (Awaiting::ErrorFlag, b't', Some(response_kind @ ResponseKind::Result)) => {
                    *response_kind = ResponseKind::ToolError
                }
                (Awaiting::CodeSign(_), b'-', _) => self.awaiting = Awaiting::CodeSign(-1),
                (Awaiting::CodeSign(sign), b'0'..=b'9', Some(ResponseKind::Error(code))) => {
                    *code = code
                        .saturating_mul(10)
                        .saturating_add(sign * i32::from(byte - b'0'));
                }
                _ => self.awaiting = Awaiting::Nothing,
            }
        }
    }
}

fn find(key: &[u8], names: &[&'static str]) -> Option<&'static str> {
    names.iter().copied().find(|name| name.as_bytes() == key)
}

/// Scans a message that is already whole.
pub fn summarise(message: &[u8]) -> Summary {
    let mut skimmer = Skimmer::default();
    skimmer.feed(message);
    skimmer.summary
}
