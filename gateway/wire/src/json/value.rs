//! Read-only views of a parsed document.

use std::borrow::Cow;
use std::ops::Range;

use super::text::{unescape, unescape_with};
use super::{HAS_ESCAPES, Node};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// One value of a [`Document`](super::Document).
#[derive(Clone, Copy, Debug)]
pub struct Value<'a> {
    text: &'a str,
    node: Node,
    inside: &'a [Node],
}

impl<'a> Value<'a> {
    pub(super) fn new(text: &'a str, node: Node, inside: &'a [Node]) -> Self {
        Self { text, node, inside }
    }

    pub(super) fn descendants(self) -> &'a [Node] {
        self.inside
    }

    #[inline]
    pub fn kind(self) -> Kind {
        match self.text.as_bytes().get(self.node.start as usize) {
            Some(b'"') => Kind::String,
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b't' | b'f') => Kind::Bool,
            Some(b'n') => Kind::Null,
            _ => Kind::Number,
        }
    }

    /// Where the value stands in its document.
    #[inline]
    pub fn span(self) -> Range<usize> {
        self.node.start as usize..self.node.end as usize
    }

    /// The value as it was spelled.
    #[inline]
    pub fn raw(self) -> &'a str {
        self.text.get(self.span()).unwrap_or_default()
    }

    /// A string's content.
    #[inline]
    pub fn text(self) -> Option<Cow<'a, str>> {
        if self.kind() == Kind::String {
            self.content()
        } else {
            None
        }
    }

    /// A string's content, with U+FFFD for each half of a surrogate pair.
    #[inline]
    pub fn text_lossy(self) -> Option<Cow<'a, str>> {
        if let Some(text) = self.text() {
            return Some(text);
        }
        let spelled = self.raw().strip_prefix('"')?.strip_suffix('"')?;
        unescape_with(spelled, Some(char::REPLACEMENT_CHARACTER)).map(Cow::Owned)
    }

    #[inline(always)]
    fn content(self) -> Option<Cow<'a, str>> {
        let spelled = self
            .text
            .get(self.node.start as usize + 1..self.node.end as usize - 1)?;
        if self.has_escapes() {
            unescape(spelled).map(Cow::Owned)
        } else {
            Some(Cow::Borrowed(spelled))
        }
    }

    #[inline]
    pub(super) fn has_escapes(self) -> bool {
        self.node.detail == HAS_ESCAPES
    }

    /// The nodes inside the value, if it is of this kind.
    #[inline]
    fn nodes_if(self, kind: Kind) -> &'a [Node] {
        if self.kind() == kind {
            self.inside
        } else {
            &[]
        }
    }

    /// Takes the first value off `nodes`, with all that is inside it.
    #[inline(always)]
    fn take_first(text: &'a str, nodes: &mut &'a [Node]) -> Option<Self> {
        let (node, after) = nodes.split_first()?;
        let descendant_count = (node.detail & !HAS_ESCAPES) as usize;
        let (inside, siblings) = after.split_at_checked(descendant_count)?;
        *nodes = siblings;
        Some(Self::new(text, *node, inside))
    }

    /// An array's elements; nothing for any other value.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        let mut rest = self.nodes_if(Kind::Array);
        std::iter::from_fn(move || Self::take_first(self.text, &mut rest))
    }

    /// An object's members, with each key as a value of its own.
    #[inline]
    pub fn pairs(self) -> impl Iterator<Item = (Self, Self)> {
        let mut rest = self.nodes_if(Kind::Object);
        std::iter::from_fn(move || {
            let key = Self::new(self.text, *rest.split_off_first()?, &[]);
            Some((key, Self::take_first(self.text, &mut rest)?))
        })
    }

    /// An object's keys and values; nothing for any other value.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        self.pairs()
            .map(|(key, value)| (key.content().unwrap_or_default(), value))
    }

    pub fn get(self, key: &str) -> Option<Self> {
        for (name, value) in self.pairs() {
            if name.has_content(key) {
                return Some(value);
            }
        }
        None
    }

    /// Most keys differ from the wanted one in length, which shows without reading them.
    #[inline(always)]
    fn has_content(self, wanted: &str) -> bool {
        let may_be_equal = self.span().len() == wanted.len() + 2 || self.has_escapes();
        may_be_equal && self.content().as_deref() == Some(wanted)
    }

    /// The value under each of `keys` in turn.
    pub fn at(self, keys: &[impl AsRef<str>]) -> Option<Self> {
        keys.iter()
            .try_fold(self, |value, key| value.get(key.as_ref()))
    }
}
