//! The client's side of HTTP/1.1.

use http::{HeaderName, HeaderValue, Method, Uri};
use mcp_pep_wire::http1::{Error, MAX_HEAD_BYTES, RequestHead};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::generate;
use crate::http1_oracle::{check, read};

const OK: &str = "HTTP/1.1 200 OK\r\n";
const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

#[test]
fn a_request_has_one_host_and_its_own_length() {
    let url = Uri::from_static("http://server.test:81/mcp?a=1");
    let mut head = RequestHead::to_server(&Method::POST, &url);
    for name in ["host", "content-length", "transfer-encoding", "x-key"] {
        let value = HeaderValue::from_static("7");
        head.header(&HeaderName::from_static(name), &value);
    }
    assert_eq!(
        String::from_utf8(head.finish(12)).unwrap(),
        "POST /mcp?a=1 HTTP/1.1\r\nhost: server.test:81\r\nx-key: 7\r\ncontent-length: 12\r\n\r\n"
    );
    assert_eq!(
        String::from_utf8(RequestHead::to_proxy(&Method::GET, &url).finish(0)).unwrap(),
        "GET http://server.test:81/mcp?a=1 HTTP/1.1\r\nhost: server.test:81\r\n\r\n"
    );
}

#[test]
fn a_response_ends_where_its_headers_say() {
    let chunks = "2;note=a\r\nab\r\n01\r\nc\r\n0\r\nX-Sum: 1\r\n\r\n";
    #[rustfmt::skip]
    let cases = [
        (format!("{OK}Content-Length: 3\r\n\r\nabcREST"), "abc", "REST", true),
        (format!("{OK}Content-Length: 3, 3\r\ncontent-length: 03\r\n\r\nabc"), "abc", "", true),
        (format!("{OK}Content-Length: 0\r\n\r\nREST"), "", "REST", true),
        (format!("{CHUNKED}{chunks}REST"), "abc", "REST", true),
        (format!("\r\nHTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 \r\nLink: a\r\n\r\n{CHUNKED}{chunks}"), "abc", "", true),
        ("HTTP/1.1 200\nContent-Length: 3\n\nabc".into(), "abc", "", true),
        ("HTTP/1.1 204 No Content\r\n\r\nREST".into(), "", "REST", true),
        ("HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 3\r\n\r\nabc".into(), "abc", "", true),
        // No request may follow these.
        ("HTTP/1.0 200 OK\r\nContent-Length: 3\r\n\r\nabc".into(), "abc", "", false),
        (format!("{OK}Connection: keep-alive, Close\r\nContent-Length: 3\r\n\r\nabc"), "abc", "", false),
        (format!("{OK}\r\nabc"), "abc", "", false),
        (format!("{OK}Transfer-Encoding: chunked, identity\r\nContent-Length: 1\r\n\r\nabc"), "abc", "", false),
        (format!("{OK}Content-Length: 1\r\nTransfer-Encoding: CHUNKED\r\n\r\n{chunks}"), "abc", "", false),
        ("HTTP/1.1 204 No Content\r\nContent-Length: 4\r\n\r\nREST".into(), "", "REST", false),
        ("HTTP/1.1 304 Not Modified\r\nTransfer-Encoding: chunked\r\n\r\nREST".into(), "", "REST", false),
    ];
    for (stream, body, rest, allows_next_request) in cases {
        let response = read(stream.as_bytes(), &[usize::MAX]).unwrap();
        assert_eq!(response.body, body.as_bytes(), "{stream:?}");
        assert_eq!(response.rest, rest.as_bytes(), "{stream:?}");
        assert_eq!(
            response.allows_next_request, allows_next_request,
            "{stream:?}"
        );
        check(stream.as_bytes(), &[1]);
    }
}

