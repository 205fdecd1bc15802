//! Peeking at a connection, and vectored writes.

use std::io::{Cursor, IoSlice};

use mcp_pep_common::net::Socket;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[tokio::test]
async fn peeked_bytes_are_read_again() {
    for (prefix, matches) in [(b"GET", true), (b"PRI", false)] {
        let mut socket = Socket::new(&b"GET /"[..]);
        assert_eq!(socket.begins_with(prefix).await.unwrap(), matches);
        assert_eq!(socket.read_u8().await.unwrap(), b'G');
        let mut rest = String::new();
        socket.read_to_string(&mut rest).await.unwrap();
        assert_eq!(rest, "ET /");
    }
}

#[tokio::test]
async fn small_and_large_vectored_writes_arrive_intact() {
    for length in [10, 20, 5000] {
        let body = vec![b'x'; length];
        let mut socket = Socket::new(Cursor::new(Vec::new()));
        let slices = [IoSlice::new(b"head"), IoSlice::new(&body)];
        assert_eq!(socket.write_vectored(&slices).await.unwrap(), length + 4);
        assert_eq!(*socket.stream().get_ref(), [b"head", &body[..]].concat());
    }
}
