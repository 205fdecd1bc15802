//! Asking a proxy for a tunnel. The tunnel in `hyper-util` does not report a refusal's status.

use std::io;

use http::StatusCode;
use mcp_pep_auth::outgoing::{Proxy, USER_AGENT};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const MAX_HEAD_BYTES: u64 = 16 << 10;

/// Sends `CONNECT`, and returns the status of the answer. After a success, the rest of `stream` is
/// the tunnel. `target` is a host and a port.
pub(super) async fn open(
    stream: &mut (impl AsyncBufRead + AsyncWrite + Unpin),
    proxy: &Proxy,
    target: &str,
) -> io::Result<StatusCode> {
    let mut request =
        format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\nUser-Agent: {USER_AGENT}\r\n")
            .into_bytes();
    if let Some(authorization) = proxy.authorization() {
        request.extend([b"Proxy-Authorization: ", authorization.as_bytes(), b"\r\n"].concat());
    }
    request.extend(b"\r\n");
    stream.write_all(&request).await?;
    stream.flush().await?;

    let mut head = stream.take(MAX_HEAD_BYTES);
    loop {
        let status = status_in(&read_line(&mut head).await?).ok_or_else(not_http)?;
        while !read_line(&mut head).await?.trim_ascii().is_empty() {}
        if !status.is_informational() {
            return Ok(status);
        }
    }
}

async fn read_line(head: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    head.read_until(b'\n', &mut line).await?;
    if !line.ends_with(b"\n") {
        return Err(not_http());
    }
    Ok(line)
}

fn status_in(line: &[u8]) -> Option<StatusCode> {
    let mut words = line
        .strip_prefix(b"HTTP/1.")?
        .split(u8::is_ascii_whitespace);
    StatusCode::from_bytes(words.nth(1)?).ok()
}

fn not_http() -> io::Error {
    io::Error::other("it did not answer CONNECT as an HTTP proxy does")
}