#[test]
fn a_response_with_no_clear_end_is_an_error() {
    let long = "a".repeat(MAX_HEAD_BYTES);
    #[rustfmt::skip]
    let cases = [
        (format!("{OK}Content-Length: 3\r\nContent-Length: 2\r\nContent-Length: 3\r\n\r\nabc"), Error::ContentLength),
        (format!("{OK}Content-Length: +3\r\n\r\nabc"), Error::ContentLength),
        (format!("{OK}Content-Length:\r\n\r\n"), Error::ContentLength),
        (format!("{OK}Content-Length: 18446744073709551616\r\n\r\n"), Error::ContentLength),
        (format!("{OK}Content-Length: 4\r\n\r\nabc"), Error::Incomplete),
        (format!("{OK}Content-Length: 0\r\n"), Error::Incomplete),
        (format!("{CHUNKED}3\r\nabc\r\n"), Error::Incomplete),
        (format!("{CHUNKED}\r\n\r\n"), Error::Chunk),
        (format!("{CHUNKED}2\r\nabc\r\n0\r\n\r\n"), Error::Chunk),
        (format!("{CHUNKED}3\nabc\r\n0\r\n\r\n"), Error::Chunk),
        (format!("{CHUNKED}3;a\nb\r\nabc\r\n0\r\n\r\n"), Error::Chunk),
        (format!("{CHUNKED}10000000000000000\r\n\r\n"), Error::Chunk),
        (format!("{CHUNKED}0\r\n\n"), Error::Chunk),
        (format!("{CHUNKED}1;{long}{long}"), Error::ChunkMetadata),
        (format!("{OK}X-Long: {long}"), Error::TooLong),
        (format!("{OK}X-Long: {long}\r\n\r\n"), Error::TooLong),
        ("HTTP/1.1 101 Switching Protocols\r\n\r\n".into(), Error::Upgrade),
        ("HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n".into(), Error::TransferEncoding),
        ("-ERR unknown command\r\n".into(), Error::Syntax(httparse::Error::Version)),
        (format!("{OK}Content-Length : 3\r\n\r\nabc"), Error::Syntax(httparse::Error::HeaderName)),
        (format!("{OK}{}\r\n", "A: b\r\n".repeat(101)), Error::Syntax(httparse::Error::TooManyHeaders)),
    ];
    for (index, (stream, error)) in cases.into_iter().enumerate() {
        for size in [usize::MAX, 7] {
            assert_eq!(read(stream.as_bytes(), &[size]), Err(error), "case {index}");
        }
    }
}

#[test]
fn chunk_extensions_and_trailers_share_one_limit() {
    let filler = "a".repeat(1000);
    let extended = format!("1;{filler}\r\nx\r\n");
    let padded = format!("1{}\r\nx\r\n", " ".repeat(1000));
    let trailer = format!("X: {filler}\r\n");
    let body_length = |chunks: String, trailers: String| {
        let stream = format!("{CHUNKED}{chunks}0\r\n{trailers}\r\n");
        check(stream.as_bytes(), &[7]);
        read(stream.as_bytes(), &[usize::MAX]).map(|response| response.body.len())
    };
    assert_eq!(body_length(extended.repeat(30), trailer.repeat(30)), Ok(30));
    for (chunks, trailers) in [
        (extended.repeat(70), String::new()),
        (padded.repeat(70), String::new()),
        (String::new(), "A: b\r\n".repeat(MAX_HEAD_BYTES)),
        (extended.repeat(40), trailer.repeat(40)),
    ] {
        assert_eq!(body_length(chunks, trailers), Err(Error::ChunkMetadata));
    }
    // A stream may have any number of plain chunks.
    let plain = "00000001\r\nx\r\n".repeat(MAX_HEAD_BYTES);
    assert_eq!(body_length(plain, String::new()), Ok(MAX_HEAD_BYTES));
}

#[test]
fn a_transfer_coding_removes_the_content_length() {
    for (coding, has_length) in [
        ("", true),
        ("Transfer-Encoding: chunked\r\n", false),
        ("Transfer-Encoding: identity\r\n", false),
    ] {
        let stream = format!("{OK}Content-Length: 5\r\n{coding}\r\n0\r\n\r\n");
        let headers = read(stream.as_bytes(), &[usize::MAX]).unwrap().headers;
        assert_eq!(headers.contains_key("content-length"), has_length);
    }
}

proptest! {
    #![proptest_config(generate::seeded(1000))]

    #[test]
    fn a_chunked_body_is_its_chunks(
        chunks in vec("[a0\r\n]{1,20}", 0..6),
        sizes in generate::chunk_sizes(),
    ) {
        let mut stream = CHUNKED.to_owned();
        for chunk in &chunks {
            stream += &format!("{:x}\r\n{chunk}\r\n", chunk.len());
        }
        stream += "0\r\n\r\n";
        let response = read(stream.as_bytes(), &sizes).unwrap();
        prop_assert_eq!(response.body, chunks.concat().into_bytes());
        prop_assert!(response.allows_next_request);
    }

    #[test]
    fn the_sizes_of_the_reads_change_nothing(
        start in select(&[OK, CHUNKED, "HTTP/1.1 100 Continue\r\n\r\n"][..]),
        pieces in vec(select(&[OK, "Content-Length: 1\r\n", "1\r\n", "0\r\n", "a", "\r\n", "\r\n", "\n"][..]), 0..8),
        sizes in generate::chunk_sizes(),
    ) {
        check([start, &pieces.concat()].concat().as_bytes(), &sizes);
    }
}
