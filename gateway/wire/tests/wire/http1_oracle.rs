//! Reading an HTTP/1.1 response in pieces of any size. The fuzzer uses this file too.

use bytes::Bytes;
use http::HeaderMap;
use mcp_pep_wire::http1::{Error, HeadReader};

/// A response that was read to its end.
#[derive(Debug, PartialEq)]
pub(crate) struct Read {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
    pub(crate) allows_next_request: bool,
    /// The bytes after the response.
    pub(crate) rest: Vec<u8>,
}

/// Reads a response from a connection that closes after `stream`. The pieces have these sizes in turn.
pub(crate) fn read(stream: &[u8], sizes: &[usize]) -> Result<Read, Error> {
    let mut unsent = Bytes::copy_from_slice(stream);
    let mut sizes = sizes.iter().copied().cycle();
    let mut next_piece = || {
        let size = sizes.next().unwrap_or(1).max(1).min(unsent.len());
        (size > 0).then(|| unsent.split_to(size))
    };

    let mut head_reader = HeadReader::default();
    let (mut input, response) = loop {
        let mut input = next_piece().ok_or(Error::Incomplete)?;
        match head_reader.next(&mut input)? {
            Some(response) => break (input, response),
            None => assert!(input.is_empty()),
        }
    };
    let (head, mut body_reader) = response.into_parts();
    let mut body = Vec::new();
    while !body_reader.is_complete() {
        assert!(!body_reader.allows_next_request());
        if let Some(data) = body_reader.next(&mut input)? {
            assert!(!data.is_empty());
            body.extend(data);
        } else if !body_reader.is_complete() {
            assert!(input.is_empty());
            match next_piece() {
                Some(piece) => input = piece,
                None => body_reader.note_close()?,
            }
        }
    }
    Ok(Read {
        status: head.status.as_u16(),
        headers: head.headers,
        body,
        allows_next_request: body_reader.allows_next_request(),
        rest: [input, unsent].concat(),
    })
}

/// Checks that the pieces' sizes change nothing, and that a response which leaves its connection
/// open ends at the same place whatever follows, and at no earlier place.
pub(crate) fn check(stream: &[u8], sizes: &[usize]) {
    let whole = read(stream, &[usize::MAX]).ok();
    assert_eq!(read(stream, sizes).ok(), whole);
    let Some(whole) = whole.filter(|whole| whole.allows_next_request) else {
        return;
    };
    let response = stream.strip_suffix(whole.rest.as_slice());
    let response = response.unwrap_or_default();
    let alone = Read {
        rest: Vec::new(),
        ..whole
    };
    assert_eq!(read(response, sizes), Ok(alone));
    let cut_short = response.split_last().map(|(_, start)| read(start, sizes));
    assert_eq!(cut_short, Some(Err(Error::Incomplete)));
}
