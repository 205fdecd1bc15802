//! Reading the body of a response up to its end, without its chunked framing.

use std::mem::take;

use bytes::{Buf, Bytes};

use super::{Error, MAX_HEAD_BYTES};

const LINE_END: &[u8] = b"\r\n";
/// The longest line that a chunk's size needs.
const SIZE_LINE_BYTES: usize = "ffffffffffffffff\r\n".len();

#[derive(Debug)]
pub struct BodyReader {
    expecting: Expecting,
    /// The start of a line of the chunked framing, from earlier input.
    partial_line: Vec<u8>,
    /// The bytes of chunk extensions and trailers so far. They are limited because they stay in
    /// memory with the data that they came with, and no limit on the body counts them.
    metadata_bytes: usize,
    connection_stays_open: bool,
}

/// What comes next in the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Expecting {
    /// This many bytes end the body.
    Data(u64),
    DataUntilClose,
    /// This many bytes end a chunk's data.
    ChunkData(u64),
    Line(Line),
    Nothing,
}

/// A line of the chunked framing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Line {
    ChunkSize,
    ChunkEnd,
    /// Trailers are dropped. An empty line follows the last.
    Trailer,
}

impl BodyReader {
    pub(super) fn of_length(length: u64, connection_stays_open: bool) -> Self {
        Self::new(data_of_length(length), connection_stays_open)
    }

    pub(super) fn chunked(connection_stays_open: bool) -> Self {
        Self::new(Expecting::Line(Line::ChunkSize), connection_stays_open)
    }

    pub(super) fn until_close() -> Self {
        Self::new(Expecting::DataUntilClose, false)
    }

    fn new(expecting: Expecting, connection_stays_open: bool) -> Self {
        Self {
            expecting,
            partial_line: Vec::new(),
            metadata_bytes: 0,
            connection_stays_open,
        }
    }

    pub fn is_complete(&self) -> bool {
        self.expecting == Expecting::Nothing
    }

    /// Whether the body is complete, and another request may follow on its connection.
    pub fn allows_next_request(&self) -> bool {
        self.is_complete() && self.connection_stays_open
    }

    /// Takes the next piece of the body off `input`. Returns `None` once `input` is empty or the
    /// body is complete.
    pub fn next(&mut self, input: &mut Bytes) -> Result<Option<Bytes>, Error> {
        while !input.is_empty() {
            match self.expecting {
                Expecting::Nothing => break,
                Expecting::DataUntilClose => return Ok(Some(take(input))),
                Expecting::Data(length) => {
                    let (data, remaining) = take_up_to(length, input);
                    self.expecting = data_of_length(remaining);
                    return Ok(Some(data));
                }
                Expecting::ChunkData(length) => {
                    let (data, remaining) = take_up_to(length, input);
                    self.expecting = match remaining {
                        0 => Expecting::Line(Line::ChunkEnd),
                        _ => Expecting::ChunkData(remaining),
                    };
                    return Ok(Some(data));
                }
                Expecting::Line(line) => self.read_line(line, input)?,
            }
        }
        Ok(None)
    }

    /// Notes that the server has closed the connection, which fails unless that may end the body.
    pub fn note_close(&mut self) -> Result<(), Error> {
        match self.expecting {
            Expecting::DataUntilClose | Expecting::Nothing => {
                self.expecting = Expecting::Nothing;
                Ok(())
            }
            _ => Err(Error::Incomplete),
        }
    }

    /// Takes as much of the line off `input` as is there.
    fn read_line(&mut self, line: Line, input: &mut Bytes) -> Result<(), Error> {
        let length = memchr::memchr(b'\n', input).map_or(input.len(), |end| end + 1);
        let metadata_bytes =
            self.metadata_bytes + line.metadata_bytes(self.partial_line.len() + length);
        if metadata_bytes > MAX_HEAD_BYTES {
            return Err(Error::ChunkMetadata);
        }
        let piece = input.get(..length).unwrap_or_default();
        self.partial_line.extend_from_slice(piece);
        input.advance(length);
        if self.partial_line.ends_with(b"\n") {
            self.expecting = line.followed_by(&self.partial_line).ok_or(Error::Chunk)?;
            self.partial_line.clear();
            self.metadata_bytes = metadata_bytes;
        }
        Ok(())
    }
}

impl Line {
    /// How many of the line's `length` bytes are more than the framing needs.
    fn metadata_bytes(self, length: usize) -> usize {
        match self {
            Self::ChunkSize | Self::ChunkEnd => length.saturating_sub(SIZE_LINE_BYTES),
            Self::Trailer => length,
        }
    }

    /// What follows the line if it has this text, or `None` if the text is malformed.
    fn followed_by(self, text: &[u8]) -> Option<Expecting> {
        match self {
            Self::ChunkSize => Some(match chunk_size(text)? {
                0 => Expecting::Line(Self::Trailer),
                size => Expecting::ChunkData(size),
            }),
            Self::ChunkEnd => (text == LINE_END).then_some(Expecting::Line(Self::ChunkSize)),
            Self::Trailer if text == LINE_END => Some(Expecting::Nothing),
            Self::Trailer => text.ends_with(LINE_END).then_some(Expecting::Line(self)),
        }
    }
}

fn chunk_size(line: &[u8]) -> Option<u64> {
    // `httparse` reads a line with no digits as zero, which would end the body early.
    if !line.first()?.is_ascii_hexdigit() {
        return None;
    }
    match httparse::parse_chunk_size(line).ok()? {
        httparse::Status::Complete((_, size)) => Some(size),
        httparse::Status::Partial => None,
    }
}

fn data_of_length(length: u64) -> Expecting {
    match length {
        0 => Expecting::Nothing,
        _ => Expecting::Data(length),
    }
}

/// Takes at most `length` bytes off `input`, and says how many of `length` are still to come.
fn take_up_to(length: u64, input: &mut Bytes) -> (Bytes, u64) {
    let count = input
        .len()
        .min(usize::try_from(length).unwrap_or(usize::MAX));
    (input.split_to(count), length - count as u64)
}
