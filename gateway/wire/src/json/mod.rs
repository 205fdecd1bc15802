//! Strict JSON: whatever two parsers could read differently is an error.
//!
//! One pass checks the text and builds a flat index of it. Values are views into the text.

mod canonical;
mod excerpt;
mod keys;
mod parser;
mod pretty;
mod splice;
mod text;
mod value;
mod writer;

use std::borrow::Cow;

pub use canonical::{write_canonical, write_canonical_members, write_readable_members};
pub use excerpt::Excerpt;
pub use pretty::pretty;
pub use splice::Splices;
pub(crate) use text::unescape;
pub use text::{quoted, repair_encoding, write_quoted};
pub use value::{Kind, Value};
pub use writer::ObjectWriter;

/// How deep a text may nest, and how much of it will be looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Depth {
    pub limit: usize,
    /// Containers nested deeper are checked for syntax only, and read as empty.
    pub indexed: usize,
}

impl Depth {
    /// No text may nest deeper than this. The parser recurses, so the size of the stack sets it.
    pub const MAX: usize = 512;

    /// Accepts any nesting up to [`Depth::MAX`], and indexes the first `levels` of it.
    pub const fn indexed(levels: usize) -> Self {
        Self {
            limit: Self::MAX,
            indexed: levels,
        }
    }

    /// Accepts nesting up to `limit`, and indexes all of it.
    pub const fn whole(limit: usize) -> Self {
        Self {
            limit,
            indexed: limit,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{fault} at byte {offset}")]
pub struct Error {
    pub fault: Fault,
    pub offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("text that is not UTF-8")]
    Encoding,
    #[error("invalid JSON")]
    Syntax,
    #[error("a control character that is not escaped")]
    ControlCharacter,
    #[error("text after the JSON value")]
    TrailingText,
    #[error("a key that appears twice in one object")]
    DuplicateKey,
    #[error("a key that holds a NUL character")]
    NulInKey,
    #[error("half of a surrogate pair")]
    LoneSurrogate,
    #[error("nesting deeper than the limit of {0}")]
    TooDeep(usize),
    #[error("more than 4 GiB of text")]
    TooLong,
}

/// A value's place in the text. An object's nodes are followed by key, value, key, value.
#[derive(Clone, Copy, Debug)]
struct Node {
    start: u32,
    end: u32,
    /// For a container, the number of nodes inside it; for a string with escapes, [`HAS_ESCAPES`].
    detail: u32,
}

impl Node {
    #[inline(always)]
    fn new(start: usize, end: usize, detail: u32) -> Self {
        Self {
            start: start as u32,
            end: end as u32,
            detail,
        }
    }
}

/// The `detail` of a string with escapes. No count reaches this bit, since nodes are at least two
/// bytes apart.
const HAS_ESCAPES: u32 = 1 << 31;

/// A checked JSON text and its index.
#[derive(Clone, Debug)]
pub struct Document<'a> {
    text: Cow<'a, str>,
    root: Node,
    inside: Vec<Node>,
    depth: Depth,
}

impl<'a> Document<'a> {
    pub fn parse(bytes: &'a [u8], depth: Depth) -> Result<Self, Error> {
        Self::read(bytes, depth, false, None)
    }

    /// Parses a server's message. A value may contain half a surrogate pair, as JavaScript writes
    /// where it cuts a text short; such a value has no [`Value::text`]. A number may be `NaN` or
    /// `Infinity`, as Python writes them.
    pub fn parse_response(bytes: &'a [u8], depth: Depth) -> Result<Self, Error> {
        Self::read(bytes, depth, true, None)
    }

    /// Like [`Self::parse_response`], and faster if the message contains `known`.
    pub fn parse_response_with(
        bytes: &'a [u8],
        depth: Depth,
        known: Option<&Excerpt>,
    ) -> Result<Self, Error> {
        Self::read(bytes, depth, true, known)
    }

    fn read(
        bytes: &'a [u8],
        depth: Depth,
        is_response: bool,
        known: Option<&Excerpt>,
    ) -> Result<Self, Error> {
        let text = utf8(bytes)?;
        let (root, inside) = parser::index(text, depth, is_response, known)?;
        Ok(Self {
            text: Cow::Borrowed(text),
            root,
            inside,
            depth,
        })
    }

    pub fn root(&self) -> Value<'_> {
        Value::new(&self.text, self.root, &self.inside)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The bytes of the text and of its index, which can be several times as many.
    pub fn size(&self) -> usize {
        self.text.len() + size_of_val(self.inside.as_slice())
    }

    pub fn into_owned(mut self) -> Document<'static> {
        self.inside.shrink_to_fit();
        Document {
            text: Cow::Owned(self.text.into_owned()),
            root: self.root,
            inside: self.inside,
            depth: self.depth,
        }
    }
}

/// Visits each member of an object without building an index, so a list or an object reads as
/// empty. A key is given as it is spelled. Repeated keys are not noticed, so this is only for text
/// that the gateway wrote itself.
pub fn scan_members<'a>(
    bytes: &'a [u8],
    visit: impl FnMut(&'a str, Value<'a>),
) -> Result<(), Error> {
    parser::scan_members(utf8(bytes)?, visit).map_err(|error| *error)
}

#[inline]
fn utf8(bytes: &[u8]) -> Result<&str, Error> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| {
        // The vectorised check does not say where the error is.
        let error = str::from_utf8(bytes).err();
        let offset = error.map_or(0, |error| error.valid_up_to());
        Error {
            fault: Fault::Encoding,
            offset,
        }
    })
}
