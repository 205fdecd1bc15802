//! Server-sent events, cut from a stream without changing a byte.

use std::borrow::Cow;

use bytes::{Buf, Bytes, BytesMut};
use memchr::memchr2;

const BOM: &[u8] = b"\xef\xbb\xbf";

/// Cuts a stream, however it is chunked, into whole events.
#[derive(Debug, Default)]
pub struct Splitter {
    /// The start of an event whose end has not come.
    partial: BytesMut,
    /// Whether the current line has any text.
    in_line: bool,
    /// Whether the last byte was a CR, whose LF may be in the next chunk.
    after_cr: bool,
    /// Whether `partial` has a line that is not a comment.
    has_fields: bool,
}

impl Splitter {
    /// The number of bytes buffered for an unfinished event.
    pub fn buffered(&self) -> usize {
        self.partial.len()
    }

    /// Takes the next whole event from the front of `chunk`; `None` once the chunk is used up.
    /// A comment between events comes out at once, since it is there to keep a connection alive.
    pub fn next(&mut self, chunk: &mut Bytes) -> Option<Event> {
        let Some(end) = self.find_end(chunk) else {
            self.partial.extend_from_slice(chunk);
            chunk.advance(chunk.len());
            return None;
        };
        self.has_fields = false;
        let tail = chunk.split_to(end);
        if self.partial.is_empty() {
            return Some(Event(tail));
        }
        self.partial.extend_from_slice(&tail);
        Some(Event(std::mem::take(&mut self.partial).freeze()))
    }

    /// The offset in `chunk` just past the end of the current event, if it ends there.
    fn find_end(&mut self, chunk: &[u8]) -> Option<usize> {
        let mut at = 0;
        loop {
            let rest = chunk.get(at..)?;
            let first = *rest.first()?;
            if std::mem::take(&mut self.after_cr) && first == b'\n' {
                at += 1;
                if !self.has_fields {
                    return Some(at);
                }
                continue;
            }
            let was_in_line = std::mem::replace(&mut self.in_line, true);
            let blank = !was_in_line && matches!(first, b'\r' | b'\n');
            self.has_fields |= !was_in_line && !blank && first != b':';
            let length = memchr2(b'\r', b'\n', rest)?;
            let line_end = rest.get(length..)?;
            let is_crlf = line_end.starts_with(b"\r\n");
            at += length + if is_crlf { 2 } else { 1 };
            self.in_line = false;
            self.after_cr = line_end == b"\r";
            if blank || !self.has_fields {
                return Some(at);
            }
        }
    }

    /// Takes the event that had no blank line yet when the stream ended. Some clients act on it.
    pub fn finish(&mut self) -> Option<Event> {
        (!self.partial.is_empty()).then(|| Event(std::mem::take(&mut self.partial).freeze()))
    }
}

/// A comment, which keeps a silent stream open.
pub const KEEP_ALIVE: &[u8] = b": keep-alive\n\n";

/// One event as it came, with its line ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event(Bytes);

impl Event {
    /// An event that carries one JSON-RPC message.
    pub fn message(json: &[u8]) -> Self {
        Self(Bytes::from_static(b"event: message\n")).with_data(json)
    }

    pub fn into_bytes(self) -> Bytes {
        self.0
    }

    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = self.0.strip_prefix(BOM).unwrap_or(&self.0);
        std::iter::from_fn(move || {
            let start = rest
                .iter()
                .position(|byte| !matches!(byte, b'\r' | b'\n'))?;
            let (line, after) = split_line(rest.get(start..)?);
            rest = after;
            Some(line)
        })
    }

    /// The `data:` lines, joined. Empty in a comment or a priming event.
    pub fn data(&self) -> Cow<'_, [u8]> {
        let mut lines = self.lines().filter_map(|line| field(line, b"data"));
        let mut data = Cow::Borrowed(lines.next().unwrap_or_default());
        for line in lines {
            data.to_mut().push(b'\n');
            data.to_mut().extend_from_slice(line);
        }
        data
    }

    /// Whether a line is neither a comment nor a field, as in a JSON body labelled as a stream.
    pub fn has_stray_line(&self) -> bool {
        let names: [&[u8]; 5] = [b"", b"data", b"event", b"id", b"retry"];
        self.lines()
            .any(|line| names.iter().all(|name| field(line, name).is_none()))
    }

    /// The id from which a client can resume the stream.
    pub fn id(&self) -> Option<&[u8]> {
        // A client ignores an id with a NUL, and an empty one makes it forget its place.
        let ids = self.lines().filter_map(|line| field(line, b"id"));
        ids.filter(|id| !id.contains(&0))
            .last()
            .filter(|id| !id.is_empty())
    }

    /// The same event with no text but its data and, if `keeps_id`, its id. A comment, an event's
    /// type and an unknown field could each hold anything.
    pub fn without_other_text(self, keeps_id: bool) -> Self {
        let is_kept = |line: &[u8]| {
            let is_number = |value: &[u8]| value.len() < 10 && value.iter().all(u8::is_ascii_digit);
            field(line, b"data").is_some()
                || field(line, b"event") == Some(b"message")
                || field(line, b"retry").is_some_and(is_number)
                || (keeps_id && field(line, b"id").is_some())
        };
        if self.lines().all(is_kept) {
            return self;
        }
        let mut out = Vec::with_capacity(self.0.len());
        for line in self.lines() {
            let line: &[u8] = match line {
                _ if is_kept(line) => line,
                _ if field(line, b"event").is_some_and(|name| !name.is_empty()) => b"event: other",
                _ => b":",
            };
            out.extend_from_slice(line);
            out.push(b'\n');
        }
        out.push(b'\n');
        Self(out.into())
    }

    /// The same event under another id, which must be one line of text.
    pub fn with_id(&self, id: &str) -> Self {
        let mut out = Vec::with_capacity(self.0.len() + id.len() + 8);
        out.extend_from_slice(b"id: ");
        out.extend_from_slice(id.as_bytes());
        out.push(b'\n');
        self.copy_lines_except(b"id", &mut out);
        out.push(b'\n');
        Self(out.into())
    }

    fn copy_lines_except(&self, name: &[u8], out: &mut Vec<u8>) {
        for line in self.lines() {
            // A line behind a stray byte order mark means nothing, unless an edit makes it the
            // first.
            if field(line, name).is_none() && !line.starts_with(BOM) {
                out.extend_from_slice(line);
                out.push(b'\n');
            }
        }
    }

    /// The same event, `id:` and `retry:` included, around other data.
    pub fn with_data(&self, data: &[u8]) -> Self {
        let mut out = Vec::with_capacity(data.len() + 128);
        self.copy_lines_except(b"data", &mut out);
        let mut rest = Some(data);
        while let Some(text) = rest {
            let (line, line_end) = split_line(text);
            out.extend_from_slice(b"data: ");
            out.extend_from_slice(line);
            out.push(b'\n');
            rest = line_end.strip_prefix(b"\r\n").or(line_end.get(1..));
        }
        out.push(b'\n');
        Self(out.into())
    }
}

/// Splits `text` just before its first line end.
fn split_line(text: &[u8]) -> (&[u8], &[u8]) {
    let end = memchr2(b'\r', b'\n', text).unwrap_or(text.len());
    text.split_at_checked(end).unwrap_or_default()
}

/// The value of `line`, if it is the field `name`.
fn field<'a>(line: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    match line.strip_prefix(name)? {
        [b':', b' ', value @ ..] | [b':', value @ ..] | value @ [] => Some(value),
        _ => None,
    }
}
