//! The one pass that checks a JSON text and builds its index.

use super::keys::{KeyBloomFilter, check_keys};
use super::text::escape_at;
use super::{Depth, Error, Excerpt, Fault, HAS_ESCAPES, Node, Value};
use crate::scan::{Lookahead, escaped_run, plain_run};

/// Checks `text`, and returns its root and the nodes inside it.
pub(super) fn index(
    text: &str,
    depth: Depth,
    is_response: bool,
    known: Option<&Excerpt>,
) -> Result<(Node, Vec<Node>), Error> {
    if u32::try_from(text.len()).is_err() {
        return Err(Error {
            fault: Fault::TooLong,
            offset: 0,
        });
    }
    let mut parser = Parser {
        text,
        depth,
        is_response,
        known,
        nodes: Vec::with_capacity(48),
        lookahead: Lookahead::default(),
    };
    let root = parser.value::<false>(0, 0).map_err(|error| *error)?;
    match parser.token(root.end as usize) {
        (_, None) => Ok((root, parser.nodes)),
        (offset, Some(_)) => Err(Error {
            fault: Fault::TrailingText,
            offset,
        }),
    }
}

/// Checks that `text` is one object, and visits its members on the way.
pub(super) fn scan_members<'a>(
    text: &'a str,
    mut visit: impl FnMut(&'a str, Value<'a>),
) -> ParseResult<()> {
    if u32::try_from(text.len()).is_err() {
        return fail(Fault::TooLong, 0);
    }
    let mut parser = Parser {
        text,
        depth: Depth::indexed(0),
        is_response: false,
        known: None,
        nodes: Vec::new(),
        lookahead: Lookahead::default(),
    };
    let mut at = parser.expect(b'{', 0)?;
    let mut is_first = true;
    let end = loop {
        if let (last, Some(b'}')) = parser.token(at) {
            break last + 1;
        }
        if !std::mem::take(&mut is_first) {
            at = parser.expect(b',', at)?;
        }
        let key_start = parser.expect(b'"', at)?;
        let (key_end, _) = parser.string(key_start - 1, false)?;
        let value = parser.value::<false>(parser.expect(b':', key_end)?, 1)?;
        let key = text.get(key_start..key_end - 1).unwrap_or_default();
        visit(key, Value::new(text, value, &[]));
        at = value.end as usize;
    };
    match parser.token(end) {
        (_, None) => Ok(()),
        (offset, Some(_)) => fail(Fault::TrailingText, offset),
    }
}

/// A recursive-descent parser. Each method takes the offset where it starts and returns the one
/// where it ends. That, and boxed errors, keep the offset in a register. Objects and arrays each get
/// a loop of their own through `IS_OBJECT`, which saves 15% on dense JSON.
struct Parser<'a> {
    text: &'a str,
    depth: Depth,
    /// A server's message may have lone surrogates in its values, and numbers that are not finite.
    is_response: bool,
    known: Option<&'a Excerpt>,
    nodes: Vec<Node>,
    lookahead: Lookahead,
}

type ParseResult<T = usize> = Result<T, Box<Error>>;

#[cold]
fn fail<T>(fault: Fault, offset: usize) -> ParseResult<T> {
    Err(Box::new(Error { fault, offset }))
}

