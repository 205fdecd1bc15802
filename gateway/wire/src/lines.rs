//! JSON messages that follow one another on a stream, each ending its line.

use bytes::{Buf, Bytes, BytesMut};

/// Cuts a stream, however it is chunked, into whole messages. A message may span lines.
#[derive(Debug, Default)]
pub struct Lines {
    partial: BytesMut,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl Lines {
    /// The number of bytes buffered for an unfinished message.
    pub fn buffered(&self) -> usize {
        self.partial.len()
    }

    /// Takes the next message from the front of `chunk`; `None` once the chunk is used up.
    pub fn next(&mut self, chunk: &mut Bytes) -> Option<Bytes> {
        while let Some(end) = chunk.iter().position(|byte| self.ends_message(*byte)) {
            self.partial.extend_from_slice(&chunk.split_to(end + 1));
            if let Some(message) = self.finish() {
                return Some(message);
            }
        }
        self.partial.extend_from_slice(chunk);
        chunk.advance(chunk.len());
        None
    }

    /// Takes the buffered text, which at the end of a stream is a message with no line end.
    pub fn finish(&mut self) -> Option<Bytes> {
        let text = std::mem::take(&mut self.partial).freeze();
        let message = text.slice_ref(text.trim_ascii());
        (!message.is_empty()).then_some(message)
    }

    /// Tracks strings and nesting, and returns whether `byte` is a line end outside both.
    fn ends_message(&mut self, byte: u8) -> bool {
        if self.is_escaped {
            self.is_escaped = false;
            return false;
        }
        match byte {
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => self.is_escaped = byte == b'\\',
            b'{' | b'[' => self.depth = self.depth.saturating_add(1),
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => return byte == b'\n' && self.depth == 0,
        }
        false
    }
}
