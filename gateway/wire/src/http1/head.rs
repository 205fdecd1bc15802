//! Reading the head of a response, and what it says about the body's end.

use std::mem::{MaybeUninit, take};

use bytes::{Buf, Bytes};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header};

use super::{BodyReader, Error, MAX_HEAD_BYTES};

const MAX_HEADERS: usize = 100;
/// The listener later reads a request into the response's map, which then need not grow.
const USUAL_HEADERS: usize = 12;

/// Reads the head of the response to any request but HEAD and CONNECT. It skips interim responses.
#[derive(Debug, Default)]
pub struct HeadReader {
    /// The start of the head, from earlier input.
    partial: Vec<u8>,
}

impl HeadReader {
    /// Takes the head off `input`. If the head is not complete, this takes all of `input`, and
    /// returns `None`.
    pub fn next(&mut self, input: &mut Bytes) -> Result<Option<Response<BodyReader>>, Error> {
        while !input.is_empty() {
            if self.partial.is_empty() {
                // Some servers send a line end after the previous body.
                let line_ends = input.iter().take_while(|byte| b"\r\n".contains(byte));
                input.advance(line_ends.count());
            } else {
                // Parsing again only after a line end bounds the work by the number of headers.
                let has_line_end = input.contains(&b'\n');
                self.partial.extend_from_slice(&take(input));
                if !has_line_end {
                    break;
                }
                *input = take(&mut self.partial).into();
            }
            match parse(input)? {
                Some(response) if response.status().is_informational() => {}
                Some(response) => return Ok(Some(response)),
                None => self.partial = take(input).into(),
            }
        }
        if self.partial.len() > MAX_HEAD_BYTES {
            return Err(Error::TooLong);
        }
        Ok(None)
    }
}

/// Takes a head off `input` if it is complete.
fn parse(input: &mut Bytes) -> Result<Option<Response<BodyReader>>, Error> {
    let mut slots = [const { MaybeUninit::uninit() }; MAX_HEADERS];
    let mut parsed = httparse::Response::new(&mut []);
    let progress = httparse::ParserConfig::default()
        .parse_response_with_uninit_headers(&mut parsed, input, &mut slots)
        .map_err(Error::Syntax)?;
    let httparse::Status::Complete(length) = progress else {
        return Ok(None);
    };
    if length > MAX_HEAD_BYTES {
        return Err(Error::TooLong);
    }
    let status = StatusCode::from_u16(parsed.code.unwrap_or_default())
        .map_err(|_| Error::Syntax(httparse::Error::Status))?;

    let mut framing = Framing::default();
    let mut headers = HeaderMap::with_capacity(parsed.headers.len().max(USUAL_HEADERS));
    for header in parsed.headers.iter() {
        let name = HeaderName::from_bytes(header.name.as_bytes())
            .map_err(|_| Error::Syntax(httparse::Error::HeaderName))?;
        let value = HeaderValue::from_maybe_shared(input.slice_ref(header.value))
            .map_err(|_| Error::Syntax(httparse::Error::HeaderValue))?;
        framing.note(&name, header.value);
        headers.append(name, value);
    }
    // The transfer coding overrides the length, so nobody may go by it (RFC 9112, 6.3).
    if framing.is_chunked.is_some() {
        headers.remove(header::CONTENT_LENGTH);
    }
    let is_http10 = parsed.version == Some(0);
    let mut response = Response::new(framing.body_reader(status, is_http10)?);
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    input.advance(length);
    Ok(Some(response))
}

/// What the headers say about the end of the body and of the connection.
#[derive(Default)]
struct Framing {
    content_length: Option<Result<u64, Error>>,
    /// Whether the last transfer coding is `chunked`, if there is any.
    is_chunked: Option<bool>,
    says_close: bool,
    says_keep_alive: bool,
}

impl Framing {
    fn note(&mut self, name: &HeaderName, value: &[u8]) {
        let items = value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
        match *name {
            header::CONTENT_LENGTH => {
                for item in items {
                    let length = decimal(item).ok_or(Error::ContentLength);
                    if *self.content_length.get_or_insert(length) != length {
                        self.content_length = Some(Err(Error::ContentLength));
                    }
                }
            }
            header::TRANSFER_ENCODING => {
                for item in items {
                    self.is_chunked = Some(item.eq_ignore_ascii_case(b"chunked"));
                }
            }
            header::CONNECTION => {
                for item in items {
                    self.says_close |= item.eq_ignore_ascii_case(b"close");
                    self.says_keep_alive |= item.eq_ignore_ascii_case(b"keep-alive");
                }
            }
            _ => {}
        }
    }

    /// Applies the rules of RFC 9112, 6.3. A response that two readers could end at different
    /// places is the last on its connection, so that no part of it can reach the next caller.
    fn body_reader(self, status: StatusCode, is_http10: bool) -> Result<BodyReader, Error> {
        if status == StatusCode::SWITCHING_PROTOCOLS {
            return Err(Error::Upgrade);
        }
        let stays_open = !self.says_close && (self.says_keep_alive || !is_http10);
        let has_no_body = status.is_informational()
            || matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        if has_no_body {
            let announces_body = self.is_chunked.is_some()
                || self.content_length.is_some_and(|length| length != Ok(0));
            return Ok(BodyReader::of_length(0, stays_open && !announces_body));
        }
        match (self.is_chunked, self.content_length) {
            (Some(_), _) if is_http10 => Err(Error::TransferEncoding),
            (Some(true), length) => Ok(BodyReader::chunked(stays_open && length.is_none())),
            (None, Some(length)) => Ok(BodyReader::of_length(length?, stays_open)),
            (Some(false), _) | (None, None) => Ok(BodyReader::until_close()),
        }
    }
}

/// Reads a number that has only digits. `parse` alone would take a sign.
fn decimal(digits: &[u8]) -> Option<u64> {
    if !digits.first()?.is_ascii_digit() {
        return None;
    }
    str::from_utf8(digits).ok()?.parse().ok()
}