impl Parser<'_> {
    fn byte(&self, at: usize) -> Option<u8> {
        self.text.as_bytes().get(at).copied()
    }

    fn rest(&self, at: usize) -> &[u8] {
        self.text.as_bytes().get(at..).unwrap_or_default()
    }

    /// The next byte that is not white space, and its offset.
    #[inline(always)]
    fn token(&self, mut at: usize) -> (usize, Option<u8>) {
        loop {
            match self.byte(at) {
                Some(byte) if byte > b' ' => return (at, Some(byte)),
                Some(b' ' | b'\t' | b'\n' | b'\r') => at += 1,
                other => return (at, other),
            }
        }
    }

    /// Reads the next token, which must be `wanted`.
    #[inline(always)]
    fn expect(&self, wanted: u8, at: usize) -> ParseResult {
        if self.byte(at) == Some(wanted) {
            return Ok(at + 1);
        }
        match self.token(at) {
            (offset, Some(token)) if token == wanted => Ok(offset + 1),
            (offset, _) => fail(Fault::Syntax, offset),
        }
    }

    /// Reads the value that `level` containers enclose. With `INDEXED`, it gets a node.
    #[inline(always)]
    fn value<const INDEXED: bool>(&mut self, at: usize, level: usize) -> ParseResult<Node> {
        let (start, token) = self.token(at);
        let (end, detail) = match token {
            // A value that is not indexed is never decoded.
            Some(b'"') => self.string(start, level <= self.depth.indexed && !self.is_response)?,
            Some(b'{') => return self.container::<INDEXED, true>(start, level),
            Some(b'[') => return self.container::<INDEXED, false>(start, level),
            Some(b't') => (self.literal(start, b"true")?, 0),
            Some(b'f') => (self.literal(start, b"false")?, 0),
            Some(b'n') => (self.literal(start, b"null")?, 0),
            _ => match self.number(start) {
                Ok(end) => (end, 0),
                Err(error) => (self.non_finite_number(start).ok_or(error)?, 0),
            },
        };
        let node = Node::new(start, end, detail);
        if INDEXED {
            self.nodes.push(node);
        }
        Ok(node)
    }

    /// Reads an object or an array. Its node stands ahead of those of its contents.
    #[inline(always)]
    fn container<const INDEXED: bool, const IS_OBJECT: bool>(
        &mut self,
        start: usize,
        level: usize,
    ) -> ParseResult<Node> {
        let place = self.nodes.len();
        if INDEXED {
            self.nodes.push(Node::new(0, 0, 0));
        }
        let first = self.nodes.len();
        let end = if level < self.depth.indexed {
            self.contents::<true, IS_OBJECT>(start, level + 1)?
        } else {
            self.contents::<false, IS_OBJECT>(start, level + 1)?
        };
        let node = Node::new(start, end, (self.nodes.len() - first) as u32);
        if INDEXED && let Some(slot) = self.nodes.get_mut(place) {
            *slot = node;
        }
        Ok(node)
    }

    /// Reads from a container's first byte to its last. With `INDEXED`, its contents get nodes and
    /// its keys are checked.
    fn contents<const INDEXED: bool, const IS_OBJECT: bool>(
        &mut self,
        start: usize,
        level: usize,
    ) -> ParseResult {
        if level > self.depth.limit {
            return fail(Fault::TooDeep(self.depth.limit), start);
        }
        if INDEXED
            && let Some(known) = self.known
            && let Some(end) =
                known.reuse_index(self.text, start, (level - 1, self.depth), &mut self.nodes)
        {
            return Ok(end);
        }
        let closer = if IS_OBJECT { b'}' } else { b']' };
        let (mut at, token) = self.token(start + 1);
        if token == Some(closer) {
            return Ok(at + 1);
        }
        let first = self.nodes.len();
        let mut keys = KeyBloomFilter::default();
        let end = loop {
            if IS_OBJECT {
                at = self.key(at, INDEXED.then_some(&mut keys))?;
            }
            let value = self.value::<INDEXED>(at, level)?;
            match self.token(value.end as usize) {
                (comma, Some(b',')) => at = comma + 1,
                (last, Some(token)) if token == closer => break last + 1,
                (other, _) => return fail(Fault::Syntax, other),
            }
        };
        if keys.needs_check() {
            let inside = self.nodes.get(first..).unwrap_or_default();
            let node = Node::new(start, end, inside.len() as u32);
            check_keys(Value::new(self.text, node, inside))?;
        }
        Ok(end)
    }

    /// Reads a key and its colon.
    #[inline(always)]
    fn key(&mut self, at: usize, indexed: Option<&mut KeyBloomFilter>) -> ParseResult {
        let start = self.expect(b'"', at)? - 1;
        let (end, detail) = self.string(start, indexed.is_some())?;
        if let Some(keys) = indexed {
            let first = self.byte(start + 1).unwrap_or_default();
            let last = self.byte(end - 2).unwrap_or_default();
            keys.add([first, last], end - start, detail);
            self.nodes.push(Node::new(start, end, detail));
        }
        self.expect(b':', end)
    }

    /// Reads a string, and returns its end and its node's `detail`.
    #[inline(always)]
    fn string(&mut self, quote: usize, rejects_lone_surrogates: bool) -> ParseResult<(usize, u32)> {
        let start = quote + 1;
        let run = self.lookahead.plain_run(self.text.as_bytes(), start);
        let at = start + run.unwrap_or_else(|| self.long_plain_run(start));
        match self.byte(at) {
            Some(b'"') => Ok((at + 1, 0)),
            _ => Ok((self.escapes(at, rejects_lone_surrogates)?, HAS_ESCAPES)),
        }
    }

    /// Most strings are short. Keeping the loop for the others out of line saves 15% on dense JSON.
    #[inline(never)]
    fn long_plain_run(&self, at: usize) -> usize {
        plain_run(self.rest(at))
    }

    /// Reads a string from its first escape on.
    #[inline(never)]
    fn escapes(&self, mut at: usize, rejects_lone_surrogates: bool) -> ParseResult {
        loop {
            match self.byte(at) {
                Some(b'"') => return Ok(at + 1),
                Some(b'\\') => match escape_at(self.rest(at)) {
                    Some((None, _)) if rejects_lone_surrogates => {
                        return fail(Fault::LoneSurrogate, at);
                    }
                    // A `\u` escape is usually followed by more, which would stop a vector scan at
                    // once.
                    Some((_, length @ 6..)) => at += length,
                    Some((_, length)) => at += length + escaped_run(self.rest(at + length)),
                    None => return fail(Fault::Syntax, at),
                },
                Some(b' '..) => at += plain_run(self.rest(at)),
                Some(_) => return fail(Fault::ControlCharacter, at),
                None => return fail(Fault::Syntax, at),
            }
        }
    }

    #[inline(always)]
    fn literal(&self, at: usize, literal: &[u8]) -> ParseResult {
        if self.rest(at).starts_with(literal) {
            Ok(at + literal.len())
        } else {
            fail(Fault::Syntax, at)
        }
    }

    #[inline(always)]
    fn number(&self, mut at: usize) -> ParseResult {
        at += usize::from(self.byte(at) == Some(b'-'));
        at = if self.byte(at) == Some(b'0') {
            at + 1
        } else {
            self.digits(at)?
        };
        if self.byte(at) == Some(b'.') {
            at = self.digits(at + 1)?;
        }
        if matches!(self.byte(at), Some(b'e' | b'E')) {
            let has_sign = matches!(self.byte(at + 1), Some(b'+' | b'-'));
            at = self.digits(at + 1 + usize::from(has_sign))?;
        }
        Ok(at)
    }

    /// Reads one of the words that Python writes for a float that JSON lacks, in a response.
    #[cold]
    fn non_finite_number(&self, at: usize) -> Option<usize> {
        let word = ["NaN", "Infinity", "-Infinity"]
            .into_iter()
            .find(|word| self.rest(at).starts_with(word.as_bytes()))?;
        self.is_response.then_some(at + word.len())
    }

    #[inline(always)]
    fn digits(&self, at: usize) -> ParseResult {
        let rest = self.rest(at);
        let count = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        if count == 0 {
            return fail(Fault::Syntax, at);
        }
        Ok(at + count)
    }
}
