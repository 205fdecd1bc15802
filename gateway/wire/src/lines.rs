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
    /// How much of an unfinished message is being held.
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

    /// What was left without a line end when the stream ended.
    pub fn finish(&mut self) -> Option<Bytes> {
        let text = std::mem::take(&mut self.partial).freeze();
        Some(text.slice_ref(text.trim_ascii())).filter(|message| !message.is_empty())
    }

    fn ends_message(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => self.is_escaped = byte == b'\\',
            b'{' | b'[' => self.depth = self.depth.saturating_add(1),
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => return byte == b'\n' && self.depth == 0,
        }
        false
    }
}
